"""A routine's stages as kernel calls on a plan's buffers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ops.base.arrays import Array
from ops.cells.codegen import generate
from ops.cells.routine import Barrier, Fused, Routine, Stage
from ops.cells.source import KernelSource
from ops.cells.terms import Name, Place, Space
from ops.kernels import rows as row_kernels
from ops.kernels.maths import INFINITY, maximum
from ops.plan import products
from ops.plan.calls import make_call
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.buffers import padded
from ops.runtime.cache import Kernel, generated_kernel
from ops.runtime.lanes import Work, columns, load, share, splat, store
from ops.runtime.program import Call


def largest_of_runs(work: Work, out: Array, source: Array, firsts: Array) -> None:
    """out[R, W], source[edges, W], firsts[R + 1]: out[r] = the largest of source[firsts[r] : firsts[r + 1]]."""
    for row in share(work):
        for column in columns(out):
            best = splat(-INFINITY)
            for edge in range(firsts[row], firsts[row + 1]):
                best = maximum(best, load(source, edge, column))
            store(out, row, column, best)


ROW_KERNELS: dict[str, Kernel] = {
    "layer_norm": row_kernels.normalise,
    "layer_norm_backward": row_kernels.normalise_backward,
}
EDGE_KERNELS: dict[str, Kernel] = {"sum": row_kernels.sum_runs, "largest": largest_of_runs}


class BoundRoutine:
    """Its user adds the shared buffers to `buffers`, and to `indexes` what links need on each kind of row."""

    def __init__(
        self,
        plan: NodePlan,
        routine: Routine,
        weights: Mapping[str, Weight],
        rows: Mapping[str, Rows],
        spans: Mapping[str, Array] | None = None,  # in a loop, the rows of each step
    ) -> None:
        self.plan, self.routine, self.weights, self.rows = plan, routine, weights, rows
        self.spans = spans or {name: each.span for name, each in rows.items()}
        self.buffers = {Name("vector", name): weight.data for name, weight in weights.items()}
        self.indexes: dict[str, dict[str, Array]] = defaultdict(dict)  # as in `slots`, for the link `slot`
        self.adds: dict[Name, bool] = {}  # for the gradients that are put, whether they already hold something
        self._widths: dict[Name, list[int]] = {}  # of the parts of buffers

    def allocate(self, name: Name, parts: Sequence[Space]) -> Array:
        self._widths[name] = widths = [part.width for part in parts]
        self.buffers[name] = self.plan.matrix(self.rows[parts[0].rows].capacity, _side_by_side(widths))
        return self.buffers[name]

    def view(self, place: Place, parts: int = 1) -> Array:
        place = self.routine.aliases.get(place.plain, place)
        if place.buffer.role == "index" and place.buffer not in self.buffers:
            self.buffers[place.buffer] = self.plan.matrix(1, int(place.buffer.key))
            self.buffers[place.buffer][0] = range(int(place.buffer.key))
        if place.buffer not in self.buffers:  # made on first use: evaluation needs none for gradients
            self.allocate(place.buffer, self.routine.buffers[place.buffer].parts)
        if (widths := self._widths.get(place.buffer)) is None:
            return self.buffers[place.buffer]
        first = sum(map(padded, widths[: place.part]))
        return self.buffers[place.buffer][:, first : first + _side_by_side(widths[place.part :][:parts])]

    def bind_inputs(self, inputs: Sequence[Value], which: Sequence[int] = ()) -> None:
        """`which` are those that it reads, if not all."""
        self.buffers |= {Name("input", index): inputs[index].data for index in which or range(len(inputs))}

    def bind_input_gradients(self, inputs: Sequence[Value]) -> None:
        for index, x in enumerate(inputs):
            if x.requires_grad and Name("input", index) in self.buffers:
                if inputs.count(x) > 1:  # its two gradients may be written in either order
                    self.plan.gradient_to_add(x)
                name = Name("input", index).d
                self.buffers[name], self.adds[name] = self.plan.gradient_to_put(x)

    def forward(self) -> list[Call]:
        return self._calls(self.routine.forward, "fused_forward")

    def backward(self) -> list[Call]:
        self.bind_sums()
        return self._calls(self.routine.backward, "fused_backward")

    def bind_sums(self) -> None:
        self.buffers |= {Name("sums", name): self.plan.thread_sums(self.weights[name]) for name in self.routine.vectors}

    def add_by_row(self, calls: Sequence[Call]) -> None:
        """Outside a loop, each row of a stage needs only that row of its operands."""
        for call in calls:
            self.plan.add(replace(call, order="by_row"))

    def add_weight_gradients(self) -> None:
        """After all the steps, so that each matrix needs just one large multiply."""
        if self.plan.trains:
            matrices = self.routine.matrix_gradients
            products.add_weight_gradients(
                self.plan,
                [(self.rows[rows], self.weights[name], self.view(x), self.view(d)) for name, rows, x, d in matrices],
            )
        for name in self.routine.vectors:
            self.plan.collect(self.weights[name], self.buffers[Name("sums", name)])

    def call(self, source: KernelSource, span: Array, cost: int, **named: Array | int) -> Call:
        arguments = [
            self.view(key) if isinstance(key, Place) else self.adds[key] if isinstance(key, Name) else named[key]
            for key in source.arguments
        ]
        return Call(generated_kernel(source.name, source.text), span, arguments, cost)

    def _calls(self, stages: Sequence[Stage], name: str) -> list[Call]:
        return [self._fused(stage, name) if isinstance(stage, Fused) else self._barrier(stage) for stage in stages]

    def _fused(self, stage: Fused, name: str) -> Call:
        source, floats = generate(name, stage, self.routine)
        scratch = {"scratch": self.plan.matrix(self.plan.threads, floats)} if floats else {}
        named = self.indexes[stage.space.rows] | scratch
        return self.call(source, self.spans[stage.space.rows], source.cycles, width=stage.space.width, **named)

    def _barrier(self, stage: Barrier) -> Call:
        rows = self.spans[stage.space.rows]
        if not stage.matrices:
            arrays = [self.view(place) for place in (stage.out, *stage.reads)]
            if stage.op in EDGE_KERNELS:
                return make_call(EDGE_KERNELS[stage.op], rows, *arrays, self.indexes[stage.operand.rows]["firsts"])
            return make_call(ROW_KERNELS[stage.op], rows, *arrays)
        backward, count = stage.op == "back_product", len(stage.matrices)
        own = self.routine.buffers.get(stage.out.buffer)
        return products.product(
            self.plan,
            rows,
            self.view(stage.out, 1 if backward else count),
            self.view(stage.reads[0], count if backward else 1),
            [self.weights[name] for name in stage.matrices],
            backward=backward,
            add=self.adds.get(stage.out.buffer, False),
            scratch=own is not None and own.scratch,
        )


def _side_by_side(widths: Sequence[int]) -> int:
    return sum(map(padded, widths[:-1])) + widths[-1]

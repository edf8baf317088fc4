"""Emission: turns the stages of a routine into kernel calls on a plan's buffers."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from ops.base.arrays import Array
from ops.cells.codegen import generate
from ops.cells.edges import scatter_edges, sum_weighted
from ops.cells.layouts import Layouts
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
from ops.runtime.cache import Kernel
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, columns, load, share, splat, store
from ops.runtime.program import Call, span


def largest_of_runs(work: Work, out: Array, source: Array, firsts: Array) -> None:
    """out[R, W], source[edges, W], firsts[R + 1]: out[r] = the largest of source[firsts[r] : firsts[r + 1]]."""
    for row in share(work):
        for column in columns(out):
            best = splat(-INFINITY)
            for edge in range(firsts[row], firsts[row + 1]):
                best = maximum(best, load(source, edge, column))
            store(out, row, column, best)


# `whole` is [R, K * N] and `parts` [R * K, N]. `places` [K, N] has the column in `whole` of each number of a part.


def unfold_rows(work: Work, parts: Array, whole: Array, places: Array, in_order: int) -> None:
    count, width = places.shape
    for row in share(work):
        for part in range(count):
            out, first = row * count + part, places[part, 0]
            for column in columns(parts):
                vector = load(whole, row, first + column) if in_order and column + LANES <= width else splat(0.0)
                store(parts, out, column, vector)
            for column in range(width // LANES * LANES if in_order else 0, width):
                parts[out, column] = whole[row, places[part, column]]


def fold_rows(work: Work, whole: Array, parts: Array, places: Array, in_order: int) -> None:
    count, width = places.shape
    by_vectors = width // LANES * LANES if in_order else 0
    for row in share(work):
        for part in range(count):
            for column in range(0, by_vectors, LANES):
                store(whole, row, places[part, 0] + column, load(parts, row * count + part, column))
            for column in range(by_vectors, width):
                whole[row, places[part, column]] = parts[row * count + part, column]


# `places` has the column in `transposed` [1, P] or `sums` [threads, P] of each number of a vector [1, N].


def transpose_vector(work: Work, transposed: Array, vector: Array, places: Array) -> None:
    for column in range(len(places)):
        transposed[0, places[column]] = vector[0, column]


def collect_transposed(work: Work, gradient: Array, sums: Array, places: Array) -> None:
    for thread in range(len(sums)):
        for column in range(len(places)):
            gradient[0, column] += sums[thread, places[column]]
        for column in columns(sums):
            store(sums, thread, column, splat(0.0))


ROW_KERNELS: dict[str, Kernel] = {
    "layer_norm": row_kernels.normalise,
    "layer_norm_backward": row_kernels.normalise_backward,
}
EDGE_KERNELS: dict[str, Kernel] = {"sum": row_kernels.sum_runs, "largest": largest_of_runs}


class BoundRoutine:
    """A routine whose buffers are allocated in a plan.

    The caller adds the buffers that it shares with the routine to `buffers`, and the row indexes of links to `indexes`.
    """

    def __init__(
        self,
        plan: NodePlan,
        routine: Routine,
        weights: Mapping[str, Weight],
        rows: Mapping[str, Rows],
        spans: Mapping[str, Array] | None = None,  # in a loop, the rows of each step
        merges: bool = False,  # neighbouring loops on one kind of row become one kernel
    ) -> None:
        self._merges = merges
        self.plan = plan
        self.routine = routine
        self.weights = weights
        self.rows = rows
        self.spans = spans or {name: each.span for name, each in rows.items()}
        self.buffers = {Name("vector", name): weight.data for name, weight in weights.items()}
        self.indexes: dict[str, dict[str, Array]] = defaultdict(dict)  # as in `slots`, for the link `slot`
        self.adds: dict[Name, bool] = {}  # for the gradients that are put, whether they already hold something
        self._widths: dict[Name, list[int]] = {}  # of the parts of buffers
        for name in (name for name in routine.transposed if name.role == "vector"):
            places, width = self._transposed(name)
            self.buffers[name] = plan.matrix(1, width)
            plan.add_packing(
                make_call(transpose_vector, span(1), self.buffers[name], weights[str(name.key)].data, places, cost=0)
            )

    def _transposed(self, name: Name) -> tuple[Array, int]:
        axes = self.routine.transposed[name].axes
        return Layouts(self.routine.lane_priority, dict(axes)).columns(axes)

    def allocate(self, name: Name, parts: Sequence[Space]) -> Array:
        self._widths[name] = widths = [part.width for part in parts]
        self.buffers[name] = self.plan.matrix(self.rows[parts[0].rows].capacity, _side_by_side(widths))
        return self.buffers[name]

    def view(self, place: Place, parts: int = 1) -> Array:
        place = self.routine.aliases.get(place.plain, place)
        if place.buffer.role == "index" and place.buffer not in self.buffers:
            self.buffers[place.buffer] = self.plan.matrix(1, int(place.buffer.key))
            self.buffers[place.buffer][0] = range(int(place.buffer.key))
        if place.buffer in self.routine.transposed and place.buffer not in self.buffers:
            rows = self.rows[self.routine.transposed[place.buffer].rows]
            self.buffers[place.buffer] = self.plan.matrix(rows.capacity, self._transposed(place.buffer)[1])
        if place.buffer not in self.buffers:  # made on first use: evaluation needs none for gradients
            self.allocate(place.buffer, self.routine.buffers[place.buffer].parts)
        if (widths := self._widths.get(place.buffer)) is None:
            return self.buffers[place.buffer]
        first = sum(map(padded, widths[: place.part]))
        return self.buffers[place.buffer][:, first : first + _side_by_side(widths[place.part :][:parts])]

    def bind_inputs(self, inputs: Sequence[Value], which: Sequence[int] = ()) -> None:
        """Bind the routine's input buffers to these values. `which` lists the inputs that it reads, if not all."""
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
        for vector in self.routine.vectors:
            name = Name("sums", vector)
            width = self._transposed(name)[1] if name in self.routine.transposed else self.weights[vector].data.shape[1]
            self.buffers[name] = self.plan.matrix(self.plan.threads, width)

    def add_by_row(self, calls: Sequence[Call]) -> None:
        """Add calls as fusable. Outside a loop, each row of a stage needs only that row of its operands."""
        for call in calls:
            self.plan.add(replace(call, order="by_row"))

    def add_weight_gradients(self) -> None:
        """Add the weights' gradients. They come after all the steps, so each matrix needs one large multiply."""
        if self.plan.trains:
            matrices = self.routine.matrix_gradients
            products.add_weight_gradients(
                self.plan,
                [(self.rows[rows], self.weights[name], self.view(x), self.view(d)) for name, rows, x, d in matrices],
            )
        for vector in self.routine.vectors:
            name = Name("sums", vector)
            weight = self.weights[vector]
            if name not in self.routine.transposed:
                self.plan.collect(weight, self.buffers[name])
            else:
                call = make_call(
                    collect_transposed, span(1), weight.grad, self.buffers[name], self._transposed(name)[0], cost=0
                )
                self.plan.add(replace(call, order="late"))

    def call(self, source: KernelSource, span: Array, cost: int, **named: Array | int) -> Call:
        arguments = [
            self.view(key) if isinstance(key, Place) else self.adds[key] if isinstance(key, Name) else named[key]
            for key in source.arguments
        ]
        return Call(source.kernel(self.plan.whole.compute.precision), span, arguments, cost)

    def _calls(self, stages: Sequence[Stage], name: str) -> list[Call]:
        def kernel_of(stage: Stage) -> object:
            return stage.space.rows if self._merges and isinstance(stage, Fused) else id(stage)

        calls = []
        for _, (first, *others) in groupby(stages, kernel_of):
            loops = [stage for stage in (first, *others) if isinstance(stage, Fused)]
            calls.append(self._barrier(first) if isinstance(first, Barrier) else self._fused(loops, name))
        return calls

    def _fused(self, stages: Sequence[Fused], name: str) -> Call:
        source, floats, widths = generate(name, stages, self.routine)
        scratch = {"scratch": self.plan.matrix(self.plan.threads, floats)} if floats else {}
        rows = stages[0].space.rows
        return self.call(source, self.spans[rows], source.cycles, **widths, **self.indexes[rows], **scratch)

    def _without_matrices(self, stage: Barrier) -> Call:
        rows = self.spans[stage.space.rows]
        edges = self.indexes[stage.operand.rows]
        arrays = [self.view(place) for place in (stage.out, *stage.reads)]
        if stage.op in ROW_KERNELS:
            return make_call(ROW_KERNELS[stage.op], rows, *arrays)
        if stage.op == "unfold":
            return make_call(unfold_rows, self.spans[stage.operand.rows], *arrays, *_places(stage.operand, stage.space))
        if stage.op == "fold":
            return make_call(fold_rows, rows, *arrays, *_places(stage.space, stage.operand))
        edges_each = self.rows[stage.operand.rows].capacity // self.rows[stage.space.rows].capacity
        cost = 3 * max(edges_each, 2) * padded(stage.space.width) // LANES
        if stage.op in EDGE_KERNELS:
            return make_call(
                EDGE_KERNELS[stage.op], rows, *arrays, edges["firsts"], cost=cost if self._merges else None
            )
        if stage.op == "scatter":
            return make_call(scatter_edges, rows, *arrays, edges["source_firsts"], edges["by_source"], cost=cost)
        by_source = stage.op == "weighted_scatter"
        lists = (edges["source_firsts"], edges["parents"]) if by_source else (edges["firsts"], edges["sources"])
        return make_call(sum_weighted, rows, *arrays, *lists, edges["by_source"], by_source, cost=cost)

    def _barrier(self, stage: Barrier) -> Call:
        if not stage.matrices:
            return self._without_matrices(stage)
        rows = self.spans[stage.space.rows]
        backward = stage.op == "back_product"
        count = len(stage.matrices)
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


def _places(whole: Space, part: Space) -> tuple[Array, bool]:
    """Return the columns in `whole` of each part's numbers, and whether each part's lie side by side."""
    columns = np.arange(whole.width).reshape([axis.width for axis in whole.axes])
    order = sorted(range(len(whole.axes)), key=lambda at: whole.axes[at] in part.axes)
    places = np.ascontiguousarray(columns.transpose(order).reshape(-1, part.width))
    return places, bool((np.diff(places) == 1).all())

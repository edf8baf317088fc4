"""What the step and scan back ends have in common: hoisted work, outputs, and the buffers of the states."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from ops.base.arrays import Array
from ops.cells import masks
from ops.cells.compile import D_HOISTED, CellSpec, Hoisted
from ops.cells.emit import BoundRoutine
from ops.cells.terms import Name, Place
from ops.kernels import rows as row_kernels
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.node_plan import NodePlan
from ops.plan.structure import EXAMPLE
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work
from ops.runtime.program import span


@dataclass(frozen=True)
class LayerDirection:
    """Everything that is needed to build one layer of a recurrent node, in one direction."""

    plan: NodePlan
    spec: CellSpec
    inputs: Sequence[Value]
    weights: Mapping[str, Weight]
    level: LevelBuffers  # of the outputs
    input_levels: Sequence[LevelBuffers]
    suffix: str = ""

    def with_real_padding(self, hoisted: Hoisted) -> "LayerDirection":
        """Return a copy whose padding repeats a real row, since a zero gradient times log(0) would be NaN."""
        origins = real_rows(self.plan, self.input_levels[hoisted.inputs[0]])
        inputs = enumerate(self.inputs)
        return replace(self, inputs=[_gathered(self.plan, x, origins) if n in hoisted.inputs else x for n, x in inputs])

    def unpadded(self, index: int) -> tuple[Value, Array] | None:
        """Return an input without its padding rows, and each real row's index there. Return None if it isn't padded."""
        plan = self.plan
        x = self.inputs[index]
        level = self.input_levels[index]
        if not plan.whole.padded or level.level.parent != EXAMPLE:
            return None
        real = plan.value(Rows(x.rows.capacity), x.width, x.requires_grad)
        origins, places = plan.integers(2, x.rows.capacity)
        runs = (level.runs.span, level.starts, level.lengths)
        plan.call(list_real_rows, span(1), origins, places, real.rows.span, *runs, cost=0)
        plan.call(row_kernels.gather, real.rows, real.data, x.data, origins)
        plan.on_backward(
            real, lambda d: plan.call(row_kernels.add_to_rows, real.rows, plan.gradient_to_add(x), d, origins)
        )
        return real, places


class CellRun:
    """The base class of the back ends, which add one pass of a cell over a batch to a plan.

    `slots` has a matrix for each state. A step reads its previous state from a row of it, and the final states are in
    the rows from `finals` on.
    """

    def __init__(
        self, job: LayerDirection, hoisted: Sequence[Hoisted], mask_widths: Mapping[int, int], finals: int
    ) -> None:
        self.job = job
        self.plan = job.plan
        self.level = job.level
        self.finals = finals
        plan = job.plan
        spec = job.spec
        self.outputs = [plan.value(job.level.rows, spec.output_width(name)) for name in spec.outputs]
        self.slots = self.new_slots()
        self.after_backward: Callable[[Mapping[str, Array]], None] = lambda d_slots: None
        self.shared = {
            Name("mask", index): masks.draw(plan, job.level, spec.cell.masks[index], width, job.suffix).data
            for index, width in mask_widths.items()
        }
        self._hoisted = [(each, self._run_hoisted(each)) for each in hoisted]
        self.shared |= {Name("output", index): out.data for index, out in enumerate(self.outputs)}
        for out in self.outputs:  # so that no gradient's buffer is lent again before all are read
            plan.on_backward(out, lambda gradient: None)
        for index, out in enumerate(self.outputs):
            plan.on_backward(out, partial(self._backward_once, index))

    def new_slots(self) -> dict[str, Array]:
        spec = self.job.spec
        rows = self.finals + self.level.runs.capacity
        return {state: self.plan.matrix(rows, spec.space("node", state).width) for state in spec.cell.carried}

    def backward(self, gradients: dict[Name, Array], d_slots: Mapping[str, Array]) -> None:
        """Add to the gradients of the hoisted results, from those of the outputs."""
        raise NotImplementedError

    def _run_hoisted(self, hoisted: Hoisted) -> BoundRoutine:
        job = self.job
        bound = BoundRoutine(self.plan, hoisted.routine, job.weights, {"input": job.inputs[hoisted.inputs[0]].rows})
        bound.bind_inputs(job.inputs, hoisted.inputs)
        bound.buffers |= self.shared
        for call in bound.forward():
            self.plan.add(call)
        self.shared |= dict(zip(hoisted.results, map(bound.view, hoisted.routine.kept), strict=True))
        return bound

    def _backward_once(self, index: int, gradient: Array) -> None:
        if any(out.gradient is not None for out in self.outputs[index + 1 :]):  # that one's rule has done it
            return
        plan = self.plan
        d_slots = self.new_slots()
        gradients = {
            Name("output", n).d: plan.matrix(out.rows.capacity, out.width) if out.gradient is None else out.gradient
            for n, out in enumerate(self.outputs)
        }
        for hoisted, bound in self._hoisted:
            if hoisted.results:
                whole = bound.allocate(D_HOISTED, [term.space for term in hoisted.results.values()])
                plan.call(row_kernels.fill_zero, bound.rows["input"], whole)
            gradients |= {name.d: bound.view(Place(D_HOISTED, part)) for part, name in enumerate(hoisted.results)}
        self.backward(gradients, d_slots)
        for _, bound in self._hoisted:
            bound.bind_input_gradients(self.job.inputs)
            for call in bound.backward():
                plan.add(call)
            bound.add_weight_gradients()
        self.after_backward(d_slots)


def real_rows(plan: NodePlan, level: LevelBuffers) -> Array:
    origins = plan.integers(level.rows.capacity)
    plan.call(find_real_rows, level.rows, origins, level.runs.span, level.starts, level.lengths, cost=0)
    return origins


def _gathered(plan: NodePlan, x: Value, origins: Array) -> Value:
    out = plan.value(x.rows, x.width, x.requires_grad)
    plan.call(row_kernels.gather, x.rows, out.data, x.data, origins)
    plan.on_backward(out, lambda d: plan.call(row_kernels.scatter_add, x.rows, plan.gradient_to_add(x), d, origins))
    return out


def list_real_rows(
    work: Work, origins: Array, places: Array, count: Array, runs: Array, starts: Array, lengths: Array
) -> None:
    """origins[places[row]] = row, for each real row. `count` and `runs` are spans."""
    count[1] = 0
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            origins[count[1]], places[row] = row, count[1]
            count[1] += 1


def find_real_rows(work: Work, origins: Array, runs: Array, starts: Array, lengths: Array) -> None:
    """origins[rows]: each real row itself, and one real row for all the padding. `runs` is a span."""
    real = -1
    for run in range(runs[1]):
        real = starts[run] if lengths[run] else real
    for row in range(work.stop):
        origins[row] = real
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            origins[row] = row

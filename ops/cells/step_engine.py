"""The first back end: a cell runs over schedules, a step of all its sequences or trees at a time."""

from collections.abc import Mapping
from dataclasses import replace

from ops.base.arrays import Array
from ops.cells.compile import Stepwise
from ops.cells.emit import BoundRoutine
from ops.cells.engine import CellRun, Pass
from ops.cells.routine import Barrier
from ops.cells.schedule import Schedule
from ops.cells.terms import Name
from ops.kernels import rows as row_kernels
from ops.kernels.partials import scatter_add_apart
from ops.plan.calls import make_call

CACHED_WEIGHTS = 160_000  # floats that stay in one core's second-level cache beside the data


def least_rows(job: Pass, compiled: Stepwise) -> int:
    """How many rows a thread needs in each step to pay for reading all the weights by itself."""
    names = [name for stage in compiled.kinds[-1].forward if isinstance(stage, Barrier) for name in stage.matrices]
    floats = sum(job.weights[name].data.size for name in names)
    return 1 if floats <= CACHED_WEIGHTS else 8 if floats <= 2 * CACHED_WEIGHTS else 32


class StepRun(CellRun):
    """Before `finals`, `slots` has a part for each of the cell's links."""

    def __init__(self, job: Pass, compiled: Stepwise) -> None:
        job, self._index = job.with_real_padding() if compiled.singular else job, None
        # Straight after an embedding, the hoisted work is done once for each distinct id.
        distinct = job.inputs[0].distinct
        if (
            distinct
            and len(job.inputs) == 1
            and not job.plan.whole.exact_gradients
            and not compiled.hoisted.reads_masks
        ):
            job, self._index = replace(job, inputs=[distinct[0]]), distinct[1]
        finals = max(len(job.use.cell.links), 1) * job.level.rows.capacity
        super().__init__(job, compiled.hoisted, compiled.mask_widths, finals)
        self._routines = compiled.kinds
        self._loops: list[tuple[BoundRoutine, Schedule, Array]] = []

    def add_loop(self, schedule: Schedule, input_rows: Array) -> None:
        """Run the next kind of node. `input_rows` has the input's row for each position, if that kind reads it."""
        rows = {"node": schedule.nodes, "edge": schedule.edges}
        spans = {"node": schedule.steps[:, :2], "edge": schedule.steps[:, 2:]}
        routine, sources = self._routines[len(self._loops)], input_rows
        if self._index is not None and routine.shared_gradients:
            sources = self.plan.integers(schedule.nodes.capacity)
            self.plan.call(row_kernels.look_up, schedule.nodes, sources, self._index, input_rows)
        bound = BoundRoutine(self.plan, routine, self.job.weights, rows, spans)
        bound.named = {"rows": schedule.row, "slots": schedule.slot, "sources": sources}
        bound.named |= {"parents": schedule.edge_parent, "first_edges": schedule.first_edge}
        bound.buffers |= self.shared | self._linked(self.slots, gradient=False)
        self.plan.add(schedule.loop(bound.forward()))
        self._loops.append((bound, schedule, sources))

    def backward(self, gradients: dict[Name, Array], d_slots: Mapping[str, Array]) -> None:
        plan, rows = self.plan, self.job.inputs[0].rows
        for bound, schedule, sources in reversed(self._loops):
            bound.buffers |= gradients | self._linked(d_slots, gradient=True)
            plan.add(schedule.loop(bound.backward(), backwards=True))
            bound.add_weight_gradients()
            for name, gradient in bound.routine.shared_gradients.items():
                arguments = (gradients[name.d], bound.view(gradient), sources, rows.span)
                call = make_call(scatter_add_apart, schedule.nodes.span, *arguments)
                plan.add_apart(call, rows.capacity, schedule.nodes.capacity)

    def _linked(self, slots: Mapping[str, Array], gradient: bool) -> dict[Name, Array]:
        capacity, named = self.level.rows.capacity, {}
        for state, matrix in slots.items():
            named[Name("slots", state, gradient)] = matrix
            for index, link in enumerate(self.job.use.cell.links):
                named[Name(link, state, gradient)] = matrix[index * capacity : (index + 1) * capacity]
        return named

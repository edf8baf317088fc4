"""The step back end: a cell follows a schedule, and computes one step of all its sequences or trees at a time."""

from collections.abc import Mapping
from dataclasses import replace

from ops.base.arrays import Array
from ops.cells.compile import Stepwise
from ops.cells.edges import link_attended
from ops.cells.emit import BoundRoutine
from ops.cells.engine import CellRun, LayerDirection
from ops.cells.routine import Barrier, Routine
from ops.cells.schedule import Schedule
from ops.cells.terms import Name, edge_rows
from ops.kernels import rows as row_kernels
from ops.kernels.partials import scatter_add_apart
from ops.plan.calls import make_call
from ops.plan.compute import Precision
from ops.plan.weights import Weight
from ops.runtime.program import Call

CACHED_WEIGHTS = 160_000  # floats that stay in one core's second-level cache beside the data


def least_rows(job: LayerDirection, compiled: Stepwise) -> int:
    return rows_to_pay_for(multiplied(compiled.kinds[-1], job.weights), job.plan.whole.compute.precision)


def multiplied(routine: Routine, weights: Mapping[str, Weight]) -> int:
    """Return the number of floats in the matrices that a routine multiplies by."""
    names = [name for stage in routine.forward if isinstance(stage, Barrier) for name in stage.matrices]
    return sum(weights[name].data.size for name in names)


def rows_to_pay_for(floats: int, precision: Precision) -> int:
    """Return how many rows a thread needs in each step to pay for reading all the weights by itself."""
    if floats <= 2 * CACHED_WEIGHTS:
        return 1 if floats <= CACHED_WEIGHTS else 8
    return 10 if precision == "bfloat16" else 32


class StepRun(CellRun):
    """A cell that runs step by step. Before the row `finals`, `slots` has a part for each of its links."""

    def __init__(self, job: LayerDirection, compiled: Stepwise) -> None:
        hoisted = [compiled.hoisted, *compiled.attended.values()]
        self._index = None
        self._compiled = compiled
        for each in hoisted:
            job = job.with_real_padding(each) if each.singular else job
        # Straight after an embedding, the hoisted work is done once for each distinct id. Else, padding is left out.
        alone = compiled.hoisted.inputs == (0,) and not compiled.hoisted.reads_masks
        if alone and not job.plan.whole.exact_gradients and (distinct := job.inputs[0].distinct or job.unpadded(0)):
            job, self._index = replace(job, inputs=[distinct[0], *job.inputs[1:]]), distinct[1]
        finals = max(len(job.spec.cell.links), 1) * job.level.rows.capacity
        super().__init__(job, hoisted, compiled.mask_widths, finals)
        self._loops: list[tuple[BoundRoutine, Schedule]] = []

    def add_loop(self, schedule: Schedule, input_rows: Array) -> None:
        """Run the next kind of node. `input_rows` has the input's row for each position, if that kind reads it."""
        rows = {"node": schedule.nodes} | {name: edges.rows for name, edges in schedule.edges.items()}
        spans = {"node": schedule.steps[:, :2]} | {name: edges.steps for name, edges in schedule.edges.items()}
        routine = self._compiled.kinds[len(self._loops)]
        sources = input_rows
        if self._index is not None and routine.shared_gradients:
            sources = self.plan.integers(schedule.nodes.capacity)
            self.plan.call(row_kernels.look_up, schedule.nodes, sources, self._index, input_rows)
        bound = BoundRoutine(self.plan, routine, self.job.weights, rows, spans)
        bound.indexes["node"] = {"rows": schedule.row, "slots": schedule.slot, "sources": sources}
        for name, edges in schedule.edges.items():
            bound.indexes[name] = {"parents": edges.parent, "firsts": edges.first}
        for name, hoisted in self._compiled.attended.items():
            source = self.job.input_levels[hoisted.inputs[0]]
            bound.indexes[edge_rows(name)]["sources"] = link_attended(schedule, edge_rows(name), source)
        bound.buffers |= self.shared | self._linked(self.slots, gradient=False)
        self.plan.add(schedule.loop(bound.forward()))
        self._loops.append((bound, schedule))

    def backward(self, gradients: dict[Name, Array], d_slots: Mapping[str, Array]) -> None:
        read_by = {"node": self._compiled.hoisted} | {edge_rows(name): h for name, h in self._compiled.attended.items()}
        readers = {name: (rows, each.inputs[0]) for rows, each in read_by.items() for name in each.results}
        for bound, schedule in reversed(self._loops):
            bound.buffers |= gradients | self._linked(d_slots, gradient=True)
            self.plan.add(schedule.loop(bound.backward(), backwards=True))
            bound.add_weight_gradients()
            jobs: list[list[Call]] = []
            for name, gradient in bound.routine.shared_gradients.items():
                reader, index = readers[name]
                rows = bound.rows[reader]
                targets = self.job.inputs[index].rows
                arguments = (gradients[name.d], bound.view(gradient), bound.indexes[reader]["sources"], targets.span)
                call = make_call(scatter_add_apart, rows.span, *arguments)
                jobs.append(self.plan.split_reduction(call, targets.capacity, rows.capacity, beside=len(jobs)))
            self.plan.add_side_by_side(jobs)

    def _linked(self, slots: Mapping[str, Array], gradient: bool) -> dict[Name, Array]:
        capacity = self.level.rows.capacity
        named = {}
        for state, matrix in slots.items():
            named[Name("slots", state, gradient)] = matrix
            for index, link in enumerate(self.job.spec.cell.links):
                named[Name(link, state, gradient)] = matrix[index * capacity : (index + 1) * capacity]
        return named

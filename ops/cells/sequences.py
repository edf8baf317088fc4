"""One pass of a cell along sequences, on either back end, from its initial or carried states to its last.

In the kernels, `starts`, `lengths`, `first`, `origin`, `carry_in` and `carry_out` have one entry for each run,
`step_of_row` and `position` one for each row, `slot` one for each position, and `known` and `kept` one for each stream.
"""

from collections.abc import Mapping

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.compile import CellSpec, Stepwise, compile_stepwise
from ops.cells.edges import pairs_of
from ops.cells.engine import CellRun, LayerDirection
from ops.cells.scan import Scan, compile_scan
from ops.cells.scan_engine import ScanRun
from ops.cells.schedule import Schedule
from ops.cells.step_engine import StepRun, least_rows
from ops.cells.terms import edge_rows
from ops.plan.value import Carried, Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, add_to, columns, load, share, store

Initial = float | Weight | Value  # the last has a row for each run


def compile_sequence(spec: CellSpec) -> Scan | Stepwise:
    return compile_scan(spec) or compile_stepwise(spec)


def run_along(job: LayerDirection, reverse: bool, initial: Mapping[str, Initial]) -> list[Value]:
    plan = job.plan
    level = job.level
    compiled = compile_sequence(job.spec)
    if isinstance(compiled, Scan):
        scan = ScanRun(job, compiled, reverse)
        ends = _Ends(job, scan, scan.first, initial)
        scan.add_loop()
        return ends.finish(scan)
    sources = {name: job.input_levels[each.inputs[0]].level for name, each in compiled.attended.items()}
    edges = {edge_rows(name): plan.whole.capacities[pairs_of(level.level, source)] for name, source in sources.items()}
    schedule = Schedule(plan, level, edges)
    runs = (level.starts, level.lengths)
    plan.call(number_steps, level.runs, schedule.step_of_row, *runs, reverse, cost=0)
    schedule.arrange(least_rows(job, compiled))
    run = StepRun(job, compiled)
    first = plan.integers(level.runs.capacity)
    plan.call(link_sequences, level.runs, schedule.slot, schedule.position, first, run.finals, *runs, reverse, cost=0)
    ends = _Ends(job, run, first, initial)
    run.add_loop(schedule, schedule.row)
    return ends.finish(run)


class _Ends:
    """`first` has the row of the run's slots in which each sequence starts, or -1 if it is empty."""

    def __init__(self, job: LayerDirection, run: CellRun, first: Array, initial: Mapping[str, Initial]) -> None:
        self.plan = job.plan
        self.level = job.level
        self.first = first
        self.initial = initial
        plan = job.plan
        level = job.level
        streams = job.plan.whole.streams
        # With the dot, no other node can have this name.
        name = f"{plan.path}.{job.suffix}" if job.suffix else plan.path
        carried = plan.whole.carried.setdefault(name, Carried(plan.integers(streams)))
        self.origin = plan.integers(level.runs.capacity)
        carries = (level.carry_in, level.carry_out, level.lengths, carried.known)
        plan.call(find_origins, level.runs, self.origin, *carries, cost=0)
        self.kept = {}
        for state, slots in run.slots.items():
            self.kept[state] = kept = carried.states.setdefault(state, plan.matrix(streams, slots.shape[1]))
            if kept.shape[1] != slots.shape[1]:
                raise InputError(f"the carried state of node {plan.path!r} is for a node of another size.")
            start = initial[state]
            values = start.data if isinstance(start, Weight | Value) else plan.matrix(1, slots.shape[1])
            if not isinstance(start, Weight | Value):
                values[...] = start
            plan.call(start_states, level.runs, slots, first, self.origin, kept, values, isinstance(start, Value))
        run.after_backward = self._to_initial_states

    def finish(self, run: CellRun) -> list[Value]:
        for state, slots in run.slots.items():
            arguments = (self.kept[state], self.level.carry_out, self.first, slots, run.finals)
            self.plan.call(keep_states, self.level.runs, *arguments)
        return run.outputs

    def _to_initial_states(self, d_slots: Mapping[str, Array]) -> None:
        plan = self.plan
        for state, start in self.initial.items():
            if isinstance(start, Weight) and plan.trains:
                gradient = start.grad
            elif isinstance(start, Value) and start.requires_grad:
                gradient = plan.gradient_to_add(start)
            else:
                continue
            arguments = (gradient, d_slots[state], self.first, self.origin, isinstance(start, Value))
            plan.call(add_start_gradients, self.level.runs, *arguments, cost=0)


def number_steps(work: Work, step_of_row: Array, starts: Array, lengths: Array, reverse: int) -> None:
    for run in range(work.stop):
        for step in range(lengths[run]):
            step_of_row[starts[run] + step] = lengths[run] - 1 - step if reverse else step


def link_sequences(
    work: Work, slot: Array, position: Array, first: Array, finals: int, starts: Array, lengths: Array, reverse: int
) -> None:
    """Link each position to the next. `first` gets where each run starts, or -1 if it is empty."""
    for run in range(work.stop):
        following = finals + run
        for back in range(lengths[run]):
            here = position[starts[run] + (back if reverse else lengths[run] - 1 - back)]
            slot[here], following = following, here
        first[run] = following if lengths[run] else -1


def find_origins(work: Work, origin: Array, carry_in: Array, carry_out: Array, lengths: Array, known: Array) -> None:
    """Find the stream that each run continues, or -1 where it starts from the initial state."""
    for run in range(work.stop):
        origin[run] = carry_in[run] if carry_in[run] >= 0 and known[carry_in[run]] else -1
    for run in range(work.stop):
        if carry_out[run] >= 0 and lengths[run]:
            known[carry_out[run]] = 1


def start_states(
    work: Work, slots: Array, first: Array, origin: Array, kept: Array, initial: Array, by_run: int
) -> None:
    """initial[runs, width], or [1, width] unless `by_run`."""
    for run in share(work):
        for column in columns(slots):
            if first[run] >= 0:
                state = load(kept, origin[run], column) if origin[run] >= 0 else load(initial, run * by_run, column)
                store(slots, first[run], column, state)


def keep_states(work: Work, kept: Array, carry_out: Array, first: Array, slots: Array, finals: int) -> None:
    for run in share(work):
        for column in columns(slots):
            if carry_out[run] >= 0 and first[run] >= 0:
                store(kept, carry_out[run], column, load(slots, finals + run, column))


def add_start_gradients(work: Work, gradient: Array, d_slots: Array, first: Array, origin: Array, by_run: int) -> None:
    for run in range(work.stop):
        for column in columns(gradient):
            if first[run] >= 0 and origin[run] < 0:
                add_to(gradient, run * by_run, column, load(d_slots, first[run], column))

"""Runs a compiled cell over schedules, forward and backward. Sequences and trees differ only in those."""

from collections.abc import Callable, Mapping, Sequence

from ops.base.arrays import Array
from ops.cells.compile import CompiledCell
from ops.cells.emit import BoundBlock
from ops.cells.schedule import Schedule
from ops.cells.terms import Place, Space
from ops.cells.widths import INPUT, SIZE
from ops.kernels import rows as row_kernels
from ops.kernels.partials import scatter_add_apart
from ops.plan.calls import make_call
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work

CACHED_WEIGHTS = 160_000  # floats that stay in one core's second-level cache beside the data


def least_rows(compiled: CompiledCell, size: int) -> int:
    """How many rows a thread needs in each step to pay for reading all the weights by itself."""
    matrices = sum(len(getattr(stage, "matrices", ())) for stage in compiled.kinds[-1].forward)
    floats = matrices * size * size
    return 1 if floats <= CACHED_WEIGHTS else 8 if floats <= 2 * CACHED_WEIGHTS else 32


class CellRun:
    """`slots` has a part for each of the cell's links, then one row for each run's final state."""

    def __init__(
        self,
        plan: NodePlan,
        compiled: CompiledCell,
        links: Sequence[str],
        x: Value,
        size: int,
        level: LevelBuffers,
        weights: Mapping[str, Weight],
    ) -> None:
        self.plan, self.compiled, self.links, self.level, self.weights = plan, compiled, links, level, weights
        self.widths = {INPUT: x.width, SIZE: size}
        if compiled.singular:
            x = _with_real_padding(plan, x, plan.level(plan.shapes[0].level))
        # Straight after an embedding, the hoisted work is done once for each distinct id.
        distinct = None if plan.whole.exact_gradients else x.distinct
        self.x, self._index = distinct[0] if distinct else x, distinct[1] if distinct else None
        self.out = plan.value(level.rows, size)
        self.finals = max(len(links), 1) * level.rows.capacity
        self.slots = self._new_slots()
        self.after_backward: Callable[[Mapping[int, Array]], None] = lambda d_slots: None
        self._hoisted = BoundBlock(plan, compiled.hoisted, weights, self.widths, {"input": self.x.rows})
        self._hoisted.buffers["x0"] = self.x.data
        self._loops: list[tuple[BoundBlock, Schedule]] = []
        for call in self._hoisted.forward():
            plan.add(call)
        plan.on_backward(self.out, self._backward)

    def add_loop(self, schedule: Schedule, input_rows: Array | None) -> None:
        """Run the next kind of node. `input_rows` has the input's row for each position."""
        block = self.compiled.kinds[len(self._loops)]
        rows = {"node": schedule.nodes, "edge": schedule.edges}
        spans = {"node": schedule.steps[:, :2], "edge": schedule.steps[:, 2:]}
        bound = BoundBlock(self.plan, block, self.weights, self.widths, rows, spans)
        bound.links = {"row": schedule.row, "slot": schedule.slot}
        bound.links |= {"parent": schedule.edge_parent, "first_edge": schedule.first_edge}
        if input_rows is not None:
            bound.links["source"] = input_rows
            if self._index is not None:
                bound.links["source"] = self.plan.integers(schedule.nodes.capacity)
                self.plan.call(row_kernels.look_up, schedule.nodes, bound.links["source"], self._index, input_rows)
        bound.buffers |= {name: self._hoisted.view(place) for name, place in self.compiled.hoisted_places.items()}
        bound.buffers |= {"out": self.out.data, **self._named("", self.slots)}
        self.plan.add(schedule.loop(bound.forward()))
        self._loops.append((bound, schedule))

    def _backward(self, d_out: Array) -> None:
        plan, hoisted, names = self.plan, self._hoisted, list(self.compiled.hoisted_places)
        d_slots = self._new_slots()
        if names:
            d_hoisted = hoisted.allocate("d_hoisted", Space("input", SIZE), len(names))
            plan.call(row_kernels.fill_zero, self.x.rows, d_hoisted)
        for bound, schedule in reversed(self._loops):
            bound.buffers |= {"d_out": d_out, **self._named("d_", d_slots)}
            plan.add(schedule.loop(bound.backward(), backwards=True))
            bound.add_weight_gradients()
            for place, gradient in bound.block.shared_gradients.items():
                target = hoisted.view(Place("d_hoisted", names.index(place.buffer)))
                arguments = (target, bound.view(gradient), bound.links["source"], self.x.rows.span)
                call = make_call(scatter_add_apart, schedule.nodes.span, *arguments)
                plan.add_apart(call, self.x.rows.capacity, schedule.nodes.capacity)
        if self.x.wanted:
            hoisted.buffers["d_x0"], hoisted.adds["d_x0"] = plan.gradient_to_put(self.x)
        for call in hoisted.backward():
            plan.add(call)
        hoisted.add_weight_gradients()
        self.after_backward(d_slots)

    def _new_slots(self) -> dict[int, Array]:
        rows = self.finals + self.level.runs.capacity
        return {state: self.plan.matrix(rows, self.widths[SIZE]) for state in self.compiled.carried}

    def _named(self, prefix: str, slots: Mapping[int, Array]) -> dict[str, Array]:
        capacity, named = self.level.rows.capacity, {}
        for state, matrix in slots.items():
            named[f"{prefix}slots:{state}"] = matrix
            for index, link in enumerate(self.links):
                named[f"{prefix}{link}:{state}"] = matrix[index * capacity : (index + 1) * capacity]
        return named


def _with_real_padding(plan: NodePlan, x: Value, level: LevelBuffers) -> Value:
    """`x` with a real row in place of each row of padding, whose gradient of zero times log(0) would be NaN."""
    out, origins = plan.value(x.rows, x.width, x.wanted), plan.integers(x.rows.capacity)
    plan.call(find_real_rows, x.rows, origins, level.runs.span, level.starts, level.lengths, cost=0)
    plan.call(row_kernels.gather, x.rows, out.data, x.data, origins)
    plan.on_backward(out, lambda d: plan.call(row_kernels.scatter_add, x.rows, plan.gradient_to_add(x), d, origins))
    return out


def find_real_rows(work: Work, origins: Array, runs: Array, starts: Array, lengths: Array) -> None:
    real = -1
    for run in range(runs[1]):
        real = starts[run] if lengths[run] else real
    for row in range(work.stop):
        origins[row] = real
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            origins[row] = row

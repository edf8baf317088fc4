"""The rows of a sequence that came before this batch, for ops that read back across a window's edge."""

from ops.base.arrays import Array
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.value import Carried, Value
from ops.runtime.lanes import Work, columns, load, share, store


class History:
    """The last `depth` rows of some values for each stream, in a ring: place p is row `stream * depth + p % depth`.

    With no `depth` it keeps them all, and the network makes room. `seen[run]` counts the rows before a run's first.
    """

    def __init__(self, plan: NodePlan, level: LevelBuffers, depth: int | None) -> None:
        self.plan = plan
        self.level = level
        self.depth = plan.whole.history if depth is None else depth
        self.carried = plan.whole.carried.setdefault(plan.path, Carried(plan.integers(plan.whole.streams)))
        self.carried.grows = depth is None
        self.seen = plan.integers(level.runs.capacity)
        self._kept: list[tuple[Array, Value]] = []
        plan.call(
            count_seen,
            level.runs,
            self.seen,
            self.carried.known,
            level.carry_in,
            level.carry_out,
            level.lengths,
            cost=0,
        )

    def places(self) -> Array:
        """Return each row's place in its whole sequence, or -1 for padding."""
        level = self.level
        places = self.plan.integers(self.level.rows.capacity)
        self.plan.call(number_rows, level.rows, places, self.seen, level.runs.span, level.starts, level.lengths, cost=0)
        return places

    def of(self, name: str, x: Value) -> Array:
        """Return the ring of a value's earlier rows, which the backward pass may read too."""
        plan = self.plan
        rows = self.plan.whole.streams * self.depth
        ring = self.carried.ring(name, plan.matrix(rows, x.width), self.depth)
        self._kept.append((ring, x))
        if not plan.whole.training:
            return ring
        before = plan.matrix(rows, x.width)
        plan.call(copy_rings, self.level.runs, before, ring, self.level.carry_in, self.depth, cost=0)
        return before

    def advance(self) -> None:
        """Append this batch's rows to the rings. Call it once the forward pass has read them."""
        level = self.level
        for ring, x in self._kept:
            runs = (level.carry_out, level.starts, level.lengths)
            self.plan.call(append_rows, level.runs, ring, x.data, self.seen, *runs, self.depth, cost=x.width)


# `seen`, `streams`, `starts`, `lengths` and the carries are [runs], `known` [streams], `places` [R], `x` [R, N] and a
# ring [streams * depth, N].


def count_seen(work: Work, seen: Array, known: Array, carry_in: Array, carry_out: Array, lengths: Array) -> None:
    for run in range(work.stop):
        seen[run] = known[carry_in[run]] if carry_in[run] >= 0 else 0
    for run in range(work.stop):
        if carry_out[run] >= 0:
            known[carry_out[run]] = seen[run] + lengths[run]


def number_rows(work: Work, places: Array, seen: Array, runs: Array, starts: Array, lengths: Array) -> None:
    for row in range(work.stop):
        places[row] = -1
    for run in range(runs[1]):
        for place in range(lengths[run]):
            places[starts[run] + place] = seen[run] + place


def copy_rings(work: Work, out: Array, ring: Array, streams: Array, depth: int) -> None:
    for run in range(work.stop):
        for row in range(streams[run] * depth, (streams[run] + 1) * depth if streams[run] >= 0 else -depth):
            for column in columns(ring):
                store(out, row, column, load(ring, row, column))


def append_rows(
    work: Work, ring: Array, x: Array, seen: Array, streams: Array, starts: Array, lengths: Array, depth: int
) -> None:
    for run in share(work):
        for place in range(max(lengths[run] - depth, 0), lengths[run] if streams[run] >= 0 else 0):
            row = streams[run] * depth + (seen[run] + place) % depth
            for column in columns(x):
                store(ring, row, column, load(x, starts[run] + place, column))

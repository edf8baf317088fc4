"""Lists the edges for a cell or an op that attends. An edge pairs one of its own rows with one attended row."""

from typing import NamedTuple

from ops.base.arrays import Array
from ops.cells.schedule import Schedule
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Level
from ops.runtime.lanes import Work, columns, load, share, splat, store
from ops.runtime.program import span


def pairs_of(level: Level, source: Level) -> str:
    """Return the name under which a plan has the capacity for these edges."""
    return f"{level.name} by {source.name}"


def link_attended(schedule: Schedule, rows: str, source: LevelBuffers) -> Array:
    """Fills the schedule's edges of this kind, and gives each edge's row in `source`."""
    edges = schedule.edges[rows]
    level = schedule.level
    source_row = schedule.plan.integers(edges.rows.capacity)
    results = (edges.first, edges.parent, source_row, edges.rows.span, edges.steps)
    runs = (level.runs.span, level.starts, level.lengths, source.starts, source.lengths)
    tables = (schedule.position, schedule.nodes.span, schedule.steps, schedule.bounds, schedule.groups)
    schedule.plan.call(number_pairs, span(1), *results, *runs, *tables, cost=0)
    return source_row


def number_pairs(
    work: Work, first: Array, parent: Array, source_row: Array, edges: Array, edge_steps: Array,
    runs: Array, starts: Array, lengths: Array, source_starts: Array, source_lengths: Array,
    position: Array, positions: Array, steps: Array, bounds: Array, groups: Array,
) -> None:  # fmt: skip
    """Fill an `Edges` (the first line of arguments) from a `Schedule` (the last). The rest are by run."""
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            first[position[row] + 1] = source_lengths[run]
    for here in range(positions[1]):
        first[here + 1] += first[here]
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            for index in range(source_lengths[run]):
                edge = first[position[row]] + index
                parent[edge], source_row[edge] = position[row], source_starts[run] + index
    for step in range(bounds[groups[1]]):
        edge_steps[step, 0], edge_steps[step, 1] = first[steps[step, 0]], first[steps[step, 1]]
    edges[1] = first[positions[1]]


class Runs(NamedTuple):
    """Some rows, in runs. `first` holds how many rows come before them on other ranks."""

    rows: Rows
    starts: Array
    lengths: Array
    first: Array


class Pairs:
    """The edges of an op. Each row of a run of `own` has one to each row of the same run of `source`.

    `indexes` has each edge's own row (`parents`) and attended row (`sources`), and where each own row's edges start
    (`firsts`). `by_source` lists the edges by attended row, and `source_firsts` says where each one's start in it.
    """

    def __init__(self, plan: NodePlan, runs: Rows, own: Runs, source: Runs, capacity: int, same_rows: bool) -> None:
        self.rows = Rows(capacity)
        self.own = plan.matrix(capacity, 1)  # 1 for an edge from a row to itself
        self.indexes = {name: plan.integers(capacity) for name in ("parents", "sources", "by_source")}
        self.indexes["firsts"] = plan.integers(own.rows.capacity + 1)
        self.indexes["source_firsts"] = plan.integers(source.rows.capacity + 1)
        sides = [array for side in (own, source) for array in (side.rows.span, *side[1:])]
        plan.call(
            list_pairs, span(1), self.rows.span, self.own, *self.indexes.values(), runs.span, *sides, same_rows, cost=0
        )


def list_pairs(
    work: Work, edges: Array, own: Array, parents: Array, sources: Array, by_source: Array, firsts: Array,
    source_firsts: Array, runs: Array, rows: Array, starts: Array, lengths: Array, first: Array,
    source_rows: Array, source_starts: Array, source_lengths: Array, source_first: Array, same_rows: int,
) -> None:  # fmt: skip
    """Fills a `Pairs`. `edges`, `runs`, `rows` and `source_rows` are spans."""
    edge, row, source = 0, 0, 0
    for run in range(runs[1]):
        count, others, before = lengths[run], source_lengths[run], edge
        while row < starts[run] + count:
            firsts[row] = edge
            for other in range(others if row >= starts[run] else 0):
                parents[edge], sources[edge] = row, source_starts[run] + other
                own[edge, 0] = 1.0 if same_rows and row + first[0] == sources[edge] + source_first[0] else 0.0
                by_source[before + other * count + row - starts[run]] = edge
                edge += 1
            row += 1
        while source < source_starts[run] + others:
            source_firsts[source] = before + max(source - source_starts[run], 0) * count
            source += 1
    for rest in range(row, rows[1] + 1):
        firsts[rest] = edge
    for rest in range(source, source_rows[1] + 1):
        source_firsts[rest] = edge
    edges[1] = edge


def scatter_edges(work: Work, out: Array, values: Array, firsts: Array, listed: Array) -> None:
    """out[r] = the sum of values[listed[firsts[r] : firsts[r + 1]]]."""
    for row in share(work):
        for column in columns(out):
            total = splat(0.0)
            for place in range(firsts[row], firsts[row + 1]):
                total += load(values, listed[place], column)
            store(out, row, column, total)


def sum_weighted(
    work: Work, out: Array, scales: Array, values: Array, firsts: Array, others: Array, listed: Array, is_listed: int
) -> None:
    """out[r] = the sum of scales[e] * values[others[e]] over its edges e, which are a run or a run of `listed`."""
    for row in share(work):
        for column in columns(out):
            store(out, row, column, splat(0.0))
        for place in range(firsts[row], firsts[row + 1]):
            edge = listed[place] if is_listed else place
            scale, other = splat(scales[edge, 0]), others[edge]
            for column in columns(out):
                store(out, row, column, load(out, row, column) + scale * load(values, other, column))

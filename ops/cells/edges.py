"""The edges of a cell that attends: one from each step to each row of that example's attended sequence."""

from ops.base.arrays import Array
from ops.cells.schedule import Schedule
from ops.plan.levels import LevelBuffers
from ops.plan.structure import Level
from ops.runtime.lanes import Work
from ops.runtime.program import span


def pairs_of(level: Level, source: Level) -> str:
    """The name under which a plan has the capacity for these edges."""
    return f"{level.name} by {source.name}"


def link_attended(schedule: Schedule, rows: str, source: LevelBuffers) -> Array:
    """Fills the schedule's edges of this kind, and gives each edge's row in `source`."""
    edges, level = schedule.edges[rows], schedule.level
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
    """The first line is an `Edges`, and the last a `Schedule`. `runs` is a span, and the lists after it are by run."""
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

"""Orders the rows of a batch into a schedule of steps, for a cell that runs step by step.

Rows are sorted by group and then by step, and a row's index in that order is its position. A step is a range of
positions, and each position has a slot to which it writes its state. A group is the sequences or trees that one thread
takes through all their steps, so that no step waits for another thread.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ops.base.arrays import Array
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.node_plan import NodePlan
from ops.runtime.lanes import Work
from ops.runtime.program import Call, Loop, span


class Edges(NamedTuple):
    rows: Rows
    parent: Array  # the position that each belongs to
    first: Array  # each position's first edge, and then their count
    steps: Array  # the edges of each step


class Schedule:
    """The order in which rows are computed. Kernels fill it for each batch. `edges` has each kind's capacity."""

    def __init__(self, plan: NodePlan, level: LevelBuffers, edges: Mapping[str, int]) -> None:
        self.plan = plan
        self.level = level
        capacity = level.rows.capacity
        self.nodes = Rows(capacity)
        self.step_of_row, self.position = plan.integers(2, capacity)  # by row; a negative step leaves the row out
        self.row, self.slot = plan.integers(2, capacity)
        self.steps = plan.integers(capacity + 1, 2 + 2 * len(edges))  # the positions of each step, then its edges
        self.edges = {
            rows: Edges(Rows(most), plan.integers(most), plan.integers(capacity + 1), self.steps[:, 2 * n : 2 * n + 2])
            for n, (rows, most) in enumerate(edges.items(), 1)
        }
        self.bounds = plan.integers(plan.threads + 1)
        self.groups = span()

    def arrange(self, least_rows: int) -> None:
        """Add the call that fills it. Below `least_rows` a thread in a mean step, threads share each call instead."""
        level = self.level
        work = (self.plan.integers(self.level.runs.capacity), self.plan.integers(self.plan.threads))
        tables = (self.row, self.position, self.steps, self.bounds, self.groups, self.nodes.span)
        arguments = (level.starts, level.lengths, self.step_of_row, least_rows, *work, *tables)
        self.plan.call(arrange, self.every_batch, level.runs.span, *arguments, cost=0)

    @property
    def every_batch(self) -> Array:
        """A span for kernels that must run even when there are no rows."""
        return span(1)

    def loop(self, body: list[Call], backwards: bool = False) -> Loop:
        return Loop(body, self.steps, self.bounds, self.groups, backwards)


def arrange(
    work: Work, runs: Array, starts: Array, lengths: Array, step_of_row: Array, least_rows: int,
    group_of_run: Array, load: Array,
    row_at: Array, position: Array, steps: Array, bounds: Array, groups: Array, positions: Array,
) -> None:  # fmt: skip
    """Fill the tables of a `Schedule`.

    runs, groups, positions: spans; starts, lengths, group_of_run[runs]; load[threads];
    step_of_row, position[rows]; row_at[positions]; steps[steps, 2 or more]; bounds[threads + 1].
    """
    count, depth = 0, 0
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            count += step_of_row[row] >= 0
            depth = max(depth, step_of_row[row] + 1)
    groups[1] = len(load) if runs[1] >= len(load) and count >= least_rows * len(load) * depth else 1
    for group in range(len(load)):
        load[group] = 0
    for run in range(runs[1]):
        lightest = 0
        for group in range(groups[1]):
            lightest = group if load[group] < load[lightest] else lightest
        group_of_run[run] = lightest
        load[lightest] += lengths[run]
    placed = 0
    for group in range(groups[1]):  # a counting sort of the group's rows by step
        first = last = bounds[group]
        for run in range(runs[1]):
            for row in range(starts[run], starts[run] + (lengths[run] if group_of_run[run] == group else 0)):
                while last <= first + step_of_row[row]:
                    steps[last, 1] = 0
                    last += 1
                if step_of_row[row] >= 0:
                    steps[first + step_of_row[row], 1] += 1
        for step in range(first, last):
            rows = steps[step, 1]
            steps[step, 0] = steps[step, 1] = placed
            placed += rows
        for run in range(runs[1]):
            for row in range(starts[run], starts[run] + (lengths[run] if group_of_run[run] == group else 0)):
                if step_of_row[row] >= 0:
                    position[row] = steps[first + step_of_row[row], 1]
                    row_at[position[row]] = row
                    steps[first + step_of_row[row], 1] += 1
        bounds[group + 1] = last
    positions[1] = placed

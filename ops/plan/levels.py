"""A batch's layouts, checked and copied to where kernels read them. Kernels trust what passes here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import Layout, Level
from ops.plan.trees import heights
from ops.runtime.lanes import Work
from ops.runtime.program import Call, Program, span

BAD_RUNS, BAD_PADDING, STRAY_PARENT, BAD_ORDER, MANY_ROOTS, TOO_WIDE, BAD_LEAVES = range(1, 8)
PROBLEMS = {
    BAD_RUNS: "has runs that overlap or lie outside its rows",
    BAD_PADDING: "has rows that belong to no real row above",
    STRAY_PARENT: "has a parent outside its tree",
    BAD_ORDER: "has a cycle, or a node scheduled before its child",
    MANY_ROOTS: "needs one root in each tree",
    TOO_WIDE: "has a node with more than two children, which a binary cell can't take. Use cell: childsum",
    BAD_LEAVES: "needs one row of its input for each leaf",
}


@dataclass(frozen=True, eq=False)
class Rows:
    """How many rows buffers have room for, and how many the current batch uses."""

    capacity: int
    span: Array = field(default_factory=span)


class LevelBuffers:
    def __init__(self, level: Level, capacity: int, parent: LevelBuffers | None, integers: Callable[..., Array]):
        self.level = level
        self.parent = parent
        self.rows = Rows(capacity)
        self.runs = parent.rows if parent else Rows(1, span(1))
        self.starts, self.lengths, self.carry_in, self.carry_out = integers(4, self.runs.capacity)
        self.padding, self.parents, self.steps, self._children = integers(4, capacity)
        self.padding_span = span()
        self.first = np.zeros(1, np.int64)  # as in `Layout`
        self.first_run = parent.first if parent else np.zeros(1, np.int64)
        self.layout: Layout | None = None
        # Set by the ops that read the tree: the most children that they take, and the leaves that feed it.
        self.most_children: int | None = None
        self.leaves: LevelBuffers | None = None
        self._problem = np.zeros(1, np.int64)
        self._pixel_rows = {1: self.rows}

    def pixel_rows(self, pixels: int) -> Rows:
        return self._pixel_rows.setdefault(pixels, Rows(self.rows.capacity * pixels))

    def read_tree(self, most_children: int | None = None) -> None:
        self.most_children = min(most_children or self.rows.capacity, self.most_children or self.rows.capacity)

    def load(self, layout: Layout) -> None:
        """Check a layout and copy it in. The levels above, and that of a tree's leaves, must be loaded first."""
        self.layout = None
        runs = self.runs.span.item(1)
        rows = layout.rows
        by_run = (layout.starts, layout.lengths, layout.carry_in, layout.carry_out)
        for buffer, values in zip((self.starts, self.lengths, self.carry_in, self.carry_out), by_run, strict=True):
            if values is not None and values.shape != (runs,):
                self._refuse(f"needs {runs} runs, one for each row above it")
            buffer[:runs] = -1 if values is None else values
        self.first[0] = layout.first
        for pixels, each in self._pixel_rows.items():
            each.span[1] = rows * pixels
        if self.most_children is not None:
            self._load_tree(layout)
        if layout.shares is not None:  # they are the runs of a layout that has passed
            self.layout = layout
            self.padding_span[1] = 0
            return
        self._checks.run()
        if problem := self._problem.item():
            self._refuse(PROBLEMS[problem])
        self.layout = layout

    @property
    def padding_rows(self) -> Array:
        return self.padding[: self.padding_span[1]]

    def _load_tree(self, layout: Layout) -> None:
        parents = layout.parents
        steps = layout.steps
        rows = layout.rows
        if parents is None or parents.shape != (rows,) or (steps is not None and steps.shape != (rows,)):
            self._refuse("needs each row's parent, and its step if any has one")
        self.parents[:rows] = parents
        self.steps[:rows] = heights(np.where(parents < rows, parents, -1)) if steps is None else steps

    def plan_checks(self) -> None:
        """Compile the checks, which run for every batch. Call it once the ops have said what they need."""
        runs = (self.runs.span, self.starts, self.lengths, self._problem)
        above = self.parent or self
        padding = (self.padding, self.padding_span, above.padding, above.padding_span, self.parent is None)
        calls = [Call(check_runs, span(1), (*runs, self.rows.span, *padding), 0)]
        if self.most_children is not None:
            tree = (self.parents, self.steps, self._children, self.most_children)
            calls.append(
                Call(check_trees, span(1), (*runs, *tree, (self.leaves or self).lengths, bool(self.leaves)), 0)
            )
        self._checks = Program(calls, threads=1)

    def _refuse(self, problem: str) -> NoReturn:
        raise InputError(f"the batch's level {self.level.name!r} {problem}.")


# `starts`, `lengths` and `leaf_lengths` are [runs]; `padding`, `parents`, `steps` and `children` are [rows]. `runs`,
# `rows` and the other spans are (0, count), and `problem` is [1].


def check_runs(
    work: Work, runs: Array, starts: Array, lengths: Array, problem: Array, rows: Array,
    padding: Array, padding_span: Array, padding_above: Array, padding_above_span: Array, top: int,
) -> None:  # fmt: skip
    """Check that the runs are in order and within the rows, and list the rows that are padding."""
    problem[0] = padding_span[1] = end = 0
    for run in range(runs[1] + 1):
        start, length = (starts[run], lengths[run]) if run < runs[1] else (rows[1], 0)
        if not (end <= start <= rows[1] and 0 <= length <= rows[1] - start):
            problem[0] = BAD_RUNS
            return
        for row in range(end, start):
            padding[padding_span[1]] = row
            padding_span[1] += 1
        end = start + length
    for index in range(padding_above_span[1]):
        if top or lengths[padding_above[index]]:
            problem[0] = BAD_PADDING


def check_trees(
    work: Work, runs: Array, starts: Array, lengths: Array, problem: Array,
    parents: Array, steps: Array, children: Array, most_children: int, leaf_lengths: Array, has_leaves: int,
) -> None:  # fmt: skip
    for run in range(0 if problem[0] else runs[1]):
        first, end, roots, leaves = starts[run], starts[run] + lengths[run], 0, lengths[run]
        for row in range(first, end):
            children[row] = 0
        for row in range(first, end):
            parent = parents[row]
            if parent >= 0 and not first <= parent < end:
                problem[0] = STRAY_PARENT
                return
            if not 0 <= steps[row] < lengths[run] or (parent >= 0 and steps[parent] <= steps[row]):
                problem[0] = BAD_ORDER
                return
            roots += parent < 0
            if parent >= 0:
                leaves -= children[parent] == 0
                children[parent] += 1
                problem[0] = TOO_WIDE if children[parent] > most_children else problem[0]
        if roots > 1 or (has_leaves and leaves != leaf_lengths[run]):
            problem[0] = MANY_ROOTS if roots > 1 else BAD_LEAVES

"""A batch's layouts, checked and copied to where kernels read them. Kernels trust what passes here."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ops.errors import InputError
from ops.kernels.program import span
from ops.structure import Array, Layout, Level
from ops.trees import heights


@dataclass(frozen=True, eq=False)
class Rows:
    """How many rows buffers have room for, and how many the current batch uses."""

    capacity: int
    span: Array = field(default_factory=span)


class LevelBuffers:
    def __init__(self, level: Level, capacity: int, parent: LevelBuffers | None, integers: Callable[..., Array]):
        self.level, self.parent = level, parent
        self.rows = Rows(capacity)
        self.runs = parent.rows if parent else Rows(1, span(1))
        self.starts, self.lengths, self.carry_in, self.carry_out = integers(4, self.runs.capacity)
        self.padding, self.parents, self.steps = integers(3, capacity)
        self.padding_span = span()
        self.layout: Layout | None = None
        # Set by the ops that read the tree: the most children that they take, and the leaves that feed it.
        self.most_children: int | None = None
        self.leaves: LevelBuffers | None = None
        self._pixel_rows = {1: self.rows}

    def pixel_rows(self, pixels: int) -> Rows:
        return self._pixel_rows.setdefault(pixels, Rows(self.rows.capacity * pixels))

    def read_tree(self, most_children: int | None = None) -> None:
        self.most_children = min(most_children or self.rows.capacity, self.most_children or self.rows.capacity)

    def load(self, layout: Layout) -> None:
        self.layout = None
        starts, lengths, runs = layout.starts, layout.lengths, int(self.runs.span[1])
        self._require(starts.shape == lengths.shape == (runs,), f"needs {runs} runs, one for each row above it")
        self.starts[:runs], self.lengths[:runs] = starts, lengths
        if runs:
            ends = starts + lengths
            in_order = (starts[1:] >= ends[:-1]).all() and starts[0] >= 0 and ends[-1] <= layout.rows
            self._require(in_order and lengths.min() >= 0, "has runs that overlap or lie outside its rows")
        if self.parent is None:
            self._require(layout.count == layout.rows, "can't have padding")
        elif self.parent.padding_span[1]:
            self._require(not lengths[self.parent.padding_rows].any(), "has rows that belong to padding")
        for pixels, rows in self._pixel_rows.items():
            rows.span[1] = layout.rows * pixels
        self.padding_span[1] = layout.rows - layout.count
        if layout.count < layout.rows:
            self.padding_rows[:] = np.flatnonzero(~layout.mask)
        for buffer, lanes in ((self.carry_in, layout.carry_in), (self.carry_out, layout.carry_out)):
            self._require(lanes is None or lanes.shape == (runs,), "needs one lane for each run")
            buffer[:runs] = -1 if lanes is None else lanes
        if self.most_children is not None:
            self._load_tree(layout)
        self.layout = layout

    @property
    def padding_rows(self) -> Array:
        return self.padding[: self.padding_span[1]]

    def _load_tree(self, layout: Layout) -> None:
        self._require(layout.parents is not None and layout.parents.shape == (layout.rows,), "needs each row's parent")
        assert layout.parents is not None and self.most_children is not None
        real, runs = layout.real, np.repeat(np.arange(len(layout.lengths)), layout.lengths)
        self.parents[: layout.rows] = -1
        self.parents[real] = parents = layout.parents[real]
        root, place = parents < 0, parents - layout.starts[runs]
        self._require((root | ((place >= 0) & (place < layout.lengths[runs]))).all(), "has a parent outside its tree")
        self._require(np.array_equal(runs[root], np.flatnonzero(layout.lengths)), "needs one root in each tree")
        steps = heights(self.parents[: layout.rows]) if layout.steps is None else layout.steps
        self._require(steps.shape == (layout.rows,), "needs a step for each row")
        self.steps[real] = own = steps[real]
        ordered = (root | (steps[parents] > own)) & (own >= 0) & (own < layout.lengths[runs])
        self._require(ordered.all(), "has a cycle, or a node scheduled before its child")
        children = np.bincount(parents[~root], minlength=layout.rows)
        self._require(
            children.max(initial=0) <= self.most_children,
            f"has a node with {children.max(initial=0)} children, and a binary cell takes two. Use cell: childsum",
        )
        if self.leaves is not None:
            counts = np.bincount(runs[children[real] == 0], minlength=len(layout.lengths))
            matches = np.array_equal(counts, self.leaves.lengths[: len(counts)])
            self._require(matches, f"needs one row of {self.leaves.level.name!r} for each leaf")

    def _require(self, condition: object, problem: str) -> None:
        if not condition:
            raise InputError(f"the batch's level {self.level.name!r} {problem}.")

"""What a value is: a matrix of rows, and the structure that says how the rows belong together.

`Level` and `Shape` are known when the graph is built. `Layout` and `Batch` change with every batch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ops.base.arrays import Array

# Two targets that are not classes.
UNLABELLED = -1  # adds no loss and is not scored
UNSEEN = -2  # a label that training lacks: adds no loss, and is scored as an error


@dataclass(frozen=True)
class Level:
    """A kind of row: examples, the words of an example, the characters of a word, the nodes of a tree."""

    name: str
    parent: Level | None = None  # each row of the parent owns a run of this level's rows
    tree: bool = False  # each run also forms a tree
    leaves: Level | None = None  # for a tree, the sequence level that has one row for each childless node
    source: Level | None = None  # for a level that a node makes, the one of whose rows it keeps every `stride`-th
    stride: int = 1

    def strided(self, stride: int) -> Level:
        return self if stride == 1 else Level(f"{self.name}/{stride}", self.parent, source=self, stride=stride)

    def lengths(self, given: Callable[[str], Array]) -> Array:
        """Return the lengths of its runs, from a function that gives those of a level of the data by name."""
        return given(self.name) if self.source is None else -(-self.source.lengths(given) // self.stride)


EXAMPLE = Level("example")
WHOLE_BATCH = "examples of all ranks"  # the name under which a plan has room for those


@dataclass(frozen=True)
class Shape:
    """The type of a field or of a node's output."""

    level: Level
    dims: tuple[int, ...] = ()  # (width,) for vectors, (channels, height, width) for images, () for ids
    classes: int | None = None  # set for ids alone

    @property
    def width(self) -> int:
        """The features of a vector, or the channels of an image."""
        return self.dims[0] if self.dims else 1

    @property
    def pixels(self) -> int:
        return math.prod(self.dims[1:])

    def __str__(self) -> str:
        inner = f"id of {self.classes}" if self.classes is not None else " x ".join(map(str, self.dims))
        return f"[{self.level.name}, {inner}]"


@dataclass(frozen=True, eq=False)
class Layout:
    """The rows of one level in one batch. Run `i` belongs to row `i` of the parent level.

    Runs are in order and don't overlap. Rows outside every run are padding. The example level is a single run.
    """

    rows: int
    starts: Array
    lengths: Array
    # Trees: each row's parent row, or -1 for a root or padding. Children are in row order.
    parents: Array | None = None
    # Trees: when each row is computed; later than its children. Without it, nodes go by height.
    steps: Array | None = None
    # Stateful batching: the stream whose carried state each run starts from, and the stream that it ends in, or -1.
    carry_in: Array | None = None
    carry_out: Array | None = None
    # Searching: the packed layout whose runs these repeat, in any order. While it stays, so must the level's values.
    shares: Layout | None = None
    # Many processes: how many rows of the whole batch lie before these, so that each draws the same random mask.
    first: int = 0
    earlier: Array | None = None  # and the lengths of the runs before these

    @staticmethod
    def flat(rows: int) -> Layout:
        return Layout(rows, np.zeros(1, np.int64), np.full(1, rows, np.int64))

    @staticmethod
    def packed(lengths: Any, parents: Array | None = None) -> Layout:
        lengths = np.asarray(lengths, np.int64)
        return Layout(int(lengths.sum()), np.cumsum(lengths) - lengths, lengths, parents)

    @staticmethod
    def padded(lengths: Any, parents: Array | None = None) -> Layout:
        lengths = np.asarray(lengths, np.int64)
        longest = int(lengths.max(initial=0))
        return Layout(longest * len(lengths), np.arange(len(lengths)) * longest, lengths, parents)

    @property
    def place(self) -> slice:
        """Its rows in the whole batch."""
        return slice(self.first, self.first + self.rows)

    @cached_property
    def count(self) -> int:
        """How many rows are real."""
        return int(self.lengths.sum())

    @cached_property
    def real(self) -> Array:
        """The rows that are not padding."""
        return np.arange(self.rows) if self.count == self.rows else ranges(self.starts, self.lengths)

    @cached_property
    def mask(self) -> Array:
        """True for each real row."""
        mask = np.zeros(self.rows, bool)
        mask[self.real] = True
        return mask

    def runs(self) -> list[slice]:
        pairs = zip(self.starts.tolist(), self.lengths.tolist(), strict=True)
        return [slice(start, start + length) for start, length in pairs]


class Picked(NamedTuple):
    """`source[rows] * scale` in float32, left for a step's threads to copy straight into its buffer."""

    source: Array  # [all rows, *dims], contiguous
    rows: Array
    scale: float


class Clock(NamedTuple):
    """How far training has come. Options and the weights of losses may be expressions of these."""

    step: float = 0  # updates that are done
    epoch: float = 0
    progress: float = 0  # from 0 to 1


@dataclass(eq=False)
class Batch:
    """Field values, `[rows]` ids or `[rows, *dims]` numbers, with the layout of each level by its name.

    A target number that is NaN is unlabelled.
    """

    values: dict[str, Array]
    layouts: dict[str, Layout]
    # For each level, where its real rows sit in the data set, so that predictions return to the input's order.
    origins: dict[str, Array] = field(default_factory=dict)
    items: int = 0  # real characters, words, trees or rows; of the whole batch, where this is one rank's share
    padding: float = 0.0  # the share of rows that is padding
    picked: dict[str, Picked] = field(default_factory=dict)  # fields in place of `values`, for a training step alone
    counts: dict[str, float] = field(default_factory=dict)  # of targets, by loss node, where they are known already
    weights: Array | None = None  # of each example, in every loss

    def row_weights(self, level: Level) -> Array:
        """Return the weight of each row of a level, which is its example's, and 0 for padding."""
        layout = self.layouts[level.name]
        if level.parent is None:
            return np.ones(layout.rows, np.float32) if self.weights is None else self.weights
        weights = np.zeros(layout.rows, np.float32)
        weights[layout.real] = np.repeat(self.row_weights(level.parent), layout.lengths)
        return weights


def add_strided(layouts: dict[str, Layout], levels: Iterable[Level]) -> None:
    """Lay out those of the levels that nodes make, where `layouts` lacks them. A batch has only the data's."""
    for level in levels:
        if level.source is not None and level.name not in layouts:
            add_strided(layouts, [level.source])
            source = layouts[level.source.name]
            earlier = -(-(np.zeros(0, np.int64) if source.earlier is None else source.earlier) // level.stride)
            packed = Layout.packed(-(-source.lengths // level.stride))
            layouts[level.name] = replace(packed, first=int(earlier.sum()), earlier=earlier)


def previous_of(field: str) -> str:
    """Return the name of the field that holds each row's previous token. Nodes read that one, if it exists."""
    return f"{field}.previous"


def ranges(starts: Array, lengths: Array) -> Array:
    """Return the concatenation of `arange(start, start + length)` for each pair."""
    ends = np.cumsum(lengths)
    return np.repeat(starts - (ends - lengths), lengths) + np.arange(ends[-1] if len(ends) else 0)

"""The examples that an epoch is made of, and ways to group whole ones into batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ops.base.arrays import Array
from runner.base import spill
from runner.fields.values import pieces


@dataclass(frozen=True, eq=False)
class Pool:
    """The examples that an epoch is made of. Its arrays of lengths and starts have an entry for each."""

    count: int
    numbers: Array | None  # where it is only some of a split's examples: which
    tops: Sequence[Array]  # the offsets of each level directly under the example
    target: Array | None = None  # those among them of a target that has its own length, if there are others

    @cached_property
    def lengths(self) -> Array:
        return sum((self._own(np.diff(offsets)) for offsets in self.tops), np.zeros(self.count, int))

    @property
    def target_lengths(self) -> Array | None:
        return None if self.target is None else self._own(np.diff(self.target))

    @property
    def starts(self) -> Array:
        """The first row of each example's first sequence."""
        return self._own(self.tops[0][:-1])

    def numbered(self, indices: Array) -> Array:
        """Return the numbers that these of its examples have in their split."""
        return indices if self.numbers is None else self.numbers[indices]

    def _own(self, values: Array) -> Array:
        return values if self.numbers is None else values[self.numbers]


class Groups(Sequence[Array]):
    """Each batch's examples, as slices of one order."""

    def __init__(self, order: Array, bounds: Array, rng: np.random.Generator | None = None) -> None:
        self._order = order
        self._slices = np.column_stack([bounds[:-1], bounds[1:]])
        if rng is not None:
            self._slices = self._slices[rng.permutation(len(self._slices))]

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, index: int) -> Array:  # type: ignore[override]
        return self._order[self._slices[index, 0] : self._slices[index, 1]]


def shuffled(size: int, count: int, rng: np.random.Generator | None, numbers: Array | None = None) -> Groups:
    order = spill.zeros(count, np.int64)
    for piece in pieces(order):
        order[piece] = np.arange(*piece.indices(count)) if numbers is None else numbers[piece]
    if rng is not None:
        rng.shuffle(order)
    return Groups(order, _even_bounds(count, size))


def bucketed(
    pool: Pool,
    size: int,
    tokens: int | None,
    rng: np.random.Generator | None = None,
    noise: float = 0.0,
    targets: Array | None = None,
) -> Groups:
    """Group examples of similar length. Given the lengths of their `targets`, match both those and the rest."""
    lengths = pool.lengths
    order = np.arange(len(lengths)) if rng is None else rng.permutation(len(lengths))
    blur: Array | int = 1 if rng is None else rng.uniform(1 - noise, 1 + noise, len(order))
    if targets is None:
        blur = -(blur * lengths[order])  # under its own name, so that one long array is freed before the sort
        order = order[np.argsort(blur, kind="stable")]
    else:
        each = size if tokens is None else max(1, tokens * len(order) // max(lengths.sum(), 1))
        order = order[_in_bands((lengths - targets)[order] * blur, targets[order] * blur, each)]
    if tokens is None:
        return Groups(pool.numbered(order), _even_bounds(len(order), size), rng)
    # An example that is empty, or of fixed size, counts as one token.
    before = np.concatenate([[0], np.cumsum(np.maximum(lengths[order], 1))])
    bounds = [0]
    while bounds[-1] < len(order):  # an example over the budget gets a batch of its own
        fitting = int(np.searchsorted(before, before[bounds[-1]] + tokens, "right")) - 1
        bounds.append(max(fitting, bounds[-1] + 1))
    return Groups(pool.numbered(order), np.array(bounds), rng)


def _in_bands(first: Array, second: Array, each: int) -> Array:
    """Sort into bands of whole batches by the first length. The second falls in one band and rises in the next."""
    bands = np.empty(len(first), np.int64)
    bands[np.argsort(-first, kind="stable")] = np.arange(len(first)) // (each * math.isqrt(len(first) // each + 1))
    return np.lexsort((-first, np.where(bands % 2, second, -second), bands))


def _even_bounds(count: int, size: int) -> Array:
    return np.append(np.arange(0, count, size), count)

"""Which examples go together, for the strategies that take whole examples."""

import math
from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from runner.base import spill
from runner.batching.config import BatchingConfig
from runner.fields.raw import pieces


class Groups(Sequence[Array]):
    """Each batch's examples, as slices of one order."""

    def __init__(self, order: Array, bounds: Array, rng: np.random.Generator | None = None) -> None:
        self._order, self._slices = order, np.column_stack([bounds[:-1], bounds[1:]])
        if rng is not None:
            self._slices = self._slices[rng.permutation(len(self._slices))]

    def __len__(self) -> int:
        return len(self._slices)

    def __getitem__(self, index: int) -> Array:  # type: ignore[override]
        return self._order[self._slices[index, 0] : self._slices[index, 1]]


def shuffled(config: BatchingConfig, count: int, rng: np.random.Generator | None) -> Groups:
    order = spill.zeros(count, np.int64)
    for piece in pieces(order):
        order[piece] = np.arange(*piece.indices(count))
    if rng is not None:
        rng.shuffle(order)
    return Groups(order, _even_bounds(count, config.size))


def bucketed(
    config: BatchingConfig, lengths: Array, rng: np.random.Generator | None, targets: Array | None = None
) -> Groups:
    """`targets` are the part of the lengths that a target of its own length has. Batches then match in both parts."""
    order = np.arange(len(lengths)) if rng is None else rng.permutation(len(lengths))
    blur: Array | int = 1 if rng is None else rng.uniform(1 - config.noise, 1 + config.noise, len(order))
    if targets is None:
        blur = -(blur * lengths[order])  # under its own name, so that one long array is freed before the sort
        order = order[np.argsort(blur, kind="stable")]
    else:
        each = config.size if config.tokens is None else max(1, config.tokens * len(order) // max(lengths.sum(), 1))
        order = order[_in_bands((lengths - targets)[order] * blur, targets[order] * blur, each)]
    if config.tokens is None:
        return Groups(order, _even_bounds(len(order), config.size), rng)
    # An example that is empty, or of fixed size, counts as one token.
    before, bounds = np.concatenate([[0], np.cumsum(np.maximum(lengths[order], 1))]), [0]
    while bounds[-1] < len(order):  # an example over the budget gets a batch of its own
        fitting = int(np.searchsorted(before, before[bounds[-1]] + config.tokens, "right")) - 1
        bounds.append(max(fitting, bounds[-1] + 1))
    return Groups(order, np.array(bounds), rng)


def _in_bands(first: Array, second: Array, each: int) -> Array:
    """An order in bands of whole batches by the first length. The second falls in one band and rises in the next."""
    bands = np.empty(len(first), np.int64)
    bands[np.argsort(-first, kind="stable")] = np.arange(len(first)) // (each * math.isqrt(len(first) // each + 1))
    return np.lexsort((-first, np.where(bands % 2, second, -second), bands))


def _even_bounds(count: int, size: int) -> Array:
    return np.append(np.arange(0, count, size), count)

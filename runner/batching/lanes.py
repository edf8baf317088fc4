"""Stateful batching: sequences laid end to end in lanes, and cut across into windows."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import ranges
from runner.batching.groups import Pool

EVALUATION_PIECE = 4096  # a fixed length, so that scores don't depend on the batch size


class Pieces(NamedTuple):
    """Runs of rows, each from one example, with the lane that it continues and the lane that it ends, or -1."""

    examples: Array
    starts: Array
    lengths: Array
    carry_in: Array | None = None
    carry_out: Array | None = None
    lanes: Array | None = None  # that each lies in


class Lanes(Sequence[Pieces]):
    def __init__(self, pool: Pool, size: int, steps: int, rng: np.random.Generator | None) -> None:
        examples = np.flatnonzero(pool.lengths)
        examples = examples if rng is None else rng.permutation(examples)
        lengths = pool.lengths[examples]
        pieces = -(-lengths // EVALUATION_PIECE)
        if rng is not None:  # with too few sequences to fill the lanes, long ones are cut
            pieces = np.minimum(lengths * size // max(lengths.sum(), 1), lengths // steps)
            pieces = np.maximum(pieces if len(examples) < size else 0 * pieces, 1)
        owner, place = np.repeat(np.arange(len(examples)), pieces), ranges(0 * pieces, pieces)
        first, last = (lengths[owner] * (place + end) // pieces[owner] for end in (0, 1))
        lanes, begins = _fill_lanes(last - first, size)
        order = np.lexsort((begins, lanes))
        self._steps = steps
        self._examples = pool.numbered(examples[owner][order])
        self._starts = (pool.starts[examples][owner] + first)[order]
        self._lanes = lanes[order]
        self._lengths = (last - first)[order]
        self._count = int(-(-(begins + last - first).max(initial=0) // steps))
        # On one axis, lane after lane, so that a window's pieces are found by bisection.
        self._lane_origins = np.arange(lanes.max(initial=0) + 1) * self._count * steps
        self._begins = self._lane_origins[self._lanes] + begins[order]
        self._ends = self._begins + self._lengths

    def owners(self, ranks: int) -> Array:
        """Return the rank of each lane. It is the same in every window, so that no state has to travel."""
        return np.arange(len(self._lane_origins)) * ranks // len(self._lane_origins)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Pieces:  # type: ignore[override]
        if index >= self._count:
            raise IndexError(index)
        opens = self._lane_origins + index * self._steps
        first = self._ends.searchsorted(opens, "right")
        pieces = ranges(first, self._begins.searchsorted(opens + self._steps) - first)
        lanes, begins, ends = self._lanes[pieces], self._begins[pieces], self._ends[pieces]
        low, high = np.maximum(begins, opens[lanes]), np.minimum(ends, opens[lanes] + self._steps)
        carries = np.where(low > begins, lanes, -1), np.where(high < ends, lanes, -1)
        return Pieces(self._examples[pieces], self._starts[pieces] + low - begins, high - low, *carries, lanes)


def _fill_lanes(lengths: Array, size: int) -> tuple[Array, Array]:
    """Put each piece in the lane that is free first. Return each one's lane, and the row at which it begins there."""
    free = [(0, lane) for lane in range(min(size, len(lengths)))]
    lanes, begins = np.zeros((2, len(lengths)), np.int64)
    for piece, length in enumerate(map(int, lengths)):
        begins[piece], lanes[piece] = heapq.heapreplace(free, (free[0][0] + length, free[0][1]))
    return lanes, begins

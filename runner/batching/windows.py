"""Cuts long sequences into windows: along streams that carry state, or independently of each other."""

import heapq
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import ranges
from runner.batching import groups
from runner.batching.groups import Pool
from runner.fields.values import to_offsets

EVALUATION_PIECE = 4096  # a fixed length, so that scores don't depend on the batch size


class Pieces(NamedTuple):
    """Runs of rows, each from one example, with the stream that it continues and the stream that it ends, or -1."""

    examples: Array
    starts: Array
    lengths: Array
    carry_in: Array | None = None
    carry_out: Array | None = None
    streams: Array | None = None  # that each lies in


class Streams(Sequence[Pieces]):
    """An epoch of stateful batching: sequences laid end to end in streams, and cut across into windows."""

    def __init__(self, pool: Pool, size: int, steps: int, rng: np.random.Generator | None) -> None:
        examples = np.flatnonzero(pool.lengths)
        examples = examples if rng is None else rng.permutation(examples)
        lengths = pool.lengths[examples]
        pieces = -(-lengths // EVALUATION_PIECE)
        if rng is not None:  # with too few sequences to fill the streams, long ones are cut
            pieces = np.minimum(lengths * size // max(lengths.sum(), 1), lengths // steps)
            pieces = np.maximum(pieces if len(examples) < size else 0 * pieces, 1)
        owner = np.repeat(np.arange(len(examples)), pieces)
        place = ranges(0 * pieces, pieces)
        first, last = (lengths[owner] * (place + end) // pieces[owner] for end in (0, 1))
        streams, begins = _fill_streams(last - first, size)
        order = np.lexsort((begins, streams))
        self._steps = steps
        self._examples = pool.numbered(examples[owner][order])
        self._starts = (pool.starts[examples][owner] + first)[order]
        self._streams = streams[order]
        self._lengths = (last - first)[order]
        self._count = int(-(-(begins + last - first).max(initial=0) // steps))
        # On one axis, stream after stream, so that a window's pieces are found by bisection.
        self._stream_origins = np.arange(streams.max(initial=0) + 1) * self._count * steps
        self._begins = self._stream_origins[self._streams] + begins[order]
        self._ends = self._begins + self._lengths

    def owners(self, ranks: int) -> Array:
        """Return the rank of each stream. It is the same in every window, so that no state has to travel."""
        return np.arange(len(self._stream_origins)) * ranks // len(self._stream_origins)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Pieces:  # type: ignore[override]
        if index >= self._count:
            raise IndexError(index)
        opens = self._stream_origins + index * self._steps
        first = self._ends.searchsorted(opens, "right")
        pieces = ranges(first, self._begins.searchsorted(opens + self._steps) - first)
        streams = self._streams[pieces]
        begins = self._begins[pieces]
        ends = self._ends[pieces]
        low, high = np.maximum(begins, opens[streams]), np.minimum(ends, opens[streams] + self._steps)
        carries = np.where(low > begins, streams, -1), np.where(high < ends, streams, -1)
        return Pieces(self._examples[pieces], self._starts[pieces] + low - begins, high - low, *carries, streams)


def _fill_streams(lengths: Array, size: int) -> tuple[Array, Array]:
    """Put each piece in the stream that is free first. Return each one's stream, and its first row there."""
    free = [(0, stream) for stream in range(min(size, len(lengths)))]
    streams, begins = np.zeros((2, len(lengths)), np.int64)
    for piece, length in enumerate(map(int, lengths)):
        begins[piece], streams[piece] = heapq.heapreplace(free, (free[0][0] + length, free[0][1]))
    return streams, begins


class Windows(Sequence[Pieces]):
    """Every row is in one window. Training moves the edges in each epoch, so that a row meets new contexts."""

    def __init__(self, pool: groups.Pool, size: int, steps: int, rng: np.random.Generator | None) -> None:
        lengths = pool.lengths
        early = 0 * lengths if rng is None else rng.integers(0, steps, len(lengths)) * (lengths > steps)
        counts = -(-(lengths + early) // steps)
        # Windows are numbered through all the sequences, and worked out on demand: a long text has many millions.
        self._firsts = to_offsets(counts)
        self._pool = pool
        self._starts = pool.starts
        self._early = early
        self._steps = steps
        self._groups = groups.shuffled(size, int(self._firsts[-1]), rng)

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, index: int) -> Pieces:  # type: ignore[override]
        return self._pieces(self._groups[index])

    def largest(self, size: int) -> Pieces:
        # Only a sequence's first and last windows can be short, so its first `size + 1` include its largest.
        candidates = ranges(self._firsts[:-1], np.minimum(np.diff(self._firsts), size + 1))
        return self._pieces(candidates[np.argsort(-self._pieces(candidates).lengths, kind="stable")[:size]])

    def _pieces(self, chosen: Array) -> Pieces:
        owners = self._firsts.searchsorted(chosen, "right") - 1
        starts = self._starts[owners]
        edges = starts + (chosen - self._firsts[owners]) * self._steps - self._early[owners]
        first = np.maximum(edges, starts)
        last = np.minimum(edges + self._steps, starts + self._pool.lengths[owners])
        return Pieces(self._pool.numbered(owners), first, last - first)

"""Sequences cut into windows that know nothing of each other."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import ranges
from runner.batching import groups
from runner.batching.streams import Pieces
from runner.fields.values import to_offsets


class Windows(Sequence[Pieces]):
    """Every row is in one window. Training moves the edges in each epoch, so that a row meets new contexts."""

    def __init__(self, pool: groups.Pool, size: int, steps: int, rng: np.random.Generator | None) -> None:
        lengths = pool.lengths
        early = 0 * lengths if rng is None else rng.integers(0, steps, len(lengths)) * (lengths > steps)
        counts = -(-(lengths + early) // steps)
        # Windows are numbered through all the sequences, and worked out when wanted: a long text has many millions.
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

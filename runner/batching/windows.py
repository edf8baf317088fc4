"""Sequences cut into windows that know nothing of each other."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import ranges
from runner.batching import groups
from runner.batching.config import BatchingConfig
from runner.batching.lanes import Pieces


class Windows(Sequence[Pieces]):
    """Every row is in one window. Training moves the edges in each epoch, so that a row meets new contexts."""

    def __init__(self, config: BatchingConfig, offsets: Array, rng: np.random.Generator | None) -> None:
        lengths, steps = np.diff(offsets), config.steps
        early = 0 * lengths if rng is None else rng.integers(0, steps, len(lengths)) * (lengths > steps)
        counts = -(-(lengths + early) // steps)
        self._examples = owners = np.repeat(np.arange(len(lengths)), counts)
        edges = ranges(0 * counts, counts) * steps - early[owners]
        first, last = np.maximum(edges, 0), np.minimum(edges + steps, lengths[owners])
        self._starts, self._lengths = offsets[owners] + first, last - first
        self._groups = groups.shuffled(config, len(owners), rng)

    def __len__(self) -> int:
        return len(self._groups)

    def __getitem__(self, index: int) -> Pieces:  # type: ignore[override]
        return self._pieces(self._groups[index])

    def largest(self, size: int) -> Pieces:
        return self._pieces(np.argsort(-self._lengths, kind="stable")[:size])

    def _pieces(self, chosen: Array) -> Pieces:
        return Pieces(self._examples[chosen], self._starts[chosen], self._lengths[chosen])

"""Finds examples that are copies of each other, so that a split can keep them together."""

from collections.abc import Iterator, Sequence

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE
from runner.fields.examples import Examples

_CHUNK = 1 << 14  # examples that are hashed at once
_ENTROPY_SAMPLE = 200_000  # rows of each field
_COVERED = 1 / 3  # of the likely examples; a file that has this many repeats them by chance
_COMMON_SHARE, _COMMON_COUNT = 1 / 30, 10  # an example that is this common is a frequent case, not a copy


def find_originals(examples: Examples, inputs: Sequence[str]) -> Array | None:
    """Return, for each example, the index of the first one with the same inputs, or None if there are no copies.

    A table of a few classes has few possible rows, which repeat because they are likely. Those are not copies: new data
    will have them too, and holding one out altogether would measure something else.
    """
    inputs = [name for name in inputs if examples.levels[examples.field_levels[name]].parent in (None, EXAMPLE)]
    if not inputs or examples.count < 2:
        return None
    starts = range(0, examples.count, _CHUNK)
    chunks = (examples.between(start, min(start + _CHUNK, examples.count)) for start in starts)
    hashes = np.concatenate([_hashes(chunk, inputs) for chunk in chunks])
    distinct = 1 + np.count_nonzero(np.diff(np.sort(hashes)))
    if distinct == examples.count or _possible_at_most(distinct / _COVERED, examples, inputs):
        return None
    order = np.argsort(hashes, kind="stable")
    hashes = hashes[order]
    firsts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    sizes = np.diff(firsts, append=examples.count)
    originals = np.empty(examples.count, np.int64)
    originals[order] = np.repeat(order[firsts], sizes)
    common = order[np.repeat(sizes >= max(_COMMON_COUNT, _COMMON_SHARE * examples.count), sizes)]
    originals[common] = common
    return originals


def _hashes(examples: Examples, inputs: Sequence[str]) -> Array:
    hashes = np.zeros(examples.count, np.uint64)
    for name in inputs:
        values = examples.values[name]
        cells = values.reshape(len(values), int(np.prod(values.shape[1:])))
        bits = (cells + 0).astype(cells.dtype, order="C").view(f"u{cells.itemsize}")  # -0.0 + 0 is 0.0
        rows = _mix(bits + _mix(np.arange(1, cells.shape[1] + 1, dtype=np.uint64))).sum(axis=1)
        if (level := examples.field_levels[name]) != EXAMPLE.name:
            offsets = examples.offsets[level]
            positions = np.arange(len(rows)) - np.repeat(offsets[:-1], np.diff(offsets))
            totals = np.cumsum(_mix(rows + positions.astype(np.uint64)))
            rows = np.diff(np.append(np.uint64(0), totals)[offsets])
        hashes = _mix(hashes + rows)
    return hashes


def _mix(bits: Array) -> Array:
    """Apply the output function of SplitMix64."""
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> 31)


def _possible_at_most(limit: float, examples: Examples, inputs: Sequence[str]) -> bool:
    """Return whether the perplexity of an example, with its cells taken as independent, is within `limit`."""
    total = 0.0
    for entropy in _entropies(examples, inputs):
        total += entropy
        if total > np.log(limit):
            return False
    return True


def _entropies(examples: Examples, inputs: Sequence[str]) -> Iterator[float]:
    """Yield the entropy that each column adds to an example."""
    for name in inputs:
        values = examples.values[name]
        sample = values[:: len(values) // _ENTROPY_SAMPLE + 1]
        for column in sample.reshape(len(sample), int(np.prod(values.shape[1:]))).T:
            shares = np.unique(column, return_counts=True)[1] / max(1, len(column))
            yield float(-shares @ np.log(shares)) * len(values) / examples.count

"""Finds examples that are copies of each other, so that a split can keep them together."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ops.base.arrays import Array
from runner.fields.examples import Examples
from runner.fields.values import Values, id_type, translate

_CHUNK = 1 << 14  # examples that are hashed at once
_ENTROPY_SAMPLE = 200_000  # rows of each field
_COVERED = 1 / 3  # of the likely examples; a file that has this many repeats them by chance
_COMMON_SHARE, _COMMON_COUNT = 1 / 30, 10  # an example that is this common is a frequent case, not a copy


def find_originals(inputs: Sequence[Values]) -> Array | None:
    """Return, for each example, the index of the first one with the same inputs, or None if there are no copies.

    A table of a few classes has few possible rows, which repeat because they are likely. Those are not copies: new data
    will have them too, and holding one out altogether would measure something else.
    """
    inputs = [each for column in inputs if len(column.offsets) < 2 for each in (column, *column.parts.values())]
    inputs = list(map(_caseless, inputs))
    if not inputs or (count := len(inputs[0])) < 2:
        return None
    runs = (np.array([[start, min(start + _CHUNK, count)]]) for start in range(0, count, _CHUNK))
    hashes = np.concatenate([hashes_of([column.take(run) for column in inputs]) for run in runs])
    distinct = 1 + np.count_nonzero(np.diff(np.sort(hashes)))
    if distinct == count or _possible_at_most(distinct / _COVERED, inputs):
        return None
    order = np.argsort(hashes, kind="stable")
    hashes = hashes[order]
    firsts = np.flatnonzero(np.append(True, hashes[1:] != hashes[:-1]))
    sizes = np.diff(firsts, append=count)
    originals = np.empty(count, np.int64)
    originals[order] = np.repeat(order[firsts], sizes)
    common = order[np.repeat(sizes >= max(_COMMON_COUNT, _COMMON_SHARE * count), sizes)]
    originals[common] = common
    return originals


def columns_of(examples: Examples, fields: Iterable[str]) -> list[Values]:
    """Return encoded fields as `find_originals` takes them."""
    levels = {name: examples.levels[examples.field_levels[name]] for name in fields}
    outer = {name: level for name, level in levels.items() if level.parent is None or level.parent.parent is None}
    return [
        Values(examples.values[name], () if level.parent is None else (examples.offsets[level.name],))
        for name, level in outer.items()
    ]


def _caseless(column: Values) -> Values:
    """Give one id to entries that differ only in letter case or spacing, as a model may well not tell them apart."""
    index: dict[str, int] = {}
    ids = [index.setdefault(" ".join(entry.casefold().split()), len(index)) for entry in column.entries or ()]
    if len(index) == len(ids):
        return Values(column.array, column.offsets)
    return Values(translate(np.array([*ids, -1], id_type(len(index))), column.array), column.offsets)


def hashes_of(inputs: Sequence[Values]) -> Array:
    """Return 64 bits for each example."""
    hashes = np.zeros(len(inputs[0]), np.uint64)
    for column in inputs:
        values = column.array
        cells = values.reshape(len(values), int(np.prod(values.shape[1:])))
        bits = (cells + 0).astype(cells.dtype, order="C").view(f"u{cells.itemsize}")  # -0.0 + 0 is 0.0
        rows = _mix(bits + _mix(np.arange(1, cells.shape[1] + 1, dtype=np.uint64))).sum(axis=1)
        for offsets in column.offsets:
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


def _possible_at_most(limit: float, inputs: Sequence[Values]) -> bool:
    """Return whether the perplexity of an example, with its cells taken as independent, is within `limit`."""
    total = 0.0
    for entropy in _entropies(inputs):
        total += entropy
        if total > np.log(limit):
            return False
    return True


def _entropies(inputs: Sequence[Values]) -> Iterator[float]:
    """Yield the entropy that each column adds to an example."""
    for each in inputs:
        values = each.array
        sample = values[:: len(values) // _ENTROPY_SAMPLE + 1]
        for column in sample.reshape(len(sample), int(np.prod(values.shape[1:]))).T:
            shares = np.unique(column, return_counts=True)[1] / max(1, len(column))
            yield float(-shares @ np.log(shares)) * len(values) / len(each)

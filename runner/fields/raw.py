"""A file's examples before any vocabulary applies. Splits are cut from these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, ranges
from runner.base import spill
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples

# NumPy widens indices to 64 bits, so long arrays of small ids are worked on in pieces.
PIECE = 1 << 20


@dataclass(frozen=True)
class RawColumn:
    """One column of a field that holds many. For classes and texts, its values index `entries`."""

    name: str
    type: str
    entries: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Raw(Examples):
    """Ids index `entries`, the field's distinct texts as the file spells them. Id -1 is a missing label."""

    entries: dict[str, list[str]] = field(default_factory=dict)
    columns: dict[str, list[str]] = field(default_factory=dict)  # for each vector, the columns that it was made of
    positions: Array | None = None  # which of the reader's rows each example is
    tables: dict[str, list[RawColumn]] = field(default_factory=dict)
    keys: dict[str, Array] = field(default_factory=dict)  # by option, each example's group, series or time
    settled: dict[str, FieldConfig] = field(default_factory=dict)  # for each field whose type the file decided

    def take(self, keep: Array) -> Raw:
        """The examples where `keep` is true."""
        if keep.all():
            return self
        # By level, the starts and stops of the runs of rows to keep: a mask would be as long as a text is.
        runs = {EXAMPLE.name: np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)}
        offsets = {}
        for name, level in self.levels.items():
            if level.parent is not None and name in self.offsets:
                whole, above = self.offsets[name], runs[level.parent.name]
                runs[name], offsets[name] = whole[above], to_offsets(_rows(np.diff(whole), above))
        own = runs[EXAMPLE.name]
        return replace(
            self,
            count=int(keep.sum()),
            values={name: _rows(rows, runs[self.field_levels[name]]) for name, rows in self.values.items()},
            offsets=offsets,
            parents={name: _rows(parents, runs[name]) for name, parents in self.parents.items()},
            lines=None if self.lines is None else _rows(self.lines, own),
            positions=None if self.positions is None else _rows(self.positions, own),
            keys={option: _rows(values, own) for option, values in self.keys.items()},
        )

    def words(self, name: str, start: int, stop: int) -> list[str]:
        entries = self.entries[name]
        return [entries[index] if index >= 0 else "_" for index in self.values[name][start:stop].tolist()]


def _rows(values: Array, runs: Array) -> Array:
    if len(runs) == 1:
        return values[runs[0, 0] : runs[0, 1]]
    bounds = to_offsets(runs[:, 1] - runs[:, 0])
    order = "F" if values.strides[0] < values.strides[-1] else "C"
    kept = spill.zeros((bounds[-1], *values.shape[1:]), values.dtype, order)
    for piece in pieces(kept):
        first, last = bounds.searchsorted(piece.start, "right") - 1, bounds[:-1].searchsorted(piece.stop)
        inside = bounds[first : last + 1].clip(piece.start, piece.stop)
        kept[piece] = values[ranges(runs[first:last, 0] + inside[:-1] - bounds[first:last], np.diff(inside))]
    return kept


def pieces(values: Array) -> Iterator[slice]:
    step = max(1, PIECE * len(values) // max(1, values.size))
    return (slice(start, start + step) for start in range(0, len(values), step))


def to_offsets(lengths: Array) -> Array:
    offsets = spill.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def id_type(count: int) -> np.dtype[np.signedinteger]:
    """The smallest type for `count` ids. It is signed, because UNLABELLED and UNSEEN are negative."""
    return np.dtype(np.int8 if count < 1 << 7 else np.int16 if count < 1 << 15 else np.int32)


def translate(table: Array, ids: Array) -> Array:
    """`table[ids]`."""
    result = spill.zeros(len(ids), table.dtype)
    for piece in pieces(ids):
        result[piece] = table[ids[piece]]
    return result


def rows_with(ids: Array, wanted: int) -> Array:
    found = (np.flatnonzero(ids[piece] == wanted) + piece.start for piece in pieces(ids))
    return np.concatenate([np.zeros(0, np.int64), *found])


def count_ids(ids: Array, count: int) -> Array:
    counts = np.zeros(count, np.int64)
    for piece in pieces(ids):
        counts += np.bincount(ids[piece][ids[piece] >= 0], minlength=count)
    return counts

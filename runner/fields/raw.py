"""A file's examples before any vocabulary applies. Splits are cut from these."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE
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

    def take(self, keep: Array, consume: bool = False) -> Raw:
        """The examples where `keep` is true. To `consume` is to reuse this one's memory, which spoils it."""
        if keep.all():
            return self
        masks, offsets = {EXAMPLE.name: keep}, {}
        for name, level in self.levels.items():
            if level.parent is not None and name in self.offsets:
                lengths, owners = np.diff(self.offsets[name]), masks[level.parent.name]
                masks[name], offsets[name] = np.repeat(owners, lengths), to_offsets(lengths[owners])
        return replace(
            self,
            count=int(keep.sum()),
            values={name: _rows(rows, masks[self.field_levels[name]], consume) for name, rows in self.values.items()},
            offsets=offsets,
            parents={name: parents[masks[name]] for name, parents in self.parents.items()},
            lines=None if self.lines is None else self.lines[keep],
            positions=None if self.positions is None else self.positions[keep],
            keys={option: values[keep] for option, values in self.keys.items()},
        )

    def words(self, name: str, start: int, stop: int) -> list[str]:
        entries = self.entries[name]
        return [entries[index] if index >= 0 else "_" for index in self.values[name][start:stop].tolist()]


def _rows(values: Array, mask: Array, consume: bool) -> Array:
    if not (consume and values.flags.writeable):
        return np.asarray(values[mask])
    end = 0
    for piece in pieces(values):
        kept = values[piece][mask[piece]]
        values[end : end + len(kept)] = kept
        end += len(kept)
    return values[:end]


def pieces(values: Array) -> Iterator[slice]:
    step = max(1, PIECE * len(values) // max(1, values.size))
    return (slice(start, start + step) for start in range(0, len(values), step))


def to_offsets(lengths: Array) -> Array:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def id_type(count: int) -> np.dtype[np.signedinteger]:
    """The smallest type for `count` ids. It is signed, because UNLABELLED and UNSEEN are negative."""
    return np.dtype(np.int8 if count < 1 << 7 else np.int16 if count < 1 << 15 else np.int32)


def translate(table: Array, ids: Array) -> Array:
    """`table[ids]`."""
    result = np.empty(len(ids), table.dtype)
    for piece in pieces(ids):
        result[piece] = table[ids[piece]]
    return result


def count_ids(ids: Array, count: int) -> Array:
    counts = np.zeros(count, np.int64)
    for piece in pieces(ids):
        counts += np.bincount(ids[piece][ids[piece] >= 0], minlength=count)
    return counts

"""A column of examples as flat arrays, laid out as Arrow lays out lists, dictionaries and structs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import ranges
from runner.base import spill
from runner.formats.cells import CellError, as_text

# NumPy widens indices to 64 bits, so long arrays of small ids are worked on in pieces of this many numbers.
PIECE = 1 << 20


@dataclass(eq=False, slots=True)
class Values:
    """One field's values for some examples, with no padding."""

    array: Array  # `[rows]` ids or `[rows, *dims]` numbers
    # One array for each level under the example, outermost first: row `i` above owns `offsets[i]:offsets[i + 1]`.
    offsets: tuple[Array, ...] = ()
    entries: list[str] | None = None  # the texts that the ids index, before any vocabulary. The id -1 is no value
    parents: Array | None = None  # each row's parent, counted from the start of its tree; -1 for the root
    parts: dict[str, Values] = field(default_factory=dict)  # more values of the same examples
    missing: Array | None = None  # from `parse`: true for each example that has no value, and is skipped
    notes: Sequence[str | tuple[str, int]] = ()  # from `encode`: for the user, perhaps with the first example it is of
    extras: dict[str, Any] | None = None  # from `encode`: the field's entry in other attributes of `Examples`

    def __len__(self) -> int:
        return len(self.offsets[0]) - 1 if self.offsets else len(self.array)

    def with_array(self, array: Array, entries: list[str] | None = None) -> Values:
        """Return other values for the same rows."""
        return Values(array, self.offsets, entries, self.parents)

    def take(self, runs: Array) -> Values:
        """Return the examples of some runs, each given as its start and its stop."""
        parts = {name: part.take(runs) for name, part in self.parts.items()}
        offsets = []
        for whole in self.offsets:
            offsets.append(to_offsets(take_runs(np.diff(whole), runs)))
            runs = whole[runs]
        parents = None if self.parents is None else take_runs(self.parents, runs)
        return Values(take_runs(self.array, runs), tuple(offsets), self.entries, parents, parts)

    def regrouped(self, change: Callable[[tuple[Array, ...]], tuple[Array, ...]]) -> Values:
        """Return the same rows as other examples, whose offsets `change` makes of the present ones."""
        parts = {name: part.regrouped(change) for name, part in self.parts.items()}
        return Values(self.array, change(self.offsets), self.entries, self.parents, parts)

    def example_of(self, row: int) -> int:
        for offsets in reversed(self.offsets):
            row = int(offsets.searchsorted(row, "right")) - 1
        return row

    def texts(self, rows: slice = slice(None)) -> list[str]:
        """Return the entries of some rows, with `_` for no value."""
        entries = self.entries or []
        return [entries[index] if index >= 0 else "_" for index in self.array[rows].tolist()]

    def counts(self, size: int | None = None) -> Array:
        """Count how often each id occurs."""
        counts = np.zeros(len(self.entries or ()) if size is None else size, np.int64)
        for piece in pieces(self.array):
            ids = self.array[piece]
            counts += np.bincount(ids[ids >= 0], minlength=len(counts))
        return counts


def from_tokens(rows: Sequence[Sequence[Any]], spell: Callable[[Any], str] = as_text) -> Values:
    """Number each example's tokens in the order that they first appear. An example with none is missing."""
    index: defaultdict[Any, int] = defaultdict()
    index.default_factory = index.__len__
    try:
        ids = np.fromiter(map(index.__getitem__, chain.from_iterable(rows)), np.int32)
    except TypeError:
        row = next(at for at, tokens in enumerate(rows) if any(token.__hash__ is None for token in tokens))
        raise CellError("its list holds a list or a mapping. Give a flat list of tokens.", row) from None
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return Values(ids, (to_offsets(lengths),), list(map(spell, index)), missing=lengths == 0)


def spelt_out(spellings: Values, ids: Array) -> tuple[Array, Array]:
    """Replace each id by that example of `spellings`. Return all their rows, and how many each id became."""
    starts = spellings.offsets[0]
    lengths = np.diff(starts)[ids]
    return spellings.array[ranges(starts[ids], lengths)], lengths


class Joiner:
    """Joins the values of one block of rows after another. What grows large goes to the disk."""

    def __init__(self, first: Values) -> None:
        self._first = first
        self._blocks = 1
        self._index: dict[str, int] = {}
        self._array = spill.Spool()
        self._lengths = [spill.Spool() for _ in first.offsets]
        self._parents = None if first.parents is None else spill.Spool()
        self._parts = {name: Joiner(part) for name, part in first.parts.items()}

    def add(self, block: Values) -> None:
        if self._blocks == 1:
            self._append(self._first)
        self._blocks += 1
        self._append(block)
        for name, joiner in self._parts.items():
            joiner.add(block.parts[name])

    def whole(self) -> Values:
        if self._blocks == 1:
            return self._first
        offsets = tuple(to_offsets(each.array()) for each in self._lengths)
        entries = None if self._first.entries is None else list(self._index)
        parents = None if self._parents is None else self._parents.array()
        parts = {name: joiner.whole() for name, joiner in self._parts.items()}
        return Values(self._array.array(), offsets, entries, parents, parts)

    def _append(self, block: Values) -> None:
        array = block.array
        if array.shape[1:] != self._first.array.shape[1:]:
            found, earlier = (list(each.array.shape[1:]) for each in (block, self._first))
            raise InputError(f"later rows hold {found} numbers, and earlier rows {earlier}. Make them agree.")
        if block.entries is not None:
            ids = [self._index.setdefault(entry, len(self._index)) for entry in block.entries]
            array = np.array([*ids, -1], id_type(len(self._index)))[array]
        self._array.add(array)
        for spool, offsets in zip(self._lengths, block.offsets, strict=True):
            spool.add(np.diff(offsets))
        if block.parents is None:
            self._parents = None
        elif self._parents is not None:
            self._parents.add(block.parents)


def runs_of(keep: Array) -> Array:
    """Return the start and the stop of each run of true values."""
    return np.flatnonzero(np.diff(keep, prepend=False, append=False)).reshape(-1, 2)


def take_runs(values: Array, runs: Array) -> Array:
    """Return the rows of some runs. A mask or a list of the rows would be as long as a whole text is."""
    if len(runs) == 1:
        return values[runs[0, 0] : runs[0, 1]]
    bounds = to_offsets(runs[:, 1] - runs[:, 0])
    kept = spill.zeros((bounds[-1], *values.shape[1:]), values.dtype)
    for piece in pieces(kept):
        first = bounds.searchsorted(piece.start, "right") - 1
        last = bounds[:-1].searchsorted(piece.stop)
        inside = bounds[first : last + 1].clip(piece.start, piece.stop)
        kept[piece] = values.take(ranges(runs[first:last, 0] + inside[:-1] - bounds[first:last], np.diff(inside)), 0)
    return kept


def pieces(values: Array) -> Iterator[slice]:
    """Yield runs of rows that hold about `PIECE` numbers."""
    step = max(1, PIECE * len(values) // values.size) if values.size else PIECE
    return (slice(start, start + step) for start in range(0, len(values), step))


def to_offsets(lengths: Array) -> Array:
    offsets = spill.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def id_type(count: int) -> type[np.signedinteger]:
    """Return the smallest type for `count` ids. It is signed, because UNLABELLED and UNSEEN are negative."""
    return np.int8 if count < 1 << 7 else np.int16 if count < 1 << 15 else np.int32


def translate(table: Array, ids: Array) -> Array:
    """Return `table[ids]`."""
    if len(ids) <= PIECE:
        return table.take(ids, 0)
    result = spill.zeros((len(ids), *table.shape[1:]), table.dtype)
    for piece in pieces(result):
        result[piece] = table.take(ids[piece], 0)
    return result


def rows_with(ids: Array, requested: int) -> Array:
    found = (np.flatnonzero(ids[piece] == requested) + piece.start for piece in pieces(ids))
    return np.concatenate([np.zeros(0, np.int64), *found])

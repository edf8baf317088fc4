"""Rows of cells, kept by column in little memory until the whole file has shown what each column is."""

import marshal
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from functools import cached_property
from itertools import chain, islice
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.base.spill import Shelf

BLOCK = 500_000  # the rows of a column that are Python objects at once
_CELLS_AT_ONCE = 100_000
_PLAIN = {bool, int, float, str, bytes}
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    datetime: datetime.fromisoformat,
    date: date.fromisoformat,
    Decimal: Decimal,
}


class ColumnStacks:
    def __init__(self) -> None:
        self.count = 0
        self._rows: list[Sequence[Any]] = []
        self._shelf = Shelf()
        # Each column's cells; or their place on the shelf, with the type that they are read back as.
        self._chunks: list[list[tuple[Any, type | None]]] = []

    def add(self, row: Sequence[Any]) -> None:
        self.count += 1
        self._rows.append(row)
        if len(self._rows) * len(row) >= _CELLS_AT_ONCE:
            self._pack()

    def cells(self, column: int) -> list[Any]:
        return list(self._each(column))

    def blocks(self, column: int) -> Iterator[tuple[slice, list[Any]]]:
        """Runs of rows with their cells: one run, unless the table is very long."""
        cells = self._each(column)
        return ((rows, list(islice(cells, BLOCK))) for rows in blocks_of(self.count))

    def sample(self, column: int) -> list[Any]:
        """All the cells, or of a very long table about a block of them, from all over it."""
        if self.count <= BLOCK:
            return self.cells(column)
        rng, share = np.random.default_rng(0), BLOCK / self.count
        chunks = self._by_chunk(column)
        return [cells[at] for cells in chunks for at in np.flatnonzero(rng.random(len(cells)) < share).tolist()]

    def _each(self, column: int) -> Iterator[Any]:
        return chain.from_iterable(self._by_chunk(column))

    def _by_chunk(self, column: int) -> Iterator[Sequence[Any]]:
        shelved = self._shelved
        for kept, kind in (chunk[column] for chunk in self._chunks):
            if kind is None:
                yield kept
                continue
            cells = marshal.loads(shelved[kept])  # only what `_put_away` wrote, in a file that has no name
            if kind in _FROM_TEXT:
                cells = [None if cell is None else _FROM_TEXT[kind](cell) for cell in cells]
            yield cells.split("\0") if kind is str else cells

    @cached_property
    def _shelved(self) -> memoryview:
        self._pack()
        return self._shelf.view()

    def _pack(self) -> None:
        if self._rows:
            self._chunks.append([self._put_away(column) for column in zip(*self._rows, strict=True)])
            self._rows = []

    def _put_away(self, cells: tuple[Any, ...]) -> tuple[Any, type | None]:
        if (text := _joined(cells)) is not None:
            return self._shelf.add(marshal.dumps(text)), str
        kinds = set(map(type, cells)) - {type(None)}
        if kinds <= _PLAIN:
            return self._shelf.add(marshal.dumps(cells)), tuple
        if len(kinds) == 1 and kinds <= _FROM_TEXT.keys():
            return self._shelf.add(marshal.dumps([None if cell is None else str(cell) for cell in cells])), kinds.pop()
        return cells, None


def blocks_of(count: int) -> list[slice]:
    """Of that many rows. There is always one."""
    return [slice(start, start + BLOCK) for start in range(0, max(1, count), BLOCK)]


def _joined(cells: tuple[Any, ...]) -> str | None:
    """One long text is quicker to store than many short ones."""
    try:
        text = "\0".join(cells)
    except TypeError:
        return None
    return text if text.count("\0") == len(cells) - 1 else None


class Numbering:
    """Gives the entries of one block after another the ids that they would have had in one."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}

    @property
    def entries(self) -> list[str]:
        return list(self._ids)

    def ids(self, entries: Sequence[str]) -> Array:
        return np.array([self._ids.setdefault(entry, len(self._ids)) for entry in entries], np.int64)


def distinct(cells: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Each cell's id, and the cell for each id, in the order that they first appear. Lists become tuples."""
    index: dict[Any, int] = {}
    try:
        ids = [index.setdefault(cell, len(index)) for cell in cells]
    except TypeError:
        return distinct([tuple(map(str, cell)) if isinstance(cell, list | tuple | dict) else cell for cell in cells])
    return np.array(ids, np.int64), list(index)

"""Rows of cells, kept by column in little memory until the whole file has shown what each column is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array

_CELLS_AT_ONCE = 100_000


class ColumnStacks:
    def __init__(self) -> None:
        self._rows: list[Sequence[Any]] = []
        self._chunks: list[list[str | tuple[Any, ...]]] = []

    def add(self, row: Sequence[Any]) -> None:
        self._rows.append(row)
        if len(self._rows) * len(row) >= _CELLS_AT_ONCE:
            self._pack()

    def cells(self, column: int) -> list[Any]:
        self._pack()
        parts = (chunk[column] for chunk in self._chunks)
        return [cell for part in parts for cell in (part.split("\0") if isinstance(part, str) else part)]

    def _pack(self) -> None:
        if self._rows:
            self._chunks.append([_joined(column) for column in zip(*self._rows, strict=True)])
            self._rows = []


def _joined(cells: tuple[Any, ...]) -> str | tuple[Any, ...]:
    """One long text takes a tenth of the memory of many short ones."""
    try:
        text = "\0".join(cells)
    except TypeError:
        return cells
    return text if text.count("\0") == len(cells) - 1 else cells


def distinct(cells: Sequence[Any]) -> tuple[Array, list[Any]]:
    """Each cell's id, and the cell for each id, in the order that they first appear. Lists become tuples."""
    index: dict[Any, int] = {}
    try:
        ids = [index.setdefault(cell, len(index)) for cell in cells]
    except TypeError:
        return distinct([tuple(map(str, cell)) if isinstance(cell, list | tuple | dict) else cell for cell in cells])
    return np.array(ids, np.int64), list(index)

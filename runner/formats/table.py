"""Batches of rows, held by column.

A column is an Arrow array wherever its source can give one. Arrays of NumPy stay as they are, and cells that were
Python objects stay in a list, as they may be of mixed types and converting one row costs more than predicting on it.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ops.base.arrays import Array
from runner.base import spill
from runner.formats.cells import to_cell

Column = Any  # a pyarrow.Array or ChunkedArray, a NumPy array, or a list
ARROW = (pa.Array, pa.ChunkedArray)
_KINDS = {
    "flag": (pa.types.is_boolean,),
    "number": (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal),
    "date": (pa.types.is_timestamp, pa.types.is_date),
    "duration": (pa.types.is_duration, pa.types.is_time),
    "category": (pa.types.is_dictionary,),
    "list": (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list),
}
_NUMPY_KINDS = {"b": "flag", "i": "number", "u": "number", "f": "number", "M": "date", "m": "duration"}


@dataclass(eq=False)
class Batch:
    """Some rows of a table, each with its line in the file, or else its number from 1."""

    columns: dict[str, Column]
    lines: Array

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Array) -> Batch:
        """Return the rows that indices or a mask pick."""
        return Batch({name: take(column, rows) for name, column in self.columns.items()}, self.lines[rows])

    def slice(self, start: int, stop: int) -> Batch:
        return Batch({name: column[start:stop] for name, column in self.columns.items()}, self.lines[start:stop])


def kind_of(column: Column) -> str:
    """Name the type that a column declares. For "text", only its cells can show what it holds."""
    if isinstance(column, ARROW):
        return next((kind for kind, tests in _KINDS.items() if any(test(column.type) for test in tests)), "text")
    if isinstance(column, np.ndarray):
        return "list" if column.ndim > 1 else _NUMPY_KINDS.get(column.dtype.kind, "text")
    return "text"


def is_arrow_text(column: Column) -> bool:
    return isinstance(column, ARROW) and column.type in (pa.string(), pa.large_string())


def is_text_list(column: Column) -> bool:
    return type(column) is list and set(map(type, column)) - {type(None)} == {str}


def cells_of(column: Column) -> list[Any]:
    """Return the cells as Python objects, with None for a null."""
    if isinstance(column, ARROW):
        return list(column.to_pylist())
    if isinstance(column, np.ndarray):
        if column.dtype.kind in "Mm":  # in nanoseconds they would become plain numbers
            column = column.astype(f"{column.dtype.kind}8[us]")
        return list(column.tolist())
    return column if isinstance(column, list) else list(column)


def distinct(column: Column) -> tuple[Array, list[Any]]:
    """Return each row's id and the cell of each id, in order of first appearance."""
    if type(column) is list and len(column) == 1:
        return np.zeros(1, np.int64), column
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf" and len(column) > 100:
        column = as_arrow(column)
    if isinstance(column, ARROW) and len(column) and _is_hashable(column.type):
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
        ids = np.concatenate([to_numpy(chunk.indices) for chunk in chunks], dtype=np.int64)
        return ids, chunks[-1].dictionary.to_pylist()
    index: dict[Any, int] = {}
    cells: list[Any] = []
    row_ids = []
    for cell in cells_of(column):
        found = index.setdefault(cell if type(cell) is str else _key(cell), len(cells))
        if found == len(cells):
            cells.append(cell)
        row_ids.append(found)
    return np.array(row_ids, np.int64), cells


def _is_hashable(kind: pa.DataType) -> bool:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return not (pa.types.is_nested(kind) or pa.types.is_null(kind) or isinstance(kind, pa.BaseExtensionType))


def _key(cell: Any) -> Any:
    """Python holds 1, 1.0 and True equal, and one instant in two zones, but they are not read alike."""
    if type(cell) in (int, float, bool) or cell is None:
        return type(cell), cell if cell == cell else None
    if type(cell) in (list, tuple) and all(type(item) is str for item in cell):
        return list, *cell
    return (object, id(cell)) if isinstance(cell, Iterable) and type(cell) is not bytes else (type(cell), repr(cell))


def as_arrow(column: Column) -> pa.Array:
    """Convert a column to one Arrow array. Cells that share no type become text."""
    if isinstance(column, ARROW):
        if isinstance(column, pa.Array):
            return column
        return (
            column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays(column.chunks or [pa.nulls(0, column.type)])
        )
    if isinstance(column, np.ndarray) and column.dtype.kind != "O":
        if column.ndim > 1:
            items = as_arrow(column.reshape(len(column) * column.shape[1], *column.shape[2:]))
            return pa.FixedSizeListArray.from_arrays(items, column.shape[1])
        if column.dtype.kind in "biufMm":
            return from_numpy(column)
    cells = cells_of(column)
    if is_text_list(cells):  # such as predicted labels, which repeat
        ids = {text: index for index, text in enumerate(dict.fromkeys(cells))}
        return take(text_array(ids), np.fromiter(map(ids.__getitem__, cells), np.int64, len(cells)))
    if _has_own_type(cells):
        try:
            return pa.array(cells, from_pandas=True)
        except (pa.ArrowException, OverflowError, UnicodeError):
            pass
    return text_array(cells)


def _has_own_type(cells: list[Any]) -> bool:
    """Whether to let Arrow find the type. It would merge dates with times, and put all times in one zone."""
    kinds = set(map(type, cells)) - {type(None)}
    if any(hasattr(kind, "tzinfo") for kind in kinds):
        return len(kinds) == 1 and len({cell.tzinfo for cell in cells if cell is not None}) == 1
    return len(kinds) < 2 or kinds <= {int, float} or kinds <= {list, tuple}


# `pyarrow.array`, `pyarrow.scalar` and `Array.to_numpy` import pandas, which would add to the time of every start.
# The next four functions go by the arrays' buffers instead.


def text_array(cells: Iterable[Any]) -> pa.Array:
    """Return the cells as Arrow strings, with lists as JSON and null for None and NaN."""
    texts = [cell if type(cell) is str else None if cell is None or cell != cell else to_cell(cell) for cell in cells]
    # JSON input can hold half a surrogate pair.
    encoded = [text.encode("utf-8", "backslashreplace") if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    validity = _bitmap(np.array([text is not None for text in texts])) if None in texts else None
    buffers = [validity, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def text_scalar(text: str | None) -> pa.Scalar:
    return text_array([text])[0]


def from_numpy(values: Array) -> pa.Array:
    """Convert a vector of numbers, flags or times. NaN and NaT become null."""
    if values.dtype == bool:
        return pa.Array.from_buffers(pa.bool_(), len(values), [None, _bitmap(values)])
    is_time = values.dtype.kind in "Mm"
    values = np.ascontiguousarray(values, f"{values.dtype.kind}8[us]" if is_time else values.dtype.newbyteorder("="))
    is_valid = values == values
    buffers = [None if is_valid.all() else _bitmap(is_valid), pa.py_buffer(values.view(np.uint8))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def to_numpy(column: Column) -> Array:
    """Convert Arrow's numbers, flags or timestamps. A null becomes NaN, False or NaT, and else 0."""
    array = as_arrow(column)
    if pa.types.is_boolean(array.type):
        return to_numpy(array.cast(pa.uint8())).view(bool)
    dtype = np.dtype(f"M8[{array.type.unit}]" if pa.types.is_timestamp(array.type) else array.type.to_pandas_dtype())
    values = np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)
    if not array.null_count:
        return values
    return np.where(to_numpy(array.is_null()), np.array({"f": "nan", "M": "NaT"}.get(dtype.kind, 0), dtype), values)


def _bitmap(flags: Array) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def take(column: Column, rows: Array) -> Column:
    """Return the cells that indices or a mask pick."""
    rows = np.asarray(rows)
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.int64, copy=False)
    if isinstance(column, ARROW):
        return column.take(from_numpy(rows))
    return column[rows] if isinstance(column, np.ndarray) else [column[row] for row in rows.tolist()]


def concat(columns: Sequence[Column]) -> Column:
    """Join columns end to end. If their types differ, the result is a list."""
    first = columns[0]
    if len(columns) == 1:
        return first
    if all(isinstance(each, ARROW) and each.type == first.type for each in columns):
        return pa.chunked_array([chunk for each in columns for chunk in getattr(each, "chunks", [each])], first.type)
    forms = {(each.shape[1:], each.dtype.kind in "biuf") if isinstance(each, np.ndarray) else None for each in columns}
    if len(forms) == 1 and None not in forms:
        return spill.joined([each.astype(np.result_type(*columns), copy=False) for each in columns])
    return list(chain.from_iterable(map(cells_of, columns)))


def concat_batches(batches: Iterable[Batch]) -> Batch:
    """Join batches into one. A column that some of them lack has gaps there."""
    parts = list(batches)
    names = dict.fromkeys(name for part in parts for name in part.columns)
    columns = {
        name: concat([part.columns[name] if name in part.columns else [None] * len(part) for part in parts])
        for name in names
    }
    return Batch(columns, np.concatenate([np.zeros(0, np.int64), *(part.lines for part in parts)]))

"""The two views of a batch of predictions: nested records for JSON, and a flat table for CSV, Parquet and pandas."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runner.formats.table import (
    ARROW,
    Batch,
    Column,
    as_arrow,
    cells_of,
    distinct,
    from_numpy,
    is_text_list,
    kind_of,
    take,
    text_array,
    text_scalar,
    to_numpy,
)

CONLLU_LINES = "conllu_lines"  # the column that keeps a sentence's own lines, for the CoNLL-U writer alone

_FEW = 30  # numbers, which Python converts sooner than Arrow

Record = dict[str, Any]


@dataclass(frozen=True)
class Layout:
    """What the columns of a batch of predictions are. The batch has one row for each example."""

    summary_keys: Sequence[str] = ()  # what a line of text shows
    token_keys: Sequence[str] = ()  # the columns of lists with an item for each token, the tokens first
    token_columns: Mapping[str, str] = field(default_factory=dict)  # for each predicted tag, its training column
    # For each array of rows by classes: the classes, each with the name of its column in a flat table.
    class_columns: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    not_flat: Collection[str] = ()  # the columns that only records show


def to_records(batch: Batch, layout: Layout) -> list[Record]:
    """Return a record for each row, with None for NaN and a mapping for the probabilities of classes."""
    columns = {name: _python_cells(column) for name, column in batch.columns.items() if name != CONLLU_LINES}
    for key, classes in layout.class_columns.items():
        columns[key] = [dict(zip(classes, row, strict=True)) if row else None for row in columns[key]]
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _python_cells(column: Column) -> list[Any]:
    if type(column) is list:
        return [_python_cells(cell) if type(cell) is np.ndarray else None if cell != cell else cell for cell in column]
    if isinstance(column, ARROW) and pa.types.is_floating(column.type):
        column = to_numpy(column)
    if not isinstance(column, np.ndarray) or column.dtype.kind != "f":
        return cells_of(column)
    if column.size < _FEW and column.ndim < 3 and column.itemsize == 8:  # they have their shortest digits already
        if column.ndim == 1:
            return [None if cell != cell else cell for cell in column.tolist()]
        return [row if any(cell == cell for cell in row) else None for row in column.tolist()]
    if column.ndim == 1 and len(column) < _FEW:
        return [None if cell != cell else float(str(cell)) for cell in column]
    if column.size < _FEW:
        rows = [_python_cells(row) for row in column]
        return [None if row.count(None) == len(row) else row for row in rows]
    cells = _with_shortest_digits(column).tolist()
    if column.ndim == 1:
        return [None if cell != cell else cell for cell in cells]
    gaps = np.asarray(np.isnan(column).all(tuple(range(1, column.ndim))))
    return [None if is_gap else row for row, is_gap in zip(cells, gaps.tolist(), strict=True)]


def _with_shortest_digits(values: Any) -> Any:
    """Widen floats by way of their text, so that 0.1 doesn't become 0.10000000149."""
    if values.dtype == np.float64:
        return values
    return to_numpy(as_arrow(values.astype(np.float32).ravel()).cast(pa.string()).cast(pa.float64())).reshape(
        values.shape
    )


def flatten(batch: Batch, layout: Layout) -> pa.Table:
    """Return a table with a column for each class, and a row for each token if tokens have predictions."""
    columns = {}
    for name, column in batch.columns.items():
        if name in layout.class_columns:
            for flat_name, values in zip(layout.class_columns[name].values(), column.T, strict=True):
                columns[flat_name] = _flat(values)
        elif name != CONLLU_LINES and name not in layout.not_flat and name not in layout.token_keys:
            columns[name] = _flat(column)
    if layout.token_keys:
        tokens = {key: _python_cells(batch.columns[key]) for key in layout.token_keys}
        # An example with no tokens keeps one row.
        positions = [range(1, len(items) + 1) if items else [None] for items in tokens[layout.token_keys[0]]]
        owners = np.arange(len(batch)).repeat(list(map(len, positions)))
        columns = {name: take(column, owners) for name, column in columns.items()}
        columns["position"] = from_numpy(
            np.array([position or np.nan for each in positions for position in each])
        ).cast(pa.int64())
        columns |= {key: _flat([item for items in lists for item in items or [None]]) for key, lists in tokens.items()}
    return pa.table({name.encode("utf-8", "backslashreplace").decode(): column for name, column in columns.items()})


def _flat(column: Column) -> pa.Array:
    """Return one Arrow array of plain values, with lists as JSON and null for NaN."""
    if kind_of(column) == "list":
        return text_array(_python_cells(column))
    array = as_arrow(_python_cells(column) if type(column) is list and not is_text_list(column) else column)
    if pa.types.is_dictionary(array.type):
        array = array.dictionary_decode()
    if pa.types.is_nested(array.type):
        return text_array(_python_cells(column))
    return array.cast(pa.string()) if array.type == pa.large_string() else array


def as_text_column(column: Column) -> Column:
    """Return a flat column as strings. A float has the fewest digits that give it back."""
    if pa.types.is_floating(column.type):
        text = column.cast(pa.string())
        is_whole = pc.match_substring_regex(text, "^-?[0-9]+$")
        return pc.if_else(is_whole, pc.binary_join_element_wise(text, text_scalar(".0"), text_scalar("")), text)
    if pa.types.is_integer(column.type) or column.type in (pa.string(), pa.null()):
        return column.cast(pa.string())
    ids, cells = distinct(column)
    return take(text_array(cells), ids)

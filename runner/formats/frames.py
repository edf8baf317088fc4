"""Tables of pandas, Polars and Arrow as batches, with their types. A row's position, from 1, stands in for its line."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ops.base.errors import InputError
from runner.formats.columns import fold
from runner.formats.records import plain_cells
from runner.formats.table import Batch, Column

ROWS_AT_ONCE = 65_536
_PANDAS_INDEX = "__index_level_"


def is_table(data: Any) -> bool:
    """Whether it is a table of pandas, of Polars, or of any library that speaks Arrow."""
    if _is_pandas(data) or hasattr(data, "collect_schema"):
        return True
    return hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema")


def frame_batches(frame: Any, periods: dict[str, str]) -> Iterator[Batch]:
    """Yield a table's rows. `periods` is given the frequency of each column of periods."""
    if _is_pandas(frame):
        return _pandas_batches(frame, periods)
    if hasattr(frame, "collect"):  # Polars' lazy frame
        frame = frame.collect()
    stream = pa.RecordBatchReader.from_stream(frame.to_arrow() if hasattr(frame, "to_arrow") else frame)
    pieces = (each.slice(start, ROWS_AT_ONCE) for each in stream for start in range(0, len(each), ROWS_AT_ONCE))
    return arrow_batches(pieces, periods)


def arrow_batches(pieces: Iterable[pa.RecordBatch | pa.Table], periods: dict[str, str]) -> Iterator[Batch]:
    count = 0
    for piece in pieces:
        _check_names(piece.schema.names)
        names = column_names(piece.schema)
        columns = {
            names[field.name]: _plain_arrow(column, field, names[field.name], periods)
            for field, column in zip(piece.schema, piece.columns, strict=True)
            if field.name in names
        }
        yield Batch(columns, np.arange(count + 1, count + len(piece) + 1))
        count += len(piece)


def column_names(schema: pa.Schema) -> dict[str, str]:
    """Map stored names to the columns' names. An index that pandas saved with no name counts if it is of times."""
    names = {}
    for field in schema:
        if not field.name.startswith(_PANDAS_INDEX):
            names[field.name] = field.name
        elif pa.types.is_timestamp(field.type) or pa.types.is_date(field.type) or _period_frequency(field):
            names[field.name] = index_name(schema.names)
    return names


def index_name(others: Iterable[str]) -> str:
    """Name an index of times that has no name."""
    taken = set(map(fold, others))
    return next((name for name in ("time", "index") if name not in taken), "time_index")


def _period_frequency(field: pa.Field) -> str | None:
    """Arrow knows pandas' periods as a type only once pandas has written some."""
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return field.type.freq if getattr(field.type, "extension_name", None) == "pandas.period" else None


def _plain_arrow(column: Column, field: pa.Field, name: str, periods: dict[str, str]) -> Column:
    if isinstance(column.type, pa.BaseExtensionType):
        column = column.cast(column.type.storage_type)
    if frequency := _period_frequency(field):
        import pandas

        periods[name] = frequency
        ordinals = np.asarray(column.fill_null(np.iinfo(np.int64).min))
        return pa.array(pandas.PeriodIndex.from_ordinals(ordinals, freq=frequency).to_timestamp())
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _is_pandas(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def _pandas_batches(frame: Any, periods: dict[str, str]) -> Iterator[Batch]:
    names = [
        " ".join(filter(None, map(str, name))) if type(name) is tuple else str(name) for name in frame.columns.tolist()
    ]
    _check_names(names)
    indexes: dict[str, Any] = {}
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is None and values.inferred_type in ("datetime64", "datetime", "date", "period"):
            name = index_name([*names, *indexes])
        if name is not None and str(name) not in names:
            indexes[str(name)] = values
    if len(frame) == 1 and not indexes:  # pandas takes far longer to give one row by column than the model to predict
        cells = plain_cells(frame.to_numpy(object)[0].tolist())
        yield Batch({name: [cell] for name, cell in zip(names, cells, strict=True)}, np.ones(1, np.int64))
        return
    series = indexes | {name: values for name, (_, values) in zip(names, frame.items(), strict=True)}
    for start in range(0, len(frame), ROWS_AT_ONCE):
        rows = slice(start, min(start + ROWS_AT_ONCE, len(frame)))
        columns = {name: _pandas_column(values.array[rows], name, periods) for name, values in series.items()}
        yield Batch(columns, np.arange(rows.start + 1, rows.stop + 1))


def _pandas_column(values: Any, name: str, periods: dict[str, str]) -> Column:
    import pandas

    if isinstance(values.dtype, pandas.PeriodDtype):
        periods[name] = values.freqstr
        values = values.to_timestamp()
    elif isinstance(values.dtype, pandas.CategoricalDtype) and values.categories.inferred_type == "interval":
        values = values.rename_categories(str)  # as `pandas.cut` gives them
    elif isinstance(values, pandas.arrays.NumpyExtensionArray):
        values = values.to_numpy()
    # Arrow would force objects of mixed types into one.
    if values.dtype != object or pandas.api.types.infer_dtype(values) == "string":
        with suppress(pa.ArrowException, TypeError, UnicodeError):
            column = pa.array(values, from_pandas=True)
            return _plain_arrow(column, pa.field(name, column.type), name, periods)
    return [None if cell != cell else cell for cell in plain_cells(list(values))]


def _check_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{count} columns of the table are named {name!r}. Rename all but one.")

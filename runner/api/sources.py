"""What Python's users give as data, as the readers take it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.formats.base import Content
from runner.formats.frames import frame_rows

# A DataFrame, a file, a text, a record, or several texts or records
Data = Iterable[Any] | Mapping[str, Any] | str | os.PathLike[str]
_PLAIN = {str, int, float, bool, type(None)}


def source_of(data: Data) -> Path | list[str] | Content:
    if type(data) is dict:
        return [(1, _plain(data))]
    if isinstance(data, os.PathLike) or (isinstance(data, str) and os.path.isfile(data)):
        return Path(data).expanduser()
    if hasattr(data, "iloc") and hasattr(data, "columns"):
        return _rows_of(data)
    items = [data] if isinstance(data, str | Mapping) else list(data) if isinstance(data, Iterable) else [data]
    if all(isinstance(item, str) for item in items):
        return list(map(str, items))
    if wrong := [item for item in items if not isinstance(item, Mapping)]:
        found = type(next((item for item in wrong if not isinstance(item, str)), wrong[0])).__name__
        raise InputError(
            f"give a DataFrame, a file, texts alone, or records that name their columns, not items of type {found}."
        )
    return [(line, _plain(record)) for line, record in enumerate(items, 1)]  # type: ignore[arg-type]


def table_of(data: Data) -> Path | Content:
    """Where labels are needed, a text can only be a file's name."""
    source = Path(data).expanduser() if isinstance(data, str) else source_of(data)
    if isinstance(source, list) and not (source and isinstance(source[0], tuple)):
        raise InputError("this needs examples with their labels: a DataFrame, a file, or records.")
    return source  # type: ignore[return-value]


def _rows_of(frame: Any) -> Content:
    if len(frame) == 1 and frame.index.names == [None]:  # pandas takes far longer over one row than the model does
        record = _plain(dict(zip(frame.columns.tolist(), frame.to_numpy(object)[0].tolist(), strict=True)))
        if len(record) == frame.shape[1]:
            return [(1, {name: None if cell != cell else cell for name, cell in record.items()})]
    return frame_rows(frame)


def _plain(record: Mapping[Any, Any]) -> dict[str, Any]:
    return {str(name): cell if type(cell) in _PLAIN else _plain_cell(cell) for name, cell in record.items()}


def _plain_cell(cell: Any) -> Any:
    import pandas

    if pandas.isna(cell) is True:
        return None
    return cell.tolist() if hasattr(cell, "tolist") else cell

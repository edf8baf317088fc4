"""What Python's users give as data, as the readers take it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.formats.source import is_table, records_batch

# A pandas, Polars or Arrow table, a file, a text, a record, or several texts or records
Data = Iterable[Any] | Mapping[str, Any] | str | os.PathLike[str]


def source_of(data: Data, takes_text: bool, only_texts: bool = False) -> Any:
    """Return a path, a table, a batch or a list of texts, or None if there are no rows.

    For a model that `takes_text`, a string is never a file's name: a visitor's text could otherwise read local files.
    A dict of lists holds columns if no cell can be a list: for a model of a table, or of `only_texts`.
    """
    if type(data) is dict:
        return _rows_of(data) if (only_texts or not takes_text) and _are_columns(data) else records_batch([data])
    if type(data) is list and len(data) == 1 and type(data[0]) is dict:
        return records_batch(data)
    if isinstance(data, os.PathLike) or (isinstance(data, str) and not takes_text):
        return Path(data).expanduser()
    if is_table(data):
        return None if hasattr(data, "__len__") and not len(data) else data  # type: ignore[arg-type]
    items: list[Any] = [data] if isinstance(data, str | Mapping) or not isinstance(data, Iterable) else list(data)
    if all(isinstance(item, str) for item in items):
        return list(map(str, items)) or None
    if wrong := [item for item in items if not isinstance(item, Mapping)]:
        found = type(next((item for item in wrong if not isinstance(item, str)), wrong[0])).__name__
        raise InputError(
            f"give a DataFrame, a file, texts alone, or records that name their columns, not items of type {found}."
        )
    return records_batch(items)


def _are_columns(data: dict[str, Any]) -> bool:
    return bool(data) and all(isinstance(each, list | tuple) or getattr(each, "ndim", 0) == 1 for each in data.values())


def _rows_of(columns: dict[str, Any]) -> Any:
    if len(set(map(len, columns.values()))) > 1:
        raise InputError("the dict holds columns of different lengths. Give each a cell for every row.")
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return records_batch(records) if records else None


def table_of(data: Data) -> Any:
    """Return the source of labelled examples. There a string can only be a file's name."""
    source = source_of([data] if isinstance(data, Mapping) else data, takes_text=False)
    if source is None or isinstance(source, list):
        raise InputError("this needs examples with their labels: a DataFrame, a file, or records.")
    return source

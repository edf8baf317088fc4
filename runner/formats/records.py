"""The one adapter from rows and whole arrays to batches."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import numpy as np

from ops.base.errors import InputError
from runner.formats.columns import fold
from runner.formats.table import Batch, Column, cells_of

Row = tuple[int, Mapping[str, Any]]  # an example's line, and its cells by column
ROWS_AT_ONCE = 8192
_PLAIN = {str, int, float, bool, type(None)}


def batches_of(content: Any, source: str) -> Iterator[Batch]:
    """Turn what a reader gives into batches: arrays by column, or a stream of rows, of such arrays or of batches."""
    spellings: dict[str, str] = {}
    count = 0
    items: Iterable[Any] = [content] if isinstance(content, Mapping | Batch) else content
    for is_row, run in groupby(items, lambda item: not isinstance(item, Mapping | Batch)):
        if is_row:
            while rows := list(islice(run, ROWS_AT_ONCE)):
                lines = np.array([line for line, _ in rows], np.int64)
                columns = _by_column([cells for _, cells in rows], spellings)
                yield Batch({name: _stacked(cells) for name, cells in columns.items()}, lines)
            continue
        for item in run:
            batch = item if isinstance(item, Batch) else arrays_batch(item, source, count)
            count += len(batch)
            if len(batch):
                yield batch


def arrays_batch(arrays: Mapping[str, Column], source: str, rows_before: int = 0) -> Batch:
    """Make a batch of whole columns, without copying them. An array of one value is no column."""
    columns = {str(name): values for name, values in arrays.items() if getattr(values, "ndim", 1)}
    sizes = {len(values) for values in columns.values()}
    if len(sizes) > 1:
        found = ", ".join(f"{name} has {len(values):,}" for name, values in columns.items())
        raise InputError(f"{source}: each array needs one row for each example, but {found}.")
    return Batch(columns, np.arange(rows_before + 1, rows_before + max(sizes, default=0) + 1))


def records_batch(records: Sequence[Mapping[Any, Any]]) -> Batch:
    """Make a batch of records from Python, whose cells may be of NumPy's and pandas' types."""
    if len(records) == 1:
        cells = records[0].items()
        columns = {str(name): [cell if type(cell) in _PLAIN else plain(cell)] for name, cell in cells}
    else:
        columns = {name: plain_cells(cells) for name, cells in _by_column(records, {}).items()}
    return Batch(columns, np.arange(1, len(records) + 1))


def plain_cells(cells: list[Any]) -> list[Any]:
    return cells if set(map(type, cells)) <= _PLAIN else [plain(cell) for cell in cells]


def plain(cell: Any) -> Any:
    """Convert a value of NumPy or pandas to Python's own, a period to its start, and a set or a tuple to a list."""
    if type(cell) in _PLAIN:
        return cell
    if isinstance(cell, set | frozenset):
        return sorted(map(plain, cell), key=str)
    if isinstance(cell, tuple | list):
        return plain_cells(list(cell))
    if isinstance(cell, np.ndarray | np.generic):
        return plain(cells_of(np.asarray(cell)[None])[0]) if cell.dtype.kind in "OMm" else cell.tolist()
    if type(cell).__name__ in ("NAType", "NaTType"):
        return None
    if type(cell).__name__ == "Period":
        return cell.start_time
    return cell.tolist() if hasattr(cell, "tolist") else cell


def _by_column(rows: Sequence[Mapping[Any, Any]], spellings: dict[str, str]) -> dict[str, list[Any]]:
    """Rows need not agree on their keys, nor on how they spell them. `spellings` keeps the first of each."""
    columns: dict[str, list[Any]] = {}
    names_of: dict[tuple[Any, ...], list[str]] = {}
    done = 0
    for keys, group in groupby(rows, tuple):
        if keys not in names_of:
            own = [str(key) for key in keys]
            known = [spellings.setdefault(fold(name), name) for name in own]
            names_of[keys] = [name if first in own else first for name, first in zip(own, known, strict=True)]
        run = list(group)
        for key, name in zip(keys, names_of[keys], strict=True):
            cells = columns.setdefault(name, [])
            cells += [None] * (done - len(cells))
            cells[done:] = [row[key] for row in run]
        done += len(run)
    return {name: cells + [None] * (done - len(cells)) for name, cells in columns.items()}


def _stacked(cells: list[Any]) -> Column:
    """A reader's NumPy arrays become one, if they are alike."""
    if not any(issubclass(kind, np.ndarray | np.generic) for kind in set(map(type, cells))):
        return cells
    forms = {(cell.shape, cell.dtype) if isinstance(cell, np.ndarray) else None for cell in cells}
    return np.stack(cells) if len(forms) == 1 and None not in forms else [plain(cell) for cell in cells]

"""The columns that group rows or order them in time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.base import spill
from runner.fields.intake import Intake
from runner.formats.cells import CellError, as_label, without_zero_fraction
from runner.formats.dates import is_date, is_gap
from runner.formats.numerals import is_numeral
from runner.formats.stacks import ColumnStacks, Numbering, distinct


def read_keys(keys: Mapping[str, str], stacks: ColumnStacks, intake: Intake) -> dict[str, Array]:
    """From each option's column, to numbers that sort as the times do, or the ids of names."""
    found: dict[str, Array] = {}
    for at, (option, column) in enumerate(keys.items()):
        numbering, first = Numbering(), None
        for rows, block in stacks.blocks(at):
            ids, cells = distinct(block)
            with in_column(column, ids, rows.start):
                if option == "time":
                    first = first or _first_times(cells)
                    values = read_times(cells, intake, first)
                    empty = np.isnan(values)
                else:
                    names, entries = read_names(cells)
                    values, empty = numbering.ids(entries)[names], np.array([not entries[each] for each in names], bool)
                if empty.any():
                    raise CellError(f"this row has no value, which data.{option} needs.", int(empty.argmax()))
            if option not in found:
                found[option] = spill.zeros(stacks.count, values.dtype)
            found[option][rows] = values[ids]
    return found


def read_names(cells: Sequence[Any]) -> tuple[Array, list[str]]:
    return distinct([without_zero_fraction(as_label(cell)) for cell in cells])


def read_times(cells: Sequence[Any], intake: Intake, first: Sequence[Any] = ()) -> Array:
    """`datetime64[us]`, or float64 if the `first` cells of the column are numbers."""
    first = first or _first_times(cells)
    if first and is_numeral(first[0]) and not all(map(is_date, first)):
        return intake.numerals.read(cells)
    return intake.dates.read(cells)


def _first_times(cells: Sequence[Any]) -> list[Any]:
    return list(islice(filterfalse(is_gap, cells), 100))


@contextmanager
def in_column(column: str, ids: Array, start: int = 0) -> Iterator[None]:
    """Turns a fault in one of a column's distinct cells into one in the first row that has it."""
    try:
        yield
    except CellError as error:
        raise CellError(f"{error.message} (column {column!r})", start + int((ids == error.index).argmax())) from None

"""The columns that group rows or order them in time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import filterfalse, islice
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.fields.intake import Intake
from runner.formats.cells import CellError, as_label, without_zero_fraction
from runner.formats.dates import is_date, is_gap
from runner.formats.numerals import is_numeral
from runner.formats.stacks import distinct


def read_keys(keys: Mapping[str, tuple[str, list[Any]]], intake: Intake) -> dict[str, Array]:
    """From each option's column and cells, to numbers that sort as the times do, or the ids of names."""
    found = {}
    for option, (column, cells) in keys.items():
        ids, values = distinct(cells)
        with in_column(column, ids):
            if option == "time":
                times = read_times(values, intake)
                found[option], empty = times[ids], np.isnan(times)
            else:
                names, entries = read_names(values)
                found[option], empty = names[ids], np.array([not entries[each] for each in names], bool)
            if empty.any():
                raise CellError(f"this row has no value, which data.{option} needs.", int(empty.argmax()))
    return found


def read_names(cells: Sequence[Any]) -> tuple[Array, list[str]]:
    return distinct([without_zero_fraction(as_label(cell)) for cell in cells])


def read_times(cells: Sequence[Any], intake: Intake) -> Array:
    """`datetime64[us]`, or float64 for a column of numbers."""
    first = list(islice(filterfalse(is_gap, cells), 100))
    if first and is_numeral(first[0]) and not all(map(is_date, first)):
        return intake.numerals.read(cells)
    return intake.dates.read(cells)


@contextmanager
def in_column(column: str, ids: Array) -> Iterator[None]:
    """Turns a fault in one of a column's distinct cells into one in the first row that has it."""
    try:
        yield
    except CellError as error:
        raise CellError(f"{error.message} (column {column!r})", int((ids == error.index).argmax())) from None

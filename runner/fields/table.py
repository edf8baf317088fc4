"""A block of a file's rows as fields see it: columns by name, whose faults have a file and a line."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import filterfalse, islice
from typing import Any, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from runner.fields.values import Values
from runner.formats import columns, parsing
from runner.formats.cells import CellError, without_zero_fraction
from runner.formats.options import Dialect, ReadOptions
from runner.formats.parsing import is_date, is_gap, is_numeral
from runner.formats.report import ReadingNotes
from runner.formats.table import Batch, Column, cells_of, distinct, take

T = TypeVar("T")
_SERIAL_DAY = re.compile(r"[1-6][0-9]{4}([.,][0-9]*)?")  # 1927 to 2091
_SERIAL_START = np.datetime64("1899-12-30", "us")


@dataclass(frozen=True)
class ColumnOptions(ReadOptions):
    """The keys of the `data` section that give columns a part to play."""

    types: dict[str, str] = field(default_factory=dict)  # A column's type, in place of the one that is worked out.
    ignore: list[str] = field(default_factory=list)  # Columns to leave out.
    group: str | None = None  # The column whose groups are held out whole.
    time: str | list[str] | None = None  # The column of times, or a date's and a clock's. The latest rows are held out.
    series: str | list[str] | None = None  # The column or columns that name the series which a row belongs to.
    weight: str | None = None  # The column that weighs each example, in the losses and the scores.

    @property
    def key_columns(self) -> dict[str, list[str]]:
        """By option, the columns that group, order and weigh the rows."""
        named = {"group": self.group, "time": self.time, "series": self.series, "weight": self.weight}
        return {option: [names] if isinstance(names, str) else names for option, names in named.items() if names}


@dataclass(slots=True)
class ReadContext:
    """What all the blocks of one file share."""

    options: Any  # the `data` section
    report: ReadingNotes
    parser: parsing.CellParser
    trained: Dialect | None = None  # of the training file, once there is a model
    fields: Mapping[str, Any] = field(default_factory=dict)  # all of them, read or not
    source: Any = None  # the open file, if it is one
    predicting: bool = False
    raw_text: bool = False  # each cell is text that someone typed, under its field's name
    unparsed: Collection[str] = ()  # the trees that the model will parse for itself
    levels_read: Collection[str] = ()  # by the model
    labelled: dict[str, bool] = field(default_factory=dict)  # by field of trees
    decided: dict[Any, Any] = field(default_factory=dict)  # what one block settles for those after it
    unreadable: list[str] = field(default_factory=list)  # of cells that are not even text, and were taken for gaps


@dataclass(eq=False, slots=True)
class Table:
    """Where a method takes a column's name, the default is the first of `names`."""

    batch: Batch
    context: ReadContext
    names: list[str]  # all the columns, or those of the field that is reading
    parsed: dict[str, Values] = field(default_factory=dict)  # by field, those that have read these rows already

    @staticmethod
    def of(batch: Batch, context: ReadContext) -> Table:
        return Table(batch, context, list(batch.columns))

    def __len__(self) -> int:
        return len(self.batch.lines)

    @property
    def lines(self) -> Array:
        return self.batch.lines

    @property
    def options(self) -> Any:
        return self.context.options

    @property
    def parser(self) -> parsing.CellParser:
        return self.context.parser

    @property
    def predicting(self) -> bool:
        return self.context.predicting

    @property
    def raw_text(self) -> bool:
        return self.context.raw_text

    @property
    def source(self) -> str:
        return self.context.report.source

    @property
    def files(self) -> list[str]:
        """The files that a pattern named."""
        return self.context.report.files

    @property
    def dialect(self) -> Dialect:
        """How the file is read, with what the columns so far have decided."""
        found = self.context.source.dialect if self.context.source else Dialect()
        return replace(found, labelled=self.context.labelled or None)

    def place(self, row: int) -> str:
        return self.context.report.place(int(self.lines[row]))

    def error(self, row: int, message: str, name: str | None = None) -> InputError:
        name = name or (self.names[0] if len(self.names) == 1 < len(self.batch.columns) else None)
        return InputError(f"{self.place(row)}: {message}" + (f" (column {name!r})" if name else ""))

    def note(self, text: str) -> None:
        self.context.report.notes.append(text)

    def notes(self) -> list[str]:
        """Return all that the user should know of the file so far."""
        self.context.report.notes += [f"{self.source}: {remark}." for remark in self.parser.take_remarks()]
        return self.context.report.summary()

    def remark(self, rows: Array, text: str) -> None:
        """Tell the user something about some rows, with their count and their lines."""
        self.context.report.remarks.setdefault(text, []).extend(self.lines[rows].tolist())

    def lookup(self, name: str) -> str | None:
        """Return a column's name as the file spells it, if it has the column."""
        try:
            return columns.find(name, self.batch.columns)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None

    def find(self, name: str, key: str | None = None) -> str:
        """Do as `lookup` does, or refuse. `key` is the setting that asks for the column."""
        if (found := self.lookup(name)) is None:
            raise InputError(f"{self.source} has no column {name!r}.{suggest(name, self.batch.columns)}", key)
        return found

    def column(self, name: str | None = None) -> Column:
        """Return an Arrow array, a NumPy array or a list. The objects of a JSON file need not agree on their keys."""
        name = self.names[0] if name is None else name
        present = self.batch.columns
        if name in present:
            return present[name]
        return [None] * len(self) if (found := self.lookup(name)) is None else present[found]

    def cells(self, name: str | None = None) -> list[Any]:
        return cells_of(self.column(name))

    def distinct(self, name: str | None = None) -> tuple[Array, list[Any]]:
        """Return each row's id, and the cell of each id."""
        return distinct(self.column(name))

    def map(self, function: Callable[..., T], *names: str) -> list[T]:
        """Call a function with each row's cells. An `InputError` that it raises gets the row's file and line."""
        results: list[T] = []
        try:
            for cells in zip(*map(self.cells, names or self.names[:1]), strict=True):
                results.append(function(*cells))
        except InputError as error:
            raise self.error(len(results), error.message) from None
        return results

    def labels(self, name: str | Sequence[str] | None = None, whole: bool = False) -> tuple[Array, list[str]]:
        """Return each row's id, and the label of each id. With `whole`, the labels `1.0` and `1` are one.

        The labels of several columns are joined, and are empty if any is.
        """
        if not isinstance(name, str | None):
            each = [self.labels(one, whole) for one in name]
            rows = zip(*(np.array(entries, object)[ids].tolist() for ids, entries in each), strict=True)
            return each[0] if len(each) == 1 else distinct([", ".join(row) * all(row) for row in rows])
        with self.located(name):
            ids, entries = parsing.labels(self.column(name))
        if whole:
            merged, entries = distinct(list(map(without_zero_fraction, entries)))
            ids = merged[ids]
        return ids, entries

    def numbers(self, name: str | None = None, strict: bool = True) -> Array:
        """Return float64, with NaN for a gap. Unless `strict`, a cell that is no number is a gap too, with a remark."""
        name = name or self.names[0]
        with self.located(name):
            numbers = self.parser.numbers(self.column(name), name)
        if len(numbers.unreadable):
            self._unreadable(name, numbers.unreadable, "number", parsing.not_a_number if strict else None)
        return numbers.values

    def dates(
        self, name: str | None = None, strict: bool = True, time_format: str | None = None, serials: bool = False
    ) -> parsing.Times:
        """With `serials`, a number such as 45376 is the day that a spreadsheet means by it."""
        name = name or self.names[0]
        with self.located(name):
            times = self.parser.dates(self.column(name), name, time_format)
        if serials and len(times.unreadable):
            times = self._with_serial_days(name, times)
        if len(times.unreadable):
            self._unreadable(name, times.unreadable, "date", parsing.not_a_date if strict else None)
        return times

    def times(self, name: str | Sequence[str]) -> Array:
        """Return `datetime64[us]` in UTC, or float64 for a column of numbers. Later columns add the time of day."""
        name, *others = [name] if isinstance(name, str) else name
        if ("is dated", name) not in self.context.decided:
            first = list(islice(filterfalse(is_gap, cells_of(self.column(name)[:10_000])), 100))
            self.context.decided["is dated", name] = not first or not is_numeral(first[0]) or all(map(is_date, first))
        if not self.context.decided["is dated", name]:
            if others:
                raise InputError(f"of a time's columns, the first must hold dates, and {name!r} doesn't.", "data.time")
            return self.numbers(name)
        return sum(((1e6 * self.numbers(each)).astype("timedelta64[us]") for each in others), self.dates(name).utc)

    @contextmanager
    def located(self, name: str | None = None) -> Iterator[None]:
        """Give a `CellError` the file and line of its row."""
        try:
            yield
        except CellError as error:
            raise self.error(error.index, error.message, name) from None

    def _with_serial_days(self, name: str, times: parsing.Times) -> parsing.Times:
        ids, cells = distinct(take(self.column(name), times.unreadable))
        texts = [str(cell).strip() for cell in cells]
        days = np.array([float(text.replace(",", ".")) if _SERIAL_DAY.fullmatch(text) else 0 for text in texts])[ids]
        is_serial = days > 0
        if not is_serial.any():
            return times
        rows = times.unreadable[is_serial]
        values = times.values.copy()
        values[rows] = _SERIAL_START + np.round(days[is_serial] * 86_400).astype("timedelta64[s]")
        self.remark(rows, f"{name!r} holds a number, which is read as a spreadsheet's day (45376 is 2024-03-25).")
        return times._replace(values=values, unreadable=times.unreadable[~is_serial])

    def _unreadable(self, name: str, rows: Array, kind: str, refusal: Callable[[Any], str] | None) -> None:
        column = self.column(name)
        cells = [cells_of(column[row : row + 1])[0] for row in rows[:20].tolist()]
        if refusal:
            raise self.error(int(rows[0]), refusal(cells[0]), name)
        shown = columns.listing(list(dict.fromkeys(map(str, cells)))[:4])
        remark = self.context.decided.setdefault((kind, name), f"{name!r} holds what is no {kind}, such as {shown}.")
        if not all(isinstance(cell, str) for cell in cells):
            self.context.unreadable.append(f"{self.place(int(rows[0]))}: {remark}")
        self.remark(rows, f"{remark} That counts as a gap.")

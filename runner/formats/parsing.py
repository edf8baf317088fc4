"""Reads whole columns as numbers, dates or labels. Clean text is cast by Arrow, and other text is parsed once each."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.formats import casts
from runner.formats.casts import NO_ROWS, Times
from runner.formats.cells import CellError, as_label, code_of, is_gap
from runner.formats.numbers import LARGEST, Numeral, is_numeral, numeral_of
from runner.formats.options import Dialect, ReadOptions
from runner.formats.report import quote
from runner.formats.table import (
    Batch,
    Column,
    as_arrow,
    cells_of,
    distinct,
    is_arrow_text,
    kind_of,
    take,
    to_numpy,
)
from runner.formats.times import POSIX_FIRST_YEAR, Moment, first_year_for, is_date, moment_of, start_of

__all__ = [
    "LARGEST",
    "CellParser",
    "Numbers",
    "Times",
    "code_of",
    "gaps",
    "is_date",
    "is_gap",
    "is_numeral",
    "labels",
    "looks_dated",
    "looks_numeric",
    "not_a_date",
    "not_a_number",
]

_SET_MARK = "Set data.decimal=point (1,234.5) or data.decimal=comma (1.234,5)"
_SET_ORDER = "Set data.date_order=dmy (31/12/2024) or data.date_order=mdy (12/31/2024)"
_VOTERS = 1000  # the cells of a column that choose the decimal mark
_NO_TIME = np.iinfo(np.int64).min  # NaT


class Numbers(NamedTuple):
    values: Array  # float64, with NaN for a gap or an unreadable cell
    unreadable: Array  # the rows whose cells are neither numbers nor gaps


class CellParser:
    """Parses the cells of one table, which has one decimal mark and one order of day and month.

    A setting decides each, or else the training file, or else the first column that shows it.
    """

    def __init__(self, options: ReadOptions, trained: Dialect | None = None, remembers: bool = False) -> None:
        """After training, one call's cells don't bear on the next, unless the parser `remembers` as it reads a file."""
        self._options = options
        self._trained = trained if trained is not None and trained != Dialect() else None
        self._remembers = remembers or self._trained is None
        self._remarks: dict[str, Any] = {}  # each with the first cell that it holds for
        self._point_is_usual = True  # whether `1.234` has a decimal point, with nothing else to go by
        self._other_columns: list[Column] = []  # of the batch that is being read
        known = trained or Dialect()
        self.decided = Dialect(
            decimal=options.decimal or known.decimal,
            date_order=options.date_order or known.date_order,
            first_years=known.first_years and dict(known.first_years),
        )

    def use_delimiter(self, delimiter: str | None) -> None:
        """Take in the file's delimiter. Another than training's shows another program, perhaps another country's."""
        self._point_is_usual = delimiter != ";"
        if self._trained and len({delimiter, self._trained.delimiter} - {None}) > 1:
            self._point_is_usual &= self._trained.decimal != "comma"
            self.decided.decimal = self._options.decimal

    def use_batch(self, batch: Batch) -> None:
        """Take in the batch that is read next, whose other columns may show a decimal mark where one column doesn't."""
        self._other_columns = [] if self.decided.decimal else list(batch.columns.values())

    def decisions_in(self, dialect: Dialect) -> Dialect:
        """Return the dialect with what this parser has decided."""
        own = self.decided
        return replace(dialect, decimal=own.decimal, date_order=own.date_order, first_years=own.first_years)

    def take_remarks(self) -> list[str]:
        """Return what the user should know of the cells that were read since the last call."""
        remarks, self._remarks = self._remarks, {}
        return [f"{remark} ({quote(cell)})" for remark, cell in remarks.items()]

    def _remark(self, name: str, remark: str, cell: Any) -> None:
        self._remarks.setdefault(f"in {name!r}, {remark}" if name else remark, cell)

    def observe_numbers(self, column: Column) -> str | None:
        """Return the decimal mark. If none is decided yet, it is the one that most of the column's cells prove."""
        if self.decided.decimal or kind_of(column) not in ("text", "category"):
            return self.decided.decimal
        votes = _marks_proved(column[:_VOTERS]) or _marks_proved(column)
        while not votes and self._other_columns:
            other = self._other_columns.pop()[:_VOTERS]
            if kind_of(other) == "text" and (looks_numeric(other) | gaps(other)).all():
                votes = _marks_proved(other)
        mark = votes.most_common(1)[0][0] if votes else None
        if self._remembers:
            self.decided.decimal = mark
        return mark

    def numbers(self, column: Column, name: str = "") -> Numbers:
        """Read a column as numbers. Raise `CellError` for a cell that is in doubt or has the other decimal mark."""
        if type(column) is list and len(column) == 1 and type(column[0]) in (int, float) and abs(column[0]) < LARGEST:
            return Numbers(np.array(column, np.float64), NO_ROWS)
        values = casts.typed_numbers(column)
        if values is None:
            mark = self.observe_numbers(column)
            if is_arrow_text(column):
                values = self._text_numbers(column, mark, name)
            else:
                values = self._parsed_numbers(column, mark, name)
        elif kind_of(column) == "duration" and len(column):
            self._remark(name, "durations and times of day are read as seconds", cells_of(column[:1])[0])
        unreadable = np.flatnonzero(np.abs(values) > LARGEST)
        if len(unreadable):
            values = values.copy()
            values[unreadable] = np.nan
        return Numbers(values, unreadable)

    def _text_numbers(self, column: Column, mark: str | None, name: str) -> Array:
        if mark == "point":  # as programs write numbers, which is most of a large file
            with suppress(pa.ArrowInvalid):
                casts.floats(column[:_VOTERS])  # a cast that fails is slow, so try a few cells first
                return casts.floats(column)
        values = np.empty(len(column))
        is_read = to_numpy(pc.ascii_is_decimal(column))
        if not is_read.all():
            is_read = casts.matches(column, casts.CLEAN[mark])
        values[is_read] = casts.floats(casts.with_point(take(column, is_read), mark))
        others = np.flatnonzero(~is_read)
        if len(others) > casts.MANY:
            rows = others[casts.matches(take(column, others), casts.FORMATTED[mark])]
            values[rows] = self._formatted_numbers(take(column, rows), mark, name)
            others = np.setdiff1d(others, rows, assume_unique=True)
        try:
            values[others] = self._parsed_numbers(take(column, others), mark, name)
        except CellError as error:
            raise CellError(error.message, int(others[error.index])) from None
        return values

    def _formatted_numbers(self, column: Column, mark: str | None, name: str) -> Array:
        for unit in ("[$€£]", "%"):
            if len(rows := np.flatnonzero(casts.matches(column, unit))):
                self._value(column[rows[0]].as_py(), mark, name)  # for its remark
        for text in (" ", "$", "€", "£", "." if mark == "comma" else ","):
            column = pc.replace_substring(column, text, "")
        return casts.floats(pc.replace_substring(casts.with_point(column, mark), "%", "e-2"))

    def _parsed_numbers(self, column: Column, mark: str | None, name: str) -> Array:
        """An unreadable cell is infinite here."""
        ids, cells = distinct(column)
        return np.array(_each(cells, ids, lambda cell: self._value(cell, mark, name)), np.float64)[ids]

    def _value(self, cell: Any, mark: str | None, name: str) -> float:
        numeral = numeral_of(cell)
        if numeral is None:
            return math.inf
        if numeral.remark:
            self._remark(name, numeral.remark, cell)
        if numeral.point is not None and (numeral.point == numeral.comma or math.isnan(numeral.point)):
            return numeral.point
        mark = self._mark_for(cell, numeral, mark or self.decided.decimal)
        value = numeral.point if mark == "point" else numeral.comma
        if value is None:
            like = ", as the training file had" if self._trained and self._trained.decimal == mark else ""
            raise InputError(f"{quote(cell)} doesn't fit a decimal {mark}{like}. {_SET_MARK}, and keep to it.")
        return value

    def _mark_for(self, cell: str, numeral: Numeral, mark: str | None) -> str:
        if numeral.mark is not None:
            return mark or numeral.mark
        usual = numeral.usually_point or ("." in cell and self._point_is_usual)
        # After training, a neighbour must not change the value that this cell would have alone.
        is_swayed = self._trained and usual and mark == "comma" not in (self._options.decimal, self._trained.decimal)
        if is_swayed or not (mark or usual):
            raise InputError(f"in {quote(cell)}, the mark could be a decimal one or separate thousands. {_SET_MARK}.")
        if mark is None and self._remembers:
            self.decided.decimal = "point"
        return mark or "point"

    def series(self, text: str) -> list[Any]:
        """Split a cell that holds several numbers into its items."""
        text = text.strip()
        if text.startswith("["):
            try:
                return list(json.loads(text))
            except (ValueError, RecursionError):
                text = text.removeprefix("[").removesuffix("]")
        items = [item for item in re.split(r",?\s+|;", text) if item]
        return text.split(",") if len(items) == 1 and self.decided.decimal != "comma" else items

    def observe_dates(self, column: Column, name: str = "") -> None:
        """Decide the order of day and month, if none is decided yet and the column's cells show it."""
        if not self.decided.date_order and kind_of(column) in ("text", "category") and casts.iso_times(column) is None:
            days = (casts.day_and_clock(column) or [column])[0]
            moments = [None if is_gap(cell) else moment_of(cell) for cell in distinct(days)[1]]
            self._order_of(moments)

    def dates(self, column: Column, name: str = "", time_format: str | None = None) -> Times:
        """Read a column as times. Raise `CellError` for a cell that is in doubt or has its parts in another order."""
        if type(column) is list and len(column) == 1 and (time := self._one_time(column[0], time_format)) is not None:
            return Times(np.array([time], "datetime64[us]"), NO_ROWS)
        if kind_of(column) == "date":
            return casts.typed_times(as_arrow(column))
        if time_format is None and (times := casts.iso_times(column)) is not None:
            return times
        if time_format is not None or (parts := casts.day_and_clock(column)) is None:
            return self._parsed_times(column, name, time_format)
        days, clocks = self._parsed_times(parts[0], name), self._parsed_times(parts[1], name)
        offsets = [each.offsets for each in (days, clocks) if each.offsets is not None]
        return Times(
            days.values + (clocks.values - np.datetime64(0, "us")),
            np.union1d(days.unreadable, clocks.unreadable),
            np.fmax.reduce(offsets) if offsets else None,
        )

    def _parsed_times(self, column: Column, name: str, time_format: str | None = None) -> Times:
        ids, cells = distinct(column)
        moments = [moment_of(cell, time_format) if cell == cell else None for cell in cells]
        order = self._order_of(moments)
        first_year = self._first_year(moments, cells, order, name)
        pairs = list(zip(cells, moments, strict=True))
        values = np.array(_each(pairs, ids, lambda pair: self._time(pair[0], pair[1], order, first_year)), np.int64)
        unread = [time == _NO_TIME and not is_gap(cell) for cell, time in zip(cells, values.tolist(), strict=True)]
        offsets = [moment and moment.offset for moment in moments]
        return Times(
            values[ids].view("datetime64[us]"),
            np.flatnonzero(np.array(unread)[ids]) if any(unread) else NO_ROWS,
            np.array(offsets, np.float64)[ids] if set(offsets) - {None} else None,
        )

    def _one_time(self, cell: Any, time_format: str | None) -> int | None:
        """Read one record's time quickly, if it has no offset and leaves nothing to decide."""
        moment = moment_of(cell, time_format) if type(cell) is str else None
        day = moment and (moment.days.get(None) or moment.days.get(self.decided.date_order))
        if moment is None or day is None or day.year < 100 or moment.offset is not None:
            return None
        return start_of(day, POSIX_FIRST_YEAR) + moment.clock

    def _order_of(self, moments: Sequence[Moment | None]) -> str | None:
        if self.decided.date_order:
            return self.decided.date_order
        proofs = Counter(moment.order for moment in moments if moment and moment.order)
        # One mistyped day doesn't make `ymd` of dates that also fit the usual orders.
        if 2 * proofs["ymd"] < sum(moment is not None for moment in moments):
            del proofs["ymd"]
        order = proofs.most_common(1)[0][0] if +proofs else None
        if self._remembers:
            self.decided.date_order = order
        return order

    def _first_year(self, moments: Sequence[Moment | None], cells: list[Any], order: str | None, name: str) -> int:
        stored = self.decided.first_years or {}
        if name in stored or self._trained:
            return stored.get(name, POSIX_FIRST_YEAR)
        days = [moment and moment.day_in(order) for moment in moments]
        short = {day.year: cell for day, cell in zip(days, cells, strict=True) if day and day.year < 100}
        if not short:
            return POSIX_FIRST_YEAR
        first = first_year_for(short, date.today().year)
        self.decided.first_years = stored | {name: first}
        years = [first + (year - first) % 100 for year in short]
        span = " to ".join(map(str, sorted({min(years), max(years)})))
        self._remark(name, f"years of two digits are read as {span}", next(iter(short.values())))
        return first

    def _time(self, cell: Any, moment: Moment | None, order: str | None, first_year: int) -> int:
        if moment is None or (order != "ymd" and moment.order == "ymd"):
            return _NO_TIME
        if order is None and moment.is_ambiguous:
            raise InputError(f"in {quote(cell)}, either number could be the day or the month. {_SET_ORDER}.")
        day = moment.day_in(order)
        if day is None:
            like = ", as the training file had" if self._trained and self._trained.date_order == order else ""
            raise InputError(
                f"{quote(cell)} doesn't fit dates in the order {order}{like}. {_SET_ORDER}, and keep to it."
            )
        return start_of(day, first_year) + moment.clock


def not_a_number(cell: Any) -> str:
    """Say why a cell can't be read as a number."""
    if is_numeral(cell) or (isinstance(cell, str) and cell.strip(" +-").lower() in ("inf", "infinity")):
        return f"{quote(cell)} is too large for a 32-bit number. Correct it, or empty the cell."
    if isinstance(cell, str):
        return f"{quote(cell)} is not a number. Write digits alone, or empty the cell."
    return f"it holds {quote(cell)} where a number belongs."


def not_a_date(cell: Any) -> str:
    return f"{quote(cell)} is not a date. Write it as 2024-12-31, or 2024-12-31 23:59."


def labels(column: Column) -> tuple[Array, list[str]]:
    """Return each row's id and the label of each id. An empty cell has the label ""."""
    ids, cells = distinct(column)
    if len(cells) == 1 and type(cells[0]) is str:
        return ids, [as_label(cells[0])]
    index: dict[str, int] = {}
    merged = [index.setdefault(label, len(index)) for label in _each(cells, ids, as_label)]
    return ids if len(index) == len(cells) else np.array(merged, np.int64)[ids], list(index)


def gaps(column: Column) -> Array:
    """Mark the cells that hold no value, in any of the spellings of a missing number."""
    if kind_of(column) in ("number", "flag", "date", "duration"):
        return to_numpy(pc.is_null(as_arrow(column), nan_is_null=True))
    return _by_cell(column, is_gap, "[1-9]|^ *0", False)


def looks_numeric(column: Column) -> Array:
    """Mark the cells that are numbers under either decimal mark."""
    if kind_of(column) in ("number", "duration"):
        return ~gaps(column)
    return _by_cell(column, is_numeral, casts.ANY_USUAL_NUMBER, True)


def looks_dated(column: Column) -> Array:
    """Mark the cells that are dates in either order."""
    times = casts.typed_times(as_arrow(column)) if kind_of(column) == "date" else casts.iso_times(column)
    if times is not None:
        return ~np.isnat(times.values)
    if (parts := casts.day_and_clock(column)) is not None:
        return _by_cell(parts[0], is_date, casts.NO_DATE, False) & _by_cell(parts[1], is_date, casts.NO_DATE, False)
    return _by_cell(column, is_date, casts.NO_DATE, False)


def _by_cell(column: Column, test: Callable[[Any], bool], pattern: str, answer: bool) -> Array:
    """Test each distinct cell, except for texts that match a pattern whose `answer` is known."""
    result = np.full(len(column), answer)
    rows = np.arange(len(column))
    if is_arrow_text(column):
        rows = np.flatnonzero(~casts.matches(column, pattern))
        column = take(column, rows)
    ids, cells = distinct(column)
    result[rows] = np.array(list(map(test, cells)), bool)[ids]
    return result


def _each(cells: Sequence[Any], ids: Array, read: Callable[[Any], Any]) -> list[Any]:
    """Read each distinct cell. A fault names the first row that has the cell."""
    results: list[Any] = []
    try:
        results.extend(map(read, cells))
    except InputError as error:
        raise CellError(error.message, int(np.argmax(ids == len(results)))) from None
    return results


def _marks_proved(column: Column) -> Counter[str]:
    if is_arrow_text(column):
        column = column.filter(pc.invert(pc.ascii_is_decimal(column)))
        column = column.filter(pc.match_substring_regex(column, "[0-9][.,]|[.,][0-9]"))
        column = column.filter(pc.invert(pc.match_substring_regex(column, casts.EITHER_MARK)))
    texts = [cell for cell in cells_of(column[: 100 * _VOTERS]) if isinstance(cell, str) and not cell.isdigit()]
    return Counter(numeral.mark for numeral in map(numeral_of, texts) if numeral and numeral.mark)

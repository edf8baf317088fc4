"""Dates and times as people write them. `01/02/2024` reads two ways, so a file keeps to one order."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.formats.cells import CellError, as_text
from runner.formats.numerals import MISSING
from runner.formats.report import quote

_CLOCK = r"(?:(?:,? +|T)[0-9]{1,2}(?::[0-9]{2}|\s?[AaPp]).*)?"
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_YEAR_FIRST = re.compile(rf"[0-9]{{4}}([-/.])[0-9]{{1,2}}\1[0-9]{{1,2}}\.?{_CLOCK}")
_YEAR_LAST = re.compile(rf"([0-9]{{1,2}})([-/]|\. ?)([0-9]{{1,2}})\2([0-9]{{4}}|[0-9]{{2}})({_CLOCK})")
_MONTH = re.compile(r"(?P<year>[12][0-9]{3})(?:[-/]|M)(?P<month>[0-9]{1,2})")
_MONTH_FIRST = re.compile(r"(?P<month>[0-9]{1,2})[-/](?P<year>[12][0-9]{3})")
_QUARTER = re.compile(r"([12][0-9]{3})[- ]?Q([1-4])|Q([1-4])[- /]([12][0-9]{3})", re.IGNORECASE)
_COMPACT = re.compile(r"[0-9]{4}-W[0-9]{2}(-[1-7])?|(19|20)[0-9]{6}(T[0-9]{4,6}Z?)?")
_NAMED = re.compile(r"(?=.*[0-9]{2}).*(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_MONTH_AND_YEAR = re.compile(r"([A-Za-z]{3})[- ]'?([0-9]{2})")  # Excel's `Jan-24`
_LONGEST = 60  # characters
_FIX = "Set data.date_order=dmy (31/12/2024) or data.date_order=mdy (12/31/2024)"
_DEFAULT = datetime(2000, 1, 1)


class Dates:
    def __init__(self, order: str | None, trained: str | None = None) -> None:
        """The order that was `trained` with reads the dates that could be either, unless the file shows its own."""
        self.order, self.trained = order, trained

    def observe(self, cells: Sequence[Any]) -> None:
        """Take the order from the first cell that reads only one way."""
        for cell in cells:
            if self.order is not None:
                return
            if isinstance(cell, str) and (match := _YEAR_LAST.fullmatch(cell.strip())):
                first, second = int(match[1]), int(match[3])
                if min(first, second) <= 12 < max(first, second) <= 31:
                    self.order = "dmy" if first > 12 else "mdy"

    def read(self, cells: Sequence[Any], strict: bool = True) -> Array:
        """As `datetime64[us]`, with NaT for a gap. Unless `strict`, what is no date is a gap too."""
        self.observe(cells)
        moments: list[datetime | None] = []
        for index, cell in enumerate(cells):
            moment = None
            if not is_gap(cell):
                self._check_order(cell, index)
                moment = _moment(cell, self.order)
                if moment is None and strict:
                    raise CellError(f"{quote(cell)} is not a date. Write it as 2024-12-31, or 2024-12-31 23:59.", index)
            moments.append(moment)
        return np.array(moments, "datetime64[us]")

    def _check_order(self, cell: Any, index: int) -> None:
        if not (isinstance(cell, str) and (match := _YEAR_LAST.fullmatch(cell.strip()))):
            return
        if self.order is None and int(match[1]) != int(match[3]) and is_date(cell):
            if self.trained is None:
                raise CellError(f"in {quote(cell)}, either number could be the day or the month. {_FIX}.", index)
            self.order = self.trained
        if self.order is not None and _moment(cell, self.order) is None and is_date(cell):
            raise CellError(
                f"{quote(cell)} doesn't fit dates in the order {self.order}. {_FIX}, and keep to it.", index
            )


def is_gap(cell: Any) -> bool:
    return cell.strip().lower() in MISSING or cell == "NaT" if isinstance(cell, str) else cell is None or cell != cell


def is_date(cell: Any) -> bool:
    """Whether it is one in either order."""
    return _moment(cell, "dmy") is not None or _moment(cell, "mdy") is not None


def _moment(cell: Any, order: str | None) -> datetime | None:
    """A time with an offset becomes UTC."""
    with suppress(ValueError, OverflowError):
        text = as_text(cell) if isinstance(cell, int | float) else cell  # such as 20241231
        moment = _from_text(text.strip(), order) if isinstance(text, str) and len(text) < _LONGEST else cell
        if isinstance(moment, datetime):
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        if isinstance(moment, date):
            return datetime(moment.year, moment.month, moment.day)
    return None


def _from_text(text: str, order: str | None) -> datetime | None:
    """The patterns keep dateutil from making dates of codes and plain numbers, and from swapping day and month."""
    if _ISO.match(text) or _COMPACT.fullmatch(text):
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    if match := _MONTH.fullmatch(text) or _MONTH_FIRST.fullmatch(text):
        return datetime(int(match["year"]), int(match["month"]), 1)
    if match := _QUARTER.fullmatch(text):
        return datetime(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)
    if match := _YEAR_LAST.fullmatch(text):
        parts = dict(zip(order or "dmy", (match[1], match[3], match[4]), strict=True))
        day = datetime(_full_year(parts["y"]), int(parts["m"]), int(parts["d"]))
        return _parse(match[5].lstrip(",T "), day) if match[5] else day
    if match := _MONTH_AND_YEAR.fullmatch(text):
        return _parse(f"{match[1]} {_full_year(match[2])}", _DEFAULT)
    return _parse(text, _DEFAULT) if _YEAR_FIRST.fullmatch(text) or _NAMED.match(text) else None


def _full_year(digits: str) -> int:
    """Two digits are 1969 to 2068, as in POSIX."""
    return int(digits) + (0 if len(digits) > 2 else 1900 if int(digits) >= 69 else 2000)


def _parse(text: str, default: datetime) -> datetime:
    from dateutil import parser

    # A zone's name, unlike an offset, doesn't say how far it is from UTC.
    return parser.parse(text, default=default, tzinfos=lambda name, offset: offset)

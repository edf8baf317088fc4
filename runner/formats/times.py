"""The spellings of one date or time. `01/02/24` reads several ways, so the caller gives the order and the century."""

import re
from collections.abc import Collection
from contextlib import suppress
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from runner.formats.cells import as_text

POSIX_FIRST_YEAR = 1969  # of the hundred that two digits stand for
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_CLOCK = re.compile(
    r"(?:,? +(?:at +)?|(?<=[0-9])[T_]|(?<=/[0-9]{4}):)(?P<hour>[0-9]{1,2})(?=:| ?[ap]\.?m)"
    r"(?::(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9])(?:[.,](?P<fraction>[0-9]+))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>[a-z]{1,5})? ?(?:(?P<sign>[+-])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-5][0-9])?)?"
    r"(?: [a-z]{3,5}| \(.*\)|\[.*\])?(?P<year> [0-9]{4})?$",
    re.IGNORECASE,
)
_CLOCK_WITHOUT_COLONS = re.compile(r"([^:]{7,}[0-9])[T ]([0-9]{2})(?:[.h]?([0-9]{2})(?:\.?([0-9]{2}))?)?(Z?)")
_YEAR_FIRST = re.compile(r"([0-9]{4})(?:([-/.]) ?([0-9]{1,2})\2 ?([0-9]{1,2})\.?|年([0-9]{1,2})月([0-9]{1,2})日)")
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/]|\. ?)([0-9]{1,2})\2([0-9]{4}|[0-9]{2})")
_MONTH = re.compile(r"(?P<year>[12][0-9]{3})[-/M](?P<month>[0-9]{1,2})")
_MONTH_FIRST = re.compile(r"(?P<month>[0-9]{1,2})[-/](?P<year>[12][0-9]{3})")
_QUARTER = re.compile(r"([12][0-9]{3})[- ]?Q([1-4])|Q([1-4])[- /]([12][0-9]{3})", re.IGNORECASE)
_WEEK = re.compile(r"([12][0-9]{3})[- ]?W([0-9]{1,2})(?:-([1-7]))?", re.IGNORECASE)
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}|(19|20)[0-9]{6}(T[0-9]{4,6}(Z|[+-][0-9]{4})?)?")
_WEEKLY_PERIOD = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})/[0-9]{4}-[0-9]{2}-[0-9]{2}")  # as pandas saves one
_FILLER = re.compile(r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of)\b\.?,?", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<=[0-9])(?:st|nd|rd|th)\b")
_LONGEST = 90  # characters
_DAY = 86_400_000_000  # microseconds
_EPOCH = date(1970, 1, 1).toordinal()


class Day(NamedTuple):
    year: int  # below 100 if two digits were written
    month: int
    day: int


class Moment(NamedTuple):
    """A cell's day under each order that it fits, and its time on the local clock."""

    days: dict[str | None, Day]  # the one key is None for a spelling that needs no order
    clock: int = 0  # microseconds since midnight
    offset: float | None = None  # seconds east of UTC

    @property
    def order(self) -> str | None:
        """The order that the cell proves. `ymd` fits too many dates to count unless nothing else does."""
        usual = [order for order in self.days if order != "ymd"] or list(self.days)
        return usual[0] if len(usual) == 1 else None

    @property
    def is_ambiguous(self) -> bool:
        return "dmy" in self.days and self.days.get("mdy", self.days["dmy"]) != self.days["dmy"]

    def day_in(self, order: str | None) -> Day | None:
        return self.days.get(None) or self.days.get(order or self.order or "dmy")


def moment_of(cell: Any, time_format: str | None = None) -> Moment | None:
    """Read a cell as a date or a time, or return None. `time_format` is as for `strptime`."""
    if isinstance(cell, datetime):
        clock = ((cell.hour * 60 + cell.minute) * 60 + cell.second) * 1_000_000 + cell.microsecond
        offset = cell.utcoffset()
        day = Day(cell.year, cell.month, cell.day)
        return Moment({None: day}, clock, None if offset is None else offset.total_seconds())
    if isinstance(cell, date):
        return Moment({None: Day(cell.year, cell.month, cell.day)})
    if not isinstance(cell, str | int | float | bytes) or len(text := as_text(cell).strip()) > _LONGEST:
        return None
    return _from_text(text) if time_format is None else _from_format(text, time_format)


def is_date(cell: Any) -> bool:
    """Whether the cell is a date with its day first or its month first."""
    moment = None if cell != cell else moment_of(cell)
    return moment is not None and list(moment.days) != ["ymd"]


@lru_cache(1 << 16)
def start_of(day: Day, first_year: int) -> int:
    """Return the day's midnight in microseconds since 1970. Two digits are a year from `first_year` on."""
    year = day.year if day.year >= 100 else first_year + (day.year - first_year) % 100
    return (date(year, day.month, 1).toordinal() + day.day - 1 - _EPOCH) * _DAY


def first_year_for(short_years: Collection[int], this_year: int) -> int:
    """Choose the hundred years that two digits stand for, so that a column's years are one run and not far ahead."""
    years = sorted(short_years)
    gaps = [(later - earlier) % 100 or 100 for earlier, later in zip([years[-1], *years], years, strict=False)]
    start, span = years[gaps.index(max(gaps))], 100 - max(gaps)
    latest_start = this_year + 15 - span // 2
    start = latest_start - (latest_start - start) % 100
    return start - (99 - span) // 2


@lru_cache(4096)
def _from_text(text: str) -> Moment | None:
    if "\u202f" in text or "\xa0" in text:
        text = " ".join(text.split())
    match = _CLOCK.search(text)
    if match is None:
        if _ISO.fullmatch(text):
            with suppress(ValueError):
                return moment_of(datetime.fromisoformat(text))
        if days := _days_of(text):
            return Moment(days)
        match = _CLOCK_WITHOUT_COLONS.fullmatch(text)
        return (
            None
            if match is None
            else _from_text(f"{match[1]} {match[2]}:{match[3] or '00'}:{match[4] or '00'}{match[5]}")
        )
    days = _days_of(text[: match.start()] + (match["year"] or ""), has_clock=True)
    hour, minute, second = int(match["hour"]), int(match["minute"] or 0), int(match["second"] or 0)
    if match["half"] and hour <= 12:
        hour = hour % 12 + 12 * (match["half"] in "Pp")
    clock = ((hour * 60 + minute) * 60 + second) * 1_000_000 + int((match["fraction"] or "").ljust(6, "0")[:6])
    # A zone's name, unlike an offset, doesn't say how far it is from UTC.
    offset = 0.0 if (match["zone"] or "").upper() in ("Z", "UTC", "GMT") else None
    if match["sign"]:
        offset = float(match["sign"] + "60") * (60 * int(match["hours"]) + int(match["minutes"] or 0))
    return Moment(days, clock, offset) if days and clock <= _DAY else None  # 24:00 is the day's end


@lru_cache(1 << 16)
def _days_of(text: str, has_clock: bool = False) -> dict[str | None, Day]:
    text = _FILLER.sub(" ", text).strip()
    if match := _YEAR_LAST.fullmatch(text):
        first, second, last = int(match[1]), int(match[3]), int(match[4])
        days = {"dmy": Day(last, second, first), "mdy": Day(last, first, second), "ymd": Day(first, second, last)}
        return {order: day for order, day in days.items() if _exists(day)}
    day = _day_of(text, has_clock)
    return {None: day} if day and _exists(day) else {}


def _day_of(text: str, has_clock: bool) -> Day | None:
    if match := _WEEKLY_PERIOD.fullmatch(text):
        text = match[1]
    if match := _YEAR_FIRST.fullmatch(text):
        return Day(int(match[1]), int(match[3] or match[5]), int(match[4] or match[6])) if int(match[1]) > 99 else None
    if re.fullmatch(r"(19|20)[0-9]{6}", text):
        return Day(int(text[:4]), int(text[4:6]), int(text[6:]))
    if match := _MONTH.fullmatch(text) or _MONTH_FIRST.fullmatch(text):
        return Day(int(match["year"]), int(match["month"]), 1)
    if match := _QUARTER.fullmatch(text):
        return Day(int(match[1] or match[4]), 3 * int(match[2] or match[3]) - 2, 1)
    if match := _WEEK.fullmatch(text):
        with suppress(ValueError):
            return Day(*date.fromisocalendar(int(match[1]), int(match[2]), int(match[3] or 1)).timetuple()[:3])
    return _day_with_named_month(text, has_clock)


def _day_with_named_month(text: str, has_clock: bool) -> Day | None:
    parts = re.findall(r"[0-9]+|[^0-9\s,./'-]+", _ORDINAL.sub("", text.lower()))
    words = [part for part in parts if not "0" <= part[0] <= "9"]
    numbers = [part for part in parts if part not in words]
    if len(words) != 1 or words[0] not in _MONTH_NUMBERS or not set(map(len, numbers)) <= {1, 2, 4}:
        return None
    month = _MONTH_NUMBERS[words[0]]
    if len(numbers) == 2:
        day, year = numbers[::-1] if int(numbers[0]) > 31 else numbers
        return Day(int(year), month, int(day)) if len(year) > 1 else None
    if len(numbers) != 1 or len(numbers[0]) == 1:
        return None
    number = int(numbers[0])
    is_year = number > 31 or (parts[0] == words[0] and len(words[0]) == 3 and not has_clock)  # Excel's `Jan-24`
    return Day(number, month, 1) if is_year else Day(2000, month, number)


def _exists(day: Day) -> bool:
    try:
        date(day.year if day.year >= 100 else 2000 + day.year, day.month, day.day)
    except ValueError:
        return False
    return True


def _from_format(text: str, time_format: str) -> Moment | None:
    # `strptime` ignores a week's number without a weekday, and refuses the hour 24.
    if re.search("%[VWU]", time_format) and not re.search("%[aAwu]", time_format):
        text += " 0" if "%U" in time_format else " 1"
        time_format += " %w"
    if "%V" in time_format:
        time_format = time_format.replace("%Y", "%G")
    for form, days in ((time_format, 0), (time_format.replace("%H", "24"), 1)):
        with suppress(ValueError, OverflowError, re.error):
            moment = moment_of(datetime.strptime(text, form) + timedelta(days))
            if moment and "%y" in time_format:
                day = moment.days[None]
                return moment._replace(days={None: day._replace(year=day.year % 100)})
            return moment
    return None

"""The regular steps that a file's times lie on, by the local clock."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.holidays import holiday_dates

# Times are whole microseconds since 1970, or plain whole numbers.
SECOND = 10**6
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONDAY = 4 * DAY  # the first in 1970, from which slots are counted
MONTH = 2_629_746 * SECOND  # on average
LONGEST_SEASON = 1440
MOST_SLOTS = 50_000_000
_UNITS = {"week": WEEK, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "microsecond": 1}
_MONTHS_IN = {"Month": 1, "Quarter": 3, "HalfYear": 6, "Year": 12}
_RETIRED = {"M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "BM": "BME", "BQ": "BQE", "SM": "SME", "H": "h", "T": "min"}
_RETIRED |= {"S": "s", "BH": "bh", "d": "D", "w": "W"}


@dataclass(frozen=True)
class Calendar:
    """Time is cut into equal slots, each a span or some months. The slots that are open are a series' steps."""

    frequency: str | None = None  # a pandas frequency, or None where times are whole numbers
    step: int = 1  # between whole numbers
    open_slots: list[list[int]] | None = None  # as [start, stop] in each week from Monday, or in each year
    month_days: list[int] | None = None  # the only open days of each month, with 31 for its last
    closed_holidays: str | None = None  # the country whose holidays are closed
    zone: str | None = None  # the one that the training file's UTC offsets follow

    @cached_property
    def offset(self) -> Any:
        return self.frequency and offset_of(self.frequency)

    @cached_property
    def months(self) -> int:
        """The months in a slot, or 0 if a slot is a span."""
        name = type(self.offset).__name__
        match = re.fullmatch(r"(?:Business|B|(?:Last)?WeekOf)?(Month|Quarter|HalfYear|Year)(?:Begin|End)?", name)
        return _MONTHS_IN[match[1]] * self.offset.n if match else 0

    @cached_property
    def span(self) -> int:
        """The length of a slot. For months it is the average."""
        if self.offset is None:
            return self.step
        if self.months:
            return self.months * MONTH
        return _fixed_span(self.offset) or (HOUR if "Hour" in type(self.offset).__name__ else DAY)

    @property
    def is_irregular(self) -> bool:
        """Whether pandas decides which slots are open, as it does for business days."""
        return self.offset is not None and not self.months and not _fixed_span(self.offset)

    @property
    def has_closures(self) -> bool:
        return bool(self.open_slots or self.month_days or self.closed_holidays or self.is_irregular)

    @property
    def slots_in_cycle(self) -> int:
        """The slots in the week or year that `open_slots` describes, or 0 if they don't divide it."""
        whole, part = (12, self.months) if self.months else (WEEK, self.span)
        return 0 if self.offset is None or whole % part else whole // part

    def __str__(self) -> str:
        if self.offset is None:
            return str(self.step)
        if self.month_days:
            return f"the days {', '.join(map(str, self.month_days))} of each month"
        if self.is_irregular:
            return f"the frequency {self.frequency}"
        unit = "month" if self.months else next(name for name, span in _UNITS.items() if self.span % span == 0)
        count = self.months or self.span // _UNITS[unit]
        text = f"{count} {unit}{'s' * (count > 1)}"
        if self.open_slots:
            count = sum(stop - start for start, stop in self.open_slots)
            text += f" (open for {count} of the {self.slots_in_cycle} in a {'year' if self.months else 'week'})"
        return text + (", closed on holidays" if self.closed_holidays else "")

    @cached_property
    def cycles(self) -> list[int]:
        """The steps in each of the day, the week and the year that holds a whole number of them, shortest first."""
        if self.offset is None:
            return []
        if self.months:
            return [max(1, int(self.is_open(np.arange(self.slots_in_cycle)).sum()))]
        if not self.has_closures:
            return [
                cycle // self.span for cycle in (DAY, WEEK, 52 * WEEK) if cycle > self.span and not cycle % self.span
            ]
        start = self.slots_at(np.array(["2001-01-01"], "datetime64[us]").astype(np.int64))[0]  # a Monday
        slots = start + np.arange((365 * DAY if self.span == DAY else WEEK) // self.span)
        is_open = self.is_open(slots, with_holidays=False)
        if self.span == DAY:
            weekly = int(is_open[:7].sum())
            return [weekly, 52 * weekly] if (is_open[7:] == is_open[:-7]).all() else [int(is_open.sum())]
        daily = set(np.bincount((slots[is_open] - start) * self.span // DAY).tolist()) - {0}
        return [*daily, int(is_open.sum())] if len(daily) == 1 else [int(is_open.sum())]

    @property
    def season(self) -> int | None:
        """The steps in the shortest usual cycle, where the calendar tells."""
        seasons = [cycle for cycle in self.cycles if cycle <= LONGEST_SEASON]
        return next((cycle for cycle in seasons if cycle > 1), 1 if seasons else None)

    def slots_at(self, times: Array) -> Array:
        """Return the slot that each time lies in. A time just before a slot's start counts for that slot."""
        if self.months:
            return _month_of(times) // self.months
        return (times + min(self.span // 8, 10 * MINUTE) * bool(self.offset) - self._origin) // self.span

    def slots(self, times: Array, firsts: Array) -> tuple[Array, Array]:
        """Return each time's slot, counted from its series' first time, and the share of a step that it is off."""
        elapsed, step = (
            (_month_of(times) - _month_of(firsts), self.months) if self.months else (times - firsts, self.span)
        )
        steps = (elapsed + step // 2) // step
        return self.slots_at(firsts) + steps, np.abs(elapsed - steps * step) / step

    def starts(self, slots: Array) -> Array:
        return (
            _month_start(slots * self.months).astype("datetime64[us]").astype(np.int64)
            if self.months
            else self._origin + slots * self.span
        )

    def is_open(self, slots: Array, with_holidays: bool = True) -> Array:
        is_open = np.ones(len(slots), bool)
        if self.open_slots:
            is_open &= np.searchsorted(np.ravel(self.open_slots), slots % self.slots_in_cycle, "right") % 2 == 1
        if not len(slots) or not (self.month_days or self.closed_holidays or self.is_irregular):
            return is_open
        starts = self.starts(slots).astype("datetime64[us]")
        days = starts.astype("datetime64[D]")
        if self.month_days:
            is_open &= np.isin(day_of_month(days), self.month_days) | np.isin(
                day_of_month(days, False), self.month_days
            )
        if self.closed_holidays and with_holidays:
            is_open &= ~np.isin(days, holiday_dates(self.closed_holidays, days.min(), days.max())[0])
        if self.is_irregular:
            from pandas import date_range

            is_open &= np.isin(
                starts, date_range(starts.min(), starts.max(), freq=self.offset).to_numpy("datetime64[us]")
            )
        return is_open

    def open_around(self, slots: Array, steps: int = 1) -> Array:
        """Return the open slots, from so many before the first of these to so many after the last."""
        margin = max(steps, self.slots_in_cycle, 1)
        while True:
            if np.ptp(slots) + 2 * margin > MOST_SLOTS:
                raise InputError(f"the times span too many steps of {self}. Correct them, or set data.frequency.")
            around = np.arange(slots.min() - margin, slots.max() + margin + 1)
            around = around[self.is_open(around)]
            if min(np.count_nonzero(around < slots.min()), np.count_nonzero(around > slots.max())) >= steps:
                return around
            margin *= 3

    def after(self, times: Array, steps: Array) -> Array:
        """Return the times that are so many steps later. Months come as their first days, for `dated_as_before`."""
        slots = self.slots_at(times)
        if self.has_closures:
            open_slots = self.open_around(slots, int(np.abs(steps).max()) + 1)
            steps = open_slots[nearest(open_slots, slots) + steps] - slots
        if self.months:
            return _month_start(_month_of(times) + steps * self.months).astype("datetime64[us]").astype(np.int64)
        return times + steps * self.span

    @property
    def _origin(self) -> int:
        return MONDAY if self.offset else 0


def offset_of(frequency: str) -> Any:
    """Return pandas' offset for a frequency. Names that pandas has retired, such as `M` and `H`, still work."""
    from pandas.tseries.frequencies import to_offset

    try:
        offset = to_offset(re.sub(r"(?<![-A-Za-z])[A-Za-z]+", lambda name: _RETIRED.get(name[0], name[0]), frequency))
        if offset.n > 0 and type(offset).__name__ != "Nano":
            return offset
    except (ValueError, OverflowError):
        pass
    examples = "15min, h, D, B, W, MS, ME, QS or YS"
    raise InputError(f"{frequency!r} is not a pandas frequency. Give one such as {examples}.", "data.frequency")


def frequency_of(span: int) -> str:
    units = {"D": DAY, "h": HOUR, "min": MINUTE, "s": SECOND, "us": 1}
    return next(f"{span // size}{name}" for name, size in units.items() if span % size == 0)


def nearest(among: Array, values: Array) -> Array:
    """Return the index of the nearest of the sorted `among`, which reach past the values on both sides."""
    right = np.searchsorted(among, values)
    return right - (values - among[right - 1] < among[right] - values)


def day_of_month(days: Array, last_is_31: bool = True) -> Array:
    months = days.astype("datetime64[M]")
    number = (days - months).astype(np.int64) + 1
    return np.where((days + 1).astype("datetime64[M]") > months, 31, number) if last_is_31 else number


def dated_as_before(month_starts: Array, series: Array, recent: Array, recent_series: Array) -> Array:
    """Move times from the starts of months to the days that each series' `recent` times follow.

    The candidates are a month's end, a fixed day, its first or last weekday, its nth Friday and the like.
    """
    days = recent.astype("datetime64[us]").astype("datetime64[D]")
    numbers = day_of_month(days, last_is_31=False)
    count = int(recent_series.max()) + 1
    tally = np.zeros((count, 32), np.int32)
    np.add.at(tally, (recent_series, numbers), 1)
    usual_day = 31 - tally[:, ::-1].argmax(1)
    clock = np.zeros(count, np.int64)
    clock[recent_series] = recent % DAY
    months = month_starts.astype("datetime64[us]").astype("datetime64[M]")
    fewest_misses = np.full(count, np.inf)
    result = months.astype("datetime64[D]")
    for rule in _month_rules():
        wrong = _day_by(rule, days.astype("datetime64[M]"), usual_day[recent_series]) != days
        misses = np.bincount(recent_series, wrong, count)
        better = (misses < fewest_misses)[series]
        result[better] = _day_by(rule, months[better], usual_day[series[better]])
        fewest_misses = np.minimum(misses, fewest_misses)
        if not fewest_misses.any():
            break
    return result.astype("datetime64[us]").astype(np.int64) + clock[series]


_Rule = tuple[int | None, Any, str]  # a day of the month (None: the usual one), which way it rolls, and onto which days


def _month_rules() -> list[_Rule]:
    rules: list[_Rule] = [(31, "forward", "1111111"), (None, "forward", "1111111")]
    rules += [(1, "forward", "1111100"), (31, "backward", "1111100")]
    rules += [(None, "forward", "1111100"), (None, "backward", "1111100")]
    for weekday in ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"):
        rules += [(day, "forward", weekday) for day in (1, 8, 15, 22)]
        rules.append((31, "backward", weekday))
    return rules


def _day_by(rule: _Rule, months: Array, usual_day: Array) -> Array:
    day, roll, weekdays = rule
    days = months.astype("datetime64[D]") + (usual_day if day is None else day) - 1
    return np.busday_offset(np.minimum(days, (months + 1).astype("datetime64[D]") - 1), 0, roll, weekdays)


def _fixed_span(offset: Any) -> int:
    """Return the microseconds in a step that never varies by the local clock, or else 0."""
    from pandas import offsets

    if isinstance(offset, offsets.Day | offsets.Week):
        return int(offset.n * (WEEK if isinstance(offset, offsets.Week) else DAY))
    return offset.nanos // 1000 if isinstance(offset, offsets.Tick) else 0


def _month_of(times: Array) -> Array:
    return times.astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)


def _month_start(months: Array) -> Array:
    return months.astype("datetime64[M]")

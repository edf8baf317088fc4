"""Works out a file's calendar from its times: the step, and the times at which it is regularly closed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.calendar import DAY, HOUR, MINUTE, MOST_SLOTS, SECOND, Calendar, day_of_month, frequency_of
from runner.fields.series.holidays import holiday_dates
from runner.fields.series.options import SeriesOptions
from runner.fields.series.readings import Readings

_USUAL_SPANS = np.array(
    [unit * count for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 20, 30)]
    + [HOUR * count for count in (1, 2, 3, 4, 6, 8, 12, 24, 7 * 24, 14 * 24)]
)
RARELY = 0.1  # a slot with fewer readings than this share of the usual number is closed
CHANCE = 0.02  # the most that random gaps may have of looking like a closure


def fit_calendar(readings: Readings, options: SeriesOptions) -> Calendar:
    """The readings are sorted by series and time."""
    times, same = readings.times, np.diff(readings.series) == 0
    gaps = np.diff(times)[same]
    gaps = gaps[gaps > 0]
    if not readings.dated:
        if options.frequency and not options.frequency.isdigit():
            problem = f"{readings.source} has no dates, so it can't go in steps of {options.frequency}."
            raise InputError(f"{problem} Set data.time, or data.time_format if numbers are dates.", "data.frequency")
        return Calendar(step=max(1, int(options.frequency)) if options.frequency else _usual_step(gaps, dated=False))
    calendar = Calendar(options.frequency) if options.frequency else _plain_calendar(times, same, gaps)
    calendar = replace(calendar, zone=readings.zone)
    if options.aggregate == "sum" or calendar.month_days:  # for sums, a time with no row is a zero
        return calendar
    slots = np.unique(
        calendar.slots_at(times) if options.aggregate else calendar.slots(times, times[readings.starts])[0]
    )
    if np.ptp(slots) > min(MOST_SLOTS // 2, 1000 * len(slots)):
        return calendar
    if not calendar.is_irregular and calendar.slots_in_cycle > 1:
        calendar = replace(calendar, open_slots=_open_slots(calendar, slots))
    if options.holidays and calendar.span <= DAY and _closes_on_holidays(calendar, slots, options.holidays):
        calendar = replace(calendar, closed_holidays=options.holidays)
    return calendar


def _plain_calendar(times: Array, same: Array, gaps: Array) -> Calendar:
    days = times.astype("datetime64[us]").astype("datetime64[D]")
    if len(gaps) and gaps.min() >= 24 * DAY:
        is_one_day = not np.ptp(day_of_month(days)) or not np.ptp(day_of_month(days, last_is_31=False))
        if is_one_day or (gaps % gaps.min()).any():
            months = np.diff(days.astype("datetime64[M]").astype(np.int64))[same]
            return Calendar(f"{_usual_step(months[months > 0], dated=False)}MS")
    if len(gaps) > 3 and 5 * DAY <= gaps.min() <= 17 * DAY and (gaps % gaps.min()).any():
        for last_is_31 in (False, True):
            numbers, counts = np.unique(day_of_month(days, last_is_31), return_counts=True)
            if len(numbers) <= 4 and counts.min() > 1:
                return Calendar("D", month_days=numbers.tolist())
    return Calendar(frequency_of(_usual_step(gaps, dated=True)))


def _usual_step(gaps: Array, dated: bool) -> int:
    if not len(gaps):
        return DAY if dated else 1
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest, divisor = int(sizes[counts.argmax()]), int(np.gcd.reduce(sizes))
    rest = gaps % commonest
    is_near = (4 * np.minimum(rest, commonest - rest) <= commonest) & (2 * gaps > commonest)
    if np.mean(rest == 0) >= 0.95 or (is_near.mean() >= 0.95 and 2 * counts.max() > len(gaps)):
        return commonest
    if 30 * divisor >= commonest or not dated:  # many times are missing, or closed
        return divisor
    return int(_USUAL_SPANS[np.abs(np.log(_USUAL_SPANS / np.median(gaps))).argmin()])  # a clock that jitters


def _open_slots(calendar: Calendar, slots: Array) -> list[list[int]] | None:
    """Return the runs of slots in a week or year that have readings, or None if none is regularly without."""
    cycle = calendar.slots_in_cycle
    first, length = int(slots[0]), int(np.ptp(slots)) + 1
    if cycle > 20 * length:
        return None
    seen = np.bincount(slots % cycle, minlength=cycle)
    passed = length // cycle + ((np.arange(cycle) - first) % cycle < length % cycle)
    usual = np.quantile(seen[seen > 0] / passed[seen > 0], 0.75)
    common = seen > RARELY * usual * passed
    missing = 1 - seen[common].sum() / (passed[common].sum() + 2)

    def closed(seen: Array, passed: Array, least: int) -> Array:
        return (seen <= RARELY * usual * passed) & (passed >= least) & (missing**passed < CHANCE / len(seen))

    is_closed = closed(seen, passed, 2 if cycle <= 12 else 3)
    if not calendar.months and cycle % 7 == 0:
        # A short file shows its nights in every day, and its weekend in one week.
        seen, passed = seen.reshape(7, -1), passed.reshape(7, -1)
        empty_days = ~seen.any(1) & (passed.min(1) > 0)
        is_weekend = empty_days[5:].all() and empty_days.sum() == 2 and missing < 0.25
        closed_days = empty_days if is_weekend else closed(seen.max(1), passed.min(1), 2)
        closed_times = closed(seen[~empty_days].sum(0), passed[~empty_days].sum(0), 2)
        is_closed |= (closed_days[:, None] | closed_times).ravel()
    if not is_closed.any():
        return None
    return list(np.flatnonzero(np.diff(~is_closed, prepend=False, append=False)).reshape(-1, 2).tolist())


def _closes_on_holidays(calendar: Calendar, slots: Array, country: str) -> bool:
    every = np.arange(slots[0], slots[-1] + 1)
    every = every[calendar.is_open(every)]
    days = calendar.starts(every).astype("datetime64[us]").astype("datetime64[D]")
    if not len(days):
        return False
    on_holidays = np.isin(days, holiday_dates(country, days[0], days[-1])[0])
    return len(np.unique(days[on_holidays])) >= 2 and not np.isin(every[on_holidays], slots).any()

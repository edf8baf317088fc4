"""The calendar as an input: the hour, the weekday, the month, and a country's holidays."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import ranges
from runner.fields.series.calendar import DAY, HOUR, MONTH, WEEK, day_of_month
from runner.fields.series.holidays import holiday_dates
from runner.fields.series.options import SeriesOptions
from runner.fields.series.panel import Panel

CLASSES = {"hour": 24, "weekday": 7, "day": 31, "month": 12}
CYCLES = {"hour": DAY, "weekday": WEEK, "month": 12 * MONTH}
MOST_HOLIDAYS = 30


@dataclass(frozen=True)
class DateInputs:
    parts: list[str] = field(default_factory=list)
    country: str | None = None
    holidays: list[str] = field(default_factory=list)  # those with a column of their own

    @staticmethod
    def fit(panel: Panel, training: Array, options: SeriesOptions) -> DateInputs:
        """`training` marks the readings of the training split."""
        if not panel.readings.dated:
            if options.holidays or options.calendar:
                key = "data.holidays" if options.holidays else "data.calendar"
                raise InputError(f"{panel.readings.source} has no dates for {key}. Set data.time.", key)
            return DateInputs()
        times = panel.readings.times[training]
        # In less than two cycles, the month can't be told from a trend.
        repeated = [part for part, cycle in CYCLES.items() if 2 * panel.calendar.span <= cycle <= np.ptp(times) // 2]
        parts = repeated if options.calendar is None else list[str](dict.fromkeys(options.calendar))
        if not options.holidays:
            return DateInputs(parts)
        first, last = _days(np.array([times.min(), times.max()]))
        days, names = holiday_dates(options.holidays, first, last)
        counts = Counter(names[(first <= days) & (days <= last)].tolist())
        return DateInputs(parts, options.holidays, [name for name, _ in counts.most_common(MOST_HOLIDAYS)])

    def __str__(self) -> str:
        return ", ".join([*self.parts, *[f"{len(self.holidays)} holidays of {self.country}"] * bool(self.country)])

    @property
    def width(self) -> int:
        return sum(CLASSES[part] for part in self.parts) + self.holiday_width

    @property
    def holiday_width(self) -> int:
        """The number of columns at the end that are of holidays."""
        return 3 * (1 + len(self.holidays)) * bool(self.country)

    def encode(self, times: Array, span: int) -> Array:
        """Return `[times, width]`, for steps of this length."""
        days = _days(times)
        values = {
            "hour": times % DAY // HOUR,
            "weekday": (days.astype(np.int64) + 3) % 7,
            "day": day_of_month(days) - 1,
            "month": days.astype("datetime64[M]").astype(np.int64) % 12,
        }
        columns = [values[part][:, None] == np.arange(CLASSES[part]) for part in self.parts]
        if self.country:
            # A week's date may be its first day or its last, and the days beside a holiday differ too.
            length = max(1, round(span / DAY))
            edges = days[:, None] + length * np.arange(-1, 3)
            dates, names = holiday_dates(self.country, edges.min(), edges.max())
            for chosen in (dates, *(dates[names == name] for name in self.holidays)):
                columns.append(np.diff(np.searchsorted(chosen, edges)))
        return np.hstack(columns).astype(np.float32)


class DateTable:
    """The date inputs of every row of a panel and of the horizon after it, held once for each distinct hour."""

    def __init__(self, panel: Panel, inputs: DateInputs, horizon: int) -> None:
        lengths = np.where(np.diff(panel.offsets) > 0, np.diff(panel.offsets) + horizon, 0)
        series = np.arange(len(lengths)).repeat(lengths)
        times = panel.times_at(series, ranges(panel.offsets[:-1], lengths)).values
        hours, ids = np.unique(times // HOUR, return_inverse=True)
        self._ids = ids.astype(np.int32)
        self._shifts = np.cumsum(lengths) - lengths - panel.offsets[:-1]
        self._values = inputs.encode(hours * HOUR, panel.calendar.span)

    def at(self, series: Array, rows: Array) -> Array:
        """Return `[windows, steps, width]` for rows of `[windows, steps]`."""
        return self._values.take(self._ids.take(rows + self._shifts[series, None]), axis=0)


def _days(times: Array) -> Array:
    return times.astype("datetime64[us]").astype("datetime64[D]")

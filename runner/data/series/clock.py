"""The regular steps that a file's times lie on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ops.base.arrays import Array

SECOND, MINUTE, HOUR, DAY = 10**6, 60 * 10**6, 3600 * 10**6, 86400 * 10**6
_SPANS = {"week": 7 * DAY, "day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND, "microsecond": 1}
_USUAL_STEPS = np.array(
    [unit * count for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 20, 30)]
    + [HOUR * count for count in (1, 2, 3, 4, 6, 8, 12, 24, 7 * 24, 14 * 24)]
)
_MONDAY = np.datetime64("1970-01-05")


@dataclass(frozen=True)
class Clock:
    unit: Literal["number", "microsecond", "weekday", "month"]
    step: int

    @staticmethod
    def fit(times: Array, series: Array) -> Clock:
        """`times` are whole numbers or `datetime64[us]`, sorted within each of the sorted `series`."""

        def gaps(unit: Any) -> Array:
            differences = np.diff(Clock(unit, 1).positions(times))[np.diff(series) == 0]
            return differences[differences > 0]

        if times.dtype.kind != "M":
            return Clock("number", _usual_step(gaps("number"), dated=False))
        between, days = gaps("microsecond"), times.astype("datetime64[D]")
        same_day = np.ptp(days - days.astype("datetime64[M]")) == np.timedelta64(0)
        if len(between) and between.min() >= 26 * DAY and (same_day or (between % (7 * DAY)).any()):
            return Clock("month", _usual_step(gaps("month"), dated=False))
        step = _usual_step(between, dated=True)
        if step == DAY and np.ptp(days) > np.timedelta64(14, "D") and np.is_busday(days).all():
            return Clock("weekday", 1)
        return Clock("microsecond", step)

    def __str__(self) -> str:
        name, count = self.unit, self.step
        if self.unit == "microsecond":
            name, count = next((name, count // span) for name, span in _SPANS.items() if count % span == 0)  # type: ignore[assignment]
        return str(count) if name == "number" else f"{count} {name}{'s' * (count > 1)}"

    @property
    def season(self) -> int | None:
        """The steps in the shortest usual cycle, where the calendar tells."""
        if self.unit != "microsecond":
            return {"number": None, "weekday": 5, "month": 1 if 12 % self.step else 12 // self.step}[self.unit]
        cycles = (span // self.step for span in (DAY, 7 * DAY, 364 * DAY) if span > self.step and not span % self.step)
        return next((cycle for cycle in cycles if cycle <= 1440), None)

    def positions(self, times: Array) -> Array:
        """In this clock's unit."""
        if self.unit == "weekday":
            return np.busday_count(_MONDAY, times.astype("datetime64[D]"))
        return (times.astype("datetime64[M]") if self.unit == "month" else times).astype(np.int64)

    def after(self, before: Array, steps: Array) -> Array:
        """The times that are so many steps after the last of a series' times."""
        last, moves = before[-1], steps * self.step
        if self.unit in ("number", "microsecond"):
            return last + (moves if self.unit == "number" else moves.astype("timedelta64[us]"))
        day = last.astype("datetime64[D]")
        if self.unit == "weekday":
            return np.busday_offset(day, moves, roll="backward") + (last - day)
        recent, months = before[-12:].astype("datetime64[D]"), last.astype("datetime64[M]") + moves
        ends = (months + 1).astype("datetime64[D]") - 1
        if ((recent + 1).astype("datetime64[M]") > recent.astype("datetime64[M]")).all():
            return ends + (last - day)
        return np.minimum(months + (recent - recent.astype("datetime64[M]")).max(), ends) + (last - day)


def spelt(times: Array) -> list[Any]:
    """Whole numbers, or ISO dates with as much of the time of day as any needs."""
    if times.dtype.kind != "M":
        return list(times.tolist())
    unit: Any = next((unit for unit in ("D", "s") if (times.astype(f"datetime64[{unit}]") == times).all()), "us")
    return [text.replace("T", " ") for text in np.datetime_as_string(times, unit).tolist()]


def _usual_step(gaps: Array, dated: bool) -> int:
    if not len(gaps):
        return DAY if dated else 1
    sizes, counts = np.unique(gaps, return_counts=True)
    commonest, divisor = int(sizes[counts.argmax()]), int(np.gcd.reduce(sizes))
    if np.mean(gaps % commonest == 0) >= 0.95:
        return commonest
    if 30 * divisor >= commonest or not dated:  # most times are missing
        return divisor
    return int(_USUAL_STEPS[np.abs(np.log(_USUAL_STEPS / np.median(gaps))).argmin()])  # a clock that jitters

"""Joins the readings of a series that share a step, such as orders that are added up by day."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from runner.fields.series import zones
from runner.fields.series.calendar import DAY, WEEK, Calendar
from runner.fields.series.readings import Readings


def aggregated(readings: Readings, how: str) -> Readings:
    """Return one reading for each series and time."""
    has_value = np.asarray(~np.isnan(readings.targets).all(1))
    if how == "sum" and has_value.any():
        readings = readings.extended(_zeros_at_the_end(readings, has_value))
    readings = readings.sorted()
    opens = np.append(True, (np.diff(readings.series) != 0) | (np.diff(readings.instants) != 0))
    return merged(readings, opens, how)


def dated_by_period(readings: Readings, calendar: Calendar, whole_only: bool, notes: list[str]) -> Readings:
    """Give each reading the time of its period, as pandas' `resample` would. A sum needs periods that are whole."""
    distinct, ids = np.unique(readings.times, return_inverse=True)
    labels, starts, stops = (each[ids] for each in _periods(distinct, calendar))
    offsets = readings.offsets
    if offsets is not None and calendar.span >= DAY:  # one day may have two offsets
        offsets = zones.offsets_of(labels, readings.zone) if readings.zone else np.full(len(labels), offsets[-1])
    valued = ~np.isnan(readings.targets).all(1)
    partial = _partial_periods(readings.times[valued], starts[valued], stops[valued], calendar) if whole_only else []
    is_whole = ~np.isin(starts, partial)
    readings = replace(readings, times=labels, offsets=offsets)
    if is_whole.all() or not (is_whole & valued).any():
        return readings
    notes.append(
        f"{readings.source} starts or ends partway through a step of {calendar}, so {np.count_nonzero(~is_whole):,} "
        f"row(s), such as {readings.place(int(is_whole.argmin()))}, are in no sum."
    )
    return readings.take(is_whole)


def merged(readings: Readings, opens: Array, how: str) -> Readings:
    """Join each run of readings that `opens` starts. Inputs take the mean of their numbers, or their last class."""
    firsts = np.flatnonzero(opens)

    def joined(values: Array, how: str = "mean") -> Array:
        if values.dtype == object:
            last = np.maximum.reduceat(np.where(values != "", np.arange(len(values)), 0), firsts)
            return values[np.maximum(last, firsts)]
        counts = np.add.reduceat(~np.isnan(values), firsts, dtype=np.int64)
        sums = np.where(counts > 0, np.add.reduceat(np.nan_to_num(values), firsts), np.nan)
        return sums if how == "sum" else sums / np.maximum(counts, 1)

    inputs = {name: joined(cells) for name, cells in readings.inputs.items()}
    return replace(readings.take(firsts), targets=joined(readings.targets, how), inputs=inputs)


def _periods(times: Array, calendar: Calendar) -> tuple[Array, Array, Array]:
    """Return the date of the period that each time lies in, its start, and the start of the next."""
    offset = calendar.offset
    if not (calendar.months or calendar.is_irregular or getattr(offset, "weekday", None) is not None):
        starts = times - (times - calendar.starts(np.array(0))) % calendar.span
        return starts, starts, starts + calendar.span
    from pandas import Timestamp, date_range

    unit = min(calendar.span, DAY)
    times = times // unit * unit
    first, last = (Timestamp(int(time), unit="us") for time in (times[0], times[-1]))
    if offset.n > 1:  # counted from a fixed date, so that every file has the same periods
        first = min(first, Timestamp("1900-01-01"))
    edges = date_range(first - 2 * offset, last + 2 * offset, freq=offset).to_numpy("datetime64[us]").astype(np.int64)
    if type(offset).__name__.endswith("End") or calendar.span % WEEK == 0:
        at = np.searchsorted(edges, times)
        return edges[at], edges[at - 1] + DAY, edges[at] + DAY
    at = np.searchsorted(edges, times, "right") - 1
    return edges[at], edges[at], edges[at + 1]


def _partial_periods(times: Array, starts: Array, stops: Array, calendar: Calendar) -> list[int]:
    """Return the starts of the first and the last period, if more of it has no rows than the file's longest pause."""
    distinct = np.unique(times)
    pause = np.diff(distinct).max(initial=0)
    if pause >= calendar.span or starts.min() == starts.max():
        return []
    unseen = {starts.min(): distinct[0] - starts.min(), starts.max(): stops.max() - distinct[-1]}
    return [start for start, span in unseen.items() if span > pause]


def _zeros_at_the_end(readings: Readings, has_value: Array) -> Readings:
    """Return a zero for each series at the file's last time, since a series with no later row has sold nothing."""
    valued = np.flatnonzero(has_value)
    last = valued[readings.instants[valued].argmax()]
    series = np.unique(readings.series[valued])
    zeros = readings.take(np.full(len(series), last))
    blank = {name: np.full_like(cells, "" if cells.dtype == object else np.nan) for name, cells in zeros.inputs.items()}
    return replace(zeros, series=series, targets=np.zeros_like(zeros.targets), inputs=blank)

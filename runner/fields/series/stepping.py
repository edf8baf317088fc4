"""Puts readings on the steps of a calendar, or says which of them don't fit and which setting would help."""

from __future__ import annotations

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.aggregation import merged
from runner.fields.series.calendar import DAY, HOUR, Calendar, nearest
from runner.fields.series.options import SeriesOptions
from runner.fields.series.readings import Readings
from runner.fields.series.time_columns import BY_ORDER
from runner.fields.series.zones import is_repeated_hour
from runner.formats.cells import as_text
from runner.formats.table import cells_of

TOLERANCE = 0.25  # of a step, by which a time may miss it
_SETTINGS = "Set data.frequency to the step, such as D or h, with data.aggregate=sum or mean for rows that share one"


def goes_by_instants(readings: Readings, calendar: Calendar) -> bool:
    """Whether steps are counted in elapsed time. Days, opening hours and fixed times of day go by the local clock."""
    if readings.offsets is None or calendar.span >= DAY or calendar.has_closures:
        return False
    same = np.diff(readings.series) == 0
    elapsed, local = (np.diff(times)[same] % calendar.span == 0 for times in (readings.instants, readings.times))
    return calendar.span <= HOUR or bool(elapsed.sum() > local.sum())


def on_steps(
    readings: Readings, calendar: Calendar, options: SeriesOptions, notes: list[str]
) -> tuple[Readings, Array]:
    """Return the readings that remain, one at most for each series and step, and their steps on one time line."""
    by_instants = goes_by_instants(readings, calendar)
    readings = _without_repeats(readings, readings.instants if by_instants else readings.times, options, notes)
    times = readings.instants if by_instants else readings.times
    steps, errors = calendar.slots(times, times[readings.starts])
    if errors.max() > TOLERANCE and readings.dated and calendar.span % DAY == 0:  # the time of day may not matter
        days = times // DAY * DAY
        steps, errors = calendar.slots(days, days[readings.starts])
        errors = np.maximum(errors, 1e-9 * (times - days != (times - days)[readings.starts]))
    if calendar.has_closures:
        open_slots = calendar.open_around(steps)
        slots, steps = steps, nearest(open_slots, steps)
        errors += np.abs(open_slots[steps] - slots) / np.median(np.diff(open_slots))
        is_kept = errors <= TOLERANCE if calendar.month_days else open_slots[steps] == slots
        if not is_kept.all():
            _report_closed(readings, is_kept, calendar, notes)
            readings, steps, errors = readings.take(is_kept), steps[is_kept], errors[is_kept]
    astray = errors > TOLERANCE
    astray[1:] |= (np.diff(readings.series) == 0) & (np.diff(steps) == 0)
    if astray.any():
        problem = f"{pair_at(readings, int(astray.argmax()) - 1)}, but the series go in steps of {calendar}"
        is_utc = readings.offsets is not None and not readings.offsets.any()
        advice = "If they are local times written in UTC, set data.timezone." if is_utc else BY_ORDER
        raise InputError(f"{problem}. {_SETTINGS}. {advice}")
    if moved := np.count_nonzero(errors):
        notes.append(f"{readings.source}: {moved:,} time(s) were moved to the nearest step of {calendar}.")
    return readings, steps


def pair_at(readings: Readings, at: int) -> str:
    times = f"{readings.time_text(at)} and {readings.time_text(at + 1)}"
    return f"{readings.place(at)} and {readings.place(at + 1)} have the times {times}"


def _report_closed(readings: Readings, is_kept: Array, calendar: Calendar, notes: list[str]) -> None:
    at, count = int(is_kept.argmin()), np.count_nonzero(~is_kept)
    example = f"{readings.place(at)} at {readings.time_text(at)}"
    found = f"{count:,} row(s), such as {example}, are outside the steps of {calendar}"
    if count > 0.1 * len(is_kept):
        raise InputError(f"{found}. Train with a data.frequency that has these times, or with data.aggregate.")
    notes.append(f"{found}. They are left out.")


def _without_repeats(readings: Readings, times: Array, options: SeriesOptions, notes: list[str]) -> Readings:
    """Average the hour that comes twice when clocks go back, and refuse any other repeated time."""
    order = np.lexsort((times, readings.series))
    repeats = (np.diff(readings.series) == 0) & (np.diff(times[order]) == 0)
    if not repeats.any():
        return readings
    readings = readings.take(order)
    at = np.flatnonzero(repeats)
    is_hourly = readings.dated and np.median(np.diff(np.unique(readings.times)).tolist() or DAY) <= HOUR
    if is_hourly and is_repeated_hour(readings.times[at], readings.series[at]):
        advice = " To keep both, set data.timezone." if readings.offsets is None else ""
        notes.append(
            f"{readings.source}: {readings.time_text(at[0])} comes twice ({readings.place(at[0] + 1)}), "
            f"as it does when daylight saving ends, so the two rows are averaged.{advice}"
        )
        return merged(readings, np.append(True, ~repeats), "mean")
    if readings.times[at[0]] != readings.times[at[0] + 1] and options.timezone:
        problem = f"{pair_at(readings, at[0])}, and clocks in {options.timezone} skip one of them"
        raise InputError(f"{problem}. If the file ignores daylight saving, leave out data.timezone.", "data.timezone")
    raise InputError(
        f"{readings.place(at[0])} and {readings.place(at[0] + 1)} are both for the time {readings.time_text(at[0])}. "
        f"{_advice_for_repeat(readings, at[0], options)}"
    )


def _advice_for_repeat(readings: Readings, at: int, options: SeriesOptions) -> str:
    adding = "set data.aggregate=sum or mean to join them"
    table, columns = readings.tables[readings.files[at]], readings.columns
    if readings.files[at] != readings.files[at + 1] or options.layout == "series_per_row":
        return f"Name each series in data.series, or {adding}."
    rows = readings.table_rows[at : at + 2].tolist()
    used = {*columns.targets, *columns.time, *options.past, *options.known}
    for name in (name for name in table.names if name not in used):
        first, second = (as_text(cells_of(table.column(name)[row : row + 1])[0]) for row in rows)
        if first != second and 2 * len(table.labels(name)[1]) <= len(table.lines):
            series, time = (f"[{','.join([*names, name])}]" for names in (columns.series, columns.time))
            return (
                f"They differ in {name!r}. If it names a series, set 'data.series={series}'. "
                f"If it is part of the time, set 'data.time={time}'. Or {adding}."
            )
    return f"If the file has many series, name their columns in data.series. Or {adding}. {BY_ORDER}"

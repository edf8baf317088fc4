"""Series laid end to end on regular steps, with a row for every step, whether the file has it or not."""

from __future__ import annotations

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series import zones
from runner.fields.series.aggregation import aggregated, dated_by_period
from runner.fields.series.calendar import Calendar, dated_as_before
from runner.fields.series.calendar_fitting import fit_calendar
from runner.fields.series.options import SeriesOptions
from runner.fields.series.readings import Readings
from runner.fields.series.stepping import goes_by_instants, on_steps, pair_at
from runner.fields.series.time_columns import BY_ORDER, Times

SPARSEST = 50  # steps for each reading, past which the times are taken to be wrong whatever the settings
SPARSEST_SUMS = 2000
LATEST = 5  # readings that show where in a step a series' times fall
RECENT = 24  # readings that show which day of the month a series follows


class Panel:
    """A channel is one target column of one series."""

    def __init__(self, readings: Readings, calendar: Calendar | None, options: SeriesOptions, notes: list[str]) -> None:
        """`calendar` is the one that training found, if there has been any."""
        if np.isnan(readings.targets).all():
            raise InputError(f"{readings.source}: no row has a number in {readings.columns.targets[0]!r}.")
        readings = readings.sorted()
        self.calendar = calendar or fit_calendar(readings, options)
        if readings.dated != (self.calendar.frequency is not None):
            now, then = ("dates", "whole numbers")[:: 1 if readings.dated else -1]
            raise InputError(f"{readings.source}: its times are {now}, but in training they were {then}.")
        if options.aggregate:
            readings = self._aggregated(readings, options, notes)
        self.readings, self.steps = on_steps(readings, self.calendar, options, notes)
        readings = self.readings
        # Each series' readings are `bounds[s]:bounds[s + 1]`, and its rows `offsets[s]:offsets[s + 1]`.
        self.bounds = np.searchsorted(readings.series, np.arange(len(readings.names) + 1))
        own_steps = self.steps - self.steps[readings.starts]
        lengths = np.where(np.diff(self.bounds) > 0, own_steps[self.bounds[1:] - 1] + 1, 0)
        self.offsets = np.append(0, np.cumsum(lengths))
        self._check_size(own_steps, options, is_guessed=calendar is None and options.frequency is None)
        self.rows = self.offsets[readings.series] + own_steps  # of each reading
        targets = self.spread(readings.targets, np.nan)
        if options.aggregate == "sum":
            targets[self._rows_without_orders()] = 0
        self.values = np.ascontiguousarray(targets.T)  # [columns, rows]
        self._find_channels()
        self._note_gaps(options, notes)

    def spread(self, values: Array, fill: object) -> Array:
        """From a value for each reading, make one for each row."""
        spread = np.full((self.offsets[-1], *values.shape[1:]), fill, values.dtype)
        spread[self.rows] = values
        return spread

    def times_at(self, series: Array, rows: Array) -> Times:
        """Return the time of each of these rows, which may lie past the end of its series."""
        readings, calendar = self.readings, self.calendar
        anchors = np.minimum(np.searchsorted(self.rows, rows, "right"), self.bounds[series + 1]) - 1
        moves = rows - self.rows[anchors]
        offsets = None if readings.offsets is None else readings.offsets[anchors]
        if offsets is not None and goes_by_instants(readings, calendar):
            instants = calendar.after(self._punctual(readings.instants, anchors, moves), moves)
            offsets = zones.offsets_at(instants, readings.zone) if readings.zone else offsets
            return Times(instants + offsets, offsets=offsets, zone=readings.zone)
        times = calendar.after(self._punctual(readings.times, anchors, moves), moves)
        if calendar.months:
            recent = self.bounds[readings.series + 1] - np.arange(len(self.rows)) <= RECENT
            times = dated_as_before(times, series, readings.times[recent], readings.series[recent])
            times = np.where(moves == 0, readings.times[anchors], times)
        if offsets is not None and readings.zone:
            offsets = zones.offsets_of(times, readings.zone)
        return Times(times, readings.dated, offsets, readings.zone)

    def _punctual(self, times: Array, anchors: Array, moves: Array) -> Array:
        """Return the anchors' times. One that is moved on from is first put where its series' latest times fall.

        So a last reading that came early or late, as on a holiday, doesn't shift every forecast's time.
        """
        calendar = self.calendar
        if calendar.months or calendar.month_days:
            return times[anchors]
        distinct, ids = np.unique(anchors, return_inverse=True)
        latest = np.maximum(distinct[:, None] - np.arange(LATEST), self.bounds[self.readings.series[distinct], None])
        half = calendar.span // 2
        shifts = (times[latest] - times[distinct, None] + half) % calendar.span - half
        return times[anchors] + np.sort(shifts)[ids, LATEST // 2] * (moves != 0)

    def name_of(self, channel: int) -> str:
        series = self.readings.names[self.series[channel]]
        column = self.readings.columns.targets[self.column[channel]]
        return f"{series}: {column}" if series else column

    def _aggregated(self, readings: Readings, options: SeriesOptions, notes: list[str]) -> Readings:
        if readings.counted:
            raise InputError(f"{readings.source} has no times to aggregate by. Set data.time.", "data.aggregate")
        if options.frequency:
            readings = dated_by_period(readings, self.calendar, options.aggregate == "sum", notes)
        elif self.calendar.slots(readings.times, readings.times[readings.starts])[1].any():
            problem = f"{readings.source}: its times lie on no regular steps, so there is none to aggregate by."
            raise InputError(f"{problem} Set data.frequency, such as D or h.", "data.frequency")
        return aggregated(readings, options.aggregate or "sum")

    def _rows_without_orders(self) -> Array:
        """Mark the rows that no reading has, up to each series' last value. Later ones are yet to come."""
        is_valued = ~np.isnan(self.readings.targets).all(1)
        stops = self.offsets[:-1].copy()
        np.maximum.at(stops, self.readings.series[is_valued], self.rows[is_valued])
        is_past = np.arange(self.offsets[-1]) < stops.repeat(np.diff(self.offsets))
        return is_past & self.spread(np.zeros(len(self.rows), bool), True)

    def _check_size(self, steps: Array, options: SeriesOptions, is_guessed: bool) -> None:
        most = (SPARSEST_SUMS if options.aggregate == "sum" else SPARSEST) * len(steps) + 1000
        if self.offsets[-1] > (2 * len(steps) if is_guessed and options.aggregate != "sum" else most):
            at = int(np.diff(steps).argmax())
            raise InputError(
                f"in steps of {self.calendar}, most times are missing: {self.offsets[-1] - len(steps):,} of "
                f"{self.offsets[-1]:,}. At the longest gap, {pair_at(self.readings, at)}. If these are right, set "
                f"data.frequency to the step, and data.aggregate=sum if a time with no row is a zero. {BY_ORDER}"
            )

    def _find_channels(self) -> None:
        column, row = np.nonzero(~np.isnan(self.values))
        series = np.searchsorted(self.offsets, row, "right") - 1
        firsts = np.flatnonzero(np.diff(column * len(self.offsets) + series, prepend=-1))
        self.series, self.column = series[firsts], column[firsts]
        # By channel, the rows that its values span.
        self.first = row[firsts]
        self.end = row[np.append(firsts[1:], len(row)) - 1] + 1
        # By series, the row after its last value.
        self.origins = self.offsets[:-1].copy()
        np.maximum.at(self.origins, self.series, self.end)

    def _note_gaps(self, options: SeriesOptions, notes: list[str]) -> None:
        readings = self.readings
        absent = self.offsets[-1] - len(self.rows)
        if absent and options.aggregate != "sum":
            skip = int(np.argmax(np.diff(self.rows) > 1))
            notes.append(
                f"{readings.source}: {absent:,} time(s) are missing, such as after {readings.time_text(skip)} "
                f"({readings.place(skip)}). They count in no loss and no score. "
                "If they are zeros, set data.aggregate=sum."
            )
        is_past = self.rows < self.origins[readings.series]
        if len(gaps := np.nonzero(np.isnan(readings.targets) & is_past[:, None])[0]):
            notes.append(
                f"{readings.source}: {len(gaps):,} value(s) to forecast are missing, such as at "
                f"{readings.place(gaps[0])}. They count in no loss and no score."
            )

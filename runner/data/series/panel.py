"""Series laid end to end on regular steps, with a row for every step, whether the file has it or not."""

from __future__ import annotations

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.data.series.clock import Clock, spelt
from runner.data.series.readings import Readings
from runner.fields.values import to_offsets

SPARSEST = 50  # steps for each reading, past which the times are taken to be wrong


class Panel:
    """A channel is one target column of one series."""

    def __init__(self, readings: Readings, clock: Clock | None, notes: list[str]) -> None:
        if np.isnan(readings.targets).all():
            raise InputError(f"{readings.sources[0]}: no row has a number in {readings.columns.targets[0]!r}.")
        self.readings = readings = readings.take(np.lexsort((readings.times, readings.series)))
        self.clock = clock or Clock.fit(readings.times, readings.series)
        if (readings.times.dtype.kind == "M") == (self.clock.unit == "number"):
            kinds = ("dates", "whole numbers")[:: 1 if self.clock.unit == "number" else -1]
            raise InputError(f"{readings.sources[0]}: its times are {kinds[0]}, but in training they were {kinds[1]}.")
        # Each series' readings are `bounds[s]:bounds[s + 1]`, and its rows `offsets[s]:offsets[s + 1]`.
        self.bounds = np.searchsorted(readings.series, np.arange(len(readings.names) + 1))
        steps = self._steps(notes)
        self.offsets = to_offsets(np.where(np.diff(self.bounds) > 0, steps[self.bounds[1:] - 1] + 1, 0))
        self._check_size(steps)
        self.rows = self.offsets[readings.series] + steps  # of each reading
        self.values = np.ascontiguousarray(self.spread(readings.targets, np.nan).T)  # [columns, rows]
        self._find_channels(notes)

    def spread(self, values: Array, fill: object) -> Array:
        """From a value for each reading to one for each row."""
        spread = np.full((self.offsets[-1], *values.shape[1:]), fill, values.dtype)
        spread[self.rows] = values
        return spread

    def times_at(self, series: int, rows: Array) -> Array:
        """Counted from the last reading before the first of these rows, which may lie past the series' end."""
        first, last = self.bounds[series : series + 2]
        anchor = first + max(0, np.searchsorted(self.rows[first:last], rows[0]) - 1)
        return self.clock.after(self.readings.times[first : anchor + 1], rows - self.rows[anchor])

    def name_of(self, channel: int) -> str:
        series, column = self.readings.names[self.series[channel]], self.readings.columns.targets[self.column[channel]]
        return f"{series}: {column}" if series else column

    def _steps(self, notes: list[str]) -> Array:
        """Each reading's step within its series."""
        readings, step = self.readings, self.clock.step
        positions = self.clock.positions(readings.times)
        elapsed = positions - positions[self.bounds[readings.series]]
        steps = (elapsed + step // 2) // step
        error, same = np.abs(elapsed - steps * step), np.diff(readings.series) == 0
        if len(twice := np.flatnonzero(same & (readings.times[1:] == readings.times[:-1]))):
            hint = (
                "Keep one" if readings.columns.series else "If the file has many series, set data.series. Else keep one"
            )
            raise InputError(f"{self._pair(twice[0])} are both for the time {self._time(twice[0])}. {hint}.")
        astray = 4 * error > step
        astray[1:] |= same & (np.diff(steps) == 0)
        if astray.any():
            at = int(astray.argmax())
            raise InputError(
                f"{self._pair(at - 1)} have the times {self._time(at - 1)} and {self._time(at)}, but the series "
                f"go in steps of {self.clock}. Correct the time, or resample the file to regular steps."
            )
        if moved := np.count_nonzero(error):
            notes.append(f"{readings.sources[0]}: {moved:,} time(s) were moved to the nearest step of {self.clock}.")
        return steps

    def _check_size(self, steps: Array) -> None:
        if self.offsets[-1] > SPARSEST * len(steps) + 1000:
            at = int(np.diff(steps).argmax())
            raise InputError(
                f"{self._pair(at)} have the times {self._time(at)} and {self._time(at + 1)}, and in steps of "
                f"{self.clock} nearly all times are missing. Correct the time, or resample the file."
            )

    def _find_channels(self, notes: list[str]) -> None:
        column, row = np.nonzero(~np.isnan(self.values))
        series = np.searchsorted(self.offsets, row, "right") - 1
        firsts = np.flatnonzero(np.diff(column * len(self.offsets) + series, prepend=-1))
        self.series, self.column = series[firsts], column[firsts]
        self.first, self.end = row[firsts], row[np.append(firsts[1:], len(row)) - 1] + 1  # of the values
        readings, source = self.readings, self.readings.sources[0]
        skips = np.flatnonzero(np.diff(self.rows) > 1)
        if absent := self.offsets[-1] - len(self.rows):
            notes.append(
                f"{source}: {absent:,} time(s) are missing, such as after {self._time(skips[0])} "
                f"({readings.place(skips[0])}). They count in no loss and no score."
            )
        if len(gaps := np.nonzero(np.isnan(readings.targets))[0]):
            notes.append(
                f"{source}: {len(gaps):,} value(s) to forecast are missing, such as at {readings.place(gaps[0])}. "
                "They count in no loss and no score."
            )

    def _pair(self, at: int) -> str:
        return f"{self.readings.place(at)} and {self.readings.place(at + 1)}"

    def _time(self, at: int) -> str:
        return str(spelt(self.readings.times[at : at + 1])[0])

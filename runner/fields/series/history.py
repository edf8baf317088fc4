"""What the windows of one panel share: its series with their gaps filled, their scales, and the other inputs."""

from __future__ import annotations

from typing import Literal

import numpy as np

from ops.base.arrays import Array
from runner.fields.series.covariates import by_row, by_series
from runner.fields.series.date_inputs import DateTable
from runner.fields.series.panel import Panel
from runner.fields.series.spec import WindowSpec

FURTHEST = 1000  # deviations from zero at which float32 still resolves a series well


class History:
    def __init__(self, panel: Panel, spec: WindowSpec, ends: Array, floor: float | Literal["auto"] | None) -> None:
        """Scales come from the rows before `ends`, which are by series."""
        self.panel, self.spec = panel, spec
        self.filled = panel.values.copy()
        # By channel. A model sees `(value - shift) / scale`, and `naive_error` is what MASE divides by.
        self.shift, self.scale, self.naive_error, self._least = np.zeros((4, len(panel.series)))
        for channel, (series, column, first) in enumerate(zip(panel.series, panel.column, panel.first, strict=True)):
            values = panel.values[column, first : panel.offsets[series + 1]]
            self._measure(channel, values[: ends[series] - first if ends[series] > first else spec.context])
            if np.isnan(values).any():
                self.filled[column, first : first + len(values)] = _filled(values, spec.season)
        self.floor = self._floors(floor)
        self.past = by_row(panel, spec.past)
        self.known = by_row(panel, spec.known)
        self.static = by_series(panel, spec.static)
        self.dates = DateTable(panel, spec.dates, spec.horizon) if spec.dates.width else None

    def _measure(self, channel: int, values: Array) -> None:
        seen = values[~np.isnan(values)]
        mean = seen.mean()
        self._least[channel] = seen.min()
        self.scale[channel] = scale = seen.std() if np.ptp(seen) else abs(mean) or 1.0
        # Zero stays where it is if it can, for sMAPE.
        self.shift[channel] = mean - min(max(mean, -FURTHEST * scale), FURTHEST * scale)
        lag = self.spec.season if len(values) > self.spec.season else 1
        errors = np.abs(values[lag:] - values[:-lag])
        self.naive_error[channel] = np.nansum(errors) / max(1, np.count_nonzero(~np.isnan(errors)))

    def _floors(self, floor: float | Literal["auto"] | None) -> Array:
        """Return the least forecast of each channel."""
        if floor != "auto" or self.spec.signed is None:
            return np.full(len(self.scale), -np.inf if floor in (None, "auto") else floor)
        signed = set(self.spec.signed)
        was_signed = [self.panel.name_of(channel) in signed for channel in range(len(self.scale))] if signed else False
        # A few rows don't show that a series is never negative, where most of its kind are.
        is_unproven = self.spec.mostly_signed & (self.panel.end - self.panel.first < self.spec.context)
        return np.where((self._least < 0) | was_signed | is_unproven, -np.inf, 0.0)


def _filled(values: Array, season: int) -> Array:
    """Fill gaps from earlier values alone. A gap's first step repeats the one before, and others the season before."""
    rows = np.arange(len(values))
    own = np.where(np.isnan(values), -1, rows)
    previous = np.maximum.accumulate(own)
    cycles = np.pad(own, (0, -len(own) % season), constant_values=-1).reshape(-1, season)
    seasonal = np.maximum.accumulate(cycles).ravel()[: len(values)]
    return values[np.where((rows - previous > 1) & (seasonal >= 0), seasonal, previous)]

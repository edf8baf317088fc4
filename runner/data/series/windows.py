"""A forecast's examples. Each is an origin in a channel, and its fields are cut from the series when a batch asks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE
from runner.data.series.covariates import by_row, by_series
from runner.data.series.framing import PATCHES, STEPS, Framing
from runner.data.series.panel import Panel
from runner.fields.examples import Examples

FURTHEST = 1000  # deviations from zero at which float32 still resolves a series well
COVARIATE_SHARE = 0.25  # in `past`, where their many columns would drown the target's


class ScaledPanel:
    """What the splits of one panel share: its series with their gaps filled, and their scales."""

    def __init__(self, panel: Panel, framing: Framing, train_ends: Array) -> None:
        self.panel, self.framing = panel, framing
        self.filled = panel.values.copy()
        # By channel. A model sees `(value - shift) / scale`, and `naive_error` is what MASE divides by.
        self.shift, self.scale, self.naive_error = np.zeros((3, len(panel.series)))
        for channel, (series, column, first) in enumerate(zip(panel.series, panel.column, panel.first, strict=True)):
            values = panel.values[column, first : panel.offsets[series + 1]]
            self._measure(
                channel, values[: train_ends[series] - first if train_ends[series] > first else framing.context]
            )
            if np.isnan(values).any():
                self.filled[column, first : first + len(values)] = _filled(values, framing.season)
        self.past, self.known = by_row(panel, framing.past), by_row(panel, framing.known)
        self.static = by_series(panel, framing.static)

    def _measure(self, channel: int, values: Array) -> None:
        seen, lag = values[~np.isnan(values)], self.framing.season if len(values) > self.framing.season else 1
        mean = seen.mean()
        self.scale[channel] = scale = seen.std() if np.ptp(seen) else abs(mean) or 1.0
        # Zero stays where it is if it can, for sMAPE.
        self.shift[channel] = mean - np.clip(mean, -FURTHEST * scale, FURTHEST * scale)
        errors = np.abs(values[lag:] - values[:-lag])
        self.naive_error[channel] = np.nansum(errors) / max(1, np.count_nonzero(~np.isnan(errors)))


@dataclass(frozen=True)
class View:
    """Stands in for a field's array, and makes only the rows that are asked for."""

    cut: Callable[[Array], Array]  # from windows to `[windows, rows of each, width]`
    shape: tuple[int, int]
    rows_each: int
    ndim = 2

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.take(np.arange(len(self)))

    def take(self, rows: Array, axis: int = 0) -> Array:
        windows, steps = np.divmod(rows, self.rows_each)
        opens = np.diff(windows, prepend=-1) != 0
        whole = self.cut(windows[opens]).astype(np.float32, copy=False).reshape(-1, self.shape[1])
        return whole.take((np.cumsum(opens) - 1) * self.rows_each + steps, axis=0)


class SeriesWindows(Examples):
    def __init__(self, history: ScaledPanel, channels: Array, origins: Array, ends: Array) -> None:
        """An origin is the first row to forecast. `ends` gives the row of each channel where targets stop."""
        self.history, self.panel, self.framing = history, history.panel, history.framing
        self.channels, self.origins, self.ends = channels, origins, ends
        self._latest: tuple[Array, Array, Array, Array] | None = None
        count, shapes = len(origins), self.framing.shapes
        each = {EXAMPLE: 1, PATCHES: self.framing.patches, STEPS: self.framing.horizon}
        views: dict[str, Any] = {
            name: View(getattr(self, f"_{name}"), (count * each[shape.level], shape.width), each[shape.level])
            for name, shape in shapes.items()
        }
        super().__init__(
            count,
            {level.name: level for level in each},
            {name: shape.level.name for name, shape in shapes.items()},
            views,
            {level.name: np.arange(count + 1) * each[level] for level in (PATCHES, STEPS)},
            source=self.panel.readings.sources[-1],
        )

    def channels_at(self, places: Array) -> Array:
        """Of rows of `future`."""
        return self.channels[places // self.framing.horizon]

    def restore(self, places: Array, values: Array) -> Array:
        """From what a model sees at these rows of `future` to the file's units."""
        channels = self.channels_at(places)[:, None]
        return values * self.history.scale[channels] + self.history.shift[channels]

    def baselines(self, windows: Array) -> dict[str, Array]:
        """Forecasts that need no model, as rows of `future`."""
        lags = {"naive": 1, "seasonal_naive": self.framing.season}
        steps = np.arange(self.framing.horizon)
        return {name: self._seen(windows, steps % lag - lag).reshape(-1, 1) for name, lag in lags.items()}

    def _rows(self, windows: Array, steps: Array) -> Array:
        """The rows that are so many (negative) steps from each origin. A short series repeats its first season."""
        first, origins = self.panel.first[self.channels[windows], None], self.origins[windows, None]
        rows, season = origins + steps, self.framing.season
        if (rows[:, :1] >= first).all() and steps[0] == steps.min():
            return rows
        return np.where(rows >= first, rows, first + (rows - first) % np.where(origins - first >= season, season, 1))

    def _scaled(self, values: Array, windows: Array, rows: Array) -> Array:
        channels = self.channels[windows, None]
        chosen = values.ravel().take(self.panel.column[channels] * values.shape[1] + rows)
        return (chosen - self.history.shift[channels]) / self.history.scale[channels]

    def _seen(self, windows: Array, steps: Array) -> Array:
        return self._scaled(self.history.filled, windows, self._rows(windows, steps))

    def _context(self, windows: Array) -> tuple[Array, Array, Array]:
        """The rows, their values normalised by their own mean and deviation, and those two. Most fields need them."""
        latest = self._latest
        if latest is None or not np.array_equal(latest[0], windows):
            rows = self._rows(windows, np.arange(-self.framing.context, 0))
            values = self._scaled(self.history.filled, windows, rows)
            values -= (centre := values.mean(1, keepdims=True))
            spread = np.sqrt(np.einsum("ij,ij->i", values, values)[:, None] / values.shape[1])
            spread[spread < 1e-6] = 1  # a flat past has no spread of its own, and takes the series'
            self._latest = latest = windows, rows, (values / spread).astype(np.float32), np.hstack([centre, spread])
        return latest[1:]

    def _units(self, windows: Array) -> Array:
        """A model gives the change from the seasonal-naive forecast, so one that has learnt nothing is that."""
        _, values, moments = self._context(windows)
        centre, spread = moments[:, :1], moments[:, 1:]
        base = centre + spread * self._last_season(values)
        return np.stack([base, np.broadcast_to(spread, base.shape)], axis=2)

    def _steps_behind(self, windows: Array) -> Array:
        """`[windows, context, 1 + covariates]`."""
        rows, values, _ = self._context(windows)
        others = [table[rows] for table in (self.history.past, self.history.known) if table.size]
        centred = [(each - each.mean(1, keepdims=True)) * COVARIATE_SHARE for each in others]
        return np.concatenate([values[..., None], *centred], axis=2)

    def _past(self, windows: Array) -> Array:
        return self._with_static(windows, self._steps_behind(windows).reshape(len(windows), 1, -1))

    def _patches(self, windows: Array) -> Array:
        framing = self.framing
        padded = np.pad(self._steps_behind(windows), [(0, 0), (-framing.context % framing.patch, 0), (0, 0)])
        return self._with_static(windows, padded.reshape(len(windows), framing.patches, -1))

    def _ahead(self, windows: Array) -> Array:
        """The anchors of the target; then for each known input its value and its own anchors, which take out of the
        target's what that input added to them."""
        (rows, values, _), known = self._context(windows), self.history.known
        parts = self._anchors(values[..., None])
        if known.size:
            stops = self.panel.offsets[self.panel.series[self.channels[windows]] + 1, None]
            coming = np.minimum(self.origins[windows, None] + np.arange(self.framing.horizon), stops - 1)
            mean = known[rows].mean(1, keepdims=True)
            parts += [known[coming] - mean, *self._anchors(known[rows] - mean)]
        return self._with_static(windows, np.concatenate(parts, axis=2))

    def _last_season(self, behind: Array) -> Array:
        season = min(self.framing.season, self.framing.context)
        return behind[:, np.arange(self.framing.horizon) % season - season]

    def _anchors(self, behind: Array) -> list[Array]:
        """For each step ahead: last season's value; how the last value and the seasons' mean differ from that; the
        recent level; and the trend."""
        context, horizon = self.framing.context, self.framing.horizon
        season, base = min(self.framing.season, context), self._last_season(behind)
        seasons = behind[:, context % season :].reshape(len(behind), context // season, season, behind.shape[2])
        recent = behind[:, -max(season, context // 8) :].mean(1, keepdims=True)
        trend = behind[:, context // 2 :].mean(1, keepdims=True) * np.linspace(0, 1, horizon, dtype=np.float32)[:, None]
        usual = seasons.mean(1)[:, np.arange(horizon) % season]
        return [base, behind[:, -1:] - base, usual - base, np.broadcast_to(recent, base.shape), trend]

    def _future(self, windows: Array) -> Array:
        rows, ends = (
            self.origins[windows, None] + np.arange(self.framing.horizon),
            self.ends[self.channels[windows], None],
        )
        return np.where(rows < ends, self._scaled(self.panel.values, windows, np.minimum(rows, ends - 1)), np.nan)

    def _with_static(self, windows: Array, values: Array) -> Array:
        if not self.history.static.size:
            return values
        static = self.history.static[self.panel.series[self.channels[windows]], None]
        return np.concatenate([values, static.repeat(values.shape[1], axis=1)], axis=2)


def _filled(values: Array, season: int) -> Array:
    """Only from earlier values. A gap's first step repeats the one before, and its others the season before."""
    rows = np.arange(len(values))
    own = np.where(np.isnan(values), -1, rows)
    previous = np.maximum.accumulate(own)
    cycles = np.pad(own, (0, -len(own) % season), constant_values=-1).reshape(-1, season)
    seasonal = np.maximum.accumulate(cycles).ravel()[: len(values)]
    return values[np.where((rows - previous > 1) & (seasonal >= 0), seasonal, previous)]

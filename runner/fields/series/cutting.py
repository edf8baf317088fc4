"""Cuts the fields of a batch of windows from their series. Each field is `[windows, rows of each, width]`."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ops.base.arrays import Array
from runner.fields.series.adjustment import Pattern, fitted_slope, seasonal_pattern
from runner.fields.series.history import History

MOST_LEVEL = 100  # mean changes


class Windows:
    """Some origins of some channels. The properties without an underscore are the fields of the same names."""

    def __init__(self, history: History, channels: Array, origins: Array, ends: Array) -> None:
        """An origin is the first row to forecast, and `ends` are the rows at which each window's targets stop."""
        self.history, self.panel, self.spec = history, history.panel, history.spec
        self.channels, self.origins, self.ends = channels, origins[:, None], ends[:, None]
        self.series = self.panel.series[channels]
        self.firsts = self.panel.first[channels, None]
        self.coming = np.arange(self.spec.horizon)

    @property
    def future(self) -> Array:
        rows = self.origins + self.coming
        values = self._values(self.panel.values, np.minimum(rows, self.ends - 1))
        return np.where(rows < self.ends, self._scaled(values), np.nan)

    @property
    def naive_forecasts(self) -> Array:
        """The last value, and the value a season before if the series is that old."""
        season = self.spec.season
        last = np.broadcast_to(self.origins - 1, (len(self.channels), self.spec.horizon))
        seasonal = np.where(self.origins - season >= self.firsts, self.origins + self.coming % season - season, last)
        return np.stack([self._scaled(self._values(self.history.filled, rows)) for rows in (last, seasonal)], axis=2)

    @property
    def steps_ahead(self) -> Array:
        return np.tile(self.coming + 1, (len(self.channels), 1))

    def _rows(self, steps: Array) -> Array:
        """Return the rows so many (negative) steps from each origin. A short series repeats its first season."""
        rows, season = self.origins + steps, self.spec.season
        if (self.origins + steps.min() >= self.firsts).all():
            return rows
        repeated = (rows - self.firsts) % np.where(self.origins - self.firsts >= season, season, 1)
        return np.where(rows >= self.firsts, rows, self.firsts + repeated)

    def _values(self, values: Array, rows: Array) -> Array:
        return values.ravel().take(self.panel.column[self.channels, None] * values.shape[1] + rows)

    def _scaled(self, values: Array) -> Array:
        return (values - self.history.shift[self.channels, None]) / self.history.scale[self.channels, None]

    def _known_ahead(self) -> Array:
        stops = self.panel.offsets[self.series + 1, None]
        return self.history.known[np.minimum(self.origins + self.coming, stops - 1)]

    @cached_property
    def _dates_ahead(self) -> list[Array]:
        """Return each step's date inputs, less those of the last season, whose effect the level already holds."""
        if self.history.dates is None:
            return []
        behind = np.maximum(self.origins - np.unique(np.linspace(1, self.spec.season, 24).astype(int)), self.firsts)
        lately = self.history.dates.at(self.series, behind).mean(1, keepdims=True)
        return [self.history.dates.at(self.series, self.origins + self.coming) - lately]

    def _joined(self, parts: list[Array]) -> Array:
        """Join parts of `[windows, rows, width]`, and the static inputs after them."""
        if self.history.static.size:
            parts = [*parts, self.history.static[self.series, None].repeat(parts[0].shape[1], axis=1)]
        return np.concatenate(parts, axis=2, dtype=np.float32)


class PlainWindows(Windows):
    """The fields that show the context as it is, less its own mean and over its own deviation."""

    @property
    def past(self) -> Array:
        return self._joined([self._steps_behind().reshape(len(self.channels), 1, -1)])

    @property
    def patches(self) -> Array:
        context, patch = self.spec.context, self.spec.patch
        padded = np.pad(self._steps_behind(), [(0, 0), (-context % patch, 0), (0, 0)])
        return self._joined([padded.reshape(len(padded), -(-context // patch), -1)])

    @property
    def ahead(self) -> Array:
        """The target's anchors. Then each known input, and its own anchors, which undo what it added to those."""
        rows, values, _, _ = self._context
        parts = self._anchors(values[..., None])
        if self.history.known.size:
            behind = self.history.known[rows]
            mean = behind.mean(1, keepdims=True)
            parts += [self._known_ahead() - mean, *self._anchors(behind - mean)]
        return self._joined(parts + self._dates_ahead)

    @property
    def units(self) -> Array:
        """A model gives the change from the seasonal-naive forecast, so one that has learnt nothing is that."""
        _, values, centre, spread = self._context
        base = centre + spread * self._last_season(values)
        return np.stack([base, np.broadcast_to(spread, base.shape)], axis=2)

    @cached_property
    def _context(self) -> tuple[Array, Array, Array, Array]:
        """The rows, their normalised values, and the mean and deviation that these were normalised by."""
        rows = self._rows(np.arange(-self.spec.context, 0))
        values = self._scaled(self._values(self.history.filled, rows))
        centre = values.mean(1, keepdims=True)
        values -= centre
        spread = np.sqrt(np.einsum("ij,ij->i", values, values)[:, None] / values.shape[1])
        spread[spread < 1e-6] = 1  # a flat past has no spread of its own, and takes the series'
        return rows, (values / spread).astype(np.float32), centre, spread

    def _steps_behind(self) -> Array:
        """Return `[windows, context, 1 + covariates]`."""
        rows, values, _, _ = self._context
        others = [table[rows] for table in (self.history.past, self.history.known) if table.size]
        centred = [(each - each.mean(1, keepdims=True)) * self.spec.covariate_share for each in others]
        return np.concatenate([values[..., None], *centred], axis=2)

    def _last_season(self, behind: Array) -> Array:
        season = min(self.spec.season, self.spec.context)
        return behind[:, self.coming % season - season]

    def _anchors(self, behind: Array) -> list[Array]:
        """Return last season's value, the last value and the seasons' mean less that, the level and the trend."""
        context = self.spec.context
        season = min(self.spec.season, context)
        base = self._last_season(behind)
        seasons = behind[:, context % season :].reshape(len(behind), context // season, season, behind.shape[2])
        recent = behind[:, -max(season, context // 8) :].mean(1, keepdims=True)
        ramp = np.linspace(0, 1, self.spec.horizon, dtype=np.float32)[:, None]
        trend = behind[:, context // 2 :].mean(1, keepdims=True) * ramp
        usual = seasons.mean(1)[:, self.coming % season]
        return [base, behind[:, -1:] - base, usual - base, np.broadcast_to(recent, base.shape), trend]


class AdjustedWindows(Windows):
    """The fields that show the past without its seasonal pattern, less its last value and over its mean change."""

    def __init__(self, history: History, channels: Array, origins: Array, ends: Array) -> None:
        super().__init__(history, channels, origins, ends)
        assert self.spec.adjustment is not None
        self.options = options = self.spec.adjustment
        behind = np.arange(-options.span, 0)
        self.rows = np.maximum(self.origins + behind, self.firsts)
        seen = self.origins + behind >= self.firsts
        self.raw = self._values(history.filled, self.rows) * seen
        self.pattern: Pattern = seasonal_pattern(self.raw, seen, self.spec.season, options.decay)
        adjusted = self.pattern.removed(self.raw, behind)
        self.counts = seen.sum(1, keepdims=True)
        self.last = adjusted[:, -1:]
        changes = (np.abs(np.diff(adjusted)) * seen[:, :-1]).sum(1, keepdims=True) / np.maximum(self.counts - 1, 1)
        scale = history.scale[channels, None]
        self.spread = np.where(changes > 1e-6 * scale, changes, 0.1 * scale)  # a flat past has none of its own
        self.seen = seen
        self.values = (adjusted - self.last) / self.spread * seen
        zeros = ((self.raw == 0) & seen).sum(1, keepdims=True)
        self.intermittent = (zeros >= options.zero_share * self.counts) & (self.raw.min(1, keepdims=True) >= 0)
        self.slope = fitted_slope(self.values[:, -options.smoothed :], seen[:, -options.smoothed :])
        self.drift = options.drift * self.slope * ~self.intermittent

    @property
    def adjusted_steps(self) -> Array:
        """Each step less the drift, and whether the series had begun."""
        count = self.options.smoothed
        steps = np.empty((len(self.channels), count, 2), np.float32)
        steps[..., 0] = self.values[:, -count:] - self.drift * np.arange(1 - count, 1)
        steps[..., 1] = self.seen[:, -count:]
        return steps

    @property
    def adjusted_past(self) -> Array:
        """The recent steps, then the slope, the pattern's strength, the level's size and the series' age."""
        count = self.options.recent
        first = np.take_along_axis(self.values, self.options.span - self.counts, 1)
        recent = np.where(self.seen[:, -count:], self.values[:, -count:], first)
        size = np.log(np.clip(np.abs(self.last) / self.spread, 0.1, 1000)) / 2 - 1
        parts = [np.arcsinh(recent / 2), self.slope, self.pattern.strength, size, np.log(self.counts) - 3.5]
        if self.history.past.size:
            others = self.history.past[self.rows[:, -count:]]
            parts.append(
                ((others - others.mean(1, keepdims=True)) * self.spec.covariate_share).reshape(len(others), -1)
            )
        return self._joined([np.hstack(parts)[:, None]])

    @property
    def adjusted_ahead(self) -> Array:
        """What is known of each step ahead: from a season and a long cycle before, from its date, and known numbers."""
        season = self.spec.season
        factors, offsets = self.pattern.at(self.coming)
        last_season = self.values[:, -season:]
        swing = ((factors - 1) * self.last + offsets) / self.spread
        parts = [(last_season - last_season.mean(1, keepdims=True))[:, self.coming % season], swing]
        parts = [np.arcsinh(part / 4)[..., None] for part in parts]
        parts += self._long_cycle()
        parts += [each[..., : each.shape[2] - self.spec.dates.holiday_width] for each in self._dates_ahead]
        if self.spec.known:
            is_number = np.repeat(
                [each.classes is None for each in self.spec.known], [each.width for each in self.spec.known]
            )
            parts.append(self._known_ahead()[..., is_number])
        return self._joined(parts)

    @property
    def adjusted_events(self) -> Array:
        """Known inputs and holidays, twice: one may add so many of a series' mean changes, or so much of its level."""
        holidays = [each[..., each.shape[2] - self.spec.dates.holiday_width :] for each in self._dates_ahead]
        events = np.concatenate([np.zeros((len(self.raw), self.spec.horizon, 1)), *self._known_inputs(), *holidays], 2)
        level = np.abs(self.raw.sum(1, keepdims=True)) / self.counts
        per_level = np.minimum(level / self.spread, MOST_LEVEL)[..., None] / 10
        return np.concatenate([events, events[..., 1:] * per_level], 2)  # the first column keeps it from being empty

    @property
    def adjusted_units(self) -> Array:
        """For `rescale`, which puts back the last value, the drift and the pattern."""
        factors, offsets = self.pattern.at(self.coming)
        centre = (self.last + self.spread * self.drift * (self.coming + 1)) * factors + offsets
        return np.stack([self._scaled(centre), self.spread * factors / self.history.scale[self.channels, None]], axis=2)

    @property
    def is_intermittent(self) -> Array:
        return self.intermittent.repeat(self.spec.horizon, axis=1)

    def _long_cycle(self) -> list[Array]:
        """Return how the series left its level a long cycle before: at each step, and averaged over a season."""
        cycle, season = self.options.long_cycle, self.spec.season
        if cycle is None:
            return []
        steps = np.arange(-season, self.spec.horizon + season)
        rows = np.clip(self.origins + steps - cycle, self.firsts, self.origins - 1)
        then = self.pattern.removed(self._values(self.history.filled, rows), steps)
        then -= then[:, :season].mean(1, keepdims=True)
        then *= (self.origins - cycle - season >= self.firsts) / self.spread
        sums = np.cumsum(then, 1)
        centres = self.coming + season + season // 2
        averaged = (sums[:, centres] - sums[:, centres - season]) / season
        return [np.clip(np.stack([then[:, season:-season], averaged], axis=2), -30, 30) / 2]

    def _known_inputs(self) -> list[Array]:
        """Return each known input ahead, and what it has added to the last value, the level and the pattern."""
        if not self.history.known.size:
            return []
        season = self.spec.season
        behind = self.history.known[self.rows] * self.seen[..., None]
        mean = behind.sum(1, keepdims=True) / self.counts[..., None]
        behind = (behind - mean) * self.seen[..., None]
        weights = self.options.decay ** np.arange(self.options.span // season)[::-1]
        by_season = behind.reshape(len(behind), len(weights), season, -1)
        pattern = np.einsum("k,wksc->wsc", weights / weights.sum(), by_season)
        pattern = (pattern - pattern.mean(1, keepdims=True)) * self.pattern.strength[..., None]
        coming = self._known_ahead()
        lately = [behind[:, -count:].mean(1, keepdims=True) for count in (1, max(season, 4))]
        return [coming - mean, pattern[:, self.coming % season], *np.broadcast_arrays(coming, *lately)[1:]]

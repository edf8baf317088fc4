"""Classical decomposition of each window into a seasonal pattern, a drift and the rest, from its own past alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array

DECAYS = (0.3, 0.5, 0.7, 0.85, 0.95)
SMALLEST_FACTOR = 0.05


@dataclass(frozen=True)
class Adjustment:
    """The stored options of the `adjusted_*` fields."""

    span: int  # steps that the pattern is estimated from: a whole number of seasons
    smoothed: int  # the last of them that `adjusted_steps` holds
    recent: int  # and that `adjusted_past` holds
    decay: float = 0.7  # the weight of a season in the pattern, relative to the one after it
    drift: float = 0.5  # the share of the fitted slope that goes on, as in the Theta method
    long_cycle: int | None = None  # steps in the week of an hourly series, or the year of a daily one
    zero_share: float = 0.3  # from which a window is intermittent


@dataclass(frozen=True)
class Pattern:
    """A value is `adjusted * factor + offset`. Both are `[windows, season]`, for the steps from the origin on."""

    factors: Array
    offsets: Array
    strength: Array  # [windows, 1]: the share of the raw pattern that is not noise

    def at(self, steps: Array) -> tuple[Array, Array]:
        phases = steps % self.factors.shape[1]
        return self.factors[:, phases], self.offsets[:, phases]

    def removed(self, values: Array, steps: Array) -> Array:
        factors, offsets = self.at(steps)
        return (values - offsets) / factors


def seasonal_pattern(values: Array, seen: Array, season: int, decay: float) -> Pattern:
    """`values` are `[windows, whole seasons]`, and zero before the first step that is `seen`."""
    if season == 1:
        return Pattern(np.ones((len(values), 1)), np.zeros((len(values), 1)), np.zeros((len(values), 1)))
    swings, is_ratio = _detrended(values, seen, season)
    pattern, strength = _shrunk_mean(swings, seen.reshape(swings.shape), decay)
    factors = np.where(is_ratio, np.maximum(1 + pattern, SMALLEST_FACTOR), 1)
    return Pattern(factors, np.where(is_ratio, 0, pattern), strength)


def best_decay(values: Array, seen: Array, season: int) -> float:
    """Return the decay with which these windows' earlier seasons best foretell their last."""
    is_long = seen.sum(1) >= 4 * season
    if season == 1 or is_long.sum() < 8:
        return Adjustment.decay
    swings = _detrended(values[is_long], seen[is_long], season)[0]
    earlier = seen[is_long].reshape(swings.shape)[:, :-1]
    errors = [np.abs(_shrunk_mean(swings[:, :-1], earlier, decay)[0] - swings[:, -1]).mean(1) for decay in DECAYS]
    relative = (errors / np.maximum(np.mean(errors, 0), 1e-300)).mean(1)
    return DECAYS[int(relative.argmin())] if relative.any() else Adjustment.decay


def fitted_slope(values: Array, seen: Array) -> Array:
    """Return the least-squares slope of each window, as `[windows, 1]`."""
    counts = seen.sum(1, keepdims=True)
    times = (np.arange(1 - values.shape[1], 1) + (counts - 1) / 2) * seen
    return np.einsum("ij,ij->i", times, values)[:, None] / np.maximum(counts * (counts**2 - 1) / 12, 1e-9)


def _detrended(values: Array, seen: Array, season: int) -> tuple[Array, Array]:
    """Return `[windows, seasons, season]` of each value against its trend, and which windows have them as ratios."""
    count, span = values.shape
    firsts = span - seen.sum(1, keepdims=True)
    sums = np.zeros((count, span + 1))
    np.cumsum(values, 1, out=sums[:, 1:])
    means = (sums[:, season:] - sums[:, :-season]) / season  # of the season that starts at each step
    earliest = np.minimum(firsts, span - season)
    # The moving average can't reach the ends, so the line through the first and last seasons' means continues it.
    first_mean = np.take_along_axis(means, earliest, 1)
    slope = (means[:, -1:] - first_mean) / np.maximum(span - season - earliest, 1)
    starts = np.arange(span) - (season - 1) / 2
    inner = np.clip(starts, 0, span - season)
    centred = (means[:, np.floor(inner).astype(int)] + means[:, np.ceil(inner).astype(int)]) / 2
    trend = np.where(starts < earliest, first_mean + slope * (starts - earliest), centred + slope * (starts - inner))
    lately = np.where(seen[:, -3 * season :], values[:, -3 * season :], np.inf).min(1, keepdims=True)
    is_ratio = (values.min(1, keepdims=True) >= 0) & (lately > 0.03 * means[:, -1:])
    trend = np.where(is_ratio, np.maximum(trend, np.where(starts < earliest, first_mean, centred) / 2), trend)
    swings = (values - trend) / np.where(is_ratio & (trend > 0), trend, 1) * seen
    return swings.reshape(count, -1, season), is_ratio


def _shrunk_mean(swings: Array, seen: Array, decay: float) -> tuple[Array, Array]:
    """Average the seasons, and shrink the result by the share of it that their differences would explain."""
    season = swings.shape[2]
    by_age = decay ** np.arange(swings.shape[1])[::-1]
    totals = np.maximum(by_age @ seen, 1e-9)
    means = by_age @ swings / totals
    own_share = by_age**2 @ seen / totals**2  # one over the effective number of seasons
    squares = (by_age @ swings**2 - totals * means**2).sum(1, keepdims=True)
    variance = squares / np.maximum((totals * (1 - own_share)).sum(1, keepdims=True), 1e-9)
    means -= means.mean(1, keepdims=True)
    signal = np.maximum((means**2).sum(1, keepdims=True) / (season - 1), 1e-300)
    strength = 1 - np.clip(variance * own_share.mean(1, keepdims=True), 0, signal) / signal
    strength *= seen.sum((1, 2))[:, None] >= season + max(2, season // 4)
    return means * strength, strength

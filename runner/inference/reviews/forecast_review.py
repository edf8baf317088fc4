"""What is kept of a split's forecasts: the last window of a few series, to plot against the truth."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from runner.fields.series.windows import SeriesWindows
from runner.inference.metrics.base import Scored, Target
from runner.inference.reviews import figures
from runner.inference.reviews.review import Review

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOTS = 6
HORIZONS_BEFORE = 3  # of the past that a plot shows


class ForecastReview(Review):
    def __init__(self, target: Target) -> None:
        super().__init__(target)
        assert isinstance(target.examples, SeriesWindows)
        self.windows = windows = target.examples
        self.horizon = windows.spec.horizon
        lasts = np.flatnonzero(np.diff(windows.channels, append=-1))
        if len(lasts) < 3:  # then earlier origins too
            lasts = np.arange(windows.count)[:: -self.horizon][::-1]
        self.shown = lasts[np.linspace(0, len(lasts) - 1, min(len(lasts), PLOTS)).astype(int)]
        # The forecast, then its quantiles.
        self._curves = np.full((len(self.shown), self.horizon, 1 + len(target.quantiles)), np.nan)
        # The residuals are of every so many rows. With no factor in common, that visits every step ahead equally.
        self._every = max(1, windows.count * self.horizon // figures.MOST_POINTS)
        while math.gcd(self._every, self.horizon) > 1:
            self._every += 1

    def add(self, batch: Scored) -> None:
        windows = batch.places // self.horizon
        for at in np.flatnonzero((windows.min() <= self.shown) & (self.shown <= windows.max())):
            own = windows == self.shown[at]
            parts = [batch.predicted] if batch.quantiles is None else [batch.predicted, batch.quantiles]
            self._curves[at, batch.places[own] % self.horizon] = np.hstack(parts)[own]
        sampled = batch.places % self._every == 0
        for name, values in (("target", batch.target), ("predicted", batch.predicted)):
            self._kept.setdefault(name, []).append(values[sampled, 0])

    def figures(self) -> Iterator[tuple[str, Callable[[Figure], None]]]:
        yield "forecasts", self._draw
        yield from super().figures()

    def _draw(self, figure: Figure) -> None:
        figure.set_size_inches(10, 0.6 + 2.2 * len(self.shown))
        figure.set_layout_engine("constrained")  # which keeps each name clear of the dates above it
        for at, axes in enumerate(figure.subplots(len(self.shown), squeeze=False)[:, 0]):
            self._draw_window(axes, at)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)

    def _draw_window(self, axes: Axes, at: int) -> None:
        from matplotlib.dates import ConciseDateFormatter

        windows = self.windows
        panel = self.windows.panel
        window = self.shown[at : at + 1]
        channel = windows.channels[window[0]]
        origin = windows.origins[window[0]]
        first = max(panel.first[channel], origin - max(HORIZONS_BEFORE * self.horizon, 2 * windows.spec.season))
        rows = np.arange(first, origin + self.horizon)
        times = panel.times_at(np.full(len(rows), panel.series[channel]), rows).values
        times = times.astype("datetime64[us]") if panel.readings.dated else times
        truth = panel.values[panel.column[channel], first : min(origin + self.horizon, windows.ends[channel])]
        places = window * self.horizon + np.arange(self.horizon)
        seasonal = windows.restore(places, windows.naive_forecasts(window)["seasonal_naive"])
        ahead = times[origin - first :]
        curves = self._curves[at]
        axes.plot(times[: len(truth)], truth, color="black", linewidth=1, label="truth")
        axes.plot(ahead, seasonal, ":", color="grey", label="seasonal naive")
        axes.plot(ahead, curves[:, 0], ".-" if self.horizon < 30 else "-", color="C0", label="forecast")
        if len(levels := self.target.quantiles) > 1:
            axes.fill_between(ahead, curves[:, 1], curves[:, -1], alpha=0.25, label=f"{levels[0]:g} to {levels[-1]:g}")
        if panel.readings.dated:
            axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
        axes.set_title(panel.name_of(channel)[:80], loc="left", parse_math=False)

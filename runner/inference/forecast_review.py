"""What is kept of a split's forecasts: the last window of a few series, to plot against the truth."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from runner.data.series.windows import SeriesWindows
from runner.inference import figures
from runner.inference.metrics.base import Scored, Target
from runner.inference.review import Review

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

PLOTS = 6
HORIZONS_BEFORE = 3  # of the past that a plot shows


class ForecastReview(Review):
    def __init__(self, target: Target, windows: SeriesWindows) -> None:
        super().__init__(target)
        self.windows, self.horizon = windows, windows.framing.horizon
        lasts = np.flatnonzero(np.diff(windows.channels, append=-1))
        if len(lasts) < 3:  # then earlier origins too
            lasts = np.arange(windows.count)[:: -self.horizon][::-1]
        self.shown = lasts[np.linspace(0, len(lasts) - 1, min(len(lasts), PLOTS)).astype(int)]
        # The forecast, then its quantiles.
        self._curves = np.full((len(self.shown), self.horizon, 1 + len(target.quantiles)), np.nan)
        self._every = max(1, windows.count * self.horizon // figures.MOST_POINTS) | 1  # for the residuals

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
        for at, axes in enumerate(figure.subplots(len(self.shown), squeeze=False)[:, 0]):
            self._draw_window(axes, at)
        figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)

    def _draw_window(self, axes: Axes, at: int) -> None:
        windows, panel, window, curves = self.windows, self.windows.panel, self.shown[at : at + 1], self._curves[at]
        channel, origin = windows.channels[window[0]], windows.origins[window[0]]
        first = max(panel.first[channel], origin - max(HORIZONS_BEFORE * self.horizon, 2 * windows.framing.season))
        times = panel.times_at(panel.series[channel], np.arange(first, origin + self.horizon))
        truth = panel.values[panel.column[channel], first : min(origin + self.horizon, windows.ends[channel])]
        ahead, places = times[origin - first :], window * self.horizon + np.arange(self.horizon)
        seasonal = windows.restore(places, windows.baselines(window)["seasonal_naive"])
        axes.plot(times[: len(truth)], truth, color="black", linewidth=1, label="truth")
        axes.plot(ahead, seasonal, ":", color="grey", label="seasonal naive")
        axes.plot(ahead, curves[:, 0], ".-" if self.horizon < 30 else "-", color="C0", label="forecast")
        if len(levels := self.target.quantiles) > 1:
            axes.fill_between(ahead, curves[:, 1], curves[:, -1], alpha=0.25, label=f"{levels[0]:g} to {levels[-1]:g}")
        axes.set_title(panel.name_of(channel)[:80], loc="left", parse_math=False)

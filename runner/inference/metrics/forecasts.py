"""Scores that don't depend on a series' scale, and the share of targets that intervals hold."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.fields.series.windows import SeriesWindows
from runner.inference.metrics.base import Metric, Scored


class OfForecasts(Metric):
    higher_is_better = False
    kinds = ("numbers",)

    def fits(self) -> bool:
        return isinstance(self.target.examples, SeriesWindows)


class SymmetricError(OfForecasts, name="smape"):
    """sMAPE is each error over the mean size of the forecast and the truth. It is 0 where both are 0, and at most 2."""

    def measure(self, batch: Scored) -> Sequence[Any]:
        sizes = np.abs(batch.predicted) + np.abs(batch.target)
        return 2 * (np.abs(batch.predicted - batch.target) / np.maximum(sizes, 1e-300)).sum(), sizes.size


class ScaledError(OfForecasts, name="mase"):
    """MASE is each error over its series' mean change in one season of training. A flat series is left out."""

    units = "ratio"

    def measure(self, batch: Scored) -> Sequence[Any]:
        windows = self.target.examples
        assert isinstance(windows, SeriesWindows)
        scales = windows.history.naive_error[windows.channels_at(batch.places)]
        return (np.abs(batch.predicted - batch.target)[scales > 0, 0] / scales[scales > 0]).sum(), (scales > 0).sum()


class Coverage(Metric, name="coverage"):
    """Coverage is the share of targets from the lowest predicted quantile to the highest."""

    kinds = ("numbers",)

    def fits(self) -> bool:
        return len(self.target.quantiles) > 1

    def measure(self, batch: Scored) -> Sequence[Any]:
        if batch.quantiles is None:  # a baseline
            return 0, 0
        inside = (batch.quantiles[:, :1] <= batch.target) & (batch.target <= batch.quantiles[:, -1:])
        return inside.sum(), inside.size

"""Metrics of regression and forecasting: correlations, errors, scale-free errors and the coverage of intervals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.fields.series.windows import SeriesWindows
from runner.inference.metrics.base import Metric, Scored


class Moments(Metric):
    """A metric of the sums of the predictions, the targets, and their squares and products."""

    units = "ratio"
    kinds = ("numbers",)
    origins: Array | None = None  # sums of squares about zero would lose the variation of large numbers

    def fits(self) -> bool:
        return self.target.examples.has_one_scale  # the levels of many series would make any forecast look good

    def measure(self, batch: Scored) -> Sequence[Any]:
        if self.origins is None:
            self.origins = np.stack([batch.predicted[:1], batch.target[:1]])
        x, y = np.stack([batch.predicted, batch.target]) - self.origins
        terms = (np.ones(len(x)), x, y, x * x, y * y, x * y, (batch.predicted - batch.target) ** 2)
        return [batch.total(each) for each in terms]


class Pearson(Moments, name="pearson"):
    """The correlation of predictions and targets. It is 0 if either is constant."""

    def fits(self) -> bool:
        return super().fits() and math.prod(self.target.shape.dims) == 1

    def score(self, *totals: Any) -> float:
        count, x, y, xx, yy, xy, _ = (np.asarray(each).item() for each in totals)
        spread = (xx - x * x / count) * (yy - y * y / count) if count else 0
        return (xy - x * y / count) / math.sqrt(spread) if spread > 0 else 0.0


class R2(Moments, name="r2"):
    """The fraction of the variance that is explained, averaged over the columns that vary."""

    def score(self, *totals: Any) -> float | None:
        count, _, y, _, yy, _, errors = totals
        spread = yy - y * y / count
        return np.mean(1 - errors[spread > 0] / spread[spread > 0]) if (spread > 0).any() else None


class MeanAbsoluteError(Metric, name="mae"):
    higher_is_better = False
    units = "file"
    kinds = ("numbers",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        return batch.mean_parts(np.abs(batch.predicted - batch.target))


class MeanSquaredError(Metric, name="mse"):
    higher_is_better = False
    units = "model"
    kinds = ("numbers",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        return batch.mean_parts(np.square(batch.predicted - batch.target, dtype=np.float64))


class RootMeanSquaredError(Metric, name="rmse"):
    higher_is_better = False
    units = "file"
    kinds = ("numbers",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        return batch.mean_parts(np.square(batch.predicted - batch.target))

    def score(self, *totals: Any) -> float | None:
        squares, count = totals
        return math.sqrt(squares / count) if count else None


class ForecastMetric(Metric):
    higher_is_better = False
    kinds = ("numbers",)

    def fits(self) -> bool:
        return isinstance(self.target.examples, SeriesWindows)


class SymmetricError(ForecastMetric, name="smape"):
    """sMAPE is each error over the mean size of the forecast and the truth. It is 0 where both are 0, and at most 2."""

    def measure(self, batch: Scored) -> Sequence[Any]:
        sizes = np.abs(batch.predicted) + np.abs(batch.target)
        return 2 * (np.abs(batch.predicted - batch.target) / np.maximum(sizes, 1e-300)).sum(), sizes.size


class ScaledError(ForecastMetric, name="mase"):
    """MASE is each error over its series' mean change in one season of training. A flat series is left out."""

    units = "ratio"

    def measure(self, batch: Scored) -> Sequence[Any]:
        windows = self.target.examples
        assert isinstance(windows, SeriesWindows)
        scales = windows.history.naive_error[windows.channels_at(batch.places)]
        return (np.abs(batch.predicted - batch.target)[scales > 0, 0] / scales[scales > 0]).sum(), (scales > 0).sum()


class Coverage(Metric, name="coverage"):
    """Coverage is the fraction of targets from the lowest predicted quantile to the highest."""

    kinds = ("numbers",)

    def fits(self) -> bool:
        return len(self.target.quantiles) > 1

    def measure(self, batch: Scored) -> Sequence[Any]:
        if batch.quantiles is None:  # a baseline
            return 0, 0
        inside = (batch.quantiles[:, :1] <= batch.target) & (batch.target <= batch.quantiles[:, -1:])
        return inside.sum(), inside.size

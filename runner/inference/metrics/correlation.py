"""How much of the targets' variation the predictions follow."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array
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
    """The share of the variance that is explained, averaged over the columns that vary."""

    def score(self, *totals: Any) -> float | None:
        count, _, y, _, yy, _, errors = totals
        spread = yy - y * y / count
        return np.mean(1 - errors[spread > 0] / spread[spread > 0]) if (spread > 0).any() else None

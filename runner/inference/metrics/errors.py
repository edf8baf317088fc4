"""How far numbers are from their targets."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.inference.metrics.base import Metric, Scored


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

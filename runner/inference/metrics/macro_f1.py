"""The mean F1 of the classes that are predicted or present, as in scikit-learn. Each flag counts as a class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.inference.metrics.base import Metric, Scored


class MacroF1(Metric, name="macro_f1"):
    kinds = ("classes", "flags")

    def measure(self, batch: Scored) -> Sequence[Any]:
        if self.target.kind == "flags":
            said = batch.predicted >= 0.5
            true = batch.target >= 0.5
            return batch.total(said & true), batch.total(said) + batch.total(true)
        weights = np.ones(len(batch.target)) if batch.weights is None else batch.weights
        classes = len(self.target.labels)
        hits = np.bincount(batch.target, weights * (batch.predicted == batch.target), classes)
        return hits, np.bincount(batch.target, weights, classes) + np.bincount(batch.predicted, weights, classes)

    def score(self, *totals: Any) -> float:
        hits, either = totals
        return np.mean(2 * hits[either > 0] / either[either > 0]) if either.any() else 0.0

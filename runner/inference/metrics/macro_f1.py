"""The mean F1 of the classes that are predicted or present, as in scikit-learn. Each flag counts as a class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.inference.metrics.base import Metric, Scored


class MacroF1(Metric, name="macro_f1"):
    kinds = ("classes", "flags")

    def measure(self, batch: Scored) -> Sequence[Any]:
        if self.target.kind == "flags":
            said, true = batch.predicted >= 0.5, batch.target >= 0.5
            return (said & true).sum(0), said.sum(0) + true.sum(0)
        hits, either = batch.target[batch.predicted == batch.target], np.append(batch.target, batch.predicted)
        return [np.bincount(ids, minlength=len(self.target.labels)) for ids in (hits, either)]

    def score(self, *totals: Any) -> float:
        hits, either = totals
        return np.mean(2 * hits[either > 0] / either[either > 0]) if either.any() else 0.0

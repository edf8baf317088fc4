"""The loss itself, and what follows from it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from runner.inference.metrics.base import Metric, Scored


class MeanLoss(Metric, name="loss"):
    higher_is_better = False
    units = "model"
    kinds = ("classes", "tokens", "flags", "numbers", "sequences", "trees")
    reads_predictions = False

    def measure(self, batch: Scored) -> Sequence[Any]:
        return batch.loss


class Perplexity(Metric, name="perplexity"):
    higher_is_better = False
    units = "ratio"
    kinds = ("tokens",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        if batch.probabilities is None:  # they are left out where the loss is the likelihood itself
            return batch.loss
        known = batch.target >= 0
        probabilities = batch.probabilities[np.arange(len(known)), batch.target * known].astype(np.float64)
        return batch.total(-np.log(np.maximum(probabilities, 1e-45)) * known), batch.total(known)

    def score(self, *totals: Any) -> float | None:
        loss = super().score(*totals)
        return None if loss is None else math.exp(min(loss, 700))

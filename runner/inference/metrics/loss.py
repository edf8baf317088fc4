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

    def measure(self, batch: Scored) -> Sequence[Any]:
        return batch.loss


class Perplexity(Metric, name="perplexity"):
    higher_is_better = False
    units = "ratio"
    kinds = ("tokens",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        if batch.probabilities is None:  # they are left out where the loss is the likelihood itself
            return batch.loss
        known = np.flatnonzero(batch.target >= 0)
        chances = batch.probabilities[known, batch.target[known]].astype(np.float64)
        return -np.log(np.maximum(chances, 1e-45)).sum(), len(known)

    def score(self, *totals: Any) -> float | None:
        loss = super().score(*totals)
        return None if loss is None else math.exp(min(loss, 700))

"""The scores of predictions that need no model, to set beside a model's own.

Some data has baselines of its own, as forecasts do. Otherwise every row gets the commonest class, or the mean.
"""

from collections.abc import Callable, Mapping

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import UNLABELLED
from runner.fields.examples import Examples
from runner.fields.values import pieces
from runner.inference.heads import Answers, Head
from runner.inference.scorecard import Scorecard

CONSTANT_BASELINE = "baseline"
# The metrics that it is given, each with the fraction of its error that a model must remove to count as better.
# The coarser the metric, the more of that chance alone removes.
LEAST_GAINS = {"loss": 0.01, "rmse": 0.01, "mae": 0.05, "perplexity": 0.01, "accuracy": 0.15}
LEAST_AUC = 0.6
TINY = 1e-7


def baseline_scores(head: Head, examples: Examples, new_card: Callable[[], Scorecard]) -> dict[str, float]:
    """Return scores by `BASELINE/METRIC`: of the examples' own baselines, or else of a constant prediction."""
    cards: dict[str, Scorecard] = {}
    for name, places, values in examples.baselines():
        if name not in cards:
            cards[name] = new_card()
        cards[name].add(Answers(places, values), examples.values[head.target].take(places, axis=0))
    if not cards:
        return constant_scores(head, new_card())
    return {f"{name}/{metric}": score for name, card in cards.items() for metric, score in card.scores().items()}


def constant_scores(head: Head, card: Scorecard) -> dict[str, float]:
    """Fill an empty scorecard with the baseline's predictions, and return its scores by `baseline/METRIC`."""
    kind = card.target.kind
    if kind in ("sequences", "trees"):
        return {}
    examples = card.target.examples
    shift, scale = examples.scaling.get(head.target, (0.0, 1.0))
    targets = examples.values[head.target]
    constant = _constant_prediction(card, targets, shift, scale)
    card.keep_only(LEAST_GAINS.keys() - {"loss"})
    loss = [0.0, 0.0]
    for rows in pieces(targets):
        target = targets[rows] if targets.ndim == 1 else _in_model_units(targets[rows], shift, scale)
        known = np.flatnonzero(target != UNLABELLED if target.ndim == 1 else ~np.isnan(target).any(1))
        target = target[known]
        places = known + rows.start
        repeated = np.broadcast_to(constant, (len(known), len(constant)))
        if kind == "numbers":
            card.add(Answers(places, repeated), target)
        elif kind == "flags":
            card.add(Answers(places, (repeated >= 0.5).astype(np.float32), repeated), target)
        else:
            card.add(Answers(places, np.full(len(known), constant.argmax()), repeated), target)
            weights = card.weights_of(places)
            weights = (target >= 0) * (1.0 if weights is None else weights)
            loss[0] -= np.log(constant.take(target, mode="clip").clip(TINY)) @ weights
            loss[1] += weights.sum()
    scores = card.scores()
    if loss[1] and kind == "classes" and head.op.is_likelihood():
        scores = {"loss": float(head.op.reported_weight * loss[0] / loss[1])} | scores
    return {f"{CONSTANT_BASELINE}/{metric}": score for metric, score in scores.items()}


def is_no_better(metrics: Mapping[str, float], split: str) -> bool:
    """Return whether a split has a baseline, and the model clearly beats it by no metric."""
    compared = [
        name for name in LEAST_GAINS if {f"{split}/{name}", f"{split}/{CONSTANT_BASELINE}/{name}"} <= metrics.keys()
    ]
    for name in compared:
        own = metrics[f"{split}/{name}"]
        trivial = metrics[f"{split}/{CONSTANT_BASELINE}/{name}"]
        if name == "accuracy":
            own, trivial = 1 - own, 1 - trivial
        if own < trivial * (1 - LEAST_GAINS[name]):
            return False
    # With a rare class, a good model may have the baseline's accuracy.
    return bool(compared) and ("loss" in compared or metrics.get(f"{split}/auc", 0.0) < LEAST_AUC)


def _constant_prediction(card: Scorecard, targets: Array, shift: float, scale: float) -> Array:
    """Return each class's frequency or each column's mean: from training if the field kept it, or else the split."""
    field = card.field
    if targets.ndim == 1:
        counts = np.zeros(card.target.shape.classes or 0) + (field.counts or 0)
        for rows in () if field.counts else pieces(targets):
            counts += np.bincount(targets[rows][targets[rows] >= 0], minlength=len(counts))
        return counts / max(counts.sum(), 1)
    if getattr(field, "mean", None) is not None:  # so it is standardised
        return np.zeros(targets[0].size)
    sums = np.zeros(targets[0].size)
    counts = np.zeros(len(sums))
    for rows in pieces(targets):
        values = _in_model_units(targets[rows], shift, scale)
        sums += np.nansum(values, 0, np.float64)
        counts += (~np.isnan(values)).sum(0)
    return sums / counts.clip(1)


def _in_model_units(values: Array, shift: float, scale: float) -> Array:
    return (values.reshape(len(values), -1).astype(np.float32) - shift) * scale

"""Ranking metrics: areas under the curves of class probabilities, and the recall of a retrieval by vectors."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from ops.base.arrays import Array
from runner.inference.metrics.base import Metric, Scored, Target

MOST_CLASSES = 100  # every row's probability of each is kept
POOL = 10_000  # a larger split is ranked in parts of at most this many pairs, as the work is quadratic
QUERIES_AT_ONCE = 256


def is_ranked(target: Target) -> bool:
    shape = target.shape
    return shape.level.parent is None and (shape.classes or shape.width) <= MOST_CLASSES


def one_against_rest(batch: Scored, positive: int) -> tuple[Array, Array]:
    """Return probabilities and truths, with a column for each class or flag. Of two classes, `positive` alone."""
    assert batch.probabilities is not None
    if batch.target.ndim > 1:
        return batch.probabilities, batch.target >= 0.5
    classes = np.arange(batch.probabilities.shape[1])
    classes = classes[[positive]] if len(classes) == 2 else classes
    return batch.probabilities[:, classes], batch.target[:, None] == classes


def positives_above(probabilities: Array, truths: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """Return the counts of true and false positives, from 0, as the threshold falls past each probability."""
    order = np.argsort(-probabilities, kind="stable")
    ends = np.flatnonzero(np.diff(probabilities[order], append=-1))
    each = 1 if weights is None else weights[order]
    return np.append(0, np.cumsum(truths[order] * each)[ends]), np.append(0, np.cumsum(~truths[order] * each)[ends])


class RankMetric(Metric):
    """An area under a curve, averaged over the classes that some rows have and others don't."""

    adds_up = "join"
    kinds = ("classes", "flags")
    reads_predictions = False

    def fits(self) -> bool:
        return is_ranked(self.target)

    def measure(self, batch: Scored) -> Sequence[Any]:
        weights = np.ones(len(batch.target)) if batch.weights is None else batch.weights
        return *one_against_rest(batch, self.target.positive), weights

    def score(self, *totals: Any) -> float | None:
        probabilities, truths, weights = (each[totals[-1] > 0] for each in totals)
        columns = zip(probabilities.T, truths.T, strict=True)
        areas = [self.area(*positives_above(*pair, weights)) for pair in columns if pair[1].any() and not pair[1].all()]
        return sum(areas) / len(areas) if areas else None

    def area(self, true: Array, false: Array) -> float:
        raise NotImplementedError


class AreaUnderRoc(RankMetric, name="auc"):
    stand_in = ("accuracy", "it needs one label for each example, and from 2 to 100 classes among them")

    def area(self, true: Array, false: Array) -> float:
        return float(np.sum(np.diff(false) * (true[1:] + true[:-1]) / 2) / true[-1] / false[-1])


class AveragePrecision(RankMetric, name="average_precision"):
    stand_in = AreaUnderRoc.stand_in

    def area(self, true: Array, false: Array) -> float:
        return float(np.sum(np.diff(true) * true[1:] / (true + false)[1:]) / true[-1])


class Recall(Metric, name="recall"):
    """The fraction of pairs whose partner is among the `top` nearest by cosine. It is for a contrastive loss."""

    top: ClassVar[int] = 1


class RecallAtTen(Recall, name="recall_at_10"):
    top = 10


RECALLS = (Recall, RecallAtTen)


def partner_ranks(queries: Array, partners: Array, query_ids: Array, partner_ids: Array) -> Array:
    """Return, for each query, how many wrong partners are at least as near as its nearest right one.

    Equal inputs have equal ids. They count once, and the partner of any copy of a query is right for it.
    """
    ranks = np.zeros(len(queries), np.int64)
    for pool in np.array_split(np.arange(len(queries)), -(-len(queries) // POOL)):
        _, distinct, columns = np.unique(partner_ids[pool], return_index=True, return_inverse=True)
        candidates = partners[pool[distinct]]
        candidates = candidates / np.maximum(np.linalg.norm(candidates, axis=1, keepdims=True), 1e-12)
        for start in range(0, len(pool), QUERIES_AT_ONCE):
            rows = pool[start : start + QUERIES_AT_ONCE]
            scores = queries[rows] @ candidates.T
            is_right = np.zeros(scores.shape, bool)
            own, copies = np.nonzero(query_ids[rows, None] == query_ids[pool])
            is_right[own, columns[copies]] = True
            best = np.where(is_right, scores, -np.inf).max(1, keepdims=True)
            ranks[rows] = ((scores >= best) & ~is_right).sum(1)
    return ranks

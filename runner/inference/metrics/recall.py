"""How often an example's vector finds its own partner's among those of a whole split."""

from typing import ClassVar

import numpy as np

from ops.base.arrays import Array
from runner.inference.metrics.base import Metric

POOL = 10_000  # a larger split is ranked in parts of at most this many pairs, as the work is quadratic
QUERIES_AT_ONCE = 256


class Recall(Metric, name="recall"):
    """The share of pairs whose partner is among the `top` nearest by cosine. It is for a contrastive loss."""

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

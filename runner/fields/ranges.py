"""Cuts a column of numbers where the label changes. A network is slow to find such steps by itself."""

import numpy as np

from ops.base.arrays import Array

MOST_RANGES = 32
_CANDIDATES = 128
_MOST_OUTCOMES = 10
_EVIDENCE = 16.0  # as chi-squared. Chance gives a column of noise this much at some cut about once in 500


def outcomes_of(labels: Array | None, rows: int) -> Array:
    """A few columns of numbers with variance 1 that stand for the labels, with 0 for a gap."""
    if labels is None:
        return np.zeros((rows, 0), np.float32)
    if labels.ndim == 1:
        counts = np.bincount(labels[labels >= 0], minlength=1)
        common = np.argsort(-counts, kind="stable")[: min(_MOST_OUTCOMES, max(1, np.count_nonzero(counts) - 1))]
        labels = np.where(labels[:, None] >= 0, labels[:, None] == common, np.nan)
    labels = labels[:, :_MOST_OUTCOMES]
    known = labels[~np.isnan(labels).any(1)]
    if not len(known):
        return np.zeros((rows, 0), np.float32)
    return np.nan_to_num((labels - known.mean(0)) / np.maximum(known.std(0), 1e-30)).astype(np.float32)


def telling_edges(values: Array, outcomes: Array) -> list[float]:
    """Splits the range that shows the clearest step, for as long as one does. A range includes its upper edge."""
    edges = np.unique(np.quantile(values, np.arange(1, _CANDIDATES) / _CANDIDATES, method="lower"))
    if not outcomes.size:
        return []
    bins = edges.searchsorted(values)
    rows = np.append(0, np.bincount(bins, minlength=len(edges) + 1).cumsum())
    sums = np.column_stack([np.append(0, np.bincount(bins, each, len(edges) + 1).cumsum()) for each in outcomes.T])
    cuts = np.array([0, len(edges) + 1])
    while len(cuts) <= MOST_RANGES:
        at = np.arange(1, len(edges) + 1)
        low, high = cuts[cuts.searchsorted(at, "right") - 1], cuts[cuts.searchsorted(at, "right")]
        left, right = rows[at] - rows[low], rows[high] - rows[at]
        step = (sums[at] - sums[low]) / left.clip(1)[:, None] - (sums[high] - sums[at]) / right.clip(1)[:, None]
        evidence = np.square(step).max(1) * left * right / (left + right).clip(1) * (np.minimum(left, right) >= 20)
        if evidence.max() < _EVIDENCE:
            break
        cuts = np.sort(np.append(cuts, at[evidence.argmax()]))
    return list(edges[cuts[1:-1] - 1].tolist())

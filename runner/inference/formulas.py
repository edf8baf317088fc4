"""Scores, from a whole split's predictions and targets. Each is a fraction or a mean, never a percentage."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array

_SPAN_PREFIXES = ("B-", "I-", "E-", "S-")


def accuracy(predicted: Array, target: Array) -> float:
    return float(np.mean(predicted == target))


def macro_f1(predicted: Array, target: Array) -> float:
    """The mean F1 of the classes that are predicted or present, as in scikit-learn."""
    classes = int(max(predicted.max(), target.max())) + 1
    right = np.bincount(target[predicted == target], minlength=classes)
    either = np.bincount(target, minlength=classes) + np.bincount(predicted, minlength=classes)
    return float(np.mean(2 * right[either > 0] / either[either > 0]))


def confusion(predicted: Array, target: Array, classes: int) -> Array:
    """Counts, by true class and then predicted class."""
    return np.bincount(target.astype(np.int64) * classes + predicted, minlength=classes**2).reshape(classes, classes)


def marks_spans(labels: Sequence[str]) -> bool:
    tags = [label for label in labels if label != "O"]
    return any(tag[0] in "BI" for tag in tags if tag) and all(_is_span_tag(tag) for tag in tags)


def span_f1(predicted: Array, target: Array, starts: Array, labels: Sequence[str]) -> float:
    """F1 over spans with the same type, first word and last word. `starts` is True on each sentence's first word."""
    found, wanted = _spans(predicted, starts, labels), _spans(target, starts, labels)
    _, mine, theirs = np.intersect1d(found[:, 0], wanted[:, 0], assume_unique=True, return_indices=True)
    right = int((found[mine] == wanted[theirs]).all(axis=1).sum())
    return 2 * right / max(1, len(found) + len(wanted))


def _is_span_tag(label: str) -> bool:
    return label in ("B", "I") or label.startswith(_SPAN_PREFIXES)


def _spans(tags: Array, starts: Array, labels: Sequence[str]) -> Array:
    """Rows of (first, last, type). As in conlleval, an I tag that continues nothing begins a span."""
    # A label that is no tag can only come from outside training. It is a span that nothing predicts.
    parts = [(label[0], label[2:]) if _is_span_tag(label) else ("S", f" {label}") for label in labels]
    kinds = np.unique([kind for _, kind in parts], return_inverse=True)[1][tags]
    inside = np.array([label != "O" for label in labels])[tags]
    opens = np.array([prefix in "BS" for prefix, _ in parts])[tags]
    closes = np.array([prefix in "ES" for prefix, _ in parts])[tags]
    continues = inside & ~opens & ~starts
    continues[1:] &= inside[:-1] & ~closes[:-1] & (kinds[1:] == kinds[:-1])
    continues[:1] = False
    first = np.flatnonzero(inside & ~continues)
    last = np.flatnonzero(inside & ~np.append(continues[1:], False))
    return np.stack([first, last, kinds[first]], axis=1)


def pearson(predicted: Array, target: Array) -> float:
    """0 where either side is constant."""
    x, y = (values.astype(np.float64) - values.mean(dtype=np.float64) for values in (predicted, target))
    spread = np.sqrt((x * x).sum() * (y * y).sum())
    return float((x * y).sum() / spread) if spread > 0 else 0.0

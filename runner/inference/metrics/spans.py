"""F1 over spans with the same type, first word and last word."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.inference.metrics.base import Metric, Scored

# What each prefix of BIO, BIOES, BMES, BMEWO and BILOU does, in the letters of BIOES.
_ROLES = {"B": "B", "I": "I", "M": "I", "E": "E", "L": "E", "S": "S", "U": "S", "W": "S"}


class SpanF1(Metric, name="span_f1"):
    adds_up = "join"  # a span may cross from one window to the next
    kinds = ("classes",)
    stand_in = ("accuracy", "the labels are not tags of spans, such as BIO tags")

    def fits(self) -> bool:
        shape = self.target.shape
        nested = shape.level.parent is not None and not self.target.reads_tree
        return nested and marks_spans(self.target.labels[: shape.classes])

    def measure(self, batch: Scored) -> Sequence[Any]:
        sentences = np.searchsorted(self.target.examples.offsets[self.target.shape.level.name], batch.places, "right")
        return batch.predicted, batch.target, sentences

    def score(self, *totals: Any) -> float:
        predicted, target, sentences = totals
        return span_f1(predicted, target, np.diff(sentences, prepend=0) > 0, self.target.labels)


def marks_spans(labels: Sequence[str]) -> bool:
    roles = [_role(label) for label in labels if label != "O"]
    return all(roles) and any(label[0] in "BI" or label[1:] for label in labels if label != "O")


def span_f1(predicted: Array, target: Array, starts: Array, labels: Sequence[str]) -> float:
    """`starts` is True on each sentence's first word."""
    found, gold = _spans(predicted, starts, labels), _spans(target, starts, labels)
    _, mine, theirs = np.intersect1d(found[:, 0], gold[:, 0], assume_unique=True, return_indices=True)
    right = int((found[mine] == gold[theirs]).all(axis=1).sum())
    return 2 * right / max(1, len(found) + len(gold))


def _role(label: str) -> str | None:
    return _ROLES.get(label[:1]) if label[1:2] in ("", "-") else None


def _spans(tags: Array, starts: Array, labels: Sequence[str]) -> Array:
    """Rows of (first, last, type). As in conlleval, an I tag that continues nothing begins a span."""
    # A label that is no tag can only come from outside training. It is a span that nothing predicts.
    parts = [(role, label[2:]) if (role := _role(label)) else ("S", f" {label}") for label in labels]
    kinds = np.unique([kind for _, kind in parts], return_inverse=True)[1][tags]
    inside = np.array([label != "O" for label in labels])[tags]
    opens = np.array([role in "BS" for role, _ in parts])[tags]
    closes = np.array([role in "ES" for role, _ in parts])[tags]
    continues = inside & ~opens & ~starts
    continues[1:] &= inside[:-1] & ~closes[:-1] & (kinds[1:] == kinds[:-1])
    continues[:1] = False
    first = np.flatnonzero(inside & ~continues)
    last = np.flatnonzero(inside & ~np.append(continues[1:], False))
    return np.stack([first, last, kinds[first]], axis=1)

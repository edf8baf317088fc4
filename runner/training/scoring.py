"""For each kind of output, which metrics it gets and what they need to keep of a split."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ops.structure import UNLABELLED, UNSEEN, Array
from runner.data.examples import Examples
from runner.training import metrics
from runner.training.outputs import Output

if TYPE_CHECKING:
    from runner.training.setup import Setup


class Scorer:
    """Takes one output's predictions a batch at a time. `rows` are their places in the split."""

    names: tuple[str, ...]

    def add(self, rows: Array, predicted: Array, probabilities: Array | None, target: Array) -> None:
        raise NotImplementedError

    def scores(self, loss: float | None) -> dict[str, float]:
        """Leaves out a metric that has no labelled row to go on."""
        raise NotImplementedError


def make_scorer(output: Output, setup: Setup, examples: Examples) -> Scorer:
    field = setup.schema.fields.get(output.target)
    if field is not None and field.next_of is not None:
        return NextTokens()
    if output.node.input_shapes[-1].classes is not None:
        return Classes(output, setup, examples)
    return Flags() if output.op.name == "binary_cross_entropy" else Numbers(output)


class NextTokens(Scorer):
    """Keeps two counts, however long the text."""

    names = ("perplexity", "accuracy")

    def __init__(self) -> None:
        self.right = self.count = 0

    def add(self, rows: Array, predicted: Array, probabilities: Array | None, target: Array) -> None:
        self.right += int((predicted == target).sum())
        self.count += int((target != UNLABELLED).sum())

    def scores(self, loss: float | None) -> dict[str, float]:
        if loss is None:
            return {}
        return {"perplexity": math.exp(min(loss, 700)), "accuracy": self.right / self.count}


class Classes(Scorer):
    """Keeps the predictions in the split's order, since a span may cross from one window to the next."""

    def __init__(self, output: Output, setup: Setup, examples: Examples) -> None:
        shape, vocabulary = output.node.input_shapes[-1], setup.schema.fields[output.target].vocabulary
        known = vocabulary.entries if vocabulary else [str(index) for index in range(shape.classes or 0)]
        self.target = examples.values[output.target].astype(np.int32)
        self.labels = _number_unseen(self.target, known, examples.unseen.get(output.target))
        self.labelled = self.target != UNLABELLED
        self.predicted = np.zeros(len(self.target), np.int32)
        self.confidence = np.ones(len(self.target), np.float32)
        self.starts: Array | None = None
        self.roots: Array | None = None
        if shape.level.tree and any(node.op.name == "recursion" for node in setup.graph.needed_for([output.scores])):
            self.roots = self.labelled & (examples.parents[output.level] < 0)
        elif shape.level.parent is not None and metrics.marks_spans(known):
            self.starts = np.isin(np.arange(len(self.target)), examples.offsets[output.level])
        extra = ("root_accuracy",) if self.roots is not None else ("span_f1",) if self.starts is not None else ()
        self.names = ("accuracy", *extra, "macro_f1")

    def add(self, rows: Array, predicted: Array, probabilities: Array | None, target: Array) -> None:
        self.predicted[rows] = predicted
        if probabilities is not None:
            self.confidence[rows] = probabilities[np.arange(len(rows)), predicted]

    def scores(self, loss: float | None) -> dict[str, float]:
        if not self.labelled.any():
            return {}
        predicted, target = self.predicted[self.labelled], self.target[self.labelled]
        scores = {"accuracy": metrics.accuracy(predicted, target)}
        if self.roots is not None and self.roots.any():
            scores["root_accuracy"] = metrics.accuracy(self.predicted[self.roots], self.target[self.roots])
        if self.starts is not None:
            sentence = np.cumsum(self.starts)[self.labelled]
            scores["span_f1"] = metrics.span_f1(predicted, target, np.diff(sentence, prepend=0) > 0, self.labels)
        return scores | {"macro_f1": metrics.macro_f1(predicted, target)}

    def confusion(self) -> Array:
        return metrics.confusion(self.predicted[self.labelled], self.target[self.labelled], len(self.labels))

    def worst(self, count: int) -> list[tuple[int, Any, Any, float]]:
        """The most confident errors: row, target, prediction and its probability."""
        wrong = np.flatnonzero(self.labelled & (self.predicted != self.target))
        rows = wrong[np.argsort(-self.confidence[wrong], kind="stable")[:count]].tolist()
        return [
            (row, self.labels[self.target[row]], self.labels[self.predicted[row]], float(self.confidence[row]))
            for row in rows
        ]


class Flags(Scorer):
    """Targets of 0 or 1, in one column or many."""

    names = ("accuracy", "macro_f1")

    def __init__(self) -> None:
        self.counts: Any = 0  # for each column: labelled, right, true positives, and positives on either side

    def add(self, rows: Array, predicted: Array, probabilities: Array | None, target: Array) -> None:
        labelled = ~np.isnan(target)
        said, true = (predicted >= 0.5) & labelled, target >= 0.5
        parts = (labelled, (said == true) & labelled, said & true, said.astype(np.int64) + true)
        self.counts = self.counts + np.stack([part.sum(0) for part in parts])

    def scores(self, loss: float | None) -> dict[str, float]:
        if loss is None:
            return {}
        labelled, right, hits, either = self.counts
        f1 = 2 * hits[either > 0] / either[either > 0]
        return {"accuracy": float(right.sum() / labelled.sum()), "macro_f1": float(f1.mean()) if len(f1) else 0.0}


class Numbers(Scorer):
    """Keeps the predictions only where there is one for each row, which is where Pearson's r applies."""

    def __init__(self, output: Output) -> None:
        self.single = math.prod(output.node.input_shapes[-1].dims) == 1
        self.names = ("mse", "pearson") if self.single else ("mse",)
        self.squares, self.count = 0.0, 0
        self.kept: list[Array] = [np.empty((3, 0))]

    def add(self, rows: Array, predicted: Array, probabilities: Array | None, target: Array) -> None:
        labelled = ~np.isnan(target)
        self.squares += float(np.square(predicted[labelled] - target[labelled], dtype=np.float64).sum())
        self.count += int(labelled.sum())
        if self.single:
            self.kept.append(np.stack([rows[labelled.ravel()], target[labelled], predicted[labelled]]))

    def scores(self, loss: float | None) -> dict[str, float]:
        if not self.count:
            return {}
        _, target, predicted = np.concatenate(self.kept, axis=1)
        correlation = {"pearson": metrics.pearson(predicted, target)} if self.single else {}
        return {"mse": self.squares / self.count} | correlation

    def worst(self, count: int) -> list[tuple[int, Any, Any, float]]:
        """The largest errors: row, target, prediction and the distance between them."""
        rows, target, predicted = np.concatenate(self.kept, axis=1)
        distance = np.abs(target - predicted)
        chosen = np.argsort(-distance, kind="stable")[:count]
        return [(int(rows[at]), float(target[at]), float(predicted[at]), float(distance[at])) for at in chosen]


def _number_unseen(target: Array, known: list[str], unseen: list[str] | None) -> list[str]:
    """Gives each label that training lacked an id that no model predicts, in place, and returns all labels."""
    rows = np.flatnonzero(target == UNSEEN)
    if not len(rows):
        return known
    names, ids = np.unique(unseen or ["(unseen)"] * len(rows), return_inverse=True)
    target[rows] = len(known) + ids
    return [*known, *names.tolist()]

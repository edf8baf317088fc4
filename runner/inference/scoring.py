"""For each kind of head, which metrics it gets and what they need to keep of a split."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import UNLABELLED, UNSEEN
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference import formulas
from runner.inference.heads import Head


class Scorer:
    """Takes one output's predictions a batch at a time. `rows` are their places in the split."""

    names: tuple[str, ...]

    def add(self, rows: Array, predicted: Array, probabilities: Array | None, target: Array) -> None:
        raise NotImplementedError

    def scores(self, loss: float | None) -> dict[str, float]:
        """Leaves out a metric that has no labelled row to go on."""
        raise NotImplementedError


def make_scorer(head: Head, graph: Graph, schema: Schema, examples: Examples) -> Scorer:
    field = schema.fields.get(head.target)
    if field is not None and field.next_of is not None:
        return NextTokens()
    if head.node.input_shapes[-1].classes is not None:
        return Classes(head, graph, schema, examples)
    return Flags() if head.op.predicts(head.node.input_shapes) == "flags" else Numbers(head)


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

    def __init__(self, head: Head, graph: Graph, schema: Schema, examples: Examples) -> None:
        shape, vocabulary = head.node.input_shapes[-1], schema.fields[head.target].vocabulary
        known = vocabulary.entries if vocabulary else [str(index) for index in range(shape.classes or 0)]
        self.target = examples.values[head.target].astype(np.int32)
        self.labels = _number_unseen(self.target, known, examples.unseen.get(head.target))
        self.labelled = self.target != UNLABELLED
        self.predicted = np.zeros(len(self.target), np.int32)
        self.confidence = np.ones(len(self.target), np.float32)
        self.starts: Array | None = None
        self.roots: Array | None = None
        if shape.level.tree and any(
            node.op.reads_tree() and node.shape.level.tree for node in graph.needed_for([head.scores])
        ):
            self.roots = self.labelled & (examples.parents[head.level] < 0)
        elif shape.level.parent is not None and formulas.marks_spans(known):
            self.starts = np.isin(np.arange(len(self.target)), examples.offsets[head.level])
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
        scores = {"accuracy": formulas.accuracy(predicted, target)}
        if self.roots is not None and self.roots.any():
            scores["root_accuracy"] = formulas.accuracy(self.predicted[self.roots], self.target[self.roots])
        if self.starts is not None:
            sentence = np.cumsum(self.starts)[self.labelled]
            scores["span_f1"] = formulas.span_f1(predicted, target, np.diff(sentence, prepend=0) > 0, self.labels)
        return scores | {"macro_f1": formulas.macro_f1(predicted, target)}

    def confusion(self) -> Array:
        return formulas.confusion(self.predicted[self.labelled], self.target[self.labelled], len(self.labels))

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

    def __init__(self, head: Head) -> None:
        self.single = math.prod(head.node.input_shapes[-1].dims) == 1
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
        correlation = {"pearson": formulas.pearson(predicted, target)} if self.single else {}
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

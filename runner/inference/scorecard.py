"""One head's metrics on one split, added up a batch at a time, and what they need to know of its target's labels."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import UNLABELLED, UNSEEN
from runner.fields.base import Generated
from runner.fields.examples import Examples
from runner.fields.schema import Field, Schema
from runner.formats.columns import listing
from runner.graph.graph import Graph
from runner.inference.generation import generating_heads
from runner.inference.heads import Answers, Head
from runner.inference.metrics import METRICS
from runner.inference.metrics.base import Kind, Metric, Scored, Target
from runner.inference.reviews.forecast_review import ForecastReview
from runner.inference.reviews.review import OutputReview, Review
from runner.inference.reviews.tree_review import Forest, TreeReview

REVIEWS: dict[str, type[Review]] = {"forecasts": ForecastReview, "trees": TreeReview}
AFFIRMATIVE = {"yes", "true", "positive"}
# These mean yes only beside one that means no: `1` may stand beside `2`, and `y` beside `x`.
AFFIRMATIVE_IN_A_PAIR = {"1", "1.0", "+1", "+", "y", "t", "pos", "on", "ja", "oui", "si", "sí", "sim", "wahr", "vrai"}
NEGATIVE = {"0", "0.0", "-1", "-1.0", "-", "n", "f", "neg", "off", "nein", "nee", "non", "no", "não", "falsch", "faux"}


class Scorecard:
    """Collects a head's predictions on a split, for every metric that fits its target and for its review."""

    def __init__(self, head: Head, graph: Graph, schema: Schema, examples: Examples) -> None:
        self._name = head.target
        self.field = schema.fields[head.target]
        shape = head.node.input_shapes[-1]
        kind: Kind = head.op.predicts(head.node.input_shapes)
        are_tokens = self.field.next_of or self.field.follows == "answers"
        kind = "tokens" if are_tokens and kind != "sequences" else kind
        labels = self.field.vocabulary.entries if self.field.vocabulary else list(map(str, range(shape.classes or 0)))
        self.ids: Array | None = None
        if kind == "classes":
            self.ids, labels = _number_unseen(examples.values[head.target], labels, examples.unseen.get(head.target))
        nodes = graph.needed_for([head.scores])
        reads_tree = shape.level.tree and any(node.op.reads_tree() and node.shape.level.tree for node in nodes)
        quantiles = head.op.quantile_levels()
        self.target = Target(kind, shape, examples, labels, reads_tree, quantiles, positive=positive_class(self.field))
        candidates = (metric(self.target) for metric in METRICS.values() if kind in metric.kinds)
        self.tallies = [_Tally(metric) for metric in candidates if metric.fits()]
        self.review = REVIEWS.get(examples.review or kind, Review)(self.target)
        self.loss = [0.0, 0.0]
        # The label that is predicted for each node of a tree is kept for the pictures.
        self.node_labels = np.full_like(self.ids, UNLABELLED) if self.ids is not None and shape.level.leaves else None
        if generating_heads([head], graph, schema):
            assert isinstance(self.field, Generated)
            whole = replace(self.target, kind="sequences", units=self.field.units)
            others = (each(whole) for each in METRICS.values() if "sequences" in each.kinds and kind not in each.kinds)
            self.tallies += [_Tally(metric) for metric in others if metric.fits()]
            self.review = OutputReview(whole)

    @property
    def names(self) -> list[str]:
        return [tally.metric.name for tally in self.tallies]

    def keep_only(self, names: Collection[str]) -> None:
        self.tallies = [tally for tally in self.tallies if tally.metric.name in names]

    def weights_of(self, places: Array) -> Array | None:
        """Return the weight of each row's example, if the data has weights."""
        examples = self.target.examples
        if "weight" not in examples.keys:
            return None
        level = self.target.shape.level
        while level.parent is not None:
            places = examples.offsets[level.name].searchsorted(places, "right") - 1
            level = level.parent
        return examples.keys["weight"][places].astype(np.float64)

    def score_alone(self, name: str, rows: Scored) -> float | None:
        """Return one metric of some rows, which are not added to the card."""
        for tally in (_Tally(each.metric) for each in self.tallies if each.metric.name == name):
            tally.add(replace(rows, weights=self.weights_of(rows.places)))
            return tally.score()
        return None

    def add_loss(self, loss: tuple[float, float]) -> None:
        self.loss = [self.loss[0] + loss[0], self.loss[1] + loss[1]]

    def add(self, answers: Answers, target: Array, loss: tuple[float, float] = (0.0, 0.0)) -> None:
        """Add one batch's predictions. `target` has a row for each of them."""
        self.add_loss(loss)
        if self.node_labels is not None:
            self.node_labels[answers.places] = answers.values
        target = target if self.ids is None else self.ids[answers.places]
        keep = target != UNLABELLED if target.ndim == 1 else ~np.isnan(target).any(1)
        if not keep.any():
            return
        rows = slice(None) if keep.all() else keep
        probabilities, quantiles = (
            None if each is None else each[rows] for each in (answers.probabilities, answers.quantiles)
        )
        places = answers.places[rows]
        bounded = partial(self.target.examples.bounded, places)
        quantiles = None if quantiles is None else bounded(quantiles)
        predicted = bounded(answers.values[rows])
        as_seen = Scored(places, target[rows], predicted, probabilities, quantiles, loss, self.weights_of(places))
        as_written = self._in_file_units(as_seen) if self.target.kind == "numbers" else as_seen
        for tally in self.tallies:
            if tally.metric.target.kind != "sequences":
                tally.add(as_seen if tally.metric.units == "model" else as_written)
        if self.review.target.kind != "sequences":
            self.review.add(as_written)

    def add_outputs(self, outputs: Sequence[str]) -> None:
        """Add the texts that were generated for the whole split, after all its batches."""
        assert isinstance(self.field, Generated)
        written = self.target.examples.written[self._name]
        places = np.arange(len(outputs))
        targets = np.array([self.field.reference(written.tokens(place)) for place in places.tolist()], "O")
        scored = Scored(places, targets, np.array(outputs, "O"), loss=(self.loss[0], self.loss[1]))
        for tally in self.tallies:
            if tally.metric.target.kind == "sequences":
                tally.add(scored)
        self.review.add(scored)

    def add_parses(self, parsed: Examples, others: Iterable["Scorecard"]) -> None:
        """Add the model's parses of the whole split. One of the `others`, scored on them, may label their nodes."""
        level = self.target.shape.level
        gold, own = (each.parents[level.name] for each in (self.target.examples, parsed))
        trees = [np.fromiter(np.split(each, parsed.offsets[level.name][1:-1]), "O") for each in (gold, own)]
        for tally in self.tallies:
            tally.add(Scored(np.arange(parsed.count), trees[0], trees[1], loss=(self.loss[0], self.loss[1])))
        labeller = next(
            (card for card in others if card.node_labels is not None and card.target.shape.level == level), self
        )
        assert isinstance(self.review, TreeReview)
        self.review.compare(Forest(own, labeller.node_labels), Forest(gold, labeller.ids), labeller.target.labels)

    def scores(self) -> dict[str, float]:
        """Return each metric's score, unless it has no labelled row to go on."""
        scores = {tally.metric.name: tally.score() for tally in self.tallies}
        return {name: float(score) for name, score in scores.items() if score is not None}

    def _in_file_units(self, batch: Scored) -> Scored:
        restore = partial(self.target.examples.in_file_units, self.field, batch.places)
        quantiles = None if batch.quantiles is None else restore(batch.quantiles)
        return replace(batch, target=restore(batch.target), predicted=restore(batch.predicted), quantiles=quantiles)


class _Tally:
    """One metric's measurements so far."""

    def __init__(self, metric: Metric) -> None:
        self.metric = metric
        self.parts: list[Sequence[Any]] = []

    def add(self, batch: Scored) -> None:
        measured = self.metric.measure(batch)
        if self.metric.adds_up == "join":
            self.parts.append([batch.places, *measured])
        else:
            self.parts = [[sum(each) for each in zip(measured, *self.parts, strict=True)]]

    def score(self) -> float | None:
        if not self.parts:
            return None
        if self.metric.adds_up == "sum":
            return self.metric.score(*self.parts[0])
        places, *joined = map(np.concatenate, zip(*self.parts, strict=True))
        order = np.argsort(places)
        return self.metric.score(*(each[order] for each in joined))


def _number_unseen(ids: Array, known: list[str], unseen: list[str] | None) -> tuple[Array, list[str]]:
    """Give each label that training lacked an id that no model predicts. Return the ids, and all the labels."""
    rows = np.flatnonzero(ids == UNSEEN)
    if not len(rows):
        return ids, known
    names, numbers = np.unique(unseen or ["(unseen)"] * len(rows), return_inverse=True)
    ids = ids.astype(np.int32)
    ids[rows] = len(known) + numbers
    return ids, [*known, *names.tolist()]


def positive_class(field: Field) -> int:
    """Return the id of the positive one of two classes: the one that means yes, or else the rarer in training."""
    if field.vocabulary is None or len(field.vocabulary) != 2:
        return 1
    labels = [label.casefold() for label in field.vocabulary.entries]
    for index in (1, 0):
        if labels[index] in AFFIRMATIVE or (labels[index] in AFFIRMATIVE_IN_A_PAIR and labels[1 - index] in NEGATIVE):
            return index
    return 0 if field.counts and field.counts[0] < field.counts[1] else 1


def require_known_labels(heads: Sequence[Head], schema: Schema, examples: Examples, split: str) -> None:
    """Refuse a split whose labels are all new to the model, since it can neither train it nor score it."""
    for name in (head.target for head in heads):
        unseen = examples.unseen.get(name)
        vocabulary = schema.fields[name].vocabulary
        if unseen and vocabulary and not (examples.values[name] >= 0).any():
            advice = (
                "Train a new model, or cut this one and add an output."
                if split == "train"
                else (f"Spell them as in training, or list those that mean no label in data.fields.{name}.missing.")
            )
            raise InputError(
                f"{examples.source or 'the data'}: no {name!r} of the {split} split is one that the model knows. "
                f"The split has {listing(dict.fromkeys(unseen))}; the model has {listing(vocabulary.entries)}. {advice}"
            )

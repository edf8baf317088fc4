"""Fits what training leaves open to the validation rows: a `calibration` node's scales, and a loss's threshold."""

import math
from collections.abc import Callable

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import Context
from ops.layers.calibration import SCALES, Calibration
from ops.layers.cross_entropy import THRESHOLD
from ops.network.network import Network
from ops.network.node import Node
from ops.plan.structure import Layout
from runner.base.console import warn
from runner.batching import Batcher
from runner.graph.ensemble import member_graph, prefixes
from runner.inference.evaluation import Evaluator, Scorer
from runner.inference.heads import Head, heads_of
from runner.inference.metrics import metric_named
from runner.inference.metrics.base import Scored
from runner.inference.scorecard import Scorecard

MOST_EXAMPLES = 4096  # which settle a few scales well enough
FINEST_STEP = 1 / 32  # of a scale's logarithm
THRESHOLDS_TRIED = 100


class Calibrator:
    """Changes the weights of the model that an evaluator scores. All members of an ensemble get the same values."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        graph = member_graph(evaluator.graph)
        heads = heads_of(graph)
        self._thresholded = [head for head in heads if THRESHOLD in head.node.parameters and not head.node.frozen]
        self._scaled: list[tuple[Head, Node, list[Scorer]]] = []
        for node in graph.nodes.values():
            if not isinstance(node.op, Calibration) or node.frozen:
                continue
            head = next((head for head in heads if head.node.sources == (node.path,)), None)
            if head is None or head.level != node.shape.level.name:
                warn(f"node {node.path!r} is not calibrated, since no loss takes it as its scores for the same rows.")
            elif len(node.inputs) > 1 or not _predicts_numbers(head):  # numbers have no confidence to adjust
                nodes = graph.needed_for([head.node.path])
                scorers = [
                    Scorer(
                        Network(nodes, weights, evaluator.network.compute._replace(threads=1), keep=node.inputs),
                        Batcher(evaluator.batching, evaluator.splits["valid"], nodes, training=False, subset=numbers),
                    )
                    for weights, numbers in evaluator.held_out("valid", MOST_EXAMPLES)
                ]
                self._scaled.append((head, node, scorers))

    @property
    def weight_names(self) -> list[str]:
        """Those that it sets."""
        scales = [name for _, node, _ in self._scaled for name in self._names(node, SCALES)]
        return scales + [name for head in self._thresholded for name in self._names(head.node, THRESHOLD)]

    def fit(self, monitor: str, agree: Callable[[Array], Array]) -> None:
        """Calibrate for the present weights. `agree` gives every rank the first one's values."""
        weights = self._evaluator.network.weights
        for head, node, scorers in self._scaled:
            scales = agree(_best_scales(head, node, scorers))
            weights.assign(dict.fromkeys(self._names(node, SCALES), scales))
        for head in self._thresholded:
            threshold = agree(np.array([self._best_threshold(head, monitor)], np.float32))
            weights.assign(dict.fromkeys(self._names(head.node, THRESHOLD), threshold))

    def _names(self, node: Node, parameter: str) -> list[str]:
        names = (prefix + node.weight_name(parameter) for prefix in {"", *prefixes(self._evaluator.graph)})
        return sorted(name for name in names if name in self._evaluator.network.weights)

    def _best_threshold(self, head: Head, monitor: str) -> float:
        """Return the probability of the second class, above which predicting it gives the best monitored score."""
        evaluator = self._evaluator
        kind = metric_named(monitor)
        owner = monitor.rpartition("/")[0] or evaluator.heads[0].node.path
        if not kind.reads_predictions or "classes" not in kind.kinds or owner != head.node.path:
            return 0.5
        card = Scorecard(head, evaluator.graph, evaluator.schema, evaluator.splits["valid"])
        scores, target = evaluator.raw_scores("valid", head)
        places = np.flatnonzero(target >= 0)
        if not len(places) or not np.isfinite(scores).all():
            return 0.5
        probabilities = head.op.predict(scores[places], {}, Context(head.node.input_shapes, {}))[1]
        assert probabilities is not None

        def merit(threshold: float) -> float:
            predicted = (probabilities[:, 1] > threshold).astype(np.int64)
            score = card.score_alone(kind.name, Scored(places, target[places], predicted, probabilities))
            return -math.inf if score is None else score if kind.higher_is_better else -score

        # Ties go to the threshold that is nearest to a half.
        return max(sorted([0.5, *_midpoints(probabilities[:, 1])], key=lambda each: abs(each - 0.5)), key=merit)


def _predicts_numbers(head: Head) -> bool:
    return head.op.predicts(head.node.input_shapes) == "numbers"


def _midpoints(probabilities: Array) -> list[float]:
    """Return thresholds between neighbouring rows, closer together at the ends, where a rare class lies."""
    distinct = np.unique(probabilities).astype(np.float64)
    between = (distinct[1:] + distinct[:-1]) / 2
    quantiles = (1 - np.cos(np.linspace(0, np.pi, THRESHOLDS_TRIED))) / 2
    return np.unique(np.quantile(between, quantiles, method="nearest")).tolist() if len(between) else []


def _best_scales(head: Head, node: Node, scorers: list[Scorer]) -> Array:
    """Return the scales with the least loss. A prior keeps them finite when a few rows are all predicted rightly."""
    parts = []
    for scorer in scorers:
        for batch in scorer.batches():
            scorer.network.forward(batch)
            real = batch.layouts[head.level].real
            values = [scorer.network.value(path)[real] for path in (*node.inputs, head.target)]
            row_weights = (
                np.ones(len(values[0])) if batch.weights is None else batch.row_weights(node.shape.level)[real]
            )
            parts.append([*values, row_weights])
    *inputs, target, row_weights = map(np.concatenate, zip(*parts, strict=True))
    rivals = np.stack(inputs, -1)
    count = head.op.row_counts(target) @ row_weights
    rows = np.count_nonzero(head.op.row_counts(target))
    own = {name: scorers[0].network.weights[head.node.weight_name(name)].get() for name in head.node.parameters}
    context = Context(head.node.input_shapes, {head.level: Layout.packed(np.array([len(target)]))})
    usual = np.full(len(inputs), 1 / len(inputs), np.float32)

    def cost(logarithms: Array) -> float:
        """In nats, with a standard normal prior."""
        losses = head.op.reference([rivals @ (usual * np.exp(logarithms)), target], own, context)
        mean = losses.sum(1) @ row_weights / count
        return rows * (np.log(mean) / 2 if _predicts_numbers(head) else mean) + logarithms @ logarithms / 2

    with np.errstate(all="ignore"):  # scores that are not finite are reported by the validation that follows
        return usual * np.exp(_minimise(cost, len(inputs)))


def _minimise(cost: Callable[[Array], float], size: int) -> Array:
    """Search from zero along each axis in turn, with ever smaller steps."""
    point = np.zeros(size, np.float32)
    least = cost(point)
    step = 0.5
    while step >= FINEST_STEP:
        before = least
        for move in (*np.eye(size, dtype=np.float32), *-np.eye(size, dtype=np.float32)):
            while (tried := cost(point + step * move)) < least:
                least = tried
                point = point + step * move
        if size == 1 or not least < before:
            step /= 2
    return point

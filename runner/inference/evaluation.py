"""Scores a model on one split."""

import math
from dataclasses import dataclass, replace

from ops.base.errors import RunError
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import Batch
from runner.base.console import warn
from runner.base.interrupts import StopRequest
from runner.batching import Batcher, BatchingConfig
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.heads import Head, heads_of, mean_losses
from runner.inference.scoring import NextTokens, Scorer, make_scorer

LONGEST_WINDOW = 64  # with no gradient to pass back, a longer one gives the same scores for more memory


@dataclass
class Evaluation:
    split: str
    metrics: dict[str, float]
    scorers: dict[str, Scorer]  # by loss node
    broken: Batch | None  # the first batch whose loss was not finite

    def checked_metrics(self) -> dict[str, float]:
        if self.broken:
            raise RunError(f"the loss on the {self.split} split is not finite. Find the node with task=isolate.")
        if not self.metrics:
            warn(f"the {self.split} split has no labels, so it has no scores.")
        return self.metrics


class Evaluator:
    """Has a network of its own on the model's weights, so that training's carried state is left alone."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        splits: dict[str, Examples],
        batching: BatchingConfig,
        threads: int,
    ) -> None:
        self.graph, self.schema, self.splits = graph, schema, splits
        self.heads = heads_of(graph)
        nodes = graph.needed_for([head.node.path for head in self.heads])
        self.network = Network(nodes, weights, threads=threads)
        batching = replace(batching, steps=min(batching.steps, LONGEST_WINDOW))
        # Made now, so that a fault in the test split is found before training rather than after it.
        self.batchers = {
            split: Batcher(batching, examples, nodes, training=False) for split, examples in splits.items()
        }

    def metric_names(self, split: str) -> list[str]:
        """What `trainer.monitor` may be."""
        own = {path: ("loss", *scorer.names) for path, scorer in self._scorers(split).items()}
        names = [name for names in own.values() for name in names]
        if len(own) > 1:
            names += [f"{path}/{name}" for path, names in own.items() for name in names]
        return list(dict.fromkeys(names))

    def evaluate(self, split: str, stop: StopRequest | None = None) -> Evaluation:
        scorers, broken = self._scorers(split), None
        sums = {path: [0.0, 0.0] for path in scorers}
        self.network.prepare(self.batchers[split].largest())
        self.network.reset_state()
        for batch in self.batchers[split].epoch(0):
            if stop:
                stop.check()
            self.network.forward(batch)
            for path, (total, count) in self.network.losses().items():
                sums[path][0] += float(total)
                sums[path][1] += float(count)
                if broken is None and not math.isfinite(total):
                    broken = batch
            if broken:
                return Evaluation(split, {}, scorers, broken)
            for head in self.heads:
                self._score_batch(head, scorers[head.node.path], batch)
        self.network.release()
        metrics = mean_losses(self.heads, sums, split)
        for path, scorer in scorers.items():
            total, count = sums[path]
            for name, score in scorer.scores(total / count if count else None).items():
                metrics.setdefault(f"{split}/{name}", score)
                if len(scorers) > 1:
                    metrics[f"{split}/{path}/{name}"] = score
        return Evaluation(split, metrics, scorers, None)

    def _score_batch(self, head: Head, scorer: Scorer, batch: Batch) -> None:
        if isinstance(scorer, NextTokens) and head.op.independent_classes:
            predicted, probabilities = head.likeliest(self.network, batch), None
        else:
            predicted, probabilities = head.predict(self.network, self.network.weights, batch)
        target = self.network.value(head.target)[batch.layouts[head.level].real]
        scorer.add(batch.origins[head.level], predicted, probabilities, target)

    def _scorers(self, split: str) -> dict[str, Scorer]:
        return {head.node.path: make_scorer(head, self.graph, self.schema, self.splits[split]) for head in self.heads}

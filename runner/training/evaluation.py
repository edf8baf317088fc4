"""Scores a model on one split."""

import math
from dataclasses import dataclass, replace

from ops.errors import InputError, RunError
from ops.network import Network
from ops.structure import Batch
from runner.batching import Batcher, BatchingConfig
from runner.data.examples import Examples
from runner.training.console import warn
from runner.training.outputs import Output, mean_losses
from runner.training.scoring import NextTokens, Scorer, make_scorer
from runner.training.setup import Setup
from runner.training.signals import StopRequest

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

    def __init__(self, setup: Setup, splits: dict[str, Examples], batching: BatchingConfig, threads: int) -> None:
        self.setup, self.splits = setup, splits
        self.outputs = outputs_of(setup)
        nodes = setup.graph.needed_for([output.node.path for output in self.outputs])
        self.network = Network(nodes, setup.weights, threads=threads)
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
            for output in self.outputs:
                self._score_batch(output, scorers[output.node.path], batch)
        self.network.release()
        metrics = mean_losses(self.outputs, sums, split)
        for path, scorer in scorers.items():
            total, count = sums[path]
            for name, score in scorer.scores(total / count if count else None).items():
                metrics.setdefault(f"{split}/{name}", score)
                if len(scorers) > 1:
                    metrics[f"{split}/{path}/{name}"] = score
        return Evaluation(split, metrics, scorers, None)

    def _score_batch(self, output: Output, scorer: Scorer, batch: Batch) -> None:
        if isinstance(scorer, NextTokens) and output.op.name == "cross_entropy":
            predicted, probabilities = output.likeliest(self.network, batch), None
        else:
            predicted, probabilities = output.predict(self.network, self.setup.weights, batch)
        target = self.network.value(output.target)[batch.layouts[output.level].real]
        scorer.add(batch.origins[output.level], predicted, probabilities, target)

    def _scorers(self, split: str) -> dict[str, Scorer]:
        return {output.node.path: make_scorer(output, self.setup, self.splits[split]) for output in self.outputs}


def outputs_of(setup: Setup) -> list[Output]:
    if not setup.graph.losses:
        raise InputError(
            "the model has no loss, so it has nothing to learn or predict. "
            "Add a node such as `loss: {op: cross_entropy, input: NODE, target: FIELD}`.",
            "model.nodes",
        )
    return [Output(node) for node in setup.graph.losses]

"""Scores a model on one split."""

import math
from dataclasses import dataclass

from ops.base.errors import InputError, RunError, suggest
from ops.base.ranks import ALONE, Ranks
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch
from runner.base.console import warn
from runner.base.interrupts import StopRequest
from runner.batching import Batcher, BatchingConfig
from runner.data.series.windows import SeriesWindows
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.baselines import baseline_scores
from runner.inference.findings import Finding, joined
from runner.inference.heads import heads_of, mean_losses
from runner.inference.labels import require_known_labels
from runner.inference.metrics import metric_named
from runner.inference.review import Review
from runner.inference.scorecard import Scorecard
from runner.inference.search.config import SearchConfig
from runner.inference.transcribing import Transcriber, transcribed


@dataclass
class Evaluation:
    split: str
    metrics: dict[str, float]
    reviews: dict[str, Review]  # by loss node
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
        bfloat16: bool,
        search: SearchConfig,
    ) -> None:
        self.graph, self.schema, self.splits = graph, schema, splits
        self.heads = heads_of(graph)
        nodes = graph.needed_for([head.node.path for head in self.heads])
        self.network = Network(
            nodes, weights, threads=threads, keep=[head.scores for head in self.heads], bfloat16=bfloat16
        )
        self._transcribers = {
            head.node.path: Transcriber(head, graph, weights, schema, batching, search, threads, bfloat16)
            for head in transcribed(self.heads, graph, schema)
        }
        self._baselines: dict[str, dict[str, float]] = {}
        for split, examples in splits.items():
            require_known_labels(self.heads, schema, examples, split)
        # Made now, so that a fault in the test split is found before training rather than after it.
        self.batchers = {
            split: Batcher(batching, examples, nodes, training=False) for split, examples in splits.items()
        }

    def monitorable(self, monitor: str, split: str) -> str:
        """`monitor` if the split has that metric, or else its stand-in."""
        cards = self._scorecards(split)
        names = [name for card in cards.values() for name in card.names]
        if len(cards) > 1:
            names += [f"{path}/{name}" for path, card in cards.items() for name in card.names]
        if monitor not in names and any(card.target.kind in metric_named(monitor).kinds for card in cards.values()):
            monitor = stand_in(monitor, names)
        if monitor not in names and self._transcribers and (extra := metric_named(monitor).extra):
            raise InputError(f"{monitor} needs more packages: pip install 'treadle[{extra}]'.", "trainer.monitor")
        if monitor not in names:
            problem = f"this model has no metric {monitor!r} for trainer.monitor."
            raise InputError(problem + suggest(monitor, set(names)), "trainer.monitor")
        return monitor

    def evaluate(self, split: str, stop: StopRequest | None = None, ranks: Ranks = ALONE) -> Evaluation:
        """Each rank runs its share of each batch, and all get the same scores."""
        cards, network, batcher = self._scorecards(split), self.network, self.batchers[split]
        network.prepare(batcher.largest(ranks))
        network.reset_state()
        for index, batch in enumerate(batcher.epoch(0, ranks=ranks)):
            if stop:
                stop.check()
            found = joined(self._findings(batch, cards), ranks)
            if not all(math.isfinite(each.loss[0]) for each in found.values()):
                return Evaluation(split, {}, {}, next(batcher.epoch(0, index)))
            for path, (loss, answers, target) in found.items():
                if answers is None or target is None:
                    cards[path].add_loss(loss)
                else:
                    cards[path].add(answers, target, loss)
        network.release()
        for path, transcriber in self._transcribers.items():
            cards[path].add_outputs([best.text for best, *_ in transcriber.transcribe(self.splits[split], stop, ranks)])
            transcriber.release()
        metrics = mean_losses(self.heads, {path: card.loss for path, card in cards.items()}, split)
        for path, card in cards.items():
            for name, score in card.scores().items():
                metrics.setdefault(f"{split}/{name}", score)
                if len(cards) > 1:
                    metrics[f"{split}/{path}/{name}"] = score
        if isinstance(windows := self.splits[split], SeriesWindows):
            if split not in self._baselines:
                self._baselines[split] = baseline_scores(self.heads[0], self.graph, self.schema, windows)
            metrics |= {f"{split}/{name}": score for name, score in self._baselines[split].items()}
        metrics = ranks.gather(metrics)[0]  # what follows from them must not hang on a machine's rounding
        return Evaluation(split, metrics, {path: card.review for path, card in cards.items()}, None)

    def _findings(self, batch: Batch, cards: dict[str, Scorecard]) -> dict[str, Finding]:
        if not batch.layouts[EXAMPLE.name].rows:  # a batch may have fewer examples than there are ranks
            return dict.fromkeys(cards, Finding((0.0, 0.0)))
        (network := self.network).forward(batch)
        losses = network.losses()
        found = {path: Finding(losses[path]) for path in cards}
        for head in self.heads if all(math.isfinite(total) for total, _ in losses.values()) else ():
            if (kind := cards[path := head.node.path].target.kind) != "sequences":
                answers = head.answer(network, batch, kind != "tokens" or not head.op.is_likelihood())
                found[path] = Finding(losses[path], answers, network.value(head.target)[batch.layouts[head.level].real])
        return found

    def _scorecards(self, split: str) -> dict[str, Scorecard]:
        return {head.node.path: Scorecard(head, self.graph, self.schema, self.splits[split]) for head in self.heads}


def stand_in(monitor: str, names: list[str]) -> str:
    """The metric among `names` that takes the place of one that the data doesn't allow, or else the same one."""
    metric = metric_named(monitor)
    if metric.stand_in and (other := monitor.removesuffix(metric.name) + metric.stand_in[0]) in names:
        warn(f"there is no {monitor}, as {metric.stand_in[1]}, so {other} picks the best weights.")
        return other
    return monitor

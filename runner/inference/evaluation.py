"""Scores a model on one split."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, RunError, suggest
from ops.base.ranks import ALONE, Ranks
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch
from runner.base.console import warn
from runner.base.process.interrupts import StopRequest
from runner.batching import Batcher, BatchingConfig
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.ensemble import member_graph, member_weights
from runner.graph.graph import Graph
from runner.inference.baselines import baseline_scores
from runner.inference.generation import SequenceGenerator, generating_heads
from runner.inference.heads import Answers, Head, heads_of, mean_losses
from runner.inference.metrics import metric_named
from runner.inference.metrics.loss import MeanLoss
from runner.inference.metrics.ranking import RECALLS
from runner.inference.parsing import Parser, parsing_nodes, trees_read
from runner.inference.retrieval import Retrieval, matching_loss
from runner.inference.reviews.review import Review
from runner.inference.scorecard import Scorecard, require_known_labels
from runner.inference.search.config import SearchConfig

GOLD = "gold_parses/"  # starts the name of a score on gold trees, where the model could have used its own
SMALL = 1 << 20  # numbers in a model's weights, and in a split, up to which plans and batches are kept for next time
TALLIED_AT_ONCE = 1 << 15  # numbers


class BatchOutcome(NamedTuple):
    """A head's loss and predictions on one batch."""

    loss: tuple[float, float]  # its sum, and what that is divided by
    answers: Answers | None = None
    target: Array | None = None  # a row for each answer

    @property
    def size(self) -> int:
        """About how many numbers it holds."""
        if self.answers is None:
            return 1
        return int((self.answers.values if self.answers.probabilities is None else self.answers.probabilities).size)


def concatenate_outcomes(outcomes: list[BatchOutcome]) -> BatchOutcome:
    """Return the outcome that one batch holding them all would have."""
    return outcomes[0] if len(outcomes) == 1 else _join([_arrays(each) for each in outcomes])


def gather_outcomes(own: dict[str, BatchOutcome], ranks: Ranks) -> dict[str, BatchOutcome]:
    """Gather every rank's outcomes into those of the whole batch, so that no metric needs to know about ranks."""
    if ranks.count == 1:
        return own
    return {path: _join(ranks.gather_arrays(_arrays(outcome))) for path, outcome in own.items()}


def _arrays(outcome: BatchOutcome) -> dict[str, Array]:
    parts = {"loss": np.array([outcome.loss]), "target": outcome.target}
    parts |= vars(outcome.answers) if outcome.answers else {}
    return {name: values for name, values in parts.items() if values is not None}


def _join(shards: list[dict[str, Array]]) -> BatchOutcome:
    names = {name for shard in shards for name in shard}
    whole = {name: np.concatenate([shard[name] for shard in shards if name in shard]) for name in names}
    total, count = whole.pop("loss").sum(0).tolist()
    target = whole.pop("target", None)
    return BatchOutcome((total, count), Answers(**whole) if whole else None, target)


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


class Scorer:
    """A network, with the rows of a split that it scores."""

    def __init__(self, network: Network, batcher: Batcher) -> None:
        self.network = network
        self.batcher = batcher
        self._keeps_plan = sum(weight.data.size for weight in network.weights.values()) <= SMALL
        self._batches: list[Batch] | None = None
        self._ranks = ALONE

    def batches(self, ranks: Ranks = ALONE) -> Iterator[Batch]:
        """Yield this rank's shard of each batch, with the network ready for it."""
        self.network.reset_state()
        if self._batches is not None and ranks is self._ranks:
            yield from self._batches
            return
        self.network.prepare(self.batcher.largest(ranks))
        kept = []
        size = 0
        for batch in self.batcher.epoch(0, ranks=ranks):
            size += sum(values.size for values in batch.values.values())
            if size <= SMALL:
                kept.append(batch)
            yield batch
        if self._keeps_plan and size <= SMALL and not self.batcher.strategy.cuts_sequences:
            self._batches = kept
            self._ranks = ranks
        else:
            self.network.release()


class Evaluator:
    """Has a network of its own on the model's weights, so that training's carried state is left alone."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        splits: dict[str, Examples],
        batching: BatchingConfig,
        compute: Compute,
        search: SearchConfig,
    ) -> None:
        self.graph = graph
        self.schema = schema
        self.splits = splits
        self.batching = batching
        self.heads = heads_of(graph)
        nodes = self._nodes_of(graph)
        self._matching = matching_loss(graph)
        self._kept = [*(head.scores for head in self.heads), *(self._matching.inputs if self._matching else ())]
        self.network = Network(nodes, weights, compute, keep=self._kept)
        self._generators = {
            head.node.path: SequenceGenerator(head, graph, weights, schema, batching, search, compute)
            for head in generating_heads(self.heads, graph, schema)
        }
        scores = [head.scores for head in self.heads]
        self._parser = Parser(graph, weights, schema, batching, search.parses, compute, scores)
        parsable = parsing_nodes(graph).keys()
        self._on_parses = {
            head.node.path
            for head in self.heads
            if parsable & trees_read(graph, head.scores) and not head.predicts_trees
        }
        self._baselines: dict[str, dict[str, float]] = {}
        self._folds: dict[str, Array] = {}
        for split, examples in splits.items():
            require_known_labels(self.heads, schema, examples, split)
        # Made now, so that a fault in the test split is found before training rather than after it.
        self.batchers = {
            split: Batcher(batching, examples, nodes, training=False) for split, examples in splits.items()
        }
        # By split: the model, or under `score_out_of_fold` each member with its fold. Every row is in one of them.
        self.scorers = {split: [Scorer(self.network, batcher)] for split, batcher in self.batchers.items()}

    def _nodes_of(self, graph: Graph) -> list[Node]:
        """Return the nodes to run. Noise that only losses read is drawn: at its mean, a denoiser has nothing to do."""
        scores = [head.scores for head in self.heads]
        matching = matching_loss(graph)
        predicting = {node.path for node in graph.needed_for([*scores, *(matching.inputs if matching else ())])}
        return [
            node if node.path in predicting or node.eval_mode else replace(node, draws_noise=True)
            for node in graph.needed_for([*(loss.path for loss in graph.losses), *scores])
        ]

    def score_out_of_fold(self, split: str, folds: Array) -> None:
        """Have each example of a split scored by the member of the ensemble that `folds` names for it."""
        self._folds[split] = folds
        whole = self.network
        nodes = self._nodes_of(member_graph(self.graph))
        config = self.batchers[split].config
        self.scorers[split] = [
            Scorer(
                Network(nodes, weights, whole.compute._replace(threads=1), keep=self._kept),
                Batcher(config, self.splits[split], nodes, training=False, subset=np.flatnonzero(folds == index)),
            )
            for index, weights in enumerate(member_weights(self.graph, whole.weights))
        ]

    def held_out(self, split: str, most: int) -> list[tuple[Weights, Array]]:
        """Return each member's weights, with the numbers of examples that it never trains on: about `most` in all."""
        members = member_weights(self.graph, self.network.weights)
        order = np.random.default_rng(0).permutation(self.splits[split].count)
        folds = self._folds.get(split)
        each = math.ceil(most / len(members))
        return [
            (
                weights,
                np.sort((np.roll(order, -index * each) if folds is None else order[folds[order] == index])[:each]),
            )
            for index, weights in enumerate(members)
        ]

    def raw_scores(self, split: str, head: Head) -> tuple[Array, Array]:
        """Return what a loss reads, and its target, for each real row of a split in order. It is out of fold."""
        parts = []
        for scorer in self.scorers[split]:
            for batch in scorer.batches():
                scorer.network.forward(batch)
                real = batch.layouts[head.level].real
                values = (scorer.network.value(path)[real] for path in (head.scores, head.target))
                parts.append((batch.origins[head.level], *values))
        places, scores, targets = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(places)
        return scores[order], targets[order]

    def monitorable(self, monitor: str, split: str) -> str:
        """`monitor` if the split has that metric, or else its stand-in."""
        cards = self._scorecards(self.splits[split])
        names = [name for name, *_ in self._reported(cards)]
        names += ["loss", *(f"{loss.path}/loss" for loss in self.graph.losses if len(self.graph.losses) > 1)]
        names += [metric.name for metric in RECALLS if self._matching]
        kinds = {card.target.kind for card in cards.values()}
        if monitor == "accuracy" and kinds == {"numbers"}:  # an experiment for labels was given scores
            monitor = stand_in(monitor, names)
        if monitor not in names and kinds.intersection(metric_named(monitor).kinds):
            on_gold = GOLD + monitor if GOLD + monitor in names else stand_in(GOLD + monitor, names)
            monitor = on_gold if on_gold in names else stand_in(monitor, names)
        if monitor not in names and self._generators and (extra := metric_named(monitor).extra):
            problem = f"{monitor} needs more packages. In the clone: pip install '.[{extra}]'."
            raise InputError(problem, "trainer.monitor")
        if monitor not in names:
            problem = f"this model has no metric {monitor!r} for trainer.monitor."
            raise InputError(problem + suggest(monitor, set(names)), "trainer.monitor")
        return monitor

    def evaluate(self, split: str, stop: StopRequest | None = None, ranks: Ranks = ALONE) -> Evaluation:
        """Each rank runs its shard of each batch, and all get the same scores."""
        cards = own = self._scorecards(self.splits[split])
        sums = {loss.path: [0.0, 0.0] for loss in self.graph.losses if loss.path not in cards}
        retrieval = Retrieval(self.graph, self._matching, self.splits[split]) if self._matching else None
        if broken := self._score(self.scorers[split], cards, stop, ranks, sums, retrieval):
            return Evaluation(split, {}, {}, broken)
        reviews = {path: card.review for path, card in cards.items()}
        if parsed_levels := self._parser.levels:
            parsed = self._parser.parse(self.splits[split], stop, ranks)
            self._parser.release()
            own = self._scorecards(parsed)
            batcher = Batcher(self.batchers[split].config, parsed, self.network.nodes.values(), training=False)
            if self._on_parses and (broken := self._score([Scorer(self.network, batcher)], own, stop, ranks)):
                return Evaluation(split, {}, {}, broken)
            for head in self.heads:
                if head.level not in parsed_levels and head.node.path in self._on_parses:
                    reviews[head.node.path] = own[head.node.path].review
                elif head.level in parsed_levels and head.predicts_trees:
                    cards[head.node.path].add_parses(parsed, own.values())
        metrics = mean_losses(
            list(map(Head, self.graph.losses)), {path: card.loss for path, card in cards.items()} | sums, split
        )
        scores = {card: card.scores() for card in {*cards.values(), *own.values()}}
        for name, path, metric, on_own in self._reported(cards):
            if (score := scores[(own if on_own else cards)[path]].get(metric)) is not None:
                metrics.setdefault(f"{split}/{name}", score)
        if retrieval:
            metrics |= {f"{split}/{name}": score for name, score in retrieval.scores().items()}
        if metrics:
            metrics |= {f"{split}/{name}": score for name, score in self._baseline_scores(split).items()}
        if len(cards) > 1 or any(total for total, _ in sums.values()):  # the model's loss is then a sum of several
            metrics.pop(f"{split}/baseline/loss", None)
        metrics = ranks.gather(metrics)[0]  # what follows from them must not hang on a machine's rounding
        return Evaluation(split, metrics, reviews, None)

    def _baseline_scores(self, split: str) -> dict[str, float]:
        """Return what the first head would score with no model, by `BASELINE/METRIC`."""
        if not self.heads:
            return {}
        if split not in self._baselines:
            head = self.heads[0]
            examples = self.splits[split]
            scores = baseline_scores(head, examples, lambda: Scorecard(head, self.graph, self.schema, examples))
            self._baselines[split] = scores
        return self._baselines[split]

    def _score(
        self,
        scorers: list[Scorer],
        cards: dict[str, Scorecard],
        stop: StopRequest | None,
        ranks: Ranks,
        sums: dict[str, list[float]] | None = None,
        retrieval: Retrieval | None = None,
    ) -> Batch | None:
        """Fill the cards, and the `sums` of the losses that have none, or return a batch whose loss is not finite."""
        if any(node.op.attends_batch for node in self.network.nodes.values()):
            ranks = ALONE  # each needs the whole of every batch
        pending: list[dict[str, BatchOutcome]] = []  # metrics cost less for many rows at once
        size = 0
        for scorer in scorers:
            for index, batch in enumerate(scorer.batches(ranks)):
                if stop:
                    stop.check()
                found = gather_outcomes(self._findings(scorer.network, batch, index, cards), ranks)
                if not all(math.isfinite(each.loss[0]) for each in found.values()):
                    return next(scorer.batcher.epoch(0, index))
                for path, total in (sums or {}).items():
                    total[:] = np.add(total, found[path].loss).tolist()
                if retrieval:
                    retrieval.add(scorer.network, batch)
                pending.append(found)
                size += sum(each.size for each in found.values())
                if size > TALLIED_AT_ONCE:
                    _tally(pending, cards)
                    pending = []
                    size = 0
        _tally(pending, cards)
        examples = scorers[0].batcher.examples
        for path, generator in self._generators.items():
            cards[path].add_outputs([best.text for best, *_ in generator.generate(examples, stop, ranks)])
            generator.release()
        return None

    def _findings(
        self, network: Network, batch: Batch, index: int, cards: dict[str, Scorecard]
    ) -> dict[str, BatchOutcome]:
        if not batch.layouts[EXAMPLE.name].rows:  # a batch may have fewer examples than there are ranks
            return {loss.path: BatchOutcome((0.0, 0.0)) for loss in self.graph.losses}
        network.forward(batch, step=index)  # each batch has its own noise, which is the same in every evaluation
        losses = network.losses()
        found = {loss.path: BatchOutcome(losses[loss.path]) for loss in self.graph.losses}
        for head in self.heads if all(math.isfinite(total) for total, _ in losses.values()) else ():
            if (kind := cards[path := head.node.path].target.kind) not in ("sequences", "trees"):
                answers = head.answer(network, batch, kind != "tokens" or not head.op.is_likelihood())
                found[path] = BatchOutcome(
                    losses[path], answers, network.value(head.target)[batch.layouts[head.level].real]
                )
        return found

    def _reported(self, cards: dict[str, Scorecard]) -> Iterator[tuple[str, str, str, bool]]:
        """Each score's name, its loss node and metric, and whether it is on own parses. The first of a name counts."""
        for head in self.heads:
            path = head.node.path
            parsed = head.level in self._parser.levels
            alike = sum(other.predicts_trees == head.predicts_trees for other in self.heads)
            for metric in cards[path].names:
                is_loss = metric_named(metric) is MeanLoss  # which is the objective, so it is on gold trees
                names = [metric, *([f"{path}/{metric}"] if (len(cards) if is_loss else alike) > 1 else [])]
                if is_loss or path not in self._on_parses:
                    if is_loss or parsed or not head.predicts_trees:
                        yield from ((name, path, metric, False) for name in names)
                    continue
                # Only the root of an own parse is sure to be a node of the gold tree, and so to have a label.
                if self._parser.levels and (not parsed or metric_named(metric).at_roots):
                    yield from ((name, path, metric, True) for name in names)
                yield from ((GOLD + name, path, metric, False) for name in names)

    def _scorecards(self, examples: Examples) -> dict[str, Scorecard]:
        return {head.node.path: Scorecard(head, self.graph, self.schema, examples) for head in self.heads}


def _tally(batches: list[dict[str, BatchOutcome]], cards: dict[str, Scorecard]) -> None:
    for path, card in cards.items() if batches else ():
        loss, answers, target = concatenate_outcomes([found[path] for found in batches])
        if answers is None or target is None:
            card.add_loss(loss)
        else:
            card.add(answers, target, loss)


def stand_in(monitor: str, names: list[str]) -> str:
    """The metric among `names` that takes the place of one that the data doesn't allow, or else the same one."""
    metric = metric_named(monitor)
    if metric.stand_in and (other := monitor.removesuffix(metric.name) + metric.stand_in[0]) in names:
        warn(f"there is no {monitor}, as {metric.stand_in[1]}, so {other} picks the best weights.")
        return other
    return monitor

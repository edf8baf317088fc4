"""A model's heads: what each loss node would predict, for the real rows of a batch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Context, Loss, log_softmax
from ops.network.network import Network
from ops.network.node import Node
from ops.plan.structure import EXAMPLE, Batch
from runner.graph.graph import Graph


@dataclass(frozen=True)
class Answers:
    """A head's predictions for one batch, each with the number of its row in the split."""

    places: Array  # sorting by these puts the rows of all batches in the order of the data
    values: Array
    probabilities: Array | None = None
    quantiles: Array | None = None


@dataclass(frozen=True)
class Head:
    """A loss node, seen as a predictor of its target."""

    node: Node

    @property
    def op(self) -> Loss:
        assert isinstance(self.node.op, Loss)
        return self.node.op

    @property
    def scores(self) -> str:
        return self.node.scores

    @property
    def target(self) -> str:
        return self.node.inputs[-1]

    @property
    def level(self) -> str:
        return self.node.input_shapes[-1].level.name

    @property
    def predicts_trees(self) -> bool:
        return self.op.predicts(self.node.input_shapes) == "trees"

    def answer(self, network: Network, batch: Batch, probabilities: bool = True) -> Answers:
        """Return the predictions for the real rows, after `network.forward(batch)`.

        For a large vocabulary, `probabilities` cost far more than the classes alone.
        """
        scores = network.value(self.scores)
        real = batch.layouts[self.level].real
        places = batch.origins[self.level]
        if self.op.independent_classes and not probabilities and not self.node.parameters:
            return Answers(places, scores.argmax(1)[real])
        values, distribution = self.predict(network, batch, scores)
        quantiles = np.sort(scores[real]) if self.op.quantile_levels() else None
        return Answers(places, values[real], None if distribution is None else distribution[real], quantiles)

    def predict(self, network: Network, batch: Batch, scores: Array | None = None) -> tuple[Array, Array | None]:
        """Return the predicted values, and the probabilities if there are any. Padding rows are included."""
        scores = network.value(self.scores) if scores is None else scores
        own = {name: network.weights[self.node.weight_name(name)].get() for name in self.node.parameters}
        with np.errstate(all="ignore"):  # padding rows may hold anything
            return self.op.predict(scores, own, Context(self.node.input_shapes, batch.layouts))


def mean_losses(heads: Sequence[Head], sums: Mapping[str, Sequence[float]], split: str) -> dict[str, float]:
    """Return `SPLIT/loss`, weighted as in the objective, and `SPLIT/NODE/loss` if there are several losses."""
    means = {path: total / count for path, (total, count) in sums.items() if count}
    if not means:
        return {}
    named = {f"{split}/loss": sum(head.op.reported_weight * means.get(head.node.path, 0.0) for head in heads)}
    if len(heads) > 1:
        named |= {f"{split}/{path}/loss": mean for path, mean in means.items()}
    return named


def heads_of(graph: Graph) -> list[Head]:
    """Return the losses that predict a field. There may be none, but a model with no loss at all is an error."""
    if not graph.losses:
        raise InputError(
            "the model has no loss, so it has nothing to learn or predict. "
            "Add a node such as `loss: {op: cross_entropy, input: NODE, target: FIELD}`.",
            "model.nodes",
        )
    return [Head(node) for node in graph.heads]


def sequence_log_probabilities(scores: Array, batch: Batch, previous: str, level: str) -> Array:
    """Return the log-probability that a language model gives each example's tokens and its end.

    A row's target is the next row's token, or after the last row, the boundary that the next sequence starts with.
    """
    layout = batch.layouts[level]
    targets = np.roll(batch.values[previous][layout.real], -1)
    probabilities = log_softmax(scores[layout.real])[np.arange(len(targets)), targets]
    owners = np.arange(len(layout.lengths)).repeat(layout.lengths)
    return np.bincount(owners, probabilities, batch.layouts[EXAMPLE.name].rows)

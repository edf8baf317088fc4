"""Collects the vectors that a contrastive loss compares, and scores them by recall over a whole split."""

import numpy as np

from ops.base.arrays import Array
from ops.network.network import Network
from ops.network.node import Node
from ops.plan.structure import EXAMPLE, Batch
from runner.fields.examples import Examples
from runner.graph.graph import Graph
from runner.inference.metrics.ranking import RECALLS, partner_ranks


def matching_loss(graph: Graph) -> Node | None:
    """Return the first loss that pairs each example's vector with those of the whole batch, if there is one."""
    for loss in graph.losses:
        shapes = set(loss.input_shapes)
        if loss.op.attends_batch and len(loss.inputs) == 2 and len(shapes) == 1 and shapes.pop().level == EXAMPLE:
            return loss
    return None


class Retrieval:
    def __init__(self, graph: Graph, loss: Node, examples: Examples) -> None:
        self._loss = loss
        self._ids = [_input_ids(graph, path, examples) for path in loss.inputs]
        self._batches: dict[Network, list[list[Array]]] = {}  # vectors compare only within a member of an ensemble

    def add(self, network: Network, batch: Batch) -> None:
        """Keep the vectors of the batch that the network has just run."""
        self._batches.setdefault(network, []).append(
            [batch.origins[EXAMPLE.name], *map(network.value, self._loss.inputs)]
        )

    def scores(self) -> dict[str, float]:
        ranks = []
        for batches in self._batches.values():
            numbers, queries, partners = map(np.concatenate, zip(*batches, strict=True))
            order = np.argsort(numbers)
            ranks += partner_ranks(
                queries[order], partners[order], *(ids[numbers[order]] for ids in self._ids)
            ).tolist()
        return {metric.name: float(np.mean(np.less(ranks, metric.top))) for metric in RECALLS if ranks}


def _input_ids(graph: Graph, path: str, examples: Examples) -> Array:
    """Number the examples, such that those with the same inputs to a node have the same number."""
    read = {path, *(name for node in graph.needed_for([path]) for name in node.inputs)}
    levels = {name: shape.level for name, shape in graph.fields.items() if name in read}
    numbers: dict[tuple[bytes, ...], int] = {}
    ids = []
    for example in range(examples.count):
        rows = (examples.values[name][examples.rows_of(level, example, example + 1)] for name, level in levels.items())
        ids.append(numbers.setdefault(tuple(each.tobytes() for each in rows), len(numbers)))
    return np.array(ids)

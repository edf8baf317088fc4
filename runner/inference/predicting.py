"""Reads a model's input, runs the model on it, and puts its outputs back in the input's order."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.network.network import Network
from ops.network.weights import Weights
from runner.batching import Batcher, BatchingConfig
from runner.data import predictions
from runner.data.config import DataConfig
from runner.data.predictions import Prediction, Unlabelled
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.heads import Answers, Head, heads_of


class Predictor:
    def __init__(
        self, graph: Graph, weights: Weights, schema: Schema, data: DataConfig, batching: BatchingConfig, threads: int
    ) -> None:
        self.schema, self.data, self.batching = schema, data, batching
        self.heads = heads_of(graph)
        self.nodes = graph.needed_for([head.scores for head in self.heads])
        self.network = Network(self.nodes, weights, threads=threads)

    def read(self, source: Path | list[str]) -> Unlabelled:
        targets = [head.target for head in self.heads]
        read = {name for node in self.nodes for name in node.inputs} | {head.scores for head in self.heads}
        inputs = [name for name in self.schema.fields if name in read]
        if isinstance(source, Path):
            return predictions.read_input(self.data, self.schema, source, targets, inputs=inputs)
        return predictions.read_texts(self.data, self.schema, source, targets, inputs=inputs)

    def predict(self, examples: Examples) -> dict[str, Prediction]:
        if not examples.count:  # every row was empty, and each still gets its record
            return {head.node.path: _no_rows(head) for head in self.heads}
        found: dict[str, list[Answers]] = {head.node.path: [] for head in self.heads}
        self.network.reset_state()
        for batch in Batcher(self.batching, examples, self.nodes, training=False).epoch(0):
            self.network.forward(batch)
            for head in self.heads:
                found[head.node.path].append(head.answer(self.network, batch))
        return {head.node.path: Prediction(head.target, *_in_order(found[head.node.path])) for head in self.heads}


def _no_rows(head: Head) -> Prediction:
    shape = head.node.input_shapes[-1]
    if shape.classes is None:
        return Prediction(head.target, np.zeros((0, shape.width), np.float32), None)
    return Prediction(head.target, np.zeros(0, np.int64), np.zeros((0, shape.classes), np.float32))


def _in_order(parts: Sequence[Answers]) -> tuple[Array, Array | None]:
    order = np.argsort(np.concatenate([part.places for part in parts]))
    chances = [part.probabilities.astype(np.float32, copy=False) for part in parts if part.probabilities is not None]
    return np.concatenate([part.values for part in parts])[order], np.concatenate(chances)[order] if chances else None

"""The one class for a model with its weights. docs/python-api.md says which of its members are public."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.layers import OPS
from ops.layers.base import Loss
from ops.network.network import Network
from ops.network.node import Node
from ops.network.optimizer import OptimizerConfig
from ops.network.weights import Weights
from ops.plan.structure import Shape
from runner.base.options import parse
from runner.batching import Batcher, BatchingConfig
from runner.data import predictions
from runner.data.config import DataConfig
from runner.data.predictions import Prediction, Unlabelled
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.graph.reuse import WeightsMode
from runner.graph.trained import stored_graph
from runner.inference.arrays import bind_inputs, by_example
from runner.inference.evaluation import Evaluator
from runner.inference.heads import Head, heads_of
from runner.inference.predicting import predict_rows
from runner.inference.sampling import Sampler, language_head
from runner.inference.tuning import Tuning
from runner.inference.weight_arrays import WeightArrays
from runner.store.checkpoint import Checkpoint, is_run, save_model

# No node or field can have these names, which start with a dot.
LOSS, TARGET = ".loss", ".target"
T = TypeVar("T")


class Model:
    """A trained model, one of its nodes or blocks, or a cut. Get one from `load`."""

    def __init__(
        self, graph: Graph, weights: Weights, schema: Schema, path: str = "", config: dict[str, Any] | None = None
    ) -> None:
        self.graph, self.parameters, self.schema, self._path, self.config = graph, weights, schema, path, config
        self._needed = graph.needed_for(graph.outputs)
        self._network: Network | None = None
        self._training: Tuning | None = None
        self.threads = 1
        self._predicting: Network | None = None
        self._lock = threading.Lock()  # a server calls from many threads, and a network has one set of buffers

    @classmethod
    def restore(cls, checkpoint: Checkpoint, graph: Graph | None = None) -> Model:
        """`graph` stands in for the stored one, and has the same weights."""
        graph = graph or stored_graph(checkpoint)
        weights = Weights.create(list(graph.nodes.values()), 0)
        weights.assign(checkpoint.weights)
        return cls(graph, weights, checkpoint.schema, config=checkpoint.config)

    def __repr__(self) -> str:
        return f"<treadle.Model {', '.join(self.inputs)} -> {', '.join(self.outputs)}, {len(self.nodes)} nodes>"

    @property
    def nodes(self) -> list[str]:
        """Every node's path, each after those that it reads."""
        return list(self.graph.nodes)

    @property
    def inputs(self) -> dict[str, Shape]:
        """What a call needs, in the order of its positional arguments."""
        read = {name for node in self._needed for name in node.inputs}
        return {name: shape for name, shape in self.graph.fields.items() if name in read}

    @property
    def outputs(self) -> dict[str, Shape]:
        return {path: self.graph.shape(path) for path in self.graph.outputs}

    @property
    def weights(self) -> WeightArrays:
        """By `NODE.PARAM`. For `node(path)`, the names leave out that path."""
        if not self._path:
            return WeightArrays(self.parameters)
        named = {
            f"{node.path}.{name}".removeprefix(self._path + "."): self.parameters[node.weight_name(name)]
            for node in self.graph.nodes.values()
            for name in node.parameters
        }
        return WeightArrays(named)

    def vocabulary(self, field: str) -> list[str]:
        """A field's entries, by id."""
        return list(self._vocabulary(field).entries)

    def encode(self, field: str, tokens: Iterable[str]) -> Array:
        """The ids of tokens, or of a string's characters, as in training."""
        return np.asarray(self._vocabulary(field).encode(tokens))

    def node(self, path: str) -> Model:
        """One node, or one block, on its own. It shares its weights with this model."""
        nodes = {node.path: node for node in self.graph.under(path)}
        read = {name: self.graph.shape(name) for node in nodes.values() for name in node.inputs if name not in nodes}
        blocks = {name: block for name, block in self.graph.blocks.items() if f"{name}.".startswith(f"{path}.")}
        graph = Graph(nodes, read, [self.graph.resolve(path)], blocks)
        return Model(graph, self._weights_of(graph), self.schema, path)

    def cut(self, start: str | Sequence[str] = (), end: str | Sequence[str] = (), weights: str = "clone") -> Model:
        """What comes after `start`, up to `end`. Each of `start` becomes an input."""
        mode = parse(WeightsMode, weights, "weights")
        starts, ends = ([names] if isinstance(names, str) else list(names) for names in (start, end))
        graph = self.graph.cut(starts, ends or self.graph.outputs)
        if mode == "freeze":
            frozen = {path: dataclasses.replace(node, frozen=True) for path, node in graph.nodes.items()}
            graph = dataclasses.replace(graph, nodes=frozen)
        shared = self._weights_of(graph)
        return Model(graph, shared if mode == "share" else shared.clone(), self.schema)

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """The output in evaluation mode, or a dict of them by path where there are several."""
        batch = bind_inputs(values, named, self.inputs, self._needed)
        if self._network is None:
            self._network = Network(self._needed, self.parameters)
        self._network.forward(batch)
        results = {
            path: by_example(self._network.value(path), shape.level, batch.layouts)
            for path, shape in self.outputs.items()
        }
        return results if len(results) > 1 else next(iter(results.values()))

    def train(
        self,
        inputs: Any,
        target: Any = None,
        *,
        loss: str = "mse",
        optimizer: str = "sgd",
        lr: float = 0.01,
        steps: int = 1,
    ) -> list[float]:
        """Take optimiser steps on one batch, and return the loss before each.

        With a `target`, `loss` compares the output with it. Without, the model's own losses are used, and `inputs`
        holds their targets too. The optimiser keeps its state from call to call.
        """
        config = parse(OptimizerConfig, {"name": optimizer, "lr": lr}, "optimizer")
        recipe = (None if target is None else loss, optimizer)
        if self._training is None or self._training.recipe != recipe:
            self._training = Tuning(recipe, self._objective(recipe[0]), self.parameters, config)
        named = dict(inputs) if isinstance(inputs, Mapping) else dict(zip(self.inputs, [inputs]))
        if target is not None:
            named[TARGET] = target
        batch = bind_inputs((), named, self._training.fields, self._training.network.nodes.values())
        return [self._training.step(batch, config.lr) for _ in range(steps)]

    def save(self, folder: str | Path) -> None:
        """Write a loaded model, with its weights as they are now, where `checkpoint=` and `load` can open it."""
        if self.config is None:
            raise InputError("only a whole model can be saved. To keep a cut's training, cut with weights='share'.")
        if is_run(Path(folder)):
            raise InputError(f"{folder} already holds a checkpoint. Save to a new folder.")
        save_model(Path(folder), self.config, self.schema, self.parameters.arrays())

    @property
    def heads(self) -> list[Head]:
        return heads_of(self.graph)

    @property
    def can_sample(self) -> bool:
        return language_head(self.graph, self.schema) is not None

    def sampler(self, threads: int | None = None) -> Sampler:
        return Sampler(self.graph, self.parameters, self.schema, threads or self.threads)

    def evaluator(self, splits: dict[str, Examples]) -> Evaluator:
        return Evaluator(
            self.graph, self.parameters, self.schema, splits, self._section(BatchingConfig, "batching"), self.threads
        )

    def read(self, source: Path | list[str]) -> Unlabelled:
        """A file, or texts, to predict on."""
        targets, data = [head.target for head in self.heads], self._section(DataConfig, "data")
        read = {name for node in self._scoring_nodes() for name in node.inputs} | {head.scores for head in self.heads}
        inputs = [name for name in self.schema.fields if name in read]
        if isinstance(source, Path):
            return predictions.read_input(data, self.schema, source, targets, inputs=inputs)
        return predictions.read_texts(data, self.schema, source, targets, inputs=inputs)

    def predict_examples(self, examples: Examples) -> dict[str, Prediction]:
        """By loss node, with a row for each row of its level, in the input's order."""
        nodes, batching = self._scoring_nodes(), self._section(BatchingConfig, "batching")
        batches = Batcher(batching, examples, nodes, training=False).epoch(0) if examples.count else ()
        with self._lock:
            self._predicting = self._predicting or Network(nodes, self.parameters, threads=self.threads)
            return predict_rows(self._predicting, self.heads, examples, batches)

    def predict_texts(self, texts: list[str]) -> list[dict[str, Any]]:
        if not texts:
            return []
        unlabelled = self.read(texts)
        return predictions.records(unlabelled, self.predict_examples(unlabelled.examples))

    def _scoring_nodes(self) -> list[Node]:
        return self.graph.needed_for([head.scores for head in self.heads])

    def _section(self, kind: type[T], name: str) -> T:
        if self.config is None:
            raise InputError("only a whole model reads data. Call a part of one with arrays.")
        return parse(kind, self.config.get(name), name)

    def _vocabulary(self, field: str) -> Any:
        known = {name: each.vocabulary for name, each in self.schema.fields.items() if each.vocabulary}
        if field not in known:
            raise InputError(f"there is no field {field!r} with a vocabulary.{suggest(field, known)}")
        return known[field]

    def _weights_of(self, graph: Graph) -> Weights:
        names = [node.weight_name(name) for node in graph.nodes.values() for name in node.parameters]
        return Weights({name: self.parameters[name] for name in names})

    def _objective(self, loss: str | None) -> list[Node]:
        """The nodes that training runs."""
        if loss is None:
            if not self.graph.losses:
                raise InputError("this part has no loss of its own, so train needs a target.")
            return self.graph.needed_for(node.path for node in self.graph.losses)
        choices = ("mse", "cross_entropy", "binary_cross_entropy")
        if loss not in choices:
            raise InputError(f"there is no loss {loss!r} to train a part with.{suggest(loss, choices)}")
        (path, shape), *others = self.outputs.items()
        if others or isinstance(self.graph.nodes[path].op, Loss):
            raise InputError("a target needs a single output that is not a loss. Cut the model to that node.")
        shapes = (shape, Shape(shape.level, classes=shape.width) if loss == "cross_entropy" else shape)
        op = OPS[loss]()
        return [*self._needed, Node(LOSS, op, (path, TARGET), shapes, op.infer(shapes))]

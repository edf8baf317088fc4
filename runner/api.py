"""`treadle.load` and `treadle.Model`. docs/python-api.md is their manual."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ops.errors import InputError, RunError, suggest
from ops.layers import OPS
from ops.layers.base import Loss
from ops.network import Network
from ops.node import Node
from ops.optimizer import Optimizer, OptimizerConfig
from ops.structure import Array, Batch, Shape
from ops.weights import Weight, Weights
from runner.config.typed import parse
from runner.data.schema import Schema
from runner.graph.arrays import by_example, to_batch
from runner.graph.graph import Graph
from runner.graph.reuse import WeightsMode
from runner.graph.trained import open_trained
from runner.plugins import load_plugins
from runner.tracking.config import TrackingConfig
from runner.training.checkpoint import save_model
from runner.training.locate import find_run, is_run

# No node or field can have these names, which start with a dot.
LOSS, TARGET = ".loss", ".target"


def load(checkpoint: str | Path, plugins: Iterable[str | Path] = (), tracking_uri: str | None = None) -> Model:
    """The best weights of a run, given its output folder, its MLflow run id, or "last"."""
    load_plugins([plugins] if isinstance(plugins, str | Path) else plugins)
    trained = open_trained(find_run(str(checkpoint), TrackingConfig(uri=tracking_uri, enabled=False)))
    weights = Weights.create(list(trained.graph.nodes.values()), 0)
    weights.assign(trained.checkpoint.weights)
    return Model(trained.graph, weights, trained.checkpoint.schema, config=trained.checkpoint.config)


class WeightArrays(Mapping[str, Array]):
    """Reading gives a read-only copy, so that a change in place is an error rather than lost. Assign to change."""

    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self._weights = weights

    def __getitem__(self, name: str) -> Array:
        array = self._find(name).get()
        array.flags.writeable = False
        return array

    def __setitem__(self, name: str, array: Any) -> None:
        Weights({name: self._find(name)}).assign({name: np.asarray(array, np.float32)})

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        return repr({name: weight.shape for name, weight in self._weights.items()})

    def _find(self, name: str) -> Weight:
        if name not in self._weights:
            raise KeyError(f"there is no weight {name!r}.{suggest(name, self._weights)}")
        return self._weights[name]


class Model:
    """A trained model, one of its nodes or blocks, or a cut. Get one from `load`."""

    def __init__(
        self, graph: Graph, weights: Weights, schema: Schema, path: str = "", config: dict[str, Any] | None = None
    ) -> None:
        self._graph, self._weights, self._schema, self._path, self._config = graph, weights, schema, path, config
        self._needed = graph.needed_for(graph.outputs)
        self._network: Network | None = None
        self._training: _Training | None = None

    def __repr__(self) -> str:
        return f"<treadle.Model {', '.join(self.inputs)} -> {', '.join(self.outputs)}, {len(self.nodes)} nodes>"

    @property
    def nodes(self) -> list[str]:
        """Every node's path, each after those that it reads."""
        return list(self._graph.nodes)

    @property
    def inputs(self) -> dict[str, Shape]:
        """What a call needs, in the order of its positional arguments."""
        read = {name for node in self._needed for name in node.inputs}
        return {name: shape for name, shape in self._graph.fields.items() if name in read}

    @property
    def outputs(self) -> dict[str, Shape]:
        return {path: self._graph.shape(path) for path in self._graph.outputs}

    @property
    def weights(self) -> WeightArrays:
        """By `NODE.PARAM`. For `node(path)`, the names leave out that path."""
        if not self._path:
            return WeightArrays(self._weights)
        named = {
            f"{node.path}.{name}".removeprefix(self._path + "."): self._weights[node.weight_name(name)]
            for node in self._graph.nodes.values()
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
        nodes = {node.path: node for node in self._graph.under(path)}
        read = {name: self._graph.shape(name) for node in nodes.values() for name in node.inputs if name not in nodes}
        blocks = {name: block for name, block in self._graph.blocks.items() if f"{name}.".startswith(f"{path}.")}
        graph = Graph(nodes, read, [self._graph.resolve(path)], blocks)
        return Model(graph, self._weights_of(graph), self._schema, path)

    def cut(self, start: str | Sequence[str] = (), end: str | Sequence[str] = (), weights: str = "clone") -> Model:
        """What comes after `start`, up to `end`. Each of `start` becomes an input."""
        mode = parse(WeightsMode, weights, "weights")
        starts, ends = ([names] if isinstance(names, str) else list(names) for names in (start, end))
        graph = self._graph.cut(starts, ends or self._graph.outputs)
        if mode == "freeze":
            frozen = {path: dataclasses.replace(node, frozen=True) for path, node in graph.nodes.items()}
            graph = dataclasses.replace(graph, nodes=frozen)
        shared = self._weights_of(graph)
        return Model(graph, shared if mode == "share" else shared.clone(), self._schema)

    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """The output in evaluation mode, or a dict of them by path where there are several."""
        batch = _bind(values, named, self.inputs, self._needed)
        if self._network is None:
            self._network = Network(self._needed, self._weights)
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
            self._training = _Training(recipe, self._objective(recipe[0]), self._weights, config)
        named = dict(inputs) if isinstance(inputs, Mapping) else dict(zip(self.inputs, [inputs]))
        if target is not None:
            named[TARGET] = target
        batch = _bind((), named, self._training.fields, self._training.network.nodes.values())
        return [self._training.step(batch, config.lr) for _ in range(steps)]

    def save(self, folder: str | Path) -> None:
        """Write a loaded model, with its weights as they are now, where `checkpoint=` and `load` can open it."""
        if self._config is None:
            raise InputError("only a whole model can be saved. To keep a cut's training, cut with weights='share'.")
        if is_run(Path(folder)):
            raise InputError(f"{folder} already holds a checkpoint. Save to a new folder.")
        save_model(Path(folder), self._config, self._schema, self._weights.arrays())

    def _vocabulary(self, field: str) -> Any:
        known = {name: each.vocabulary for name, each in self._schema.fields.items() if each.vocabulary}
        if field not in known:
            raise InputError(f"there is no field {field!r} with a vocabulary.{suggest(field, known)}")
        return known[field]

    def _weights_of(self, graph: Graph) -> Weights:
        names = [node.weight_name(name) for node in graph.nodes.values() for name in node.parameters]
        return Weights({name: self._weights[name] for name in names})

    def _objective(self, loss: str | None) -> list[Node]:
        """The nodes that training runs."""
        if loss is None:
            if not self._graph.losses:
                raise InputError("this part has no loss of its own, so train needs a target.")
            return self._graph.needed_for(node.path for node in self._graph.losses)
        choices = ("mse", "cross_entropy", "binary_cross_entropy")
        if loss not in choices:
            raise InputError(f"there is no loss {loss!r} to train a part with.{suggest(loss, choices)}")
        (path, shape), *others = self.outputs.items()
        if others or isinstance(self._graph.nodes[path].op, Loss):
            raise InputError("a target needs a single output that is not a loss. Cut the model to that node.")
        shapes = (shape, Shape(shape.level, classes=shape.width) if loss == "cross_entropy" else shape)
        op = OPS[loss]()
        return [*self._needed, Node(LOSS, op, (path, TARGET), shapes, op.infer(shapes))]


class _Training:
    def __init__(self, recipe: object, nodes: list[Node], weights: Weights, config: OptimizerConfig) -> None:
        self.recipe, self.weights, self.steps = recipe, weights, 0
        self.shares = {node.path: node.op.weight for node in nodes if isinstance(node.op, Loss)}
        paths = {node.path for node in nodes}
        read = (pair for node in nodes for pair in zip(node.inputs, node.input_shapes))
        self.fields = {name: shape for name, shape in read if name not in paths}
        self.network, self.optimizer = Network(nodes, weights), Optimizer(config, weights, nodes)

    def step(self, batch: Batch, lr: float) -> float:
        losses = self.network.accumulate([batch], self.steps)
        self.steps += 1
        if not math.isfinite(self.optimizer.step(lr)):
            self.weights.zero_gradients()
            raise RunError("a gradient is not finite, so this step changed no weight. Check the inputs, or lower lr.")
        return sum(self.shares[path] * total / count for path, (total, count) in losses.items() if count)


def _bind(values: Sequence[Any], named: Mapping[str, Any], shapes: Mapping[str, Shape], nodes: Iterable[Node]) -> Batch:
    given = dict(zip(shapes, values))
    for name in named:
        if name not in shapes:
            raise InputError(f"there is no input {name!r}.{suggest(name, shapes)}")
    if len(values) + len(named) != len(shapes) or given.keys() & named.keys():
        wanted = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"give each input once: {wanted}.")
    batch = to_batch(given | dict(named), shapes)
    # Kernels take a negative id for padding, or in a target for a missing label.
    targets = {node.inputs[-1] for node in nodes if isinstance(node.op, Loss)}
    for name, rows in batch.values.items():
        if shapes[name].classes is not None and name not in targets and rows.min() < 0:
            raise InputError(f"input {name!r} holds the id {rows.min()}, and ids start at 0.")
    return batch

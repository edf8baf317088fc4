"""A model with its weights. `runner.api.model` adds what only Python's users need."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.compute import Compute, Precision
from ops.plan.structure import Shape
from ops.plan.weights import Weight
from runner.base.options import parse
from runner.batching import BatchingConfig
from runner.data.config import DataConfig
from runner.fields.examples import Examples
from runner.fields.schema import Schema, Vocabulary
from runner.graph.ensemble import member_graph, member_weights
from runner.graph.graph import Graph
from runner.graph.optimizers import named_optimizer
from runner.graph.reuse import WeightsMode
from runner.graph.trained import stored_graph
from runner.inference.arrays import bind_inputs, by_example
from runner.inference.evaluation import Evaluator
from runner.inference.generation import generating_heads
from runner.inference.heads import Head, heads_of
from runner.inference.locking import with_model_lock
from runner.inference.predicting import Predictor
from runner.inference.sampling import Sampler, language_head
from runner.inference.search.config import SEARCH_KEYS, SearchConfig
from runner.inference.tuning import Tuning
from runner.store.checkpoint import Checkpoint, is_run, save_model

T = TypeVar("T")


class WeightArrays(Mapping[str, Array]):
    """A model's weights as NumPy arrays, by name. Assign to an entry to change its weight.

    Reading gives a read-only copy, so that a change in place is an error rather than lost.
    """

    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self._weights = weights

    @with_model_lock
    def __getitem__(self, name: str) -> Array:
        array = self._find(name).get()
        array.flags.writeable = False
        return array

    @with_model_lock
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
        """`path` is where a part came from. Only a whole model has a `config`: that of the run that made it."""
        self.graph = graph
        self.parameters = weights
        self.schema = schema
        self._path = path
        self.config = config
        self.compute = Compute()  # for evaluating and predicting
        self.training_precision: Precision = "float32"
        self.fingerprints: dict[str, str] = {}  # of the splits that it was trained and validated on
        self.stored_scores: dict[str, float] = {}  # as `Checkpoint.scores`
        self._needed = graph.needed_for(graph.outputs)
        read = {name for node in self._needed for name in node.inputs}
        self._inputs = {name: shape for name, shape in graph.fields.items() if name in read}
        self._outputs = {path: graph.shape(path) for path in graph.outputs}
        self._tuning: Tuning | None = None

    @classmethod
    def restore(cls, checkpoint: Checkpoint, graph: Graph | None = None) -> Self:
        """`graph` stands in for the stored one, and has the same weights."""
        graph = graph or stored_graph(checkpoint)
        weights = Weights.create(list(graph.nodes.values()), 0, training=False)
        weights.assign(checkpoint.weights)
        model = cls(graph, weights, checkpoint.schema, config=checkpoint.config)
        model.fingerprints = checkpoint.fingerprints
        model.stored_scores = checkpoint.scores
        return model

    def __repr__(self) -> str:
        return f"<treadle.Model {', '.join(self.inputs)} -> {', '.join(self.outputs)}, {len(self.nodes)} nodes>"

    @property
    def nodes(self) -> list[str]:
        """Every node's path, each after those that it reads."""
        return list(self.graph.nodes)

    @property
    def inputs(self) -> dict[str, Shape]:
        """What a call needs, in the order of its positional arguments."""
        return dict(self._inputs)

    @property
    def outputs(self) -> dict[str, Shape]:
        return dict(self._outputs)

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

    def node(self, path: str) -> Self:
        """One node, or one block, on its own. It shares its weights with this model."""
        nodes = {node.path: node for node in self.graph.under(path)}
        read = {name: self.graph.shape(name) for node in nodes.values() for name in node.inputs if name not in nodes}
        blocks = {name: block for name, block in self.graph.blocks.items() if f"{name}.".startswith(f"{path}.")}
        graph = Graph(nodes, read, [self.graph.resolve(path)], blocks)
        part = type(self)(graph, self._weights_of(graph), self.schema, path)
        part.compute = self.compute
        return part

    @with_model_lock
    def cut(self, start: str | Sequence[str] = (), end: str | Sequence[str] = (), weights: str = "clone") -> Self:
        """What comes after `start`, up to `end`. Each of `start` becomes an input."""
        mode = parse(WeightsMode, weights, "weights")
        starts, ends = ([names] if isinstance(names, str) else list(names) for names in (start, end))
        graph = self.graph.cut(starts, ends or self.graph.outputs)
        if mode == "freeze":
            frozen = {path: dataclasses.replace(node, frozen=True) for path, node in graph.nodes.items()}
            graph = dataclasses.replace(graph, nodes=frozen)
        shared = self._weights_of(graph)
        part = type(self)(graph, shared if mode == "share" else shared.clone(), self.schema)
        part.compute = self.compute
        return part

    @with_model_lock
    def __call__(self, /, *values: Any, **named: Any) -> Any:
        """The output in evaluation mode, or a dict of them by path where there are several."""
        batch = bind_inputs(values, named, self._inputs, self._needed)
        self._network.forward(batch)
        results = {}
        for path, shape in self._outputs.items():
            results[path] = by_example(self._network.value(path), shape.level, batch.layouts)
        return results if len(results) > 1 else results[path]

    @with_model_lock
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
        config = named_optimizer(optimizer, lr=lr)
        added = None if target is None else loss
        if self._tuning is None or self._tuning.recipe != (added, config.name):
            self._tuning = Tuning(self.graph, self.parameters, added, config)
        named = inputs if isinstance(inputs, Mapping) else dict(zip(self.inputs, [inputs]))
        return self._tuning.run(named, target, config.lr, steps)

    @with_model_lock
    def save(self, folder: str | Path) -> None:
        """Write a loaded model, with its weights as they are now, where `checkpoint=` and `load` can open it."""
        if self.config is None:
            raise InputError("only a whole model can be saved. To keep a cut's training, cut with weights='share'.")
        if is_run(Path(folder)):
            raise InputError(f"{folder} already holds a checkpoint. Save to a new folder.")
        save_model(
            Path(folder), self.config, self.schema, self.parameters.arrays(), self.fingerprints, self.stored_scores
        )

    # What follows is for Treadle's own tasks.

    @property
    def heads(self) -> list[Head]:
        return heads_of(self.graph)

    @property
    def fields_read(self) -> list[str]:
        """The data fields that its predictions depend on."""
        read = {name for node in self.graph.needed_for(head.scores for head in self.heads) for name in node.inputs}
        return [name for name in self.graph.fields if name in read]

    @property
    def generates(self) -> bool:
        """Whether it is scored on whole sequences that it writes."""
        return bool(generating_heads(self.heads, self.graph, self.schema))

    def first_member(self) -> Model:
        """Return one member of an ensemble, on the same weights. A single model is its own."""
        return self.with_graph(member_graph(self.graph))

    def with_graph(self, graph: Graph) -> Model:
        """Return the first member's weights under a graph that differs from its own only in options."""
        if graph is self.graph:
            return self
        return Model(graph, member_weights(self.graph, self.parameters)[0], self.schema, config=self.config)

    @property
    def can_sample(self) -> bool:
        return language_head(self.graph, self.schema) is not None

    def sampler(self, threads: int | None = None) -> Sampler:
        batching = self._section(BatchingConfig, "batching") if self.config else BatchingConfig()
        compute = self.compute._replace(threads=threads or self.compute.threads)
        return Sampler(self.graph, self.parameters, self.schema, compute, batching.chosen.context)

    def evaluator(self, splits: dict[str, Examples]) -> Evaluator:
        return Evaluator(
            self.graph,
            self.parameters,
            self.schema,
            splits,
            self._section(BatchingConfig, "batching"),
            self.compute,
            self._search,
        )

    def predictor(self, node: str | None = None) -> Predictor:
        """Of the model's outputs, or of one node's values."""
        data, batching = self._section(DataConfig, "data"), self._section(BatchingConfig, "batching")
        runs = (batching, self.compute, self._search)
        return Predictor(self.graph, self.parameters, self.schema, data, *runs, node)

    @cached_property
    def _network(self) -> Network:
        return Network(self._needed, self.parameters, self.compute, keep=self.graph.outputs)

    @cached_property
    def usual_predictor(self) -> Predictor:
        """Kept, with its plan, from call to call."""
        return self.predictor()

    @property
    def _search(self) -> SearchConfig:
        return parse(SearchConfig, {key: value for key, value in (self.config or {}).items() if key in SEARCH_KEYS})

    def _section(self, kind: type[T], name: str) -> T:
        if self.config is None:
            raise InputError("only a whole model reads data. Call a part of one with arrays.")
        return parse(kind, self.config.get(name), name)

    def _vocabulary(self, field: str) -> Vocabulary:
        known = {name: each.vocabulary for name, each in self.schema.fields.items() if each.vocabulary}
        if field not in known:
            raise InputError(f"there is no field {field!r} with a vocabulary.{suggest(field, known)}")
        return known[field]

    def _weights_of(self, graph: Graph) -> Weights:
        names = [node.weight_name(name) for node in graph.nodes.values() for name in node.parameters]
        return Weights({name: self.parameters[name] for name in names})

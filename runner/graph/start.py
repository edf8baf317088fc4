"""The weights that training starts from: initialisers, pretrained vectors, and parts cut from checkpoints."""

from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.abilities import Reorderable, StartsFromFile
from ops.layers.adapters import adapter_names
from ops.network.node import Node
from ops.network.weights import Weights
from runner.base.console import note
from runner.fields.schema import Schema, Vocabulary
from runner.graph.graph import Graph
from runner.graph.pretrained.weights import pretrained_weights
from runner.graph.trained import open_trained
from runner.store.checkpoint import Checkpoint

Opened = tuple[Checkpoint, Graph]


def initial_weights(graph: Graph, schema: Schema, seed: int, data_root: Any = None) -> Weights:
    _check_shared_vocabularies(graph, schema)
    weights = Weights.create(list(graph.nodes.values()), seed, pretrained_weights(graph))
    for node in graph.nodes.values():
        file = node.op.vectors_file() if isinstance(node.op, StartsFromFile) else None
        if file and not node.share and node.path not in graph.sources:
            _load_vectors(node, file, schema, weights, data_root)
    opened: dict[str, Opened] = {}
    for path, source in graph.sources.items():
        key = f"model.nodes.{path}"
        if source.checkpoint not in opened:
            opened[source.checkpoint] = open_trained(Path(source.checkpoint), key)
        try:
            _reuse(graph.nodes[path], source.node, graph, schema, opened[source.checkpoint], weights)
        except InputError as error:
            raise InputError(f"node {path!r}, cut from {source.checkpoint}: {error.message}", key) from None
    _check_one_hot_inputs(graph, schema, opened)
    _check_adapters(graph, opened)
    return weights


def _check_adapters(graph: Graph, opened: dict[str, Opened]) -> None:
    for path, node in graph.nodes.items():
        source = graph.sources.get(path)
        trained = opened[source.checkpoint][1].nodes[source.node].parameters if source else {}
        if node.frozen and not node.share and set(adapter_names(node.op, node.parameters)) - set(trained):
            raise InputError(
                f"node {path!r} is frozen, so its new adapter would never train. An adapter keeps the node's other "
                "weights fixed by itself: set frozen: false.",
                f"model.nodes.{path}.adapter",
            )


def _vocabulary(schema: Schema, name: str) -> Vocabulary | None:
    return schema.fields[name].vocabulary if name in schema.fields else None


def _entries(schema: Schema, name: str) -> list[str] | None:
    vocabulary = _vocabulary(schema, name)
    return None if vocabulary is None else vocabulary.entries


def _check_shared_vocabularies(graph: Graph, schema: Schema) -> None:
    for node in graph.nodes.values():
        if node.share:
            own = node.inputs[0]
            owners = graph.nodes[node.share].inputs[0]
            if (a := _entries(schema, own)) and (b := _entries(schema, owners)) and a != b:
                raise InputError(
                    f"node {node.path!r} shares the weights of {node.share!r}, but the fields {own!r} and {owners!r} "
                    f"have different vocabularies. Set data.fields.{own}.vocabulary={owners}.",
                    f"model.nodes.{node.path}",
                )


def _load_vectors(node: Node, file: str, schema: Schema, weights: Weights, data_root: Any) -> None:
    from runner.data.pretrained.vectors import read_vectors

    key = f"model.nodes.{node.path}.pretrained"
    vocabulary = _vocabulary(schema, node.inputs[0])
    if vocabulary is None or "weight" not in node.parameters:
        raise InputError(f"node {node.path!r} has no table of words for pretrained vectors to fill.", key)
    weight = weights[node.weight_name("weight")]
    try:
        ids, vectors = read_vectors(file, vocabulary, node.shape.width, data_root)
    except InputError as error:
        raise InputError(error.message, key) from None
    table = weight.get()
    table[ids] = vectors
    weight.set(table)
    note(f"{node.path}: pretrained vectors for {len(ids):,} of {len(vocabulary):,} entries.")


def _reuse(node: Node, path: str, graph: Graph, schema: Schema, trained: Opened, weights: Weights) -> None:
    checkpoint, old_graph = trained
    if path not in old_graph.nodes:
        raise InputError(f"that checkpoint has no node {path!r}.")
    original = old_graph.nodes[path]
    old_schema = checkpoint.schema
    for name, parameter in node.parameters.items():
        if node.share and name not in node.own:
            continue
        if name not in original.parameters:
            if name in adapter_names(node.op, node.parameters):
                continue
            raise InputError(f"the trained node has no weight {name!r}.")
        array = checkpoint.weights[original.weight_name(name)]
        weight = weights[node.weight_name(name)]
        old, new = _vocabulary(old_schema, original.inputs[0]), _vocabulary(schema, node.inputs[0])
        if parameter.kind == "table" and old and new and array.shape[1:] == parameter.shape[1:]:
            array = _rows_by_entry(node.path, array, old, new, weight.get())
        elif (order := _class_order(node, graph, schema, original, trained)) is not None:
            array = array[order]
        if array.shape != parameter.shape:
            reads = ", ".join(map(str, original.input_shapes))
            raise InputError(
                f"its {name} was trained with shape {list(array.shape)} and now needs {list(parameter.shape)}. "
                f"Keep its options, and give it inputs like those it had: {reads}."
            )
        weight.set(array)


def _rows_by_entry(path: str, table: Array, old: Vocabulary, new: Vocabulary, fresh: Array) -> Array:
    """Return a table in which each entry has the row that the trained model would have read for it."""
    if old.entries == new.entries:
        return table
    rows = old.encode(new.entries)
    fresh[rows >= 0] = table[rows[rows >= 0]]
    known = sum(entry in old for entry in new.entries)
    note(f"{path}: the checkpoint has {known:,} of the {len(new):,} entries of the new vocabulary.")
    return fresh


def _scored_classes(path: str, graph: Graph, schema: Schema) -> list[str] | None:
    return next((_entries(schema, loss.inputs[-1]) for loss in graph.heads if loss.inputs[0] == path), None)


def _class_order(node: Node, graph: Graph, schema: Schema, original: Node, trained: Opened) -> Array | None:
    """Return each new class's old row, for a node that scored classes then and scores them now."""
    checkpoint, old_graph = trained
    old = _scored_classes(original.path, old_graph, checkpoint.schema)
    new = _scored_classes(node.path, graph, schema)
    if not old or not new or old == new:
        return None
    if set(old) != set(new) or not (isinstance(node.op, Reorderable) and node.op.weights_by_output):
        raise InputError("it scored other classes than these. End the cut before it, and add a new dense node.")
    return np.asarray(Vocabulary(old).encode(new))


def _check_one_hot_inputs(graph: Graph, schema: Schema, opened: dict[str, Opened]) -> None:
    """Ids that pass through no table are wired into the next node's matrices, so they can't be matched by entry."""
    for path, source in graph.sources.items():
        checkpoint, old_graph = opened[source.checkpoint]
        for new, old in zip(graph.nodes[path].inputs, old_graph.nodes[source.node].inputs):
            fields = _one_hot_fields(new, graph), _one_hot_fields(old, old_graph)
            for now, then in zip(*fields):
                if _entries(schema, now) != _entries(checkpoint.schema, then):
                    raise InputError(
                        f"node {path!r} was trained on one-hot ids of another vocabulary than that of {now!r}. "
                        "Use the same training data, or a model with a learned embedding.",
                        f"model.nodes.{path}",
                    )


def _one_hot_fields(name: str, graph: Graph) -> list[str]:
    """Return the fields of ids that reach a value through nodes with no weights."""
    weighted = [path for path, node in graph.nodes.items() if node.parameters]
    return [node.inputs[0] for node in graph.needed_for([name], weighted) if node.input_shapes[0].classes is not None]

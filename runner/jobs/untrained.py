"""A model that needs neither data nor a checkpoint, because all the weights that a task uses are pretrained."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ops.base.errors import InputError, suggest
from ops.network.weights import Weights
from runner.fields.base import Field, Fields, TrainingSplit
from runner.fields.schema import Schema
from runner.fields.values import Values
from runner.graph.build import build_graph, expand_model
from runner.graph.graph import Graph
from runner.graph.pretrained.source import head_uses, pretrained_uses
from runner.graph.specs import given
from runner.graph.start import initial_weights
from runner.graph.tokenizers import tokenizer_fields


def untrained(model: Mapping[str, Any], specs: Fields, node: str | None) -> tuple[Graph, Weights, Schema] | None:
    """Return what `node` needs, or the whole model, or None if that takes training."""
    fields = _with_targets(tokenizer_fields(model, specs), specs)
    if not fields or any(field.of and field.of not in fields for field in fields.values()):
        return None
    tops, read = _needed(model, node)
    if read & specs.keys() - fields.keys():
        return None
    nodes = {name: spec for name, spec in model["nodes"].items() if str(name) in tops}
    schema = Schema(fields)
    graph = build_graph({**model, "nodes": nodes, "outputs": None}, schema.shapes, schema.entries)
    heads = [path for path, args in head_uses(graph.blocks).items() if not args.get("new")]
    known = tuple(f"{path}." for path in (*pretrained_uses(graph.blocks), *heads, *graph.sources))
    for each in graph.nodes.values():
        if not all(each.weight_name(name).startswith(known) for name in each.parameters):
            return None
    return graph, initial_weights(graph, schema, 0), schema


def _with_targets(fields: dict[str, Field], specs: Fields) -> dict[str, Field]:
    """Add a language model's targets, which learn nothing from the data."""
    followers = {
        name: spec.fitted()
        for name, spec in specs.items()
        if spec.of in fields and spec.is_derived and name not in fields
    }
    for follower in followers.values():
        follower.fit(Values(np.zeros(0, np.int8)), TrainingSplit({}, fields, []))
    return fields | followers


def _needed(model: Mapping[str, Any], node: str | None) -> tuple[set[str], set[str]]:
    """Return the outermost nodes that `node` depends on, and the other names that they use."""
    expansion = expand_model(model)
    entries = expansion.uses | expansion.nodes
    if node is not None and node.partition(".")[0] not in entries:
        raise InputError(f"the model has no node {node!r}.{suggest(node, entries)}", "node")
    uses: dict[str, set[str]] = {}
    for path, entry in entries.items():
        names = [each.outermost() for each in (*entry.inputs(), *filter(None, [given(entry.settings, "target")]))]
        full = [each.scope.prefix * each.scope.holds(str(each.value)) + str(each.value) for each in names]
        sizes = [by.value for by in entry.settings.values() if str(by.value).endswith((".classes", ".size"))]
        uses.setdefault(path.partition(".")[0], set()).update(
            name.partition(".")[0] for name in (*full, *sizes, *filter(None, [entry.owner]))
        )
    reached = list(uses) if node is None else [node.partition(".")[0]]
    for name in reached:
        reached += uses.get(name, set()) - set(reached)
    return set(reached) & uses.keys(), set(reached) - uses.keys()

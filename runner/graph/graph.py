"""The immutable graph that training, cutting, drawing and profiling all read."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.cell import Cell
from ops.cells.definition import OpDefinition
from ops.cells.upgrade import LANGUAGE
from ops.layers.abilities import named_outputs
from ops.layers.base import Loss, Op
from ops.network.node import Node
from ops.plan.structure import Shape
from runner.base.plugins import plugin_of


@dataclass(frozen=True)
class BlockUse:
    """One use of a block. Its nodes are those whose paths start with its own."""

    name: str
    output: str  # the node that the block's own path stands for
    args: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class WeightSource:
    """The trained node whose weights a node starts from."""

    checkpoint: str
    node: str


@dataclass(frozen=True)
class Graph:
    nodes: Mapping[str, Node]  # each after those that it reads
    fields: Mapping[str, Shape]  # whatever the nodes read that is not a node
    outputs: Sequence[str]
    blocks: Mapping[str, BlockUse] = field(default_factory=dict)
    sources: Mapping[str, WeightSource] = field(default_factory=dict)

    @property
    def losses(self) -> list[Node]:
        return [node for node in self.nodes.values() if isinstance(node.op, Loss)]

    @property
    def heads(self) -> list[Node]:
        """The losses that predict a data field."""
        return [
            node
            for node in self.losses
            if node.target in self.fields and isinstance(node.op, Loss) and node.op.makes_predictions(node.input_shapes)
        ]

    def shape(self, name: str) -> Shape:
        return self.fields[name] if name in self.fields else self.with_parts([name]).nodes[name].shape

    def with_parts(self, paths: Iterable[str]) -> "Graph":
        """Return the graph with a node for each of these paths that is a named output, such as `rnn.c`."""
        missing = [path for path in paths if path not in self.nodes and path not in self.fields]
        parts = {path: part for path in missing if (part := part_at(path, self.nodes))}
        if not parts:
            return self
        nodes: dict[str, Node] = {}
        for path, node in self.nodes.items():
            nodes |= {path: node, **{name: part for name, part in parts.items() if part.part_of == path}}
        return dataclasses.replace(self, nodes=nodes)

    def resolve(self, name: str, key: str | None = None) -> str:
        """Return the node or field that a name stands for. A block stands for its output."""
        if name in self.blocks:
            return self.blocks[name].output
        if name not in self.fields and name not in self.with_parts([name]).nodes:
            known = [*self.nodes, *self.blocks, *self.fields, *parts_near(name, self.nodes)]
            raise InputError(f"the model has no node {name!r}.{suggest(name, known)}", key)
        return name

    def under(self, path: str, key: str | None = None) -> list[Node]:
        """Return the node at a path, or all the nodes of the block there."""
        nodes = self.with_parts([path]).nodes
        found = (
            [nodes[path]] if path in nodes else [node for name, node in nodes.items() if name.startswith(path + ".")]
        )
        if not found:
            hint = suggest(path, [*nodes, *self.blocks, *parts_near(path, nodes)])
            raise InputError(f"the model has no node {path!r}.{hint}", key)
        return found

    def needed_for(self, paths: Iterable[str], given: Iterable[str] = ()) -> list[Node]:
        """Return the nodes that must run to compute `paths`, when the values of those in `given` are known."""
        requested = set(paths)
        known = set(given)
        needed = []
        for node in reversed(list(self.with_parts(requested).nodes.values())):
            if node.path in requested and node.path not in known:
                needed.append(node)
                requested.update([*node.inputs, node.built_with or node.path])
        return needed[::-1]

    def cut(self, start: Sequence[str], end: Sequence[str]) -> "Graph":
        """What lies after `start`, up to `end`. Its fields are `start`, then any other field that it needs."""
        start = [self.resolve(name, "start") for name in start]
        end = [self.resolve(name, "end") for name in end]
        nodes = {node.path: node for node in self.needed_for(end, start)}
        if not end:
            raise InputError("a cut needs a node to end at.", "end")
        for name in end:
            if name not in nodes:
                raise InputError(f"a cut ends at a node that comes after its start, and {name!r} doesn't.", "end")
        for node in nodes.values():
            if node.built_with in start:
                raise InputError(
                    f"the cut starts after {node.part_of!r}, so it must start at {node.path!r} too.", "start"
                )
        read = [name for node in nodes.values() for name in node.inputs if name not in nodes]
        for name in start:
            if name not in read:
                raise InputError(f"the cut up to {', '.join(map(repr, end))} never reads {name!r}.", "start")
        fields = {name: self.shape(name) for name in [*start, *read]}
        blocks = {path: block for path, block in self.blocks.items() if block.output in nodes}
        return Graph(nodes, fields, tuple(end), blocks)

    def to_mapping(self) -> dict[str, Any]:
        """Return a config that needs no other file: blocks expanded, cells and ops inline, and defaults spelt out."""
        cells: dict[str, Any] = {}
        # An op in Python keeps its name, so a defined one that shares it must take another.
        ops: dict[str, Any] = {node.op.name: None for node in self.nodes.values() if not definition_of(node.op)}
        nodes = {path: describe(node, cells, ops) for path, node in self.nodes.items() if not node.part_of}
        for path, source in self.sources.items():
            nodes[path]["source"] = dataclasses.asdict(source)
        plugins = {node.op.name: plugin_of(type(node.op)) for node in self.nodes.values()}
        optional = {
            "cells": cells,
            "ops": {name: definition for name, definition in ops.items() if definition},
            "expanded": {path: dataclasses.asdict(block) for path, block in self.blocks.items()},
            "requires": {op: plugin for op, plugin in plugins.items() if plugin},
        }
        return {"nodes": nodes, "outputs": list(self.outputs), "language": LANGUAGE} | {
            key: part for key, part in optional.items() if part
        }


def part_at(path: str, nodes: Mapping[str, Node]) -> Node | None:
    owner, _, name = path.rpartition(".")
    return nodes[owner].part(name) if path in parts_near(path, nodes) else None


def parts_near(path: str, nodes: Mapping[str, Node]) -> list[str]:
    """Return the paths of the named outputs of the node that this path lies in."""
    owner = nodes.get(path.rpartition(".")[0])
    return [f"{owner.path}.{name}" for name in named_outputs(owner.op)] if owner and not owner.part_of else []


def options_of(node: Node) -> dict[str, Any]:
    return {option.name: getattr(node.op, option.name) for option in dataclasses.fields(node.op) if option.init}


def definition_of(op: Op | type[Op]) -> OpDefinition | None:
    """Return the YAML that defines an op, or None for one in Python."""
    return getattr(op, "defined", None)


def describe(node: Node, cells: dict[str, Any], ops: dict[str, Any]) -> dict[str, Any]:
    """Return a node as YAML gives it, and add the definitions that it needs to `cells` and `ops`."""
    definition = definition_of(node.op)
    spec: dict[str, Any] = {"op": _add_definition(definition, ops) if definition else node.op.name}
    spec["input"] = list(node.sources)
    if node.target is not None:
        spec["target"] = node.target
    for name, value in options_of(node).items():
        if isinstance(value, Cell):
            value = _add_definition(value, cells)
        spec[name] = list(value) if isinstance(value, list | tuple) else value
    if node.share:
        spec["share"] = node.share
    else:
        spec["frozen"] = node.frozen or list(node.frozen_weights) or False
        spec |= {name: value for name, value in vars(node.rates).items() if value is not None}
    if node.eval_mode:
        spec["eval_mode"] = True
    if node.init:
        spec["init"] = {name: dataclasses.asdict(init) for name, init in node.init.items()}
    return spec


def _add_definition(definition: Cell | OpDefinition, known: dict[str, Any]) -> str:
    # A part cut from a checkpoint may bring an older one of the same name.
    name = definition.name
    mapping = definition.to_mapping()
    while known.setdefault(name, mapping) != mapping:
        name += "_"
    return name

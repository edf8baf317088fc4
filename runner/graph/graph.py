"""The immutable graph that training, cutting, drawing and profiling all read."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.cell import Cell
from ops.layers.base import Loss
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

    def shape(self, name: str) -> Shape:
        return self.nodes[name].shape if name in self.nodes else self.fields[name]

    def resolve(self, name: str, key: str | None = None) -> str:
        """The node or field that a name stands for. A block stands for its output."""
        if name in self.blocks:
            return self.blocks[name].output
        if name not in self.nodes and name not in self.fields:
            known = [*self.nodes, *self.blocks, *self.fields]
            raise InputError(f"the model has no node {name!r}.{suggest(name, known)}", key)
        return name

    def under(self, path: str, key: str | None = None) -> list[Node]:
        """The node at a path, or all the nodes of the block there."""
        found = [node for name, node in self.nodes.items() if name == path or name.startswith(path + ".")]
        if not found:
            raise InputError(f"the model has no node {path!r}.{suggest(path, [*self.nodes, *self.blocks])}", key)
        return found

    def needed_for(self, paths: Iterable[str], given: Iterable[str] = ()) -> list[Node]:
        """The nodes that must run to compute `paths`, when the values of those in `given` are known."""
        wanted, known, needed = set(paths), set(given), []
        for node in reversed(list(self.nodes.values())):
            if node.path in wanted and node.path not in known:
                needed.append(node)
                wanted.update(node.inputs)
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
        read = [name for node in nodes.values() for name in node.inputs if name not in nodes]
        for name in start:
            if name not in read:
                raise InputError(f"the cut up to {', '.join(map(repr, end))} never reads {name!r}.", "start")
        fields = {name: self.shape(name) for name in [*start, *read]}
        blocks = {path: block for path, block in self.blocks.items() if block.output in nodes}
        return Graph(nodes, fields, tuple(end), blocks)

    def to_mapping(self) -> dict[str, Any]:
        """A model config that needs no other file: blocks expanded, cells inline, every default spelt out."""
        cells: dict[str, Any] = {}
        nodes = {path: describe(node, cells) for path, node in self.nodes.items()}
        for path, source in self.sources.items():
            nodes[path]["source"] = dataclasses.asdict(source)
        plugins = {node.op.name: plugin_of(type(node.op)) for node in self.nodes.values()}
        optional = {
            "cells": cells,
            "expanded": {path: dataclasses.asdict(block) for path, block in self.blocks.items()},
            "requires": {op: plugin for op, plugin in plugins.items() if plugin},
        }
        return {"nodes": nodes, "outputs": list(self.outputs)} | {key: part for key, part in optional.items() if part}


def options_of(node: Node) -> dict[str, Any]:
    return {option.name: getattr(node.op, option.name) for option in dataclasses.fields(node.op) if option.init}


def describe(node: Node, cells: dict[str, Any]) -> dict[str, Any]:
    """A node as YAML gives it. Its cell is added to `cells`."""
    spec: dict[str, Any] = {"op": node.op.name, "input": list(node.inputs)}
    if isinstance(node.op, Loss):
        spec["target"] = spec["input"].pop()
    for name, value in options_of(node).items():
        if isinstance(value, Cell):
            value = _add_cell(value, cells)
        spec[name] = list(value) if isinstance(value, list | tuple) else value
    if node.share:
        spec["share"] = node.share
    else:
        spec["frozen"] = node.frozen
        spec |= {name: value for name, value in vars(node.rates).items() if value is not None}
    if node.init:
        spec["init"] = {name: dataclasses.asdict(init) for name, init in node.init.items()}
    return spec


def _add_cell(cell: Cell, cells: dict[str, Any]) -> str:
    # A part cut from a checkpoint may bring an older cell of the same name.
    name, mapping = cell.name, cell.to_mapping()
    while cells.setdefault(name, mapping) != mapping:
        name += "_"
    return name

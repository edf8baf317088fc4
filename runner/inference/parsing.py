"""A model's own parses. They take the place of the examples' trees, and the model then runs as on any others."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.base.ranks import ALONE, Ranks
from ops.cells.stacks import REDUCE
from ops.layers.abilities import parser_of
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.compute import Compute
from runner.base.process.interrupts import StopRequest
from runner.batching import Batcher, BatchingConfig
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.heads import Head
from runner.inference.search.config import Parses


def parsing_nodes(graph: Graph) -> dict[str, Node]:
    """By the level of each tree that the model learns to parse, the node that scores its transitions."""
    scored = {head.scores for head in map(Head, graph.heads) if head.predicts_trees and head.op.weight}
    found: dict[str, Node] = {}
    for node in graph.nodes.values():
        if node.path in scored and parser_of(node.op):
            found.setdefault(node.shape.level.name, node)
    return found


def trees_read(graph: Graph, path: str) -> set[str]:
    """The levels of the trees that a value depends on."""
    shapes = [graph.shape(path), *(shape for node in graph.needed_for([path]) for shape in node.input_shapes)]
    return {shape.level.name for shape in shapes if shape.level.tree}


class Parser:
    """`levels` are the trees that it parses: those that the values at `paths` depend on, or with gold parses, none."""

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        batching: BatchingConfig,
        parses: Parses,
        compute: Compute,
        paths: Iterable[str],
    ) -> None:
        able = parsing_nodes(graph)
        if parses == "own" and not able:
            raise InputError(
                "parses=own needs a model that learns to parse: a recursion with a `tracker`, and a "
                "`transition_loss` on its NODE.transitions.",
                "parses",
            )
        read = {level for path in paths for level in trees_read(graph, path)} if able and parses != "gold" else ()
        self.levels = [level for level in able if level in read]
        # Sentences of one length finish together, and no parse depends on its batch.
        self._batching = BatchingConfig("bucketed", batching.size, tokens=batching.tokens)
        self._networks: dict[str, tuple[str, Network]] = {}
        for level in self.levels:
            _refuse_gold_inputs(graph, schema, node := able[level], self.levels[self.levels.index(level) :])
            op = parser_of(node.op)
            assert op is not None
            nodes = [
                *graph.needed_for(node.inputs),
                replace(node, op=op, shape=op.infer(node.input_shapes), part_of=None),
            ]
            self._networks[level] = node.path, Network(nodes, weights, compute, keep=[node.path])

    def inputs(self) -> set[str]:
        nodes = (node for _, network in self._networks.values() for node in network.nodes.values())
        return {name for node in nodes for name in node.inputs}

    def parse(self, examples: Examples, stop: StopRequest | None = None, ranks: Ranks = ALONE) -> Examples:
        """The examples need binary trees, of any shape. Values on their nodes stay in their rows, the root's last."""
        for level, (path, network) in self._networks.items() if examples.count else ():
            reduces = np.zeros(examples.offsets[level][-1], np.int8)  # each rank marks those of its shard
            for batch in Batcher(self._batching, examples, network.nodes.values(), training=False).epoch(
                0, ranks=ranks
            ):
                if stop:
                    stop.check()
                if len(rows := batch.origins[level]):
                    network.forward(batch)
                    reduces[rows] = network.value(path)[:, 0] == REDUCE
            ranks.add_up(reduces)
            examples = replace(examples, parents=examples.parents | {level: _parents(reduces, examples.offsets[level])})
        return examples

    def release(self) -> None:
        for _, network in self._networks.values():
            network.release()


def _refuse_gold_inputs(graph: Graph, schema: Schema, parser: Node, unparsed: list[str]) -> None:
    """What would carry a gold tree into an own parse, or into the scores on one."""
    level = parser.shape.level.name
    advice = "Change its input, or set parses=gold."
    for name in parser.inputs[:-1]:
        if early := trees_read(graph, name).intersection(unparsed):
            problem = f"node {parser.part_of or parser.path!r} can't parse: its input {name!r} needs {min(early)!r}"
            raise InputError(f"{problem} to be parsed already. {advice}", "parses")
    for node in graph.nodes.values():
        for name in node.sources:
            if name in graph.fields and graph.fields[name].level.name == level and not schema.fields[name].is_structure:
                problem = f"node {node.path!r} reads {name!r}, which is on the nodes of the gold tree {level!r}"
                raise InputError(f"{problem}, so an own parse has none. {advice}", "parses")


def _parents(reduces: Array, offsets: Array) -> Array:
    """Each transition makes one node. Its parent is counted from the start of its tree."""
    parents = [-1] * len(reduces)
    stack = list[int]()
    starts = np.repeat(offsets[:-1], np.diff(offsets)).tolist()
    for row, joins in enumerate(reduces.tolist()):
        if joins:
            parents[stack.pop()] = parents[stack.pop()] = row - starts[row]
        stack.append(row)
    return np.array(parents, np.int32)

"""An ensemble as one graph, so that whatever reads a graph needs no special case for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.abilities import named_outputs
from ops.layers.base import Loss, Op
from ops.layers.formula import Formula, default_names
from ops.network.node import Node
from ops.network.weights import Weights
from runner.graph.graph import BlockUse, Graph

KEY = "trainer.members"
TINY = 1e-37  # keeps the logarithm of a probability finite


@dataclass(frozen=True)
class Ensemble(Graph):
    """Copies of `member` in the blocks `member1`, `member2` and so on, whose means keep the paths of its outputs."""

    member: Graph = field(kw_only=True)
    size: int = field(kw_only=True)

    @property
    def losses(self) -> list[Node]:
        """Those of the means. A member's own loss may be in the graph too, for its weights or its predictions."""
        return [self.nodes[node.path] for node in self.member.losses]

    def resolve(self, name: str, key: str | None = None) -> str:
        return super().resolve(self._in_first_member(name), key)

    def under(self, path: str, key: str | None = None) -> list[Node]:
        return super().under(self._in_first_member(path), key)

    def _in_first_member(self, name: str) -> str:
        """A path that only the members have stands for the first member's."""
        first = prefixes(self)[0] + name
        known = {*self.with_parts([name, first]).nodes, *self.blocks, *self.fields}
        return first if name not in known and first in known else name

    def to_mapping(self) -> dict[str, Any]:
        """Return one member's config. The number of members is stored as `trainer.members`."""
        return self.member.to_mapping()


def stored_size(config: Mapping[str, Any]) -> int:
    """Return the number of members of the model that a stored config belongs to."""
    return int((config.get("trainer") or {}).get("members", 1))


def member_graph(graph: Graph) -> Graph:
    return graph.member if isinstance(graph, Ensemble) else graph


def prefixes(graph: Graph) -> list[str]:
    """Return what each member's paths start with. A single model is its own member."""
    return [f"member{index + 1}." for index in range(graph.size)] if isinstance(graph, Ensemble) else [""]


def member_weights(graph: Graph, weights: Weights) -> list[Weights]:
    """Return each member's weights, under the names that they have in a single model."""
    return [
        Weights({name.removeprefix(prefix): weight for name, weight in weights.items() if name.startswith(prefix)})
        for prefix in prefixes(graph)
    ]


def for_each_member(graph: Graph, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return an ensemble's weights where every member is the one model that has these."""
    every = {prefix + name: array for prefix in ("", *prefixes(graph)) for name, array in arrays.items()}
    names = {node.weight_name(name) for node in graph.nodes.values() for name in node.parameters}
    return {name: every[name] for name in names}


def average_loss_weights(graph: Graph, weights: Weights) -> list[str]:
    """Give an ensemble's losses the mean of their members' weights, such as a CRF's transitions, and name those."""
    names = []
    for node in graph.member.losses if isinstance(graph, Ensemble) else ():
        for name in node.parameters:
            each = [weights[prefix + node.weight_name(name)].view() for prefix in prefixes(graph)]
            names.append(graph.nodes[node.path].weight_name(name))
            weights[names[-1]].set(np.mean(each, axis=0))
    return names


def ensemble_of(graph: Graph, size: int) -> Graph:
    """Return the graph of `size` such models, whose predictions are averaged."""
    if size == 1:
        return graph
    _check_averageable(graph)
    graph_nodes = graph.with_parts(loss.scores for loss in graph.heads).nodes
    losses = {loss.path: replace(loss, share=None, own=()) for loss in graph.losses}
    copied: set[str] = set()  # the nodes that depend on weights; the rest are computed once
    for node in graph_nodes.values():
        if node.parameters or copied.intersection(node.inputs):
            copied.add(node.path)
    requested = [*graph.outputs, *(name for loss in graph.losses for name in loss.inputs)]
    requested += [path for path, node in graph_nodes.items() if node.part_of in losses]  # what a loss predicts
    averaged = [path for path in dict.fromkeys(requested) if path in copied and path not in losses]
    # A member has no use for its own loss, unless that holds weights or makes predictions.
    copied -= {path for path, loss in losses.items() if not loss.parameters and not named_outputs(loss.op)}

    nodes = {path: node for path, node in graph_nodes.items() if path not in copied and path not in losses}
    blocks: dict[str, BlockUse] = {}
    ensemble = Ensemble(nodes, graph.fields, graph.outputs, blocks, member=graph, size=size)
    read: dict[str, list[Node]] = {path: [] for path in averaged}
    for prefix in prefixes(ensemble):
        nodes |= {prefix + path: _copy(node, prefix, copied) for path, node in graph_nodes.items() if path in copied}
        for path in averaged:
            scores = nodes[prefix + path]
            if _scale_of(path, graph) == "classes":
                scores = _node(f"{scores.path}_probabilities", Formula(formula="softmax(x, size)"), [scores])
                nodes[scores.path] = scores
            read[path].append(scores)
        blocks |= _blocks_among(nodes, graph, prefix)
    for path in averaged:
        nodes[path] = _node(path, Formula(formula=_mean_formula(_scale_of(path, graph), size)), read[path])
    nodes |= losses
    blocks |= _blocks_among(nodes, graph, "")
    return ensemble


def _check_averageable(graph: Graph) -> None:
    for node in graph.heads:
        assert isinstance(node.op, Loss)
        if node.op.predicts(node.input_shapes) in ("sequences", "trees"):
            problem = f"under {node.op.name} each member would align or parse in its own way, so node {node.path!r}"
            raise InputError(f"{problem} has no scores to average. Set trainer.members=1.", KEY)


def _copy(node: Node, prefix: str, copied: set[str]) -> Node:
    return replace(
        node,
        path=prefix + node.path,
        inputs=tuple(prefix + name if name in copied else name for name in node.inputs),
        share=node.share and prefix + node.share,
        part_of=node.part_of and prefix + node.part_of,
    )


def _node(path: str, op: Op, inputs: list[Node]) -> Node:
    shapes = tuple(node.shape for node in inputs)
    return Node(path, op, tuple(node.path for node in inputs), shapes, op.infer(shapes))


def _scale_of(path: str, graph: Graph) -> str:
    """Return whether a node holds the logits of `classes` or of `flags`, or plain `numbers`."""
    for loss in graph.heads:
        assert isinstance(loss.op, Loss)
        if loss.inputs[0] == path and loss.op.independent_classes:
            return "classes"
        if loss.inputs[0] == path and loss.op.predicts(loss.input_shapes) == "flags":
            return "flags"
    return "numbers"


def _mean_formula(scale: str, size: int) -> str:
    """Logits become the logits of the mean probability."""

    def mean(term: str) -> str:
        return f"({' + '.join(map(term.format, default_names(size)))}) / {size}"

    if scale == "classes":
        return f"log({mean('{}')} + {TINY})"
    if scale == "flags":
        return f"log({mean('sigmoid({})')} + {TINY}) - log({mean('sigmoid(-{})')} + {TINY})"
    return mean("{}")


def _blocks_among(nodes: Mapping[str, Node], graph: Graph, prefix: str) -> dict[str, BlockUse]:
    """Return the model's blocks that have nodes under a prefix, and the member's own block."""
    own = {prefix.removesuffix("."): BlockUse("member", graph.outputs[0])} if prefix else {}
    found = {}
    for path, block in (own | {prefix + path: block for path, block in graph.blocks.items()}).items():
        inside = [name for name in nodes if name.startswith(f"{path}.")]
        if inside:
            output = prefix + block.output
            found[path] = replace(block, output=output if output in nodes else inside[-1])
    return found

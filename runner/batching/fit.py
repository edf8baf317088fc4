"""Whether a strategy suits a model and its data."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Loss
from ops.network.node import Node
from ops.plan.structure import Level
from runner.batching.config import BatchingConfig, Strategy
from runner.fields.examples import Examples

KEY = "batching.strategy"
LONG_SEQUENCE = 2000  # rows in the mean example, from which `auto` takes windows


def tree_readers(nodes: Sequence[Node]) -> list[tuple[Node, Level]]:
    return [(node, node.input_shapes[-1].level) for node in nodes if node.op.reads_tree()]


def choose(config: BatchingConfig, examples: Examples, nodes: Sequence[Node], tops: Sequence[Level]) -> Strategy:
    """The strategy to use; `tops` are the levels directly under the example."""
    strategy, trees = config.strategy, tree_readers(nodes)
    best: Strategy = "levels" if trees else "bucketed" if tops else "rows"
    if config.tokens is not None:  # no other strategy takes a budget
        return "bucketed"
    if strategy == "auto":
        long = len(tops) == 1 and examples.offsets[tops[0].name][-1] > LONG_SEQUENCE * examples.count
        return "stateful" if long and _against_windows(nodes, tops) is None else best
    if strategy == "rows" and tops:
        raise InputError(
            f"batching=rows is for examples of fixed size, but {tops[0].name!r} varies. Use batching={best}.", KEY
        )
    if strategy in ("shift_reduce", "levels") and not trees:
        raise InputError(f"batching={strategy} is for trees, and no node reads one. Use batching={best}.", KEY)
    if strategy == "stateful" and (reason := _against_windows(nodes, tops)):
        raise InputError(f"batching=stateful cuts sequences into windows, but {reason}. Use batching={best}.", KEY)
    return strategy


def _against_windows(nodes: Sequence[Node], tops: Sequence[Level]) -> str | None:
    if len(tops) != 1:
        return f"the model reads {len(tops)} sequences for each example, not one"
    for node in nodes:
        if node.op.looks_ahead() and any(shape.level == tops[0] for shape in node.input_shapes):
            return f"node {node.path!r} needs its whole sequence"
        if isinstance(node.op, Loss) and node.shape.level.parent is None:
            return f"node {node.path!r} has one target for each whole example"
    return None


def forest_of(examples: Examples, node: Node, level: Level) -> Array:
    """Each node's parent among all the rows of the level, once it is known to suit the node that reads it."""
    if level.name not in examples.parents:
        raise InputError(f"node {node.path!r} needs trees, and {examples.source or 'the input'} has none (no heads).")
    offsets, local = examples.offsets[level.name], examples.parents[level.name]
    parents = np.where(local >= 0, local + np.repeat(offsets[:-1], np.diff(offsets)), -1)
    if (most := node.op.most_children()) and (cell := node.op.equations()):
        children = np.bincount(parents[parents >= 0])
        if len(wide := np.flatnonzero(children > most)):
            place = examples.place(int(np.searchsorted(offsets, wide[0], "right")) - 1)
            binarise = "Set data.binarize=true, or use" if level.leaves else "Use"
            raise InputError(
                f"{place}: a node has {children[wide[0]]} children, but cell {cell.name!r} of node "
                f"{node.path!r} takes two. {binarise} a cell for any number: model.nodes.{node.path}.cell=childsum."
            )
    return parents

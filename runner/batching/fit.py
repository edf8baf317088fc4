"""Whether a strategy suits a model and its data."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.abilities import LimitsLength, RunsCell, child_limits, follows_transitions
from ops.network.node import Node
from ops.plan.structure import EXAMPLE, Level
from runner.batching.config import AUTO, BatchingConfig
from runner.batching.strategies import (
    Bucketed,
    IndependentWindows,
    Levels,
    Rows,
    ShiftReduce,
    Stateful,
    Strategy,
    growing_node,
)
from runner.fields.examples import Examples

KEY = "batching.strategy"
LONG_SEQUENCE = 2000  # rows in the mean example, from which `auto` carries the state between windows
ENDLESS_SEQUENCE = 100_000  # and from which it refuses a cost that grows with the square


def tree_readers(nodes: Sequence[Node]) -> list[tuple[Node, Level]]:
    return [(node, node.input_shapes[-1].level) for node in nodes if node.op.reads_tree()]


def choose(config: BatchingConfig, examples: Examples, nodes: Sequence[Node], tops: Sequence[Level]) -> Strategy:
    """Return the strategy to use, or say why it can't be. `tops` are the levels directly under the example."""
    if config.tokens is not None:  # no other strategy takes a budget
        return config.configure(Bucketed)
    candidates = map(config.configure, (Levels, ShiftReduce, Rows, Bucketed))  # the fastest first
    best = next(each for each in candidates if not each.incompatibility(nodes, tops))
    growing = growing_node(nodes, tops)
    if config.strategy == AUTO:
        mean = examples.offsets[tops[0].name][-1] / max(examples.count, 1) if len(tops) == 1 else 0
        stateful = config.configure(Stateful)
        if mean > LONG_SEQUENCE and not stateful.incompatibility(nodes, tops):
            return stateful
        if mean > ENDLESS_SEQUENCE and growing:
            raise InputError(
                f"node {growing.path!r} would attend to all {mean:,.0f} rows of a sequence at once. "
                f"Use batching=windows, or batching={best.name} if that is meant.",
                KEY,
            )
        return best
    strategy = config.chosen
    if incompatibility := strategy.incompatibility(nodes, tops):
        windows = config.configure(IndependentWindows)
        if strategy.cuts_sequences and growing and not windows.incompatibility(nodes, tops):
            best = windows
        raise InputError(f"batching={strategy.name} {incompatibility}. Use batching={best.name}.", KEY)
    return strategy


def check_lengths(strategy: Strategy, examples: Examples, nodes: Sequence[Node]) -> None:
    """Refuse a sequence that is too long for a node, before the first step rather than when its batch comes."""
    for node in nodes:
        level = node.shape.level
        limit = node.op.longest() if isinstance(node.op, LimitsLength) else None
        if limit is None or level.name not in examples.offsets:
            continue
        lengths = np.diff(examples.offsets[level.name])
        top = level.parent == EXAMPLE
        most, option = limit
        longest = min(lengths.max(initial=0), strategy.context if strategy.context and top else np.inf)
        if longest > most:
            place = examples.place(int(lengths.argmax())) if top else examples.source
            cut = f", or cut it with batching=windows batching.steps={most}" if top else ""
            raise InputError(
                f"{place}: a sequence has {longest:,.0f} rows, and node {node.path!r} takes at most {most:,}. "
                f"Raise model.nodes.{node.path}.{option}{cut}."
            )


def forest_of(examples: Examples, node: Node, level: Level) -> Array:
    """Return each tree node's parent among all the level's rows, or refuse trees that `node` can't read."""
    if level.name not in examples.parents:
        raise InputError(f"node {node.path!r} needs trees, and {examples.source or 'the input'} has none (no heads).")
    offsets = examples.offsets[level.name]
    local = examples.parents[level.name]
    parents = np.where(local >= 0, local + np.repeat(offsets[:-1], np.diff(offsets)), -1)
    if limits := child_limits(node.op):
        fewest, most = limits
        children = np.bincount(parents[parents >= 0])
        if len(wrong := np.flatnonzero((children > most) | ((children > 0) & (children < fewest)))):
            place = examples.place(int(np.searchsorted(offsets, wrong[0], "right")) - 1)
            raise InputError(f"{place}: {_against_children(node, level, children[wrong[0]])}")
    return parents


def _against_children(node: Node, level: Level, count: int) -> str:
    if count == 1:
        problem = f"a node has one child, but node {node.path!r} needs two, as SHIFT and REDUCE make no other."
        return f"{problem} Set data.collapse=true to merge such nodes with their child."
    if follows_transitions(node.op) or not isinstance(node.op, RunsCell):
        return f"a node has {count} children, but a REDUCE of node {node.path!r} takes two. Set data.binarize=true."
    binarise = "Set data.binarize=true, or use" if level.leaves else "Use"
    return (
        f"a node has {count} children, but cell {node.op.cell.name!r} of node {node.path!r} takes two. "
        f"{binarise} a cell for any number: model.nodes.{node.path}.cell=childsum."
    )

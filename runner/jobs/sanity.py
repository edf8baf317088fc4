"""Training that can't mean anything stops, or says so, before its first step."""

import numpy as np

from ops.base.errors import InputError
from ops.layers.abilities import Transcribes, follows_transitions
from ops.network.node import Node
from ops.plan.structure import EXAMPLE, Level
from runner.base.console import warn
from runner.config.schema import Config
from runner.data.load import Dataset
from runner.fields.examples import Examples
from runner.fields.schema import Field
from runner.graph.graph import Graph
from runner.inference.heads import Head
from runner.inference.model import Model
from runner.inference.scorecard import require_known_labels
from runner.inference.search.decoder import sees_later_rows


def check_training(model: Model, dataset: Dataset, config: Config, ranks: int = 1) -> None:
    train = dataset.splits["train"]
    require_known_labels(model.heads, model.schema, train, "train")
    losses = [Head(node) for node in model.graph.losses]
    if not any(loss.op.weight and _has_targets(loss, train) for loss in losses):
        raise InputError("no training row has a target for a loss whose weight is above 0, so nothing can be learnt.")
    for head in model.heads:
        for split, examples in dataset.splits.items():
            _check_range(head, model, examples, split)
            _check_alignments(head, examples, split)
        _check_answer_is_hidden(head, model, config)
    for node in model.graph.needed_for(loss.node.path for loss in losses):
        if node.op.normalises_batch:
            _check_batch_statistics(node, config, train)
    if config.batching.tokens is None and config.batching.size < ranks:
        raise InputError(
            f"batching.size is the whole batch, so {config.batching.size} leaves some of the {ranks} ranks "
            "idle. Raise it, or start fewer.",
            "batching.size",
        )


def _has_targets(head: Head, examples: Examples) -> bool:
    if head.node.target not in examples.values:  # it is a node, or the loss needs none
        return True
    values = examples.values[head.target]
    piece = 1 << 16
    starts = range(0, len(values), piece)
    return any(head.op.count(values.take(np.arange(at, min(at + piece, len(values))), axis=0)) for at in starts)


def _check_range(head: Head, model: Model, examples: Examples, split: str) -> None:
    low, high = head.op.target_range()
    if head.node.input_shapes[-1].classes is not None or np.isinf([low, high]).all():
        return
    shift, scale = examples.scaling.get(head.target, (0.0, 1.0))
    values = examples.values[head.target]
    least, most = (
        (extreme.reduce(values, axis=None, initial=np.nan, dtype=float) - shift) * scale
        for extreme in (np.fmin, np.fmax)
    )
    if least < low - 1e-6 or most > high + 1e-6:
        raise InputError(
            f"node {head.node.path!r} ({head.op.name}) needs targets from {low:g} to {high:g}, but in the {split} "
            f"split the model sees {head.target!r} run from {least:g} to {most:g}. Make the field a class, or use mse.",
            f"model.nodes.{head.node.path}.target",
        )


def _check_alignments(head: Head, examples: Examples, split: str) -> None:
    loss = head.op
    shapes = head.node.input_shapes
    if not isinstance(loss, Transcribes):
        return
    needed = loss.rows_needed(examples.values[head.target], examples.offsets[head.level], shapes[0].width)
    if len(long := np.flatnonzero(needed > shapes[0].level.lengths(lambda name: np.diff(examples.offsets[name])))):
        problem = (
            f"{len(long):,} of {examples.count:,} targets in the {split} split are too long for node "
            f"{head.node.path!r} to align with their inputs, and add no loss. The first is {examples.place(long[0])}."
        )
        if split == "train" and len(long) == examples.count:
            raise InputError(f"{problem} Use a decoder with cross_entropy, which has no such limit.")
        warn(problem)


def _check_answer_is_hidden(head: Head, model: Model, config: Config) -> None:
    leak = None if head.op.reconstructs else _find_leak(head, model)
    if leak is None:
        return
    path = head.node.path
    problem = f"the loss {path!r} sees its own answer, so its scores would mean nothing: {leak}."
    if config.resume:  # a resumed run can't change its model, and refusing would lose its work
        return warn(problem)
    fix = f"If it is meant to, as in an autoencoder, set model.nodes.{path}.reconstructs=true."
    raise InputError(f"{problem} {fix}", f"model.nodes.{path}")


def _find_leak(head: Head, model: Model) -> str | None:
    """Describe how the target reaches the scores, if it does."""
    nodes = model.graph.needed_for([head.scores])
    fields = model.schema.fields
    target = fields[head.target]
    for node in nodes:
        if head.predicts_trees and follows_transitions(node.op):  # it scores each before it takes it
            continue
        if head.target in node.inputs:
            return f"node {node.path!r} reads the target {head.target!r}"
        for name in (name for name in node.inputs if name in fields and _read_alike(fields[name], target)):
            if shared := set(fields[name].columns or ()) & set(target.columns or ()):
                return f"node {node.path!r} reads {name!r}, which is made of the target's column {min(shared)!r}"
    if not target.next_of:
        return None
    level = head.node.input_shapes[-1].level
    for node in nodes:
        if sees_later_rows(node, level) and _reads_text(node, level, model.graph):
            return f"node {node.path!r} ({node.op.name}) reads later tokens. Make it causal, or forward only"
    return None


def _read_alike(field: Field, target: Field) -> bool:
    """Return whether both fields are whole cells. Others may share a column, as a tree's words and labels do."""
    return field.shape.level == target.shape.level == EXAMPLE


def _reads_text(node: Node, level: Level, graph: Graph) -> bool:
    if all(shape.level != level for shape in node.input_shapes):
        return False
    fields = {name for each in graph.needed_for([node.path]) for name in each.inputs if name in graph.fields}
    return any(level in (graph.fields[name].level, graph.fields[name].level.parent) for name in fields)


def _check_batch_statistics(node: Node, config: Config, train: Examples) -> None:
    shape = node.input_shapes[0]
    batching = config.batching
    examples = min(batching.tokens or batching.size, train.count)
    if shape.level == EXAMPLE and shape.pixels == 1 and examples == 1:
        raise InputError(
            f"node {node.path!r} ({node.op.name}) gets one row in a batch, which it turns into a constant, so nothing "
            "before it can learn. Raise batching.size (trainer.accumulate doesn't help), or use layer_norm.",
            "batching.size",
        )
    if config.trainer.accumulate > 1:
        warn(
            f"node {node.path!r} ({node.op.name}) normalises each batch alone, so trainer.accumulate is not the same "
            "as one large batch."
        )

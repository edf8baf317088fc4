"""The optimiser steps behind `Model.train`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from ops.base.errors import InputError, RunError, suggest
from ops.layers.base import Loss
from ops.network.network import Network
from ops.network.node import Node
from ops.network.optimizer import Optimizer
from ops.network.optimizer_config import OptimizerConfig
from ops.network.weights import Weights
from ops.plan.structure import Shape
from runner.graph.graph import Graph
from runner.graph.library import all_ops
from runner.inference.arrays import bind_inputs

# No node or field can have these names, which start with a dot.
LOSS = ".loss"
TARGET = ".target"


class Tuning:
    def __init__(self, graph: Graph, weights: Weights, loss: str | None, config: OptimizerConfig) -> None:
        """`loss` compares the graph's output with a target. Without it, the graph's own losses apply."""
        nodes = _own_objective(graph) if loss is None else _with_loss(graph, loss)
        self.recipe = (loss, config.name)
        self.weights = weights
        self.steps = 0
        self.loss_weights = {node.path: node.op.reported_weight for node in nodes if isinstance(node.op, Loss)}
        paths = {node.path for node in nodes}
        read = (pair for node in nodes for pair in zip(node.inputs, node.input_shapes))
        self.fields = {name: shape for name, shape in read if name not in paths}
        self.network = Network(nodes, weights)
        self.optimizer = Optimizer(config, weights, nodes)

    def run(self, inputs: Mapping[str, Any], target: Any, lr: float, steps: int) -> list[float]:
        """The loss before each step."""
        named = inputs if target is None else {**inputs, TARGET: target}
        batch = bind_inputs((), named, self.fields, self.network.nodes.values())
        history = []
        for _ in range(steps):
            losses = self.network.accumulate([batch], self.steps)
            self.steps += 1
            if not math.isfinite(self.optimizer.step(lr)):
                self.weights.zero_gradients()
                advice = "Check the inputs, or lower lr."
                raise RunError(f"a gradient is not finite, so this step changed no weight. {advice}")
            history.append(
                sum(self.loss_weights[path] * total / count for path, (total, count) in losses.items() if count)
            )
        return history


def _own_objective(graph: Graph) -> list[Node]:
    if not graph.losses:
        raise InputError("this part has no loss of its own, so train needs a target.")
    return graph.needed_for(node.path for node in graph.losses)


def _with_loss(graph: Graph, name: str) -> list[Node]:
    losses = {name: op for name, op in all_ops().items() if issubclass(op, Loss)}
    if name not in losses:
        raise InputError(f"there is no loss {name!r} to train a part with.{suggest(name, losses)}")
    path, *others = graph.outputs
    if others or isinstance(graph.nodes[path].op, Loss):
        raise InputError("a target needs a single output that is not a loss. Cut the model to that node.")
    op = losses[name]()
    shape = graph.shape(path)
    shapes = (shape, Shape(shape.level, classes=shape.width) if op.independent_classes else shape)
    if op.arity != Loss.arity or not op.has_target:
        raise InputError(
            f"the loss {name!r} doesn't compare one input with a target, so it must be a node of the model."
        )
    if op.parameters((shape, Shape(shape.level, classes=shape.width))):
        raise InputError(f"the loss {name!r} has weights of its own, so it must be a node of the model.")
    return [*graph.needed_for([path]), Node(LOSS, op, (path, TARGET), shapes, op.infer(shapes))]

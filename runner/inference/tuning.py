"""The optimiser steps behind `Model.train`."""

from __future__ import annotations

import math

from ops.base.errors import RunError
from ops.layers.base import Loss
from ops.network.network import Network
from ops.network.node import Node
from ops.network.optimizer import Optimizer, OptimizerConfig
from ops.network.weights import Weights
from ops.plan.structure import Batch


class Tuning:
    def __init__(self, recipe: object, nodes: list[Node], weights: Weights, config: OptimizerConfig) -> None:
        self.recipe, self.weights, self.steps = recipe, weights, 0
        self.shares = {node.path: node.op.weight for node in nodes if isinstance(node.op, Loss)}
        paths = {node.path for node in nodes}
        read = (pair for node in nodes for pair in zip(node.inputs, node.input_shapes))
        self.fields = {name: shape for name, shape in read if name not in paths}
        self.network, self.optimizer = Network(nodes, weights), Optimizer(config, weights, nodes)

    def step(self, batch: Batch, lr: float) -> float:
        losses = self.network.accumulate([batch], self.steps)
        self.steps += 1
        if not math.isfinite(self.optimizer.step(lr)):
            self.weights.zero_gradients()
            raise RunError("a gradient is not finite, so this step changed no weight. Check the inputs, or lower lr.")
        return sum(self.shares[path] * total / count for path, (total, count) in losses.items() if count)

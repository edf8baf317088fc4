"""A named use of an op, with its shapes resolved."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.errors import InputError
from ops.layers.abilities import named_outputs
from ops.layers.base import PREDICTED, Loss, Op, Parameter
from ops.layers.defined import EquationLoss
from ops.plan.initialisers import Init
from ops.plan.structure import Batch, Shape


@dataclass(frozen=True)
class Rates:
    """How the optimiser treats some weights. None leaves a setting as it is."""

    lr_factor: float | None = None
    weight_decay: float | None = None

    def __post_init__(self) -> None:
        for name in ("lr_factor", "weight_decay"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise InputError(f"{name} must be a finite number, 0 or more.", name)


@dataclass(frozen=True)
class Node:
    path: str
    op: Op
    inputs: tuple[str, ...]  # paths of nodes, or names of fields; a loss's target is last
    input_shapes: tuple[Shape, ...]
    shape: Shape
    share: str | None = None  # the path that owns this node's weights
    frozen: bool = False
    init: Mapping[str, Init] = field(default_factory=dict)  # by parameter name, where the op's default is replaced
    own: tuple[str, ...] = ()  # the parameters that it keeps to itself although it shares
    rates: Rates = Rates()
    part_of: str | None = None  # the node that computes it, as one of its op's named outputs
    standalone: bool = False  # it is a loss's prediction
    frozen_weights: tuple[str, ...] = ()  # the parameters that don't train although the others do
    eval_mode: bool = False  # it runs as in evaluation even while the model trains: no noise, and stored statistics
    draws_noise: bool = False  # its `normal` and `uniform` are drawn even in evaluation, to score a loss

    @property
    def parameters(self) -> dict[str, Parameter]:
        parameters = self.op.parameters(self.input_shapes)
        return parameters | {name: replace(parameters[name], frozen=True) for name in self.frozen_weights}

    @property
    def target(self) -> str | None:
        """The field or node that a loss compares with, if it has one."""
        return self.inputs[-1] if isinstance(self.op, Loss) and self.op.has_target else None

    @property
    def sources(self) -> tuple[str, ...]:
        """The inputs other than a loss's target."""
        return self.inputs if self.target is None else self.inputs[:-1]

    @property
    def scores(self) -> str:
        """The path of the value that a loss's predictions are made from."""
        assert isinstance(self.op, Loss)
        return f"{self.path}.{PREDICTED}" if self.op.has_own_prediction else self.inputs[0]

    @property
    def built_with(self) -> str | None:
        """The node whose kernels also compute this one. A loss's prediction has its own, as it needs no target."""
        return None if self.standalone else self.part_of

    def count_targets(self, batch: Batch) -> float:
        """What a loss node's sum over the batch is divided by."""
        if self.path in batch.counts:
            return batch.counts[self.path]
        assert isinstance(self.op, Loss)
        level = self.shape.level if self.target is None else self.input_shapes[-1].level
        layout = batch.layouts[level.name]
        target = batch.values.get(self.target or "")
        if target is None:  # a target that another node computes has no gaps
            rows = layout.count if batch.weights is None else batch.row_weights(level).sum(dtype=np.float64)
            return float(rows * self.shape.pixels)
        real = slice(None) if layout.count == len(target) else layout.real
        if batch.weights is None:
            return self.op.count(target[real])
        return float(self.op.row_counts(target[real]) @ batch.row_weights(level)[real].astype(np.float64))

    def weight_name(self, parameter: str) -> str:
        return f"{self.share if self.share and parameter not in self.own else self.part_of or self.path}.{parameter}"

    def part(self, name: str) -> Node:
        """The node for one of its op's named outputs. It shares the weights."""
        op = named_outputs(self.op)[name]
        part = replace(self, path=f"{self.path}.{name}", op=op, share=self.share or self.path, part_of=self.path)
        if isinstance(self.op, EquationLoss):
            read = self.op.prediction_inputs(len(self.inputs))
            inputs = tuple(self.inputs[index] for index in read)
            shapes = tuple(self.input_shapes[index] for index in read)
            part = replace(part, inputs=inputs, input_shapes=shapes, standalone=True, frozen_weights=(), init={})
        return replace(part, shape=op.infer(part.input_shapes))


def trained_kinds(nodes: Iterable[Node]) -> dict[str, set[str]]:
    """The weights that get gradients, in the order of their first use, each with its kinds of parameter."""
    kinds: dict[str, set[str]] = {}
    for node in nodes:
        for name, parameter in node.parameters.items():
            if not node.frozen and parameter.trainable:
                kinds.setdefault(node.weight_name(name), set()).add(parameter.kind)
    return kinds

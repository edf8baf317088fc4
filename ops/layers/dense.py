"""The fully connected layer."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.layers.adapters import Adaptable
from ops.layers.base import Arrays, Context, Named, Op, Parameter, at_least, option, vectors
from ops.layers.formula import Activation, activate, build_activation, onnx_activation
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import ZERO, by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.products import linear
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight


@dataclass(frozen=True, kw_only=True)
class Affine(Op):
    """What dense layers and convolutions share."""

    size: int = option("The number of output features or channels.")
    bias: bool = option("Add a learned bias.", default=True)
    activation: Activation = option("Applied to the result.", default="none")

    def __post_init__(self) -> None:
        at_least(self, 1, "size")

    def window(self) -> tuple[int, ...]:
        return ()

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        init = by_fan_in(inputs[0].width * math.prod(self.window()))
        weight = Parameter((self.size, inputs[0].width, *self.window()), init)
        return {"weight": weight, **({"bias": Parameter((self.size,), ZERO)} if self.bias else {})}

    def finish(self, products: Array, weights: Named) -> Array:
        """Features are last in `products`, and on axis 1 in the result."""
        return activate(self.activation, np.moveaxis(products + weights.get("bias", 0.0), -1, 1))

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return build_activation(plan, self.activation, linear(plan, inputs[0], weights["weight"], weights.get("bias")))


@dataclass(frozen=True, kw_only=True)
class Dense(Adaptable, Affine, name="dense"):
    """`weight @ x + bias`, on each row."""

    def __post_init__(self) -> None:
        at_least(self, 1, "size", "adapter")

    @property
    def weights_by_output(self) -> bool:
        return self.adapter is None

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return Shape(vectors(inputs[0]).level, (self.size,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return self.with_adapters(super().parameters(inputs))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        return self.finish(inputs[0] @ self.merged(weights, "weight").T, weights)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return build_activation(plan, self.activation, self.build_linear(plan, inputs[0], weights, "weight", "bias"))

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        return onnx_activation(self.activation, inputs[0].affine(self.merged(weights, "weight"), weights.get("bias")))

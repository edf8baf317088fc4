"""From images to vectors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ops.base.arrays import Array
from ops.layers.base import Arrays, Context, Named, Op, numbers
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.transfer import pixels_to_planes, planes_to_pixels
from ops.plan.value import Value
from ops.plan.weights import Weight


@dataclass(frozen=True, kw_only=True)
class Flatten(Op, name="flatten"):
    """An image as one vector, channel by channel."""

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return Shape(inputs[0].level, (math.prod(numbers(inputs[0]).dims),))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        return inputs[0].reshape(len(inputs[0]), -1)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        if x.planar is not None or len(plan.shapes[0].dims) == 1:
            return x.planar or x
        out = plan.output()
        plan.call(pixels_to_planes, out.rows, out.data, False, x.data, cost=2 * out.width)
        plan.on_backward(
            out, lambda d: plan.call(planes_to_pixels, out.rows, *plan.gradient_to_put(x), d, cost=2 * out.width)
        )
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        return inputs[0].reshaped(len(node.shapes[0].dims), node.shape.dims)

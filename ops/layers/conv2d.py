"""Convolution over images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Named, at_least, option
from ops.layers.dense import Affine
from ops.layers.formula import onnx_activation
from ops.layers.patches import empty_patches, gather_patches, patch_cost, scatter_patches, window_origins, windowed
from ops.layers.thin_images import add_gathering
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.cpu import LANES


@dataclass(frozen=True, kw_only=True)
class Conv2d(Affine, name="conv2d"):
    """A convolution over an image, with a square window."""

    kernel: int = option("The side of the window.", default=3)
    stride: int = option("How far the window moves.", default=1)
    padding: int = option("Zeros added on each side, fewer than `kernel`.", default=0)

    def __post_init__(self) -> None:
        at_least(self, 1, "size", "kernel", "stride")
        if not 0 <= self.padding < self.kernel:
            raise InputError(f"padding must be from 0 to {self.kernel - 1}, one less than the kernel.", "padding")

    def window(self) -> tuple[int, ...]:
        return (self.kernel, self.kernel)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return windowed(inputs[0], self.size, self.kernel, self.stride, self.padding)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        x = np.pad(inputs[0], [(0, 0), (0, 0), *[(self.padding, self.padding)] * 2])
        windows = np.lib.stride_tricks.sliding_window_view(x, self.window(), (2, 3))[
            :, :, :: self.stride, :: self.stride
        ]
        return self.finish(np.tensordot(windows, weights["weight"], ((1, 4, 5), (1, 2, 3))), weights)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        shape = plan.shapes[0]
        out = self.infer(plan.shapes)
        origins = window_origins(plan, shape, self.kernel, self.stride, self.padding)
        patches = empty_patches(plan, x, plan.rows(out), self.kernel**2)
        cost = patch_cost(x, self.kernel**2)
        windows = (origins, out.pixels, shape.pixels)
        if 2 * shape.width <= LANES:
            add_gathering(plan, x.data, shape, self.kernel, self.stride, self.padding, patches.data)
        else:
            plan.call(gather_patches, patches.rows, patches.data, x.data, *windows, cost=cost)

        def backward(d_patches: Array) -> None:
            plan.call(scatter_patches, patches.rows, plan.gradient_to_add(x), d_patches, *windows, cost=cost)

        plan.on_backward(patches, backward)
        return super().build(plan, [patches], weights)

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        known = [weights[name] for name in ("weight", "bias") if name in weights]
        products = inputs[0]("Conv", *known, strides=[self.stride] * 2, pads=[self.padding] * 4)
        return onnx_activation(self.activation, products)

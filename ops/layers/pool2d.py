"""Pooling over windows of an image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.kernels.maths import maximum
from ops.layers.base import Arrays, Context, Named, Op, at_least, headline_option, option
from ops.layers.patches import window_origins, windowed
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, add_to, columns, if_less, load, share, splat, store


@dataclass(frozen=True, kw_only=True)
class Pool2d(Op, name="pool2d"):
    """The greatest or the mean value in each square window, channel by channel."""

    mode: Literal["max", "mean"] = headline_option("How.", default="max")
    kernel: int = option("The side of the window.", default=2)
    stride: int | None = option("How far the window moves; by default, its side.", default=None)

    def __post_init__(self) -> None:
        at_least(self, 1, "kernel", "stride")

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return windowed(inputs[0], inputs[0].width, self.kernel, self.stride or self.kernel, 0)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        stride = self.stride or self.kernel
        windows = np.lib.stride_tricks.sliding_window_view(inputs[0], (self.kernel, self.kernel), (2, 3))
        return getattr(windows[:, :, ::stride, ::stride], self.mode)((4, 5))

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        out = plan.output()
        shape = plan.shapes[0]
        origins = window_origins(plan, shape, self.kernel, self.stride or self.kernel, 0)
        known = (out.data, x.data, origins, shape.pixels, self.mode == "max")
        examples = plan.level(shape.level).rows
        cost = origins.size * x.width // 4
        plan.call(pool_windows, examples, *known, cost=cost)
        plan.on_backward(
            out, lambda d: plan.call(unpool_windows, examples, *plan.gradient_to_put(x), d, *known, cost=cost)
        )
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        window = {"kernel_shape": [self.kernel] * 2, "strides": [self.stride or self.kernel] * 2}
        return inputs[0]("MaxPool" if self.mode == "max" else "AveragePool", **window)


# `x` and `d_x` are [images * pixels, channels], `out` and `d_out` [images * windows, channels], and `origins`
# [windows, taps].


def pool_windows(work: Work, out: Array, x: Array, origins: Array, pixels: int, greatest: int) -> None:
    windows, taps = origins.shape
    for image in share(work):
        for window in range(windows):
            for column in columns(x):
                value = load(x, image * pixels + origins[window, 0], column)
                for tap in range(1, taps):
                    other = load(x, image * pixels + origins[window, tap], column)
                    value = maximum(value, other) if greatest else value + other
                store(out, image * windows + window, column, value if greatest else value * (1 / taps))


def unpool_windows(
    work: Work, d_x: Array, add: int, d_out: Array, out: Array, x: Array, origins: Array, pixels: int, greatest: int
) -> None:
    windows, taps = origins.shape
    for image in share(work):
        for row in range(image * pixels, (image + 1) * pixels if not add else 0):
            for column in columns(x):
                store(d_x, row, column, splat(0.0))
        for window in range(windows):
            for column in columns(x):
                left, peak = load(d_out, image * windows + window, column), load(out, image * windows + window, column)
                for tap in range(taps):
                    row = image * pixels + origins[window, tap]
                    if greatest:  # the first of equal values takes it all
                        taken = if_less(load(x, row, column), peak, 0.0, left)
                        left -= taken
                    else:
                        taken = left * (1 / taps)
                    add_to(d_x, row, column, taken)

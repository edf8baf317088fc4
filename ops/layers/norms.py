"""Layer normalisation. Its backward pass is written by hand, as equations would need a third pass over each row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels.maths import SMALLEST_EPS
from ops.layers.base import Arrays, Context, Named, Op, Parameter, option
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import ONE, ZERO
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, add_to, columns, keep, load, put, share, splat, store, total


@dataclass(frozen=True, kw_only=True)
class LayerNorm(Op, name="layer_norm"):
    """Brings each row's features to mean 0 and variance 1, then applies a learned gain and bias."""

    eps: float = option("Added to the variance.", default=1e-5)

    def __post_init__(self) -> None:
        if not self.eps >= SMALLEST_EPS:
            raise InputError(f"eps must be at least {SMALLEST_EPS}.", "eps")

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        shape = (inputs[0].width,)
        return {"weight": Parameter(shape, ONE), "bias": Parameter(shape, ZERO)}

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        x = np.moveaxis(inputs[0], 1, -1)
        x = x - x.mean(-1, keepdims=True)
        x = x / np.sqrt((x * x).mean(-1, keepdims=True) + self.eps)
        return np.moveaxis(x * weights["weight"] + weights["bias"], -1, 1)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        out = plan.output()
        gain = weights["weight"]
        bias = weights["bias"].data
        known = (x.data, plan.matrix(x.rows.capacity, 2), gain.data)
        plan.call_by_row(norm, x.rows, out.data, *known, bias, float(self.eps))

        def backward(d_out: Array) -> None:
            d_x, add = plan.gradient_to_put(x)
            sums = plan.thread_sums(gain), plan.thread_sums(gain)
            plan.call_by_row(norm_backward, x.rows, d_x, add, *sums, d_out, *known)
            for weight, each in zip(weights.values(), sums, strict=False):
                plan.collect(weight, each)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        shape = (-1, *[1] * (len(node.shape.dims) - 1))
        scaled = inputs[0].standardised([-len(shape)], self.eps) * weights["weight"].reshape(shape)
        return scaled + weights["bias"].reshape(shape)


# `x`, `out` and their gradients are [R, N]. `moments` is [R, 2]: the mean, and the inverse of the deviation.


def norm(work: Work, out: Array, x: Array, moments: Array, gain: Array, bias: Array, eps: float) -> None:
    width = x.shape[1]
    for row in share(work):
        summed, squares = splat(0.0), splat(0.0)
        for column in columns(x):
            summed += load(x, row, column)
        moments[row, 0] = total(summed) / width
        mean = splat(moments[row, 0])
        for column in columns(x):
            centred = keep(load(x, row, column) - mean, width - column, 0.0)
            squares += centred * centred
        moments[row, 1] = 1 / math.sqrt(total(squares) / width + eps)
    for row in share(work):  # apart, so that one row's sums overlap with the next one's
        mean, scale = splat(moments[row, 0]), splat(moments[row, 1])
        for column in columns(x):
            value = (load(x, row, column) - mean) * scale * load(gain, 0, column) + load(bias, 0, column)
            store(out, row, column, keep(value, width - column, 0.0))


def norm_backward(
    work: Work, d_x: Array, add: int, d_gain: Array, d_bias: Array, d_out: Array,
    x: Array, moments: Array, gain: Array,
) -> None:  # fmt: skip
    width = x.shape[1]
    for row in share(work):
        mean, scale, plain, weighted = splat(moments[row, 0]), splat(moments[row, 1]), splat(0.0), splat(0.0)
        for column in columns(x):
            change, normal = load(d_out, row, column), (load(x, row, column) - mean) * scale
            add_to(d_gain, work.slot, column, change * normal)
            add_to(d_bias, work.slot, column, change)
            change *= load(gain, 0, column)
            plain += change
            weighted += change * normal
        shift, slope = splat(total(plain) / width), scale * (total(weighted) / width)
        for column in columns(x):
            change = load(d_out, row, column) * load(gain, 0, column) - shift - (load(x, row, column) - mean) * slope
            put(d_x, row, column, keep(change * scale, width - column, 0.0), add)

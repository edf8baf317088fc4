"""Softmax over a row's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.kernels.maths import INFINITY, exp
from ops.layers.base import Arrays, Context, Named, Op, log_softmax, vectors
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, if_less, inline, keep, largest, load, put, share, splat, store, total


@dataclass(frozen=True, kw_only=True)
class Softmax(Op, name="softmax"):
    """Turns each row into probabilities. Don't put it before `cross_entropy`, which includes it."""

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return vectors(inputs[0])

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        return np.exp(log_softmax(inputs[0]))

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        out = plan.output()
        plan.call(softmax, x.rows, out.data, x.data)
        plan.on_backward(
            out, lambda d_out: plan.call(softmax_backward, x.rows, *plan.gradient_to_put(x), d_out, out.data)
        )
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        return inputs[0]("Softmax")


# Every matrix is [R, N].


@inline
def exponentiate(out: Array, x: Array, row: int) -> tuple[float, float]:
    """out = exp(x - peak); gives the peak and the sum."""
    width, peaks, summed = x.shape[1], splat(-INFINITY), splat(0.0)
    for column in columns(x):
        value = keep(load(x, row, column), width - column, -INFINITY)
        peaks = if_less(peaks, value, value, peaks)
    peak = largest(peaks)
    for column in columns(x):
        value = keep(exp(load(x, row, column) - peak), width - column, 0.0)
        store(out, row, column, value)
        summed += value
    return peak, total(summed)


def softmax(work: Work, out: Array, x: Array) -> None:
    for row in share(work):
        scale = 1 / exponentiate(out, x, row)[1]
        for column in columns(x):
            store(out, row, column, keep(load(out, row, column) * scale, x.shape[1] - column, 0.0))


def softmax_backward(work: Work, d_x: Array, add: int, d_out: Array, out: Array) -> None:
    for row in share(work):
        summed = splat(0.0)
        for column in columns(out):
            summed += load(d_out, row, column) * load(out, row, column)
        mean = total(summed)
        for column in columns(out):
            change = load(out, row, column) * (load(d_out, row, column) - mean)
            put(d_x, row, column, keep(change, out.shape[1] - column, 0.0), add)

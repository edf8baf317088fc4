"""Undoes a normalisation that differs from one example to the next."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Named, Op, vectors
from ops.layers.combining import build_repeated, common_level, repeated
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, share


@dataclass(frozen=True, kw_only=True)
class Rescale(Op, name="rescale"):
    """`centre + spread * x`. Its second input holds those two numbers, for each row or for each sequence."""

    arity = (2, 2)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if inputs[1].dims != (2,):
            raise InputError(f"its second input {inputs[1]} must hold two numbers: a centre and a spread.", "input")
        return Shape(common_level(inputs), vectors(inputs[0]).dims)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        x, units = repeated(inputs, context)
        return units[:, :1] + units[:, 1:] * x

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        (x, units), out = build_repeated(plan, inputs), plan.output()
        plan.call(rescale, out.rows, out.data, x.data, units.data)

        def backward(d_out: Array) -> None:
            if x.requires_grad:
                plan.call(rescale_backward, out.rows, plan.gradient_to_add(x), d_out, units.data)
            if units.requires_grad:
                plan.call(units_backward, out.rows, plan.gradient_to_add(units), d_out, x.data)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        x, units = node.repeated(inputs, node.shape.level)
        return units.part(0, 1) + units.part(1, 2) * x


def rescale(work: Work, out: Array, x: Array, units: Array) -> None:
    """out, x: [rows, width]; units: [rows, 2]."""
    for row in share(work):
        for column in range(x.shape[1]):
            out[row, column] = units[row, 0] + units[row, 1] * x[row, column]


def rescale_backward(work: Work, d_x: Array, d_out: Array, units: Array) -> None:
    for row in share(work):
        for column in range(d_x.shape[1]):
            d_x[row, column] += units[row, 1] * d_out[row, column]


def units_backward(work: Work, d_units: Array, d_out: Array, x: Array) -> None:
    for row in share(work):
        for column in range(x.shape[1]):
            d_units[row, 0] += d_out[row, column]
            d_units[row, 1] += d_out[row, column] * x[row, column]

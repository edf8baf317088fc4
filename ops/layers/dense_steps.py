"""From one vector to a sequence of a fixed length, such as a forecast."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Named, Op, Parameter, at_least, option, sequences, vectors
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import ZERO, by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.products import linear
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, share


@dataclass(frozen=True, kw_only=True)
class DenseSteps(Op, name="dense_steps"):
    """Adds to each step of its second input, a sequence, that step's own dense layer of its first, a vector.

    `weight` is `[steps * size, inputs]`, with a step's rows together. Rows past `steps` are left as they are.
    """

    arity = (2, 2)
    steps: int = option("The number of steps that have a layer.")

    def __post_init__(self) -> None:
        at_least(self, 1, "steps")

    def looks_ahead(self) -> bool:
        return True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if sequences(inputs[1]).level.parent != vectors(inputs[0]).level:
            raise InputError(f"its first input {inputs[0]} needs one row for each sequence of {inputs[1]}.", "input")
        return inputs[1]

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        outputs = self.steps * inputs[1].width
        width = inputs[0].width
        return {"weight": Parameter((outputs, width), by_fan_in(width)), "bias": Parameter((outputs,), ZERO)}

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        out = np.array(inputs[1], np.float64)
        for x, run in zip(inputs[0], context.layouts[context.shapes[1].level.name].runs(), strict=True):
            out[run][: self.steps] += (weights["weight"] @ x + weights["bias"]).reshape(self.steps, -1)[: len(out[run])]
        return out

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, base = inputs
        out = plan.output()
        level = plan.level(plan.shape.level)
        wide = linear(plan, x, weights["weight"], weights["bias"])
        runs = (level.starts, level.lengths)
        plan.call(add_steps, level.runs, out.data, base.data, wide.data, *runs, cost=2 * wide.width)

        def backward(d_out: Array) -> None:
            d_wide = plan.gradient_to_add(wide)
            d_base = plan.gradient_to_add(base) if base.requires_grad else plan.matrix(base.rows.capacity, base.width)
            plan.call(add_steps_backward, level.runs, d_base, d_wide, d_out, *runs, cost=2 * wide.width)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        wide = inputs[0].affine(weights["weight"], weights["bias"]).reshaped(1, [self.steps, node.shape.width])
        return inputs[1] + wide("Pad", [0, 1], 0.0, [-2])("Gather", node.rows(1).places("Min", self.steps), axis=-2)


def add_steps(work: Work, out: Array, base: Array, wide: Array, starts: Array, lengths: Array) -> None:
    """out, base: [rows, size]; wide: [runs, steps * size]."""
    size = out.shape[1]
    for run in share(work):
        for step in range(lengths[run]):
            for column in range(size):
                row, at = starts[run] + step, step * size + column
                out[row, column] = base[row, column] + (wide[run, at] if at < wide.shape[1] else 0)


def add_steps_backward(work: Work, d_base: Array, d_wide: Array, d_out: Array, starts: Array, lengths: Array) -> None:
    size = d_out.shape[1]
    for run in share(work):
        for step in range(lengths[run]):
            for column in range(size):
                row, at = starts[run] + step, step * size + column
                d_base[row, column] += d_out[row, column]
                if at < d_wide.shape[1]:
                    d_wide[run, at] += d_out[row, column]

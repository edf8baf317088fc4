"""Joins inputs side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, Named, Op
from ops.layers.combining import build_repeated, common_level, repeated
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight


@dataclass(frozen=True, kw_only=True)
class Concat(Op, name="concat"):
    """Joins its inputs' features, or their channels. One from the level above is joined to each of its rows."""

    arity = (2, None)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        level = common_level(inputs)
        if len({shape.dims[1:] for shape in inputs}) > 1:
            raise InputError(f"its inputs {', '.join(map(str, inputs))} must have the same height and width.", "input")
        return Shape(level, (sum(shape.width for shape in inputs), *inputs[0].dims[1:]))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        return np.concatenate(repeated(inputs, context), axis=1)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return build_concat(plan, build_repeated(plan, inputs))

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        first, *others = node.repeated(inputs, node.shape.level)
        return first.joined(*others, axis=-len(node.shape.dims))


def build_concat(plan: NodePlan, parts: Sequence[Value]) -> Value:
    firsts = np.cumsum([0, *(part.width for part in parts)]).tolist()
    out = plan.value(parts[0].rows, firsts.pop())
    for part, first in zip(parts, firsts, strict=True):
        plan.call_by_row(row_kernels.copy_columns, out.rows, out.data, first, part.data, 0, part.width, False)

    def backward(d_out: Array) -> None:
        for part, first in zip(parts, firsts, strict=True):
            if part.requires_grad:
                d_part, add = plan.gradient_to_put(part)
                plan.call_by_row(row_kernels.copy_columns, out.rows, d_part, 0, d_out, first, part.width, add)

    plan.on_backward(out, backward)
    return out

"""Picks rows of a sequence by their places."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, Named, Op, sequences
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode, depth
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Layout, Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight


@dataclass(frozen=True, kw_only=True)
class Select(Op, name="select"):
    """For each id of its second input, the row at that place in the same example's first input, or zeros if none is.

    The result has the second input's rows, which may lie at any depth: a sentence's word pieces go under its words.
    """

    arity = (2, 2)

    def looks_ahead(self) -> bool:
        return True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        x, places = sequences(inputs[0]), inputs[1]
        if places.classes is None:
            raise InputError(f"its second input must hold places as ids, and {places} holds numbers.", "input")
        above: Level | None = places.level
        while above is not None and above != x.level.parent:
            above = above.parent
        if above is None:
            raise InputError(f"the rows of {x} and of its places {places} are unrelated.", "input")
        return Shape(places.level, x.dims)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        index = _source_rows(inputs[1].astype(np.int64), context.shapes, context.layouts)
        return np.vstack([inputs[0], np.zeros(inputs[0].shape[1])])[index]

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        (x, places), out = inputs, plan.output()
        index, ids, feed = plan.integers(places.rows.capacity), places.data, plan.whole.feed

        def find_rows() -> None:
            count = places.rows.span[1]
            index[:count] = _source_rows(ids[:count], plan.shapes, feed.layouts)

        plan.add(find_rows)
        plan.call(row_kernels.gather, out.rows, out.data, x.data, index)
        plan.on_backward(out, lambda d: plan.call(row_kernels.scatter_add, out.rows, plan.gradient_to_add(x), d, index))
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        rows, places = node.rows(), inputs[1]
        lengths = rows.lengths.widened(*range(rows.axis, depth(node.shape.level) + 1))
        found = (places > -1) & (places < lengths)
        return found.widened(-1)("Where", rows.pick(inputs[0], found("Where", places, 0)), 0.0)


def _source_rows(places: Array, shapes: Sequence[Shape], layouts: Mapping[str, Layout]) -> Array:
    """-1 where there is none."""
    source, level = layouts[shapes[0].level.name], shapes[1].level
    owners = real = layouts[level.name].real
    while level != shapes[0].level.parent and level.parent is not None:
        layout = layouts[level.name]
        owners, level = np.searchsorted(layout.starts + layout.lengths, owners, "right"), level.parent
    rows, wanted = np.full(len(places), -1), places[real]
    rows[real] = np.where((wanted >= 0) & (wanted < source.lengths[owners]), source.starts[owners] + wanted, -1)
    return rows

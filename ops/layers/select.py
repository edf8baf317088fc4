"""Picks rows of a sequence by their places."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, Named, Op, sequences
from ops.onnx.builder import INT64, Tensor
from ops.onnx.node import OnnxNode, depth
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Layout, Level, Shape, ranges
from ops.plan.value import Value
from ops.plan.weights import Weight


@dataclass(frozen=True, kw_only=True)
class Select(Op, name="select"):
    """For each id of its second input, the row at that place in the same example's first input, or zeros if none is.

    The result has the second input's rows, which may lie at any depth: a sentence's word pieces go under its words.
    The first input may be a sequence of sequences, such as the windows of a long text. Places then count through them.
    """

    arity = (2, 2)

    def looks_ahead(self) -> bool:
        return True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        x = sequences(inputs[0])
        places = inputs[1]
        if places.classes is None:
            raise InputError(f"its second input must hold places as ids, and {places} holds numbers.", "input")
        if _common_level(x.level, places.level) is None:
            raise InputError(f"the rows of {x} and of its places {places} are unrelated.", "input")
        return Shape(places.level, x.dims)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        index = _source_rows(inputs[1].astype(np.int64), context.shapes, context.layouts)
        return np.vstack([inputs[0], np.zeros(inputs[0].shape[1])])[index]

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, places = inputs
        out = plan.output()
        index = plan.integers(places.rows.capacity)
        ids = places.data
        feed = plan.whole.feed

        def find_rows() -> None:
            count = places.rows.span[1]
            index[:count] = _source_rows(ids[:count], plan.shapes, feed.layouts)

        plan.add(find_rows)
        plan.call(row_kernels.gather, out.rows, out.data, x.data, index)
        plan.on_backward(out, lambda d: plan.call(row_kernels.scatter_add, out.rows, plan.gradient_to_add(x), d, index))
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        rows = node.rows()
        places = inputs[1]
        if _common_level(node.shapes[0].level, node.shape.level) != node.shapes[0].level.parent:
            return _onnx_of_nested(node, inputs[0], places)
        lengths = rows.lengths.widened(*range(rows.axis, depth(node.shape.level) + 1))
        found = (places > -1) & (places < lengths)
        return found.widened(-1)("Where", rows.pick(inputs[0], found("Where", places, 0)), 0.0)


def _common_level(source: Level, places: Level) -> Level | None:
    """Return the level whose rows own both: the source's parent, or else its grandparent."""
    above: list[Level] = [places]
    while above[-1].parent is not None:
        above.append(above[-1].parent)
    return next((level for level in (source.parent, source.parent and source.parent.parent) if level in above), None)


def _source_rows(places: Array, shapes: Sequence[Shape], layouts: Mapping[str, Layout]) -> Array:
    """Return the row of the source for each place, or -1 where there is none."""
    source_level = shapes[0].level
    level = shapes[1].level
    common = _common_level(source_level, level)
    owners = real = layouts[level.name].real
    while level != common and level.parent is not None:
        layout = layouts[level.name]
        owners = np.searchsorted(layout.starts + layout.lengths, owners, "right")
        level = level.parent

    source = layouts[source_level.name]
    before = np.append(0, np.cumsum(source.lengths))  # the real rows before each of its sequences
    first, last = owners, owners + 1
    if source_level.parent is not None and source_level.parent != common:
        outer = layouts[source_level.parent.name]
        first = outer.starts[owners]
        last = first + outer.lengths[owners]
    selected = before[first] + places[real]
    found = (places[real] >= 0) & (selected < before[last])
    rows = np.full(len(places), -1)
    rows[real[found]] = ranges(source.starts, source.lengths)[selected[found]]
    return rows


def _onnx_of_nested(node: OnnxNode, x: Tensor, places: Tensor) -> Tensor:
    inner = node.rows()
    assert node.shapes[0].level.parent is not None
    outer = node.levels[node.shapes[0].level.parent.name]
    lengths = outer.real("Where", inner.lengths, 0)
    ends = lengths("CumSum", -1).widened(*range(outer.axis, depth(node.shape.level) + 1))
    passed = (ends < places.widened(-1) + 1)("Cast", to=INT64)
    sequence = passed("ReduceSum", [-1], keepdims=0)
    place = places - (passed * ends)("ReduceMax", [-1], keepdims=0)("Max", 0)
    found = (places > -1) & (sequence < lengths.length(-1))
    index = found.widened(-1)("Where", sequence.widened(-1).joined(place.widened(-1)), 0)
    return found.widened(-1)("Where", x("GatherND", index, batch_dims=outer.axis), 0.0)

"""Looks up a vector for each id."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, Named, Op, Parameter, at_least, option
from ops.onnx.builder import FLOAT, Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Init
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, share, splat, store
from ops.runtime.program import span


@dataclass(frozen=True, kw_only=True)
class Embedding(Op, name="embedding"):
    """A learned vector for each id, or a fixed one-hot vector."""

    size: int | None = option("The width of the vectors; not for `one_hot`.", default=None)
    one_hot: bool = option("Give one-hot vectors, with no weights.", default=False)
    pretrained: str | None = option("A GloVe text file to start from.", default=None)

    def __post_init__(self) -> None:
        at_least(self, 1, "size")
        if self.size is None and not self.one_hot:
            raise InputError("it needs a size, or `one_hot: true`.", "size")
        if self.one_hot and self.pretrained:
            raise InputError("one-hot vectors can't be pretrained.", "pretrained")

    def vectors_file(self) -> str | None:
        return self.pretrained

    def restarted(self) -> Op:
        return replace(self, pretrained=None)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if (classes := inputs[0].classes) is None:
            raise InputError(f"it needs ids, but its input {inputs[0]} holds numbers. Use a dense node.", "input")
        return Shape(inputs[0].level, (classes if self.one_hot else self.size or 0,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        shape = (inputs[0].classes or 0, self.size or 0)
        return {} if self.one_hot else {"weight": Parameter(shape, Init("normal"), "table")}

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        ids = inputs[0]
        classes = context.shapes[0].classes or 0
        known = (ids >= 0) & (ids < classes)
        if self.one_hot:
            return (ids[:, None] == np.arange(classes)).astype(np.float64)
        return np.where(known[:, None], weights["weight"][np.where(known, ids, 0).astype(int)], 0.0)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return build_lookup(plan, inputs[0], plan.shapes[0].classes or 0, plan.shape.width, weights.get("weight"))

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        ids = inputs[0]
        if self.one_hot:
            return ids.widened(-1)("Equal", np.arange(node.shape.width))("Cast", to=FLOAT)
        return (ids.widened(-1) < 0)("Where", 0.0, node.builder.apply("Gather", weights["weight"], ids("Max", 0)))


def build_lookup(plan: NodePlan, ids: Value, classes: int, width: int, table: Weight | None) -> Value:
    """Add the lookup of each id's vector in a table. With no table, the vectors are one-hot."""
    requires_grad = table is not None and plan.trains
    distinct = plan.value(Rows(min(ids.rows.capacity, classes + 1)), width, requires_grad)
    index = plan.integers(ids.rows.capacity)
    found = plan.integers(distinct.rows.capacity)
    seen = plan.integers(classes + 1)
    plan.call(find_distinct, span(1), ids.rows.span, ids.data, index, found, distinct.rows.span, seen, cost=0)
    if table is None:
        plan.call(one_hot, distinct.rows, distinct.data, found)
    else:
        plan.call(row_kernels.gather, distinct.rows, distinct.data, table.data, found)

    def make() -> Array:
        rows = plan.matrix(ids.rows.capacity, width)
        plan.call(row_kernels.gather, ids.rows, rows, distinct.data, index)
        return rows

    def to_distinct(d_out: Array) -> None:
        plan.call(row_kernels.scatter_add, ids.rows, plan.gradient_to_add(distinct), d_out, index)

    def to_table(d_distinct: Array) -> None:
        assert table is not None
        places = plan.integers(distinct.rows.capacity)
        plan.call(touch, distinct.rows, places, found, table.place, table.touched, table.touched_span, cost=0)
        plan.call(row_kernels.add_to_rows, distinct.rows, table.row_grads, d_distinct, places)

    out = Value(ids.rows, width, requires_grad, make=make, distinct=(distinct, index))
    plan.on_backward(distinct, to_table)
    plan.on_backward(out, to_distinct)
    return out


# `ids`, `index` and `places` are [R], `found` is [distinct ids], and `seen` and `place` have an entry for each id.
# `out` is [R, classes]. `touched` lists the ids that have a gradient, and `count` is a span.


def find_distinct(work: Work, rows: Array, ids: Array, index: Array, found: Array, count: Array, seen: Array) -> None:
    """found[index[r]] = ids[r], with each id in `found` once. A negative id, as in padding, is found as -1: zeros."""
    count[1] = 0
    for row in range(rows[1]):
        entry = max(ids[row], -1)
        if not seen[entry + 1]:
            found[count[1]] = entry
            count[1] += 1
            seen[entry + 1] = count[1]
        index[row] = seen[entry + 1] - 1
    for row in range(count[1]):
        seen[found[row] + 1] = 0


def one_hot(work: Work, out: Array, ids: Array) -> None:
    for row in share(work):
        for column in columns(out):
            store(out, row, column, splat(0.0))
        if ids[row] >= 0:
            out[row, ids[row]] = 1.0


def touch(work: Work, places: Array, ids: Array, place: Array, touched: Array, count: Array) -> None:
    """Find or make each id's row among the table's gradients."""
    for row in range(work.stop):
        if ids[row] >= 0 and not place[ids[row]]:
            touched[count[1]] = ids[row]
            count[1] += 1
            place[ids[row]] = count[1]
        places[row] = place[ids[row]] - 1 if ids[row] >= 0 else -1

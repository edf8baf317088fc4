"""One vector for each sequence or tree."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels.maths import INFINITY, maximum
from ops.layers.base import Arrays, Context, Named, Op, Parameter, headline_option, log_softmax, sequences
from ops.onnx.builder import FLOAT, Tensor
from ops.onnx.node import LOWEST, OnnxNode
from ops.plan.initialisers import ZERO
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import (
    Work,
    absolute,
    add_to,
    columns,
    if_less,
    inline,
    keep,
    load,
    put,
    share,
    splat,
    store,
    total,
)

MAX, FIRST, LAST, ENDS, ROOT = range(5)
SUM, MEAN, ATTENTION = range(3)
PICKS = {"max": MAX, "first": FIRST, "last": LAST, "ends": ENDS, "root": ROOT}
BLENDS = {"sum": SUM, "mean": MEAN, "attention": ATTENTION}


@dataclass(frozen=True, kw_only=True)
class Pool(Op, name="pool"):
    """Reduces each sequence or tree to one row of the level above. An empty one gives zeros.

    `ends` is for a bidirectional recurrence: the first half of the features from the last row, and the second half
    from the first. `attention` weighs the rows by the softmax of their product with a learned `query`.
    """

    mode: Literal["last", "first", "ends", "mean", "max", "sum", "attention", "root"] = headline_option(
        "How.", default="mean"
    )

    def looks_ahead(self) -> bool:
        return True

    def reads_tree(self) -> bool:
        return self.mode == "root"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        x = sequences(inputs[0])
        if self.mode == "root" and not x.level.tree:
            raise InputError(f"mode root needs a tree's nodes, and its input {x} is a sequence. Try last.", "mode")
        assert x.level.parent is not None
        return Shape(x.level.parent, x.dims)

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return {"query": Parameter(inputs[0].dims, ZERO)} if self.mode == "attention" else {}

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        out = np.zeros((len(context.layout.lengths), inputs[0].shape[1]))
        parents = context.layout.parents
        for index, run in enumerate(context.layout.runs()):
            if not len(x := inputs[0][run]):
                continue
            if self.mode == "attention":
                out[index] = np.exp(log_softmax(x @ weights["query"])) @ x
            elif self.mode == "root":
                assert parents is not None
                out[index] = x[parents[run].argmin()]
            elif self.mode in ("first", "last", "ends"):
                from_last = {"first": 0, "last": x.shape[1], "ends": x.shape[1] // 2}[self.mode]
                out[index] = np.concatenate([x[-1, :from_last], x[0, from_last:]])
            else:
                out[index] = getattr(x, self.mode)(0)
        return out

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        out = plan.output()
        level = plan.level(plan.shapes[0].level)
        runs = (level.starts, level.lengths)
        cost = 4 * x.width
        if self.mode == "root":
            level.read_tree()
        if self.mode in PICKS:
            chosen = plan.matrix(level.runs.capacity, x.width)
            plan.call(pick, level.runs, out.data, chosen, x.data, *runs, level.parents, PICKS[self.mode], cost=cost)
            plan.on_backward(
                out,
                lambda d: plan.call(pick_backward, level.runs, *plan.gradient_to_put(x), d, chosen, *runs, cost=cost),
            )
            return out
        if self.mode == "sum" and x.distinct:  # the looked-up rows are then never written out
            table, index = x.distinct
            plan.call(sum_listed, level.runs, out.data, table.data, index, *runs, cost=cost)

            def to_table(d_out: Array) -> None:
                plan.call(sum_listed_backward, level.runs, plan.gradient_to_add(table), d_out, index, *runs, cost=0)

            plan.on_backward(out, to_table)
            return out
        shares = plan.matrix(x.rows.capacity, 1)
        query = weights.get("query")
        known = (x.data, shares, query.data if query else x.data, *runs, BLENDS[self.mode])
        plan.call(blend, level.runs, out.data, *known, cost=cost)

        def backward(d_out: Array) -> None:
            sums = plan.thread_sums(query) if query else d_out
            plan.call(blend_backward, level.runs, *plan.gradient_to_put(x), sums, d_out, out.data, *known, cost=cost)
            if query:
                plan.collect(query, sums)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        rows = node.rows()
        width = node.shape.width
        x = rows.masked(inputs[0])
        lengths = rows.lengths.widened(-1)
        if self.mode == "max":
            return (lengths > 0)("Where", rows.masked(x, -math.inf)("ReduceMax", [-2], keepdims=0), 0.0)
        if self.mode in PICKS:
            from_last = {"first": 0, "last": width, "ends": width // 2}[self.mode]
            last, first = rows.pick(x, (rows.lengths - 1)("Max", 0)), x("Gather", 0, axis=-2)
            return last.part(0, from_last).joined(first.part(from_last, width))
        if self.mode == "attention":
            x = x * rows.masked(x @ weights["query"][:, None], LOWEST)("Softmax", axis=-2)
        summed = x("ReduceSum", [-2], keepdims=0)
        return summed / lengths("Max", 1)("Cast", to=FLOAT) if self.mode == "mean" else summed


# `x` and `d_x` are [R, N], `shares` [R, 1] and `parents` [R]. `out`, `d_out` and `chosen` are [S, N], `query` [1, N]
# and `d_query` [threads, N]. `starts` and `lengths` are [S], one for each run.


def pick(
    work: Work, out: Array, chosen: Array, x: Array, starts: Array, lengths: Array, parents: Array, mode: int
) -> None:
    """Each feature comes from one row; `chosen` is that row's place in its run."""
    for run in share(work):
        start, length = starts[run], lengths[run]
        place = length - 1 if LAST <= mode <= ENDS else 0
        while mode == ROOT and length and parents[start + place] >= 0:
            place += 1
        for column in columns(x):
            value, where = load(x, start + place, column) if length else splat(0.0), splat(place)
            if mode == ENDS and length:
                from_last = keep(splat(1.0), x.shape[1] // 2 - column, 0.0)
                value, where = if_less(0.0, from_last, value, load(x, start, column)), where * from_last
            for other in range(1, length if mode == MAX else 0):
                where = if_less(value, load(x, start + other, column), other, where)
                value = maximum(value, load(x, start + other, column))
            store(out, run, column, value)
            store(chosen, run, column, where)


def pick_backward(work: Work, d_x: Array, add: int, d_out: Array, chosen: Array, starts: Array, lengths: Array) -> None:
    for run in share(work):
        for place in range(lengths[run]):
            for column in columns(d_x):
                change = if_less(absolute(load(chosen, run, column) - place), 0.5, load(d_out, run, column), 0.0)
                put(d_x, starts[run] + place, column, change, add)


def sum_listed(work: Work, out: Array, table: Array, index: Array, starts: Array, lengths: Array) -> None:
    """Row r of the input is row `index[r]` of `table`."""
    for run in share(work):
        for column in columns(out):
            summed = splat(0.0)
            for row in range(starts[run], starts[run] + lengths[run]):
                summed += load(table, index[row], column)
            store(out, run, column, summed)


def sum_listed_backward(work: Work, d_table: Array, d_out: Array, index: Array, starts: Array, lengths: Array) -> None:
    for run in share(work):
        for row in range(starts[run], starts[run] + lengths[run]):
            for column in columns(d_out):
                add_to(d_table, index[row], column, load(d_out, run, column))


@inline
def dot(a: Array, a_row: int, b: Array, b_row: int) -> float:
    summed = splat(0.0)
    for column in columns(a):
        summed += load(a, a_row, column) * load(b, b_row, column)
    return total(summed)


def blend(
    work: Work, out: Array, x: Array, shares: Array, query: Array, starts: Array, lengths: Array, mode: int
) -> None:
    """A weighted sum of the rows, by `shares`."""
    for run in share(work):
        rows, peak, summed = range(starts[run], starts[run] + lengths[run]), -INFINITY, 0.0
        for row in rows:
            shares[row, 0] = dot(x, row, query, 0) if mode == ATTENTION else 0.0
            peak = max(peak, shares[row, 0])
        for row in rows:
            shares[row, 0] = math.exp(shares[row, 0] - peak)
            summed += shares[row, 0]
        for column in columns(x):
            store(out, run, column, splat(0.0))
        for row in rows:
            shares[row, 0] /= 1.0 if mode == SUM else summed
            for column in columns(x):
                add_to(out, run, column, load(x, row, column) * shares[row, 0])


def blend_backward(
    work: Work, d_x: Array, add: int, d_query: Array, d_out: Array, out: Array,
    x: Array, shares: Array, query: Array, starts: Array, lengths: Array, mode: int,
) -> None:  # fmt: skip
    for run in share(work):
        mean = dot(d_out, run, out, run)
        for row in range(starts[run], starts[run] + lengths[run]):
            d_score = shares[row, 0] * (dot(d_out, run, x, row) - mean)
            for column in columns(x):
                change = load(d_out, run, column) * shares[row, 0]
                if mode == ATTENTION:
                    change += load(query, 0, column) * d_score
                    add_to(d_query, work.slot, column, load(x, row, column) * d_score)
                put(d_x, row, column, change, add)

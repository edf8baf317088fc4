"""Which rows an op's `attends` pairs with each of its own: a sequence's, or those of the whole batch."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.edges import Pairs, Runs, pairs_of
from ops.onnx.builder import FLOAT, Tensor
from ops.onnx.equations import OnnxEquations
from ops.onnx.node import OnnxNode, depth
from ops.plan.calls import CollectiveCall
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.node_plan import NodePlan
from ops.plan.structure import EXAMPLE, WHOLE_BATCH, Layout, Level, Shape
from ops.plan.value import Value


def check_attended(name: str, source: Shape, own: Level, over_batch: bool) -> None:
    if len(source.dims) > 1:
        raise InputError(f"it can't attend to the image {source}. Put a flatten before it.", "input")
    if over_batch and (own != EXAMPLE or source.level != EXAMPLE):
        problem = f"it attends to {name} over the batch, so each of its inputs needs one row for each example."
        raise InputError(f"{problem} Pool them first.", "input")
    if not over_batch and (source.level.parent is None or source.level.parent not in (own, own.parent)):
        problem = f"it attends to {name}, which must be a sequence of the same example, not {source}."
        raise InputError(f"{problem} For the other examples, write attends: {{{name}: batch}}.", "input")


def check_same_rows(shapes: Mapping[str, Shape], rows_of: Mapping[str, str]) -> None:
    for name, first in rows_of.items():
        if shapes[name].level != shapes[first].level:
            problem = f"it combines {first} {shapes[first]} and {name} {shapes[name]}, which have different rows."
            raise InputError(f"{problem} Sum over one of them first.", "input")


def attended_by_row(
    sources: Mapping[str, tuple[Array, Shape]], own: Level, layouts: Mapping[str, Layout], row: int
) -> dict[Any, Array]:
    """Return what the interpreter is given, for one row, of each attended input."""
    given: dict[Any, Array] = {}
    for name, (values, shape) in sources.items():
        layout = layouts[own.name]
        run = row if shape.level.parent == own else int(np.searchsorted(layout.starts + layout.lengths, row, "right"))
        source = layouts[shape.level.name]
        rows = source.starts[run] + np.arange(source.lengths[run])
        given[name] = values[rows]
        given["own", name] = (rows == row) * float(shape.level == own)
    return given


def build_pairs(
    plan: NodePlan, own: LevelBuffers, source: LevelBuffers, x: Value, over_batch: bool
) -> tuple[Value, Pairs]:
    """Return the attended value, which among ranks may have more rows than `x`, and the edges to it."""
    mine, theirs = (Runs(level.rows, level.starts, level.lengths, level.first) for level in (own, source))
    if source.parent is own:
        mine = mine._replace(starts=np.arange(own.rows.capacity), lengths=np.ones(own.rows.capacity, np.int64))
        return x, Pairs(plan, own.rows, mine, theirs, source.rows.capacity, same_rows=False)
    if not over_batch:
        capacity = plan.whole.capacities[pairs_of(own.level, source.level)]
        return x, Pairs(plan, own.runs, mine, theirs, capacity, same_rows=own is source)
    if plan.whole.ranks.count > 1:
        x, theirs = _from_all_ranks(plan, x)
    return x, Pairs(plan, own.runs, mine, theirs, own.rows.capacity * theirs.rows.capacity, same_rows=True)


def build_whole_batch(plan: NodePlan, x: Value) -> Value:
    """Return an input that is attended over the batch, and that uses another one's edges."""
    return _from_all_ranks(plan, x)[0] if plan.whole.ranks.count > 1 else x


def _from_all_ranks(plan: NodePlan, x: Value) -> tuple[Value, Runs]:
    """Return `x` with the rows of every rank. Each rank then gets the sum of all ranks' gradients for its own rows."""
    ranks = plan.whole.ranks
    feed = plan.whole.feed
    rows = Rows(plan.whole.capacities[WHOLE_BATCH])
    whole = Value(rows, x.width, x.requires_grad, plan.matrix(rows.capacity, x.width))
    runs = Runs(rows, plan.integers(1), plan.integers(1), plan.integers(1))

    def gather() -> None:
        own = x.data[: feed.layouts[EXAMPLE.name].rows]
        joined = np.concatenate([each["rows"] for each in ranks.gather_arrays({"rows": own})])
        whole.data[: len(joined)] = joined
        rows.span[1] = runs.lengths[0] = len(joined)

    def backward(d_whole: Array) -> None:
        d_x = plan.gradient_to_add(x)

        def scatter() -> None:
            layout = feed.layouts[EXAMPLE.name]
            total = d_whole[: rows.span[1]].copy() if layout.rows else np.zeros((rows.span[1], x.width), np.float32)
            ranks.add_up(total)
            d_x[: layout.rows] += total[layout.place]

        plan.add(CollectiveCall(scatter))

    plan.add(CollectiveCall(gather))
    plan.on_backward(whole, backward)
    return whole, runs


def onnx_attend(node: OnnxNode, equations: OnnxEquations, name: str, x: Tensor, source: Level, own: Level) -> Tensor:
    """Give the equations an attended input, and return its `own` flags, with an axis of width 1 last."""
    axis = depth(source)
    places = node.builder.count_to(x.length(axis))
    real = node.levels[source.name].real if source.parent else places > -1
    order = [axis, *range(axis)]
    x, real = x("Transpose", perm=[*order, axis + 1]), real("Transpose", perm=order)
    if source.parent != own:  # make room for the axis of the op's own rows
        x, real = x.widened(-2), real.widened(-1)
    equations.attend(name, x, real)
    if source != own:
        return (real("Cast", to=FLOAT) * 0.0).widened(-1)
    return places.widened(*range(1, axis + 2))("Equal", places)("Cast", to=FLOAT).widened(-1)

"""What the ops that take several inputs share: an input from the level above is repeated for each row."""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, numbers
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Level, Shape
from ops.plan.value import Value
from ops.runtime.lanes import Work, add_to, columns, load, share, store


def common_level(inputs: Sequence[Shape]) -> Level:
    levels = [numbers(shape).level for shape in inputs]
    for level in levels:
        if all(other in (level, level.parent) for other in levels):
            return level
    raise InputError(f"its inputs {', '.join(map(str, inputs))} have different rows. Pool them first.", "input")


def repeated(inputs: Arrays, context: Context) -> list[Array]:
    level = common_level(context.shapes)
    layout = context.layouts[level.name]
    owners = np.zeros(layout.rows, int)
    owners[layout.real] = np.repeat(np.arange(len(layout.lengths)), layout.lengths)
    return [x if shape.level == level else x[owners] for x, shape in zip(inputs, context.shapes, strict=True)]


def build_repeated(plan: NodePlan, inputs: Sequence[Value]) -> list[Value]:
    level = plan.level(common_level(plan.shapes))
    pairs = zip(inputs, plan.shapes, strict=True)
    return [x if shape.level == level.level else _repeat(plan, x, level) for x, shape in pairs]


def _repeat(plan: NodePlan, x: Value, level: LevelBuffers) -> Value:
    out = plan.value(level.rows, x.width, x.requires_grad)
    plan.call(repeat_rows, level.runs, out.data, x.data, level.starts, level.lengths)
    plan.call(row_kernels.zero_listed, level.padding_span, out.data, level.padding)
    plan.on_backward(
        out, lambda d: plan.call(add_run_sums, level.runs, plan.gradient_to_add(x), d, level.starts, level.lengths)
    )
    return out


def build_for_each_pixel(plan: NodePlan, x: Value, level: LevelBuffers, pixels: int) -> Value:
    """Return a vector repeated for each pixel of its example's image."""
    out = plan.value(level.pixel_rows(pixels), x.width, x.requires_grad)
    runs = (np.arange(level.rows.capacity) * pixels, np.full(level.rows.capacity, pixels))
    plan.call(repeat_rows, level.rows, out.data, x.data, *runs, cost=pixels * x.width)
    plan.on_backward(
        out, lambda d: plan.call(add_run_sums, level.rows, plan.gradient_to_add(x), d, *runs, cost=pixels * x.width)
    )
    return out


def repeat_rows(work: Work, out: Array, x: Array, starts: Array, lengths: Array) -> None:
    """out[rows, width]; x[runs, width]; starts, lengths[runs]."""
    for run in share(work):
        for row in range(starts[run], starts[run] + lengths[run]):
            for column in columns(x):
                store(out, row, column, load(x, run, column))


def add_run_sums(work: Work, d_x: Array, d_out: Array, starts: Array, lengths: Array) -> None:
    """d_x[runs, width]; d_out[rows, width]; starts, lengths[runs]."""
    for run in share(work):
        for row in range(starts[run], starts[run] + lengths[run]):
            for column in columns(d_x):
                add_to(d_x, run, column, load(d_out, row, column))

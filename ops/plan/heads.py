"""Heads as the attention kernels want them: each from the start of a vector, and turned by its row's place."""

import math

import numpy as np

from ops.base.arrays import Array
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.runtime.lanes import Work, columns, share, splat, store


def frequencies(count: int, width: int, base: float) -> Array:
    """Radians for each place, for the first `count` pairs of `width` features."""
    return base ** (-2 * np.arange(count) / width)


def build_waves(plan: NodePlan, rows: Rows, places: Array, width: int, base: float) -> Array:
    """[R, width]: the sine and cosine of each frequency in turn."""
    waves = plan.matrix(rows.capacity, width)
    plan.call(fill_waves, rows, waves, places, frequencies((width + 1) // 2, width, base), cost=20 * width)
    return waves


def build_heads(plan: NodePlan, x: Value, heads: int, stride: int, width: int, waves: Array | None = None) -> Value:
    """`x` with its heads of `width` features `stride` apart. With `waves`, a head's two halves turn as pairs."""
    if x.width == heads * stride and waves is None:
        return x
    out = plan.value(x.rows, heads * stride, x.requires_grad)
    how = (heads, width, x.data if waves is None else waves)
    plan.call_by_row(move_heads, x.rows, out.data, False, x.data, *how, int(waves is not None), cost=2 * x.width)

    def backward(d_out: Array) -> None:
        turn = -int(waves is not None)
        plan.call_by_row(move_heads, x.rows, *plan.gradient_to_put(x), d_out, *how, turn, cost=2 * x.width)

    plan.on_backward(out, backward)
    return out


# `waves` is [R, width], `places` [R] and `rates` [width / 2]. `x` and `out` are [R, heads * their own stride].


def fill_waves(work: Work, waves: Array, places: Array, rates: Array) -> None:
    for row in share(work):
        for pair in range(len(rates)):
            waves[row, 2 * pair] = math.sin(places[row] * rates[pair])
        for pair in range(waves.shape[1] // 2):
            waves[row, 2 * pair + 1] = math.cos(places[row] * rates[pair])


def move_heads(work: Work, out: Array, add: int, x: Array, heads: int, width: int, waves: Array, turn: int) -> None:
    """`turn` is 1 to turn forwards, -1 to turn back, and 0 to copy."""
    out_stride, stride, half = out.shape[1] // heads, x.shape[1] // heads, width // 2
    for row in share(work):
        for column in columns(out):
            if not add:
                store(out, row, column, splat(0.0))
        for head in range(heads):
            to, source = head * out_stride, head * stride
            for feature in range(0 if turn else width):
                out[row, to + feature] += x[row, source + feature]
            for pair in range(half if turn else 0):
                sine, cosine = waves[row, 2 * pair] * np.float32(turn), waves[row, 2 * pair + 1]
                first, second = x[row, source + pair], x[row, source + half + pair]
                out[row, to + pair] += first * cosine - second * sine
                out[row, to + half + pair] += second * cosine + first * sine

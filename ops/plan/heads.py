"""Heads as the attention kernels want them: each from the start of a vector, and turned by its row's place."""

import math

import numpy as np

from ops.base.arrays import Array
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, share, splat, store


def frequencies(count: int, width: int, base: float) -> Array:
    """Radians for each place, for the first `count` pairs of `width` features."""
    return base ** (-2 * np.arange(count) / width)


def build_waves(plan: NodePlan, rows: Rows, places: Array, width: int, rates: Array) -> Array:
    """[R, width]: the sine and cosine of each of the `rates` in turn, times the row's place."""
    waves = plan.matrix(rows.capacity, width)
    plan.call(fill_waves, rows, waves, places, rates, cost=20 * width)
    return waves


def build_head_norm(plan: NodePlan, x: Value, gain: Weight, eps: float, trains: bool) -> Value:
    """An RMS norm of each head, with one `gain` for them all."""
    out = plan.value(x.rows, x.width)
    known = (x.data, gain.data, eps)
    plan.call_by_row(norm_heads, x.rows, out.data, *known, cost=2 * x.width)

    def backward(d_out: Array) -> None:
        sums = plan.thread_sums(gain)
        plan.call_by_row(norm_heads_backward, x.rows, *plan.gradient_to_put(x), sums, d_out, *known, cost=4 * x.width)
        if trains:
            plan.collect(gain, sums)

    plan.on_backward(out, backward)
    return out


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


# `gain` is [1, width], and `d_gain` has a row for each thread. The rest are [R, heads * width].


def norm_heads(work: Work, out: Array, x: Array, gain: Array, eps: float) -> None:
    width = gain.shape[1]
    for row in share(work):
        for column in columns(out):
            store(out, row, column, splat(0.0))
        for head in range(x.shape[1] // width):
            start, squares = head * width, 0.0
            for feature in range(start, start + width):
                squares += x[row, feature] * x[row, feature]
            scale = 1 / math.sqrt(squares / width + eps)
            for feature in range(width):
                out[row, start + feature] = x[row, start + feature] * scale * gain[0, feature]


def norm_heads_backward(
    work: Work, d_x: Array, add: int, d_gain: Array, d_out: Array, x: Array, gain: Array, eps: float
) -> None:
    width = gain.shape[1]
    for row in share(work):
        for column in columns(d_x):
            if not add:
                store(d_x, row, column, splat(0.0))
        for head in range(x.shape[1] // width):
            start, squares, aligned = head * width, 0.0, 0.0
            for feature in range(width):
                value = x[row, start + feature]
                squares += value * value
                aligned += value * d_out[row, start + feature] * gain[0, feature]
            scale = 1 / math.sqrt(squares / width + eps)
            for feature in range(width):
                normal, change = x[row, start + feature] * scale, d_out[row, start + feature]
                d_gain[work.slot, feature] += change * normal
                d_x[row, start + feature] += (change * gain[0, feature] - normal * aligned * scale / width) * scale

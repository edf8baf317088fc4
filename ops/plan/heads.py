"""Heads as the attention kernels want them: each from the start of a vector, and turned by its row's place."""

import math

import numpy as np

from ops.base.arrays import Array
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, add_to, columns, load, share, splat, store


def frequencies(count: int, width: int, base: float) -> Array:
    """Radians for each place, for the first `count` pairs of `width` features."""
    return base ** (-2 * np.arange(count) / width)


def build_waves(plan: NodePlan, rows: Rows, places: Array, width: int, rates: Array) -> Array:
    """[R, width]: the sine and cosine of each of the `rates` in turn, times the row's place."""
    waves = plan.matrix(rows.capacity, width)
    plan.call(fill_waves, rows, waves[:, 0::2], waves[:, 1::2], places, rates, cost=20 * width)
    return waves


def build_turns(plan: NodePlan, rows: Rows, places: Array, rates: Array) -> Array:
    """[R, 2 * rates]: the same, with all the sines before the cosines."""
    turns = plan.matrix(rows.capacity, 2 * len(rates))
    plan.call(fill_waves, rows, *np.hsplit(turns, 2), places, rates, cost=40 * len(rates))
    return turns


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


def build_heads(plan: NodePlan, x: Value, heads: int, stride: int, width: int, turns: Array | None = None) -> Value:
    """`x` with its heads of `width` features `stride` apart. With `turns`, a head's two halves turn as pairs."""
    if x.width == heads * stride and turns is None:
        return x
    out = plan.value(x.rows, heads * stride, x.requires_grad)
    how = (heads, width, x.data if turns is None else turns)
    plan.call_by_row(move_heads, x.rows, out.data, False, x.data, *how, int(turns is not None), cost=2 * x.width)

    def backward(d_out: Array) -> None:
        way = -int(turns is not None)
        plan.call_by_row(move_heads, x.rows, *plan.gradient_to_put(x), d_out, *how, way, cost=2 * x.width)

    plan.on_backward(out, backward)
    return out


# `turns` is [R, width], `places` [R] and `rates` [width / 2]. `x` and `out` are [R, heads * their own stride].


def fill_waves(work: Work, sines: Array, cosines: Array, places: Array, rates: Array) -> None:
    for row in share(work):
        for pair in range(sines.shape[1]):
            sines[row, pair] = math.sin(places[row] * rates[pair])
        for pair in range(cosines.shape[1]):
            cosines[row, pair] = math.cos(places[row] * rates[pair])


def move_heads(work: Work, out: Array, add: int, x: Array, heads: int, width: int, turns: Array, way: int) -> None:
    """`way` is 1 to turn forwards, -1 to turn back, and 0 to copy."""
    out_stride, stride, half = out.shape[1] // heads, x.shape[1] // heads, width // 2
    in_vectors = half // LANES * LANES if way else 0
    for row in share(work):
        for column in columns(out):
            if not add:
                store(out, row, column, splat(0.0))
        for pair in range(0, in_vectors, LANES):
            sines, cosines = load(turns, row, pair) * way, load(turns, row, half + pair)
            for head in range(heads):
                to, source = head * out_stride + pair, head * stride + pair
                firsts, seconds = load(x, row, source), load(x, row, source + half)
                add_to(out, row, to, firsts * cosines - seconds * sines)
                add_to(out, row, to + half, seconds * cosines + firsts * sines)
        for head in range(heads if in_vectors < half or not way else 0):
            to, source = head * out_stride, head * stride
            for feature in range(0 if way else width):
                out[row, to + feature] += x[row, source + feature]
            for pair in range(in_vectors, half if way else 0):
                sine, cosine = turns[row, pair] * np.float32(way), turns[row, half + pair]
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

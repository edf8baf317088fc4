"""Optimiser kernels. Row `i` of a gradient is for the weight's row `rows[i]`, and is cleared once it is read.

`weight` and its moments are [R, N], `gradient` is [at most R, N], and `factors` holds what changes with each step.
"""

import math
from collections.abc import Callable

from ops.base.arrays import Array
from ops.runtime.lanes import Vector, Work, columns, inline, load, prefetch, share, splat, sqrt, store, total

Kernel = Callable[..., None]
RATE, MEAN_BIAS, SQUARES_BIAS, AVERAGE, NORM, CLIP, FACTORS = range(7)


def add_squares(work: Work, gradient: Array, squares: Array) -> None:
    summed = 0.0
    for row in share(work):
        lanes = splat(0.0)
        for column in columns(gradient):
            lanes += load(gradient, row, column) * load(gradient, row, column)
        summed += total(lanes)
    squares[work.slot, 0] += summed


def clip(work: Work, squares: Array, factors: Array, coming: Array, losses: Array, limit: float) -> None:
    """Also takes up the `coming` factors. If one of the losses is not finite, nor is the norm."""
    for index in range(NORM):
        factors[index] = coming[index]
    summed = 0.0
    for index in range(len(losses)):
        summed += 0.0 * losses[index]
    for slot in range(len(squares)):
        summed += squares[slot, 0]
        squares[slot, 0] = 0.0
    factors[NORM] = math.sqrt(summed)
    factors[CLIP] = min(1.0, limit / (factors[NORM] + 1e-6))


def forget_touched(work: Work, place: Array, touched: Array, touched_span: Array, factors: Array, always: int) -> None:
    if always or math.isfinite(factors[NORM]):
        for index in range(work.stop):
            place[touched[index]] = 0
        touched_span[1] = 0


@inline
def rows_to_update(work: Work, factors: Array) -> range:
    return share(work) if math.isfinite(factors[NORM]) else range(0, 0)


@inline
def take(gradient: Array, index: int, column: int) -> Vector:
    value = load(gradient, index, column)
    store(gradient, index, column, splat(0.0))
    return value


@inline
def blend(moment: Array, row: int, column: int, kept: float, new: Vector) -> Vector:
    value = load(moment, row, column) * kept + new
    store(moment, row, column, value)
    return value


def follow(work: Work, average: Array, weight: Array, factors: Array) -> None:
    """Move a weight's moving average towards it."""
    newest = factors[AVERAGE]
    for row in rows_to_update(work, factors):
        for column in columns(weight):
            old = load(average, row, column)
            store(average, row, column, old + (load(weight, row, column) - old) * newest)


def sgd(
    work: Work, weight: Array, gradient: Array, rows: Array, factors: Array, lr_factor: float,
    velocity: Array, momentum: float, nesterov: int, decay: float,
) -> None:  # fmt: skip
    rate, scale = factors[RATE] * lr_factor, factors[CLIP]
    for index in rows_to_update(work, factors):
        row = rows[index]
        for column in columns(weight):
            w = load(weight, row, column)
            g = take(gradient, index, column) * scale + w * decay
            if momentum:
                v = blend(velocity, row, column, momentum, g)
                g = g + v * momentum if nesterov else v
            store(weight, row, column, w - g * rate)


def adagrad(
    work: Work,
    weight: Array,
    gradient: Array,
    rows: Array,
    factors: Array,
    lr_factor: float,
    squares: Array,
    eps: float,
    decay: float,
) -> None:
    rate, scale = factors[RATE] * lr_factor, factors[CLIP]
    for index in rows_to_update(work, factors):
        row, later = rows[index], rows[min(index + 2, work.stop - 1)]
        for column in columns(weight):
            prefetch(squares, later, column)  # a table's rows are scattered, and these were last used long ago
            prefetch(weight, later, column)
            w = load(weight, row, column)
            g = take(gradient, index, column) * scale + w * decay
            store(weight, row, column, w - g * rate / (sqrt(blend(squares, row, column, 1.0, g * g)) + eps))


def rmsprop(
    work: Work, weight: Array, gradient: Array, rows: Array, factors: Array, lr_factor: float,
    squares: Array, velocity: Array, alpha: float, momentum: float, eps: float, decay: float,
) -> None:  # fmt: skip
    rate, scale = factors[RATE] * lr_factor, factors[CLIP]
    for index in rows_to_update(work, factors):
        row = rows[index]
        for column in columns(weight):
            w = load(weight, row, column)
            g = take(gradient, index, column) * scale + w * decay
            change = g / (sqrt(blend(squares, row, column, alpha, g * g * (1 - alpha))) + eps)
            if momentum:
                change = blend(velocity, row, column, momentum, change)
            store(weight, row, column, w - change * rate)


def adam(
    work: Work, weight: Array, gradient: Array, rows: Array, factors: Array, lr_factor: float,
    mean: Array, squares: Array, beta1: float, beta2: float, eps: float, decay: float, decoupled_decay: float,
) -> None:  # fmt: skip
    rate, scale = factors[RATE] * lr_factor / factors[MEAN_BIAS], factors[CLIP]
    unbias, kept = 1 / math.sqrt(factors[SQUARES_BIAS]), 1 - factors[RATE] * lr_factor * decoupled_decay
    for index in rows_to_update(work, factors):
        row = rows[index]
        for column in columns(weight):
            w = load(weight, row, column)
            g = take(gradient, index, column) * scale + w * decay
            m = blend(mean, row, column, beta1, g * (1 - beta1))
            v = blend(squares, row, column, beta2, g * g * (1 - beta2))
            store(weight, row, column, w * kept - m * rate / (sqrt(v) * unbias + eps))

"""The kernels that every optimiser shares. Its own are generated from its equations (`ops.network.update_kernels`).

`factors` holds what changes with each step.
"""

import math

from ops.base.arrays import Array
from ops.kernels.maths import PI, cos, log, relu
from ops.kernels.random import mix
from ops.runtime.lanes import Vector, Work, columns, inline, load, share, splat, sqrt, store, total, uniform

RATE, STEP, AVERAGE, NORM, CLIP, FACTORS = range(6)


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
def uniform_noise(key: int, step: int, place: int) -> Vector:
    return uniform(mix(mix(key, step), 1), place)


@inline
def normal_noise(key: int, step: int, place: int) -> Vector:
    """By the method of Box and Muller."""
    radius = sqrt(relu(log(1.0 - uniform_noise(key, step, place)) * -2.0))
    return radius * cos(uniform_noise(key, -step, place) * (2 * PI))


def follow(work: Work, average: Array, weight: Array, factors: Array) -> None:
    """Move a weight's moving average towards it."""
    newest = factors[AVERAGE]
    for row in rows_to_update(work, factors):
        for column in columns(weight):
            old = load(average, row, column)
            store(average, row, column, old + (load(weight, row, column) - old) * newest)

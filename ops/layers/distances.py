"""Losses for numbers that outliers sway less than they do the squared error."""

import math
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import option
from ops.layers.regression import Pointwise
from ops.runtime.cache import Kernel
from ops.runtime.lanes import Work, inline, share

ABSOLUTE, SYMMETRIC = 0.0, -1.0  # in place of Huber's delta


@dataclass(frozen=True, kw_only=True)
class AbsoluteLoss(Pointwise, name="mae"):
    """The mean absolute difference from a target of numbers. Rows with no target add nothing."""

    def loss(self, scores: Array, target: Array) -> Array:
        return np.abs(scores - target)

    def kernel(self) -> tuple[Kernel, float]:
        return distance, ABSOLUTE


@dataclass(frozen=True, kw_only=True)
class Huber(Pointwise, name="huber"):
    """Half the squared difference up to `delta`, and a straight line beyond it."""

    delta: float = option("Where the loss turns straight, in the units that the model sees.", default=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.delta < 1e30:
            raise InputError(f"delta must be above 0, not {self.delta}.", "delta")

    def loss(self, scores: Array, target: Array) -> Array:
        size = np.abs(scores - target)
        return np.where(size < self.delta, size**2 / 2, self.delta * (size - self.delta / 2))

    def kernel(self) -> tuple[Kernel, float]:
        return distance, float(self.delta)


@dataclass(frozen=True, kw_only=True)
class SymmetricLoss(Pointwise, name="smape"):
    """`2 * abs(score - target) / (abs(score) + abs(target))`, from 0 to 2, and 0 where both are 0."""

    plain_target = True  # it depends on where zero is

    def loss(self, scores: Array, target: Array) -> Array:
        return 2 * np.abs(scores - target) / np.maximum(np.abs(scores) + np.abs(target), 1e-300)

    def kernel(self) -> tuple[Kernel, float]:
        return distance, SYMMETRIC


@inline
def sign(value: float) -> float:
    return 1.0 * (value > 0) - 1.0 * (value < 0)


def distance(
    work: Work, out: Array, slopes: Array, target_slopes: Array, x: Array, target: Array, delta: float
) -> None:
    """out: [rows, 1]; the rest: [rows, width]. Each row's loss, with its derivatives by the scores and the target."""
    width = x.shape[1]
    for row in share(work):
        present, summed = True, 0.0
        for column in range(width):
            present = present and not math.isnan(target[row, column])
        for column in range(width):
            s, t = (float(x[row, column]), float(target[row, column])) if present else (0.0, 0.0)
            loss, slope, shared = abs(s - t), sign(s - t), 0.0
            if delta > 0:
                loss, slope = (loss * loss / 2, s - t) if loss < delta else (delta * (loss - delta / 2), delta * slope)
            elif delta == SYMMETRIC and loss != 0:
                size = abs(s) + abs(t)
                loss, slope, shared = 2 * loss / size, 2 * slope / size, 2 * loss / size / size
            summed += loss
            slopes[row, column] = (slope - shared * sign(s)) / width
            target_slopes[row, column] = (-slope - shared * sign(t)) / width
        out[row, 0] = summed / width

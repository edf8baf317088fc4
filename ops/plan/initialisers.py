"""How parameters start."""

import math
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError


class Initialiser(Protocol):
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array: ...


@dataclass(frozen=True)
class Init:
    """`scale` is the deviation of `normal`, the bound of `uniform`, and a gain for the others but `constant`."""

    kind: Literal["normal", "uniform", "glorot", "he", "orthogonal", "constant"]
    scale: float = 1.0
    value: float = 0.0

    def __post_init__(self) -> None:
        if not (0 <= self.scale < 1e30 and abs(self.value) < 1e30):
            raise InputError("an initialiser needs a finite value, and a finite scale that is not negative.", "init")

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        fan_in = math.prod(shape[1:])
        fan_out = shape[0] * math.prod(shape[2:])
        if self.kind == "constant":
            return np.full(shape, self.value, np.float32)
        if self.kind == "orthogonal":
            q, r = np.linalg.qr(rng.standard_normal((max(shape[0], fan_in), min(shape[0], fan_in))))
            q *= np.sign(np.diag(r)) * self.scale
            return (q if shape[0] >= fan_in else q.T).reshape(shape).astype(np.float32)
        if self.kind in ("normal", "he"):
            values = rng.standard_normal(shape, np.float32)
            values *= self.scale * (math.sqrt(2 / fan_in) if self.kind == "he" else 1)
            return values
        values = rng.random(shape, np.float32)
        values -= 0.5
        values *= 2 * self.scale * (math.sqrt(6 / (fan_in + fan_out)) if self.kind == "glorot" else 1)
        return values


ZERO = Init("constant")
ONE = Init("constant", value=1.0)


def by_fan_in(fan_in: int) -> Init:
    return Init("uniform", fan_in**-0.5)

"""The functions of `maths` that generated kernels replace under bfloat16, with half the multiplies.

They are within 1e-3, and rounding to bfloat16 moves a number by up to 4e-3.
"""

from ops.kernels.maths import LOG2_E, ROUNDER, clamp, log_one_plus, relu
from ops.runtime.lanes import Vector, absolute, inline, low_bits_as_exponent

__all__ = ["exp", "sigmoid", "softplus", "tanh"]


@inline
def power_of_two_parts(x: Vector) -> tuple[Vector, Vector]:
    """Return `scale` and `rest` with 2 ** x = scale * (1 + rest)."""
    rounded = x + ROUNDER
    r = x - (rounded - ROUNDER)
    return low_bits_as_exponent(rounded), r * (0.6931783 + r * (0.2420289 + r * 0.0555039))


@inline
def exp(x: Vector) -> Vector:
    scale, rest = power_of_two_parts(clamp(x * LOG2_E, -127.0, 128.0))
    return scale * (1.0 + rest)


@inline
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp(-x))


@inline
def tanh(x: Vector) -> Vector:
    scale, rest = power_of_two_parts(clamp(x * (2 * LOG2_E), -30.0, 30.0))
    less_one = scale * rest + (scale - 1.0)
    return less_one / (less_one + 2.0)


@inline
def softplus(x: Vector) -> Vector:
    return relu(x) + log_one_plus(exp(-absolute(x)))

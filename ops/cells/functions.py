"""The element-wise functions of the cell language. Each is one entry here, and nothing else lists them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array

SLOW = 10  # cycles for a division or a polynomial


@dataclass(frozen=True)
class Function:
    arity: int
    reference: Callable[..., Array]  # in float64
    # From the gradient d of the result y, and the arguments, the gradient of each argument. All are `Symbol`s, on
    # which `a("exp")` applies a function. None if no gradient ever reaches it.
    derivative: Callable[..., Sequence[Any]] | None
    code: str  # on vectors, with what `ops.kernels.maths` and `ops.runtime.lanes` define
    onnx: str | None  # the operator. None if it only serves a derivative
    cycles: int = 1  # roughly, for each vector
    callable_by_name: bool = True  # else it is an operator, or serves a derivative
    singular: bool = False  # it or its derivative may not be finite at zero


def _to_the_greater(d: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """A tie splits the gradient, as in PyTorch."""
    lead = a("above", b) - b("above", a)
    return (d + d * lead) * 0.5, (d - d * lead) * 0.5


def _to_base_and_exponent(d: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return d * b * a("power", b - 1), d * y * a("max", 1e-37)("log")


_erf = np.vectorize(math.erf, otypes=[float])


def _normal_cdf(a: Array) -> Array:
    return 0.5 + 0.5 * _erf(a / math.sqrt(2))


FUNCTIONS = {
    "add": Function(2, np.add, lambda d, y, a, b: (d, d), "{} + {}", "Add", callable_by_name=False),
    "subtract": Function(2, np.subtract, lambda d, y, a, b: (d, -d), "{} - {}", "Sub", callable_by_name=False),
    "multiply": Function(2, np.multiply, lambda d, y, a, b: (d * b, d * a), "{} * {}", "Mul", callable_by_name=False),
    "divide": Function(
        2,
        np.divide,
        lambda d, y, a, b: (d / b, -(d / b * y)),
        "{} / {}",
        "Div",
        SLOW,
        callable_by_name=False,
        singular=True,
    ),
    "power": Function(
        2, np.power, _to_base_and_exponent, "power({}, {})", "Pow", 2 * SLOW, callable_by_name=False, singular=True
    ),
    "negate": Function(1, np.negative, lambda d, y, a: (-d,), "-{}", "Neg", callable_by_name=False),
    "sigmoid": Function(
        1, lambda a: np.exp(-np.logaddexp(0, -a)), lambda d, y, a: (d * y * (1 - y),), "sigmoid({})", "Sigmoid", SLOW
    ),
    "tanh": Function(1, np.tanh, lambda d, y, a: (d * (1 - y * y),), "tanh({})", "Tanh", SLOW),
    "relu": Function(1, lambda a: np.maximum(a, 0), lambda d, y, a: (d * y("above", 0),), "relu({})", "Relu"),
    "exp": Function(1, np.exp, lambda d, y, a: (d * y,), "exp({})", "Exp", SLOW),
    "log": Function(1, np.log, lambda d, y, a: (d / a,), "log({})", "Log", SLOW, singular=True),
    "sqrt": Function(1, np.sqrt, lambda d, y, a: (d * 0.5 / y,), "sqrt({})", "Sqrt", SLOW, singular=True),
    "abs": Function(1, np.abs, lambda d, y, a: (d * (a("above", 0) - (-a)("above", 0)),), "absolute({})", "Abs"),
    "softplus": Function(
        1, lambda a: np.logaddexp(0, a), lambda d, y, a: (d * a("sigmoid"),), "softplus({})", "Softplus", SLOW
    ),
    "erf": Function(
        1, _erf, lambda d, y, a: (d * (-(a * a))("exp") * (2 / math.sqrt(math.pi)),), "erf({})", "Erf", SLOW
    ),
    "gelu_exact": Function(
        1, lambda a: a * _normal_cdf(a), lambda d, y, a: (d * a("gelu_slope"),), "gelu_exact({})", "Gelu", SLOW
    ),
    "min": Function(2, np.minimum, lambda d, y, a, b: _to_the_greater(d, b, a), "minimum({}, {})", "Min"),
    "max": Function(2, np.maximum, lambda d, y, a, b: _to_the_greater(d, a, b), "maximum({}, {})", "Max"),
    "above": Function(2, lambda a, b: 1.0 * (a > b), None, "above({}, {})", None, callable_by_name=False),
    "gelu_slope": Function(
        1,
        lambda a: _normal_cdf(a) + a * np.exp(-a * a / 2) / math.sqrt(2 * math.pi),
        None,
        "gelu_slope({})",
        None,
        SLOW,
        callable_by_name=False,
    ),
}

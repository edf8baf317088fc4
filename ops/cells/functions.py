"""The element-wise functions of the cell language. Each is one entry here, and nothing else lists them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array

ONNX_FLOAT = 1  # the code of that type, for Cast
SLOW = 10  # cycles for a division or a polynomial


@dataclass(frozen=True)
class Function:
    arity: int
    reference: Callable[..., Array]  # in float64
    # From the gradient d of the result y, and the arguments, the gradient of each argument. All are `Symbol`s, on
    # which `a("exp")` applies a function. None if it passes no gradient on, and so is an entry of the result.
    derivative: Callable[..., Sequence[Any]] | None
    code: str  # on vectors, with what `ops.kernels.maths` and `ops.runtime.lanes` define
    onnx: str | Callable[..., Any] | None  # an operator, or a function of tensors. None if it only serves a derivative
    cycles: int = 1  # roughly, for each vector
    callable_by_name: bool = True  # else it is an operator, or serves a derivative
    singular: bool = False  # it or its derivative may not be finite at zero


def _to_the_greater(d: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """Pass the gradient to the greater argument. A tie splits it, as in PyTorch."""
    lead = a("above", b) - b("above", a)
    return (d + d * lead) * 0.5, (d - d * lead) * 0.5


def _to_base_and_exponent(d: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    return d * b * a("power", b - 1), d * y * a("max", 1e-37)("log")


_erf = np.vectorize(math.erf, otypes=[float])


def _normal_cdf(a: Array) -> Array:
    return 0.5 + 0.5 * _erf(a / math.sqrt(2))


def _log_gamma(a: float) -> float:
    return math.inf if a <= 0 and a % 1 == 0 else math.lgamma(a)


def _digamma(a: Array) -> Array:
    positive = np.where(a < 0, 1 - a, a)
    z = positive + 12
    series = np.log(z) - 1 / (2 * z) - 1 / (12 * z**2) + 1 / (120 * z**4) - 1 / (252 * z**6)
    result = series - sum(1 / (positive + shift) for shift in range(12))
    return np.where(a < 0, result - np.pi / np.tan(np.pi * a), result)


def _onnx_lgamma(x: Any) -> Any:
    """ONNX has no such operator, so this is the series that the kernel uses."""
    a = (x < 0.0)("Where", 1.0 - x, x)
    z = (a < 4.0)("Where", a + 4.0, a)
    skipped = (a < 4.0)("Where", a * (a + 1.0) * (a + 2.0) * (a + 3.0), 1.0)
    w = (z * z)("Reciprocal")
    tail = ((w * (1 / 1260) - 1 / 360) * w + 1 / 12) / z
    result = (z - 0.5) * z("Log") - z + math.log(2 * math.pi) / 2 + tail - skipped("Log")
    sine = ((x - x("Round")) * math.pi)("Sin")("Abs")
    return (x < 0.0)("Where", math.log(math.pi) - sine("Log") - result, result)


def _comparison(reference: Callable[..., Array], code: str, operator: str) -> Function:
    return Function(
        2,
        lambda a, b: 1.0 * reference(a, b),
        None,
        code,
        lambda a, b: a(operator, b)("Cast", to=ONNX_FLOAT),
        callable_by_name=False,
    )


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
    "sin": Function(1, np.sin, lambda d, y, a: (d * a("cos"),), "sin({})", "Sin", SLOW),
    "cos": Function(1, np.cos, lambda d, y, a: (-(d * a("sin")),), "cos({})", "Cos", SLOW),
    "log1p": Function(
        1, np.log1p, lambda d, y, a: (d / (a + 1),), "log1p({})", lambda a: (a + 1.0)("Log"), 2 * SLOW, singular=True
    ),
    "lgamma": Function(
        1,
        np.vectorize(_log_gamma, otypes=[float]),
        lambda d, y, a: (d * a("digamma"),),
        "lgamma({})",
        _onnx_lgamma,
        5 * SLOW,
        singular=True,
    ),
    "sign": Function(1, np.sign, None, "sign({})", "Sign"),
    "floor": Function(1, np.floor, None, "floor({})", "Floor", 3),
    "stop_gradient": Function(1, np.positive, None, "{}", "Identity", 0),
    "above": _comparison(np.greater, "above({}, {})", "Greater"),
    "at_least": _comparison(np.greater_equal, "at_least({}, {})", "GreaterOrEqual"),
    "equal": _comparison(np.equal, "if_equal({}, {}, 1.0, 0.0)", "Equal"),
    "where": Function(
        3,
        lambda c, a, b: np.asarray(np.where(c != 0, a, b)),
        lambda d, y, c, a, b: (None, c("where", d, 0), c("where", 0, d)),
        "if_equal({0}, 0.0, {2}, {1})",
        lambda c, a, b: c("Equal", 0.0)("Where", b, a),
    ),
    "digamma": Function(1, _digamma, None, "digamma({})", None, 5 * SLOW, callable_by_name=False, singular=True),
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

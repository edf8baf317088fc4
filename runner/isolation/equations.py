"""What the checks and the search for a NaN need to see inside a node's equations, through its float64 reference."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.cells.expression import Expression
from ops.cells.functions import FUNCTIONS
from ops.cells.interpreter import observing
from runner.isolation.case import Case

SMALLEST = 2.0**-126  # kernels take less than this as zero


def with_stopped_values_held(function: Callable[[], Array]) -> Callable[[], Array]:
    """Wrap a reference so that each `stop_gradient` repeats its first value, as finite differences need."""
    held: dict[int, Array] = {}

    def run() -> Array:
        turns = count()

        def hold(expression: Expression, arguments: Sequence[Array], value: Array) -> Array:
            return held.setdefault(next(turns), value.copy()) if expression.op == "stop_gradient" else value

        with observing(hold):
            return function()

    return run


def failing_equation(case: Case, backward: bool) -> str:
    """Return a sentence that names the equation in which a value, or else a derivative, stops being finite."""
    origins: dict[Expression, Expression] = {}  # for each value that is not finite, where that began
    found: dict[Expression, None] = {}
    steep: dict[Expression, None] = {}

    def watch(expression: Expression, arguments: Sequence[Array], value: Array) -> Array:
        value = np.where(np.abs(value) < SMALLEST, 0.0, value.astype(np.float32)).astype(np.float64)
        inherited = [origins[each] for each in expression.arguments if each in origins]
        origins.pop(expression, None)
        if np.isfinite(value).all():
            for origin in inherited:  # as in a branch of `where` that is not taken
                found.pop(origin, None)
            if not inherited and not _has_finite_slopes(expression, arguments, value):
                steep[expression] = None
        else:
            origins[expression] = next((each for each in inherited if each in found), (*inherited, expression)[0])
            if origins[expression].arguments:  # again, if one reader hid it and this one passes it on
                found[origins[expression]] = None
        return value

    try:
        with observing(watch):
            case.reference(*case.float64(), training=True)
    except Exception:  # a plug-in's code may raise anything, and it has no equations
        return ""
    for expression in steep if backward else found:
        what = f"the derivative of `{expression.op}`" if backward else f"`{expression.op}`"
        return f" It starts in the equation {expression.equation!r}, where {what} is not finite."
    return ""


@dataclass(frozen=True)
class _Number:
    """An array with the arithmetic that the rules of derivatives are written in."""

    value: Any

    def __call__(self, op: str, *others: Any) -> "_Number":
        return _Number(FUNCTIONS[op].reference(self.value, *(getattr(other, "value", other) for other in others)))

    def __add__(self, other: Any) -> "_Number":
        return self("add", other)

    def __sub__(self, other: Any) -> "_Number":
        return self("subtract", other)

    def __rsub__(self, other: float) -> "_Number":
        return _Number(other - self.value)

    def __mul__(self, other: Any) -> "_Number":
        return self("multiply", other)

    def __truediv__(self, other: Any) -> "_Number":
        return self("divide", other)

    def __neg__(self) -> "_Number":
        return self("negate")


def _has_finite_slopes(expression: Expression, arguments: Sequence[Array], value: Array) -> bool:
    rule = FUNCTIONS[expression.op].derivative if expression.op in FUNCTIONS else None
    slopes = rule(*map(_Number, (np.ones_like(value), value, *arguments))) if rule else ()
    needed = (
        slope
        for slope, argument in zip(slopes, expression.arguments, strict=False)
        if slope and argument.op != "number"
    )
    return all((np.abs(slope.value) < 3e38).all() for slope in needed)

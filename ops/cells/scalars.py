"""Expressions of a few plain numbers, such as a schedule of `step`, `epoch` and `progress`."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.base.errors import InputError
from ops.cells.expression import Expression, parse_syntax, walk
from ops.cells.functions import FUNCTIONS
from ops.cells.grammar import Grammar
from ops.plan.structure import Clock

CLOCK: tuple[str, ...] = Clock._fields


class ScalarFormula:
    """An expression that is parsed once, and then called with a number for each of `names`."""

    def __init__(self, text: str, names: Sequence[str] = CLOCK) -> None:
        values = {name: Expression("input", name=name) for name in names}
        self._order = list(walk([Grammar(values, ()).convert(parse_syntax(text))]))
        if any(each.op not in (*FUNCTIONS, "input", "number") for each in self._order):
            raise InputError(f"it may use only numbers, element-wise functions and {', '.join(names)}.")
        self.is_constant = all(each.op != "input" for each in self._order)

    def __call__(self, **given: float) -> float:
        values: dict[Expression, Any] = {}
        with np.errstate(all="ignore"):
            for each in self._order:
                if each.arguments:
                    values[each] = FUNCTIONS[each.op].reference(*(values[argument] for argument in each.arguments))
                else:
                    values[each] = np.float64(given[each.name] if each.op == "input" else each.number)
        return float(values[self._order[-1]])


@functools.cache
def schedule(text: str) -> ScalarFormula:
    return ScalarFormula(text)


def value_at(setting: float | str, clock: Clock) -> float:
    """Return the value of an option that is a number, or an expression of the clock."""
    return schedule(setting)(**clock._asdict()) if isinstance(setting, str) else setting


def first_value(setting: float | str, name: str) -> float:
    """Return the value that the option `name` has at the first step, or raise an error that is keyed by it."""
    try:
        return value_at(setting, Clock())
    except InputError as error:
        raise InputError(f"{name} is a number, or an expression of {', '.join(CLOCK)}: {error.message}", name) from None

"""Generates an optimiser's kernels from its equations. Their text holds nothing of the user's but numbers.

What is the same for all of a weight's elements is computed once a step, in float64, into an array of `scalars`. The
update's arguments are `weight, gradient, rows, factors, scalars, key`, then the states, and then a buffer for each
function of the whole weight. Row `i` of the gradient is for the weight's row `rows[i]`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.cells.expression import Expression, walk
from ops.cells.functions import FUNCTIONS
from ops.cells.source import HEADER
from ops.network.update_rule import PER_STEP, WEIGHT, WHOLE_WEIGHT, UpdateRule
from ops.runtime.cache import Kernel, generated_kernel

_IMPORTS = f"import math\n{HEADER}from ops.kernels.updates import *\n"
_SCALAR_CODE = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "power": "{} ** {}",
    "negate": "-{}",
    "sqrt": "{} ** 0.5",
    "exp": f"{math.e} ** {{}}",
    "abs": "max({0}, -{0})",
    "min": "min({}, {})",
    "max": "max({}, {})",
    "above": "1.0 if {} > {} else 0.0",
    "at_least": "1.0 if {} >= {} else 0.0",
    "equal": "1.0 if {} == {} else 0.0",
    "where": "{1} if {0} != 0.0 else {2}",
}
# Keller Jordan's quintic iteration for Muon, which takes every singular value to about 1.
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
NEWTON_SCHULZ_STEPS = 5


@dataclass(frozen=True)
class UpdateKernels:
    numbers: list[str]  # the options that come first in `scalars`
    scalar_count: int
    scalars: Kernel  # of `factors, scalars, lr_factor`
    # For each function of the whole weight: its name, and the kernel that writes its argument to its buffer.
    preludes: list[tuple[str, Kernel]]
    update: Kernel


def generate(rule: UpdateRule, scattered: bool) -> UpdateKernels:
    """`scattered` says that the rows to update lie far apart."""
    expressions = rule.expressions
    slots = [each for each in expressions if each.op == "option" and each.name not in PER_STEP]
    numbers = [each.name for each in slots]
    lines = []
    for each in (each for each in expressions if each not in slots):
        if each.op == "option":
            code = "factors[RATE] * lr_factor" if each.name == "lr" else "factors[STEP]"
        elif each.op == "number":
            code = repr(each.number)
        elif each.op in _SCALAR_CODE and all(argument in slots for argument in each.arguments):
            code = _SCALAR_CODE[each.op].format(*(f"scalars[{slots.index(argument)}]" for argument in each.arguments))
        else:
            continue
        lines.append(f"scalars[{len(slots)}] = {code}")
        slots.append(each)
    scalars = _kernel("update_scalars", ["factors", "scalars", "lr_factor"], lines or ["pass"])
    wholes = [each for each in expressions if each.op in WHOLE_WEIGHT]
    writer = _Writer(rule, slots, wholes, scattered)
    preludes = [(each.op, writer.prelude(index)) for index, each in enumerate(wholes)]
    return UpdateKernels(numbers, len(slots), scalars, preludes, writer.update())


def apply_to_whole(function: str, values: Array) -> None:
    """Replace a matrix by the result of one of `WHOLE_WEIGHT`."""
    if not np.isfinite(values).all():  # the weight then gets these, and is refused as any that isn't finite
        return
    norm = np.sqrt(np.square(values, dtype=np.float64).sum())
    if function == "norm":
        values[...] = norm
        return
    wide = values.T if len(values) > values.shape[1] else values
    a, b, c = NEWTON_SCHULZ
    x = wide / np.float32(max(norm, 1e-7))
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.T
        x = a * x + (b * gram + c * (gram @ gram)) @ x
    wide[...] = x


@dataclass
class _Writer:
    rule: UpdateRule
    slots: list[Expression]
    wholes: list[Expression]
    scattered: bool

    def update(self) -> Kernel:
        results = self.rule.results
        body, names = self._compute(list(results.values()))
        # Only now, as the equations read the old values. The spare lanes of a weight must stay zero.
        body.append("store(gradient, index, column, splat(0.0))")
        body += [f"store({self._array(name)}, row, column, {names[results[name]]})" for name in self.rule.states]
        body.append(f"store(weight, row, column, keep({names[results[WEIGHT]]}, width - column, 0.0))")
        if self.scattered:
            body = [*(f"prefetch({self._array(name)}, later, column)" for name in results), *body]
        return self._over_elements("update", body, names)

    def prelude(self, index: int) -> Kernel:
        [argument] = self.wholes[index].arguments
        body, names = self._compute([argument])
        return self._over_elements(
            "update_prelude", [*body, f"store(whole_{index}, row, column, {names[argument]})"], names
        )

    def _array(self, name: str) -> str:
        return "weight" if name == WEIGHT else f"state_{self.rule.states.index(name)}"

    def _compute(self, roots: Sequence[Expression]) -> tuple[list[str], dict[Expression, str]]:
        """Return the lines for one vector of elements, and each expression's variable."""
        needed = set(roots)
        for each in reversed(order := list(walk(roots))):
            if each in needed and each not in (*self.slots, *self.wholes):
                needed.update(each.arguments)
        names: dict[Expression, str] = {}
        lines = []
        for each in filter(needed.__contains__, order):
            names[each] = f"t{len(names)}"
            if each not in self.slots:
                lines.append(f"{names[each]} = {self._code(each, names)}")
        return lines, names

    def _code(self, expression: Expression, names: dict[Expression, str]) -> str:
        if expression in self.wholes:
            return f"load(whole_{self.wholes.index(expression)}, row, column)"
        if expression.op == "input":
            return "load(gradient, index, column) * scale"
        if expression.op == "prev":
            return f"load({self._array(expression.name)}, row, column)"
        if expression.mask:
            number = self.rule.expressions.index(expression)
            return f"{expression.mask.kind}_noise(key + {number}, math.floor(factors[STEP]), row * width + column)"
        return FUNCTIONS[expression.op].code.format(*(names[argument] for argument in expression.arguments))

    def _over_elements(self, name: str, body: list[str], names: dict[Expression, str]) -> Kernel:
        arguments = ["weight", "gradient", "rows", "factors", "scalars", "key", *map(self._array, self.rule.states)]
        arguments += [f"whole_{index}" for index in range(len(self.wholes))]
        lines = [
            "scale = splat(factors[CLIP])",
            "width = weight.shape[1]",
            *(f"{names[each]} = splat(scalars[{slot}])" for slot, each in enumerate(self.slots) if each in names),
            "for index in rows_to_update(work, factors):",
            "    row = rows[index]",
            *(["    later = rows[min(index + 2, work.stop - 1)]"] if self.scattered else []),
            "    for column in columns(weight):",
            *(f"        {line}" for line in body),
        ]
        return _kernel(name, arguments, lines)


def _kernel(name: str, arguments: list[str], lines: list[str]) -> Kernel:
    body = "".join(f"    {line}\n" for line in lines)
    return generated_kernel(name, f"{_IMPORTS}\n\ndef {name}(work, {', '.join(arguments)}):\n{body}")

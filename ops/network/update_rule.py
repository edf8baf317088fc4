"""An optimiser's equations, parsed and then simplified for one kind of weight."""

from __future__ import annotations

import ast
import graphlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ops.base.errors import InputError, suggest
from ops.cells.expression import Expression, parse_syntax, walk
from ops.cells.functions import FUNCTIONS
from ops.cells.grammar import Grammar, names_in

WEIGHT = "w"
GRADIENT = "g"
PER_STEP = ("lr", "step")
PER_WEIGHT = ("weight_decay", "is_matrix", "inputs", "outputs")
WHOLE_WEIGHT = ("orthogonalize", "norm")  # the functions that are not element-wise
GIVEN = (WEIGHT, GRADIENT, "prev", *PER_STEP, *PER_WEIGHT)


@dataclass(frozen=True)
class UpdateRule:
    """The new value of `w` and of each state. `g` is an `input`, and every number that is given is an `option`."""

    results: Mapping[str, Expression]

    @property
    def states(self) -> list[str]:
        return [name for name in self.results if name != WEIGHT]

    @property
    def expressions(self) -> list[Expression]:
        return list(walk(list(self.results.values())))

    def simplified(self, numbers: Mapping[str, float]) -> UpdateRule:
        """Drop the terms that these numbers switch off, and the states that `w` then doesn't depend on.

        A number that is not zero stays an argument, so that another value of it needs no new kernel.
        """
        results = _Simplifier(numbers).of_all(self.results)
        needed = [WEIGHT]
        for name in needed:
            needed += {each.name for each in walk([results[name]]) if each.op == "prev"}.difference(needed)
        return UpdateRule({name: result for name, result in results.items() if name in needed})

    def leaves_idle_rows(self) -> bool:
        """Return whether a gradient of zero changes nothing, so that a table's other rows can be skipped."""
        results = _Simplifier({GRADIENT: 0.0}).of_all(self.results)
        return all(result.op == "prev" and result.name == name for name, result in results.items())


def parse_rule(options: Collection[str], state: Sequence[str], equations: Mapping[str, str]) -> UpdateRule:
    """Errors are keyed by `options`, `state` or `equations.NAME`."""
    _check_names(options, state, equations)
    trees = {}
    for name, text in equations.items():
        with _in_equation(name):
            trees[name] = parse_syntax(text)
    try:
        reads = {name: sorted(names_in(tree) & trees.keys()) for name, tree in trees.items()}
        order = list(graphlib.TopologicalSorter(reads).static_order())
    except graphlib.CycleError as error:
        cycle = error.args[1]
        problem = f"the optimiser's equations form a cycle: {' reads '.join(reversed(cycle))}."
        raise InputError(f"{problem} A state's last value is prev.{cycle[0]}.", f"equations.{cycle[0]}") from None
    values = {name: Expression("option", name=name) for name in (*PER_STEP, *PER_WEIGHT, *options)}
    values[GRADIENT] = Expression("input", name=GRADIENT)
    for name in order:
        with _in_equation(name):
            values[name] = _RuleGrammar(values, (), states=[WEIGHT, *state], equation=name).convert(trees[name])
            for each in walk([values[name]]):
                is_noise = each.mask is not None and each.mask.kind != "dropout"
                if not is_noise and each.op not in (*FUNCTIONS, *WHOLE_WEIGHT, "number", "option", "input", "prev"):
                    raise InputError(_ELEMENTWISE)
    return UpdateRule({name: values[name] for name in (WEIGHT, *state)})


_ELEMENTWISE = (
    f"an optimiser reads only prev.STATE, and its functions are element-wise, or {' or '.join(WHOLE_WEIGHT)}."
)


def _check_names(options: Collection[str], state: Sequence[str], equations: Mapping[str, str]) -> None:
    if WEIGHT not in equations:
        problem = "the optimiser has no equation for `w`, the new weight."
        raise InputError(f"{problem} Add one, as in `w: prev.w - lr * g`.", "equations")
    for key, names in {"options": options, "state": state, "equations": equations}.items():
        for name in names:
            if not name.isidentifier():
                raise InputError(f"{name!r} is not a name: use letters, digits and underscores.", key)
            if (name in GIVEN and (key, name) != ("equations", WEIGHT)) or (key != "options" and name in options):
                raise InputError(f"{name!r} already has a meaning in this optimiser, so take it out of `{key}`.", key)
    for name in state:
        if name not in equations:
            raise InputError(f"the state {name!r} needs an equation.{suggest(name, equations)}", "state")


@contextmanager
def _in_equation(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"in the optimiser's equation for {name}, {error.message}", f"equations.{name}") from None


class _RuleGrammar(Grammar):
    def _call(self, name: str, call: ast.Call) -> Expression:
        if name in ("sum", "mean", "logsumexp", "softmax", "log_softmax"):
            raise InputError(_ELEMENTWISE)
        if name not in WHOLE_WEIGHT:
            return super()._call(name, call)
        if len(call.args) != 1:
            raise InputError(f"{name} takes 1 argument, not {len(call.args)}.")
        return self._make(name, self.convert(call.args[0]))


class _Simplifier:
    """Folds constants and zeros, and makes equal expressions one object."""

    def __init__(self, numbers: Mapping[str, float]) -> None:
        self._numbers = numbers
        self._made: dict[object, Expression] = {}
        self._known: dict[Expression, float] = {}  # the values that are the same at every step

    def of_all(self, results: Mapping[str, Expression]) -> dict[str, Expression]:
        new: dict[Expression, Expression] = {}
        for each in walk(list(results.values())):
            new[each] = self._simplify(each, [new[argument] for argument in each.arguments])
        return {name: new[result] for name, result in results.items()}

    def _simplify(self, old: Expression, arguments: list[Expression]) -> Expression:
        op = old.op
        if op == "number":
            return self._number(old.number)
        if op == "mask":
            return old
        zero = self._number(0.0)
        if op in ("option", "input") and self._numbers.get(old.name) == 0:
            return zero
        if op == "where" and arguments[0] in self._known:
            return arguments[1] if self._known[arguments[0]] else arguments[2]
        if op in ("add", "subtract") and arguments[1] is zero:
            return arguments[0]
        if op == "add" and arguments[0] is zero:
            return arguments[1]
        if (op == "multiply" and zero in arguments) or (op == "divide" and arguments[0] is zero):
            return zero
        if op == "power" and arguments[1] is self._number(2.0):
            return self._make("multiply", [arguments[0], arguments[0]])
        if op == "power" and arguments[1] is self._number(0.5):
            return self._make("sqrt", arguments[:1])
        if op == "divide" and is_scalar(arguments[1]) and not is_scalar(arguments[0]):  # one division serves them all
            return self._make("multiply", [arguments[0], self._make("divide", [self._number(1.0), arguments[1]])])
        return self._make(op, arguments, old.name)

    def _make(self, op: str, arguments: list[Expression], name: str = "") -> Expression:
        value = self._numbers.get(name) if op == "option" else None
        if op in FUNCTIONS and all(argument in self._known for argument in arguments):
            with np.errstate(all="ignore"):
                value = float(FUNCTIONS[op].reference(*(np.float64(self._known[each]) for each in arguments)))
            if np.isfinite(value) and all(argument.op == "number" for argument in arguments):
                return self._number(value)
        made = self._made.setdefault((op, name, *arguments), Expression(op, tuple(arguments), name))
        if value is not None:
            self._known[made] = value
        return made

    def _number(self, number: float) -> Expression:
        made = self._made.setdefault(number, Expression("number", number=number))
        self._known[made] = number
        return made


def is_scalar(expression: Expression) -> bool:
    """Return whether it has one value for all the elements of a weight."""
    return not expression.reads and all(each.op not in WHOLE_WEIGHT for each in walk([expression]))

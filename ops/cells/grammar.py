"""Parsing: converts Python's syntax tree of an equation to an `Expression`, and refuses any other syntax."""

import ast
import functools
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from ops.base.errors import InputError, suggest
from ops.cells.expression import LINKS, Expression, Mask
from ops.cells.functions import FUNCTIONS
from ops.kernels.rows import NORM_EPSILON

OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
ELEMENTWISE = {name: function.arity for name, function in FUNCTIONS.items() if function.callable_by_name}
# Each comparison's function, and whether it takes the two sides in reverse.
COMPARISONS = {
    ast.Gt: ("above", False),
    ast.Lt: ("above", True),
    ast.GtE: ("at_least", False),
    ast.LtE: ("at_least", True),
    ast.Eq: ("equal", False),
    ast.NotEq: ("equal", False),
}
ALONG_AXIS = ("sum", "mean", "max", "min", "logsumexp", "softmax", "log_softmax", "layer_norm")
DROPOUTS = {"dropout": 2, "locked_dropout": 2, "zoneout": 3}
NOISES = ("normal", "uniform")


def names_in(tree: ast.expr, axes: Collection[str] = ()) -> set[str]:
    """Return the names that stand for values, and not for functions or for the axes that those take."""
    others: list[ast.AST] = []
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call)):
        name = getattr(call.func, "id", "")
        others.append(call.func)
        if name in ("index", *NOISES):
            others += ast.walk(call)
        elif name in ALONG_AXIS:
            others += [each for each in call.args[1:] if name not in ELEMENTWISE or ast.unparse(each) in axes]
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in others}


@dataclass
class Grammar:
    """Converts one equation's syntax tree, given the names that the equation may use."""

    values: Mapping[str, Expression]
    axes: Collection[str]
    matrices: Collection[str] = ()
    states: Collection[str] = ()
    equation: str = ""
    attends: Collection[str] = ()

    def convert(self, tree: ast.expr) -> Expression:
        match tree:
            case ast.Constant(value=int(number) | float(number)) if not isinstance(number, bool):
                if not abs(number) < 3e38:
                    raise InputError("it has a number that is too large for float32.")
                return self._number(number)
            case ast.Name(id=name):
                return self._named(name)
            case ast.Attribute(value=ast.Name(id=link), attr=state) if self.states:
                if link not in LINKS:
                    raise InputError(f"{link!r} has no state to read.{suggest(link, LINKS)}")
                if state not in self.states:
                    raise InputError(f"{state!r} in {link}.{state} is not a state.{suggest(state, self.states)}")
                return self._make(link, name=state)
            case ast.BinOp(op=ast.MatMult(), left=ast.Name(id=name)) if name in self.matrices:
                return self._make("product", self.convert(tree.right), name=name)
            case ast.BinOp(op=ast.MatMult(), left=left):
                hint = " Write a * (M @ v), with brackets."
                hint = suggest(left.id, self.matrices) if isinstance(left, ast.Name) else hint
                raise InputError(
                    f"{ast.unparse(left)[:60]!r} stands left of '@', but is not one of the matrices.{hint}"
                )
            case ast.BinOp(op=operator) if type(operator) in OPERATORS:
                return self._make(OPERATORS[type(operator)], self.convert(tree.left), self.convert(tree.right))
            case ast.UnaryOp(op=ast.USub()):
                return self._make("negate", self.convert(tree.operand))
            case ast.UnaryOp(op=ast.UAdd()):
                return self.convert(tree.operand)
            case ast.Compare(ops=signs) if all(type(sign) in COMPARISONS for sign in signs):
                sides = [self.convert(side) for side in (tree.left, *tree.comparators)]
                tests = map(self._comparison, signs, sides, sides[1:])
                return functools.reduce(functools.partial(self._make, "multiply"), tests)
            case ast.IfExp():
                raise InputError("write where(CONDITION, A, B) in place of `A if CONDITION else B`.")
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, tree)
        allowed = "names, numbers, + - * / ** @, comparisons and functions"
        raise InputError(f"{ast.unparse(tree)[:60]!r} is not allowed. Use {allowed}.")

    def _make(self, op: str, *arguments: Expression, **details: Any) -> Expression:
        return Expression(op, arguments, equation=self.equation, **details)

    def _number(self, number: float) -> Expression:
        return self._make("number", number=float(number))

    def _named(self, name: str) -> Expression:
        if name in self.values:
            return self.values[name]
        if name in self.matrices:
            raise InputError(f"{name!r} is a matrix, so it must stand left of '@', as in {name} @ x.")
        if name in self.axes:
            return self._make("width", name=name)
        if name == "training":
            return self._make("training")
        if name == "pi":
            return self._number(math.pi)
        raise InputError(f"{name!r} is not defined.{suggest(name, [*self.values, *self.matrices])}")

    def _comparison(self, sign: ast.cmpop, left: Expression, right: Expression) -> Expression:
        name, swapped = COMPARISONS[type(sign)]
        test = self._make(name, right, left) if swapped else self._make(name, left, right)
        return self._make("subtract", self._number(1), test) if isinstance(sign, ast.NotEq) else test

    def _call(self, name: str, call: ast.Call) -> Expression:
        if name in NOISES:
            return self._noise("normal" if name == "normal" else "uniform", call)
        counts = {**ELEMENTWISE, **dict.fromkeys(ALONG_AXIS, 2), **DROPOUTS, "index": 1, "own": 1}
        if name not in counts:
            raise InputError(f"there is no function {name!r}.{suggest(name, [*counts, *NOISES])}")
        if name in ALONG_AXIS and len(call.args) == 1:
            value = self.convert(call.args[0])
            return self._make(name, value) if name == "layer_norm" else self._over_rows(name, value)
        if len(call.args) != counts[name]:
            raise InputError(f"{name} takes {counts[name]} argument(s), not {len(call.args)}.")
        if name in DROPOUTS:
            return self._dropout(name, call)
        last = ast.unparse(call.args[-1])
        if name == "index":
            return self._make("index", name=self._axis(name, last))
        if name == "own":
            if self.states or last not in self.attends:
                raise InputError(f"own takes an input that an op attends to, and {last[:60]!r} is not one.")
            return self._make("own", name=self.values[last].per)
        if name in ELEMENTWISE and not (name in ALONG_AXIS and last in (*self.axes, *self.attends)):
            return self._make(name, *map(self.convert, call.args))
        value = self.convert(call.args[0])
        if last in self.attends and last not in self.axes:
            if value.per != self.values[last].per:
                raise InputError(f"{name} runs over the rows of {last}, so its argument must have a value for each.")
            return self._over_rows(name, value)
        return self._along(name, value, self._axis(name, last))

    def _axis(self, function: str, name: str) -> str:
        if name not in self.axes:
            hint = suggest(name, [*self.axes, *(self.attends if function in ALONG_AXIS else ())])
            place = " second" if function in ALONG_AXIS else ""
            raise InputError(f"{function} takes an axis{place}, and {name[:60]!r} is not one.{hint}")
        return name

    def _over_rows(self, name: str, value: Expression) -> Expression:
        make = self._make
        if name == "layer_norm":
            raise InputError(f"{name} needs an axis, as in {name}(v, size).")
        if not value.per:
            raise InputError(
                f"with no axis, {name} runs over a node's children or an attended input, so its argument must read "
                f"child.STATE or that input. Or name an axis, as in {name}(v, size)."
            )
        if name == "mean":
            ones = make("add", make("multiply", value, self._number(0)), self._number(1))
            return make("divide", make("sum", value), make("max", make("sum", ones), self._number(1)))
        result = self._reduction(name, value, functools.partial(make, "sum"), functools.partial(make, "largest"))
        if name in ("max", "min"):  # of no rows it is 0, as all that is absent is
            return make("where", make("above", make("abs", result), self._number(3e38)), self._number(0), result)
        return result

    def _along(self, name: str, value: Expression, axis: str) -> Expression:
        make = self._make
        if name == "mean":
            return make("divide", self._along("sum", value, axis), make("width", name=axis))
        if name != "layer_norm":
            total, largest = (functools.partial(make, op, name=axis) for op in ("reduce", "reduce_max"))
            return self._reduction(name, value, total, largest)
        centred = make("subtract", value, self._along("mean", value, axis))
        variance = self._along("mean", make("multiply", centred, centred), axis)
        deviation = make("sqrt", make("add", variance, self._number(NORM_EPSILON)))
        return make("multiply", centred, make("divide", self._number(1), deviation))

    def _reduction(
        self, name: str, value: Expression, total: Callable[..., Expression], largest: Callable[..., Expression]
    ) -> Expression:
        """Write a function in terms of a sum and a maximum, which run along an axis or over rows."""
        make = self._make
        if name == "sum":
            return total(value)
        if name == "max":
            return largest(value)
        if name == "min":
            return make("negate", largest(make("negate", value)))
        shift = largest(value, is_shift=True)
        shifted = make("subtract", value, shift)
        powers = make("exp", shifted)
        if name == "softmax":
            return make("divide", powers, total(powers))
        log_total = make("log", total(powers))
        return make("add", shift, log_total) if name == "logsumexp" else make("subtract", shifted, log_total)

    def _noise(self, kind: Literal["normal", "uniform"], call: ast.Call) -> Expression:
        match call.args:
            case []:
                axes = None
            case [ast.List(elts=listed)]:
                axes = tuple(self._axis(kind, ast.unparse(each)) for each in listed)
            case _:
                raise InputError(f"write {kind}(), or list its axes as in {kind}([size]). Scale and shift the result.")
        return self._make("mask", mask=Mask(f"{self.equation}:{call.col_offset}", kind=kind, axes=axes))

    def _dropout(self, name: str, call: ast.Call) -> Expression:
        *values, written = map(self.convert, call.args)
        if written.op != "number" or not 0 <= (rate := written.number) < 1:
            raise InputError(f"{name} takes a rate last: a number that is at least 0 and less than 1.")
        if per := max(value.per for value in values):
            raise InputError(
                f"{name} draws one mask a step, and this value has a row for each of {per}'s. Sum it first."
            )
        kept = 1.0 if name == "zoneout" else 1 / (1 - rate)
        mask = self._make("mask", mask=Mask(f"{self.equation}:{call.col_offset}", rate, kept, name == "locked_dropout"))
        result = self._make("multiply", values[0], mask)
        if name == "zoneout":
            old = self._make("multiply", values[1], self._make("subtract", self._number(1), mask))
            return self._make("add", result, old)
        return result

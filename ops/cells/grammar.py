"""From Python's syntax tree to an expression, against a closed grammar."""

import ast
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError, suggest
from ops.cells.expression import LINKS, Expression, Mask
from ops.cells.functions import FUNCTIONS
from ops.kernels.rows import NORM_EPSILON

OPERATORS = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
ELEMENTWISE = {name: function.arity for name, function in FUNCTIONS.items() if function.callable_by_name}
ALONG_AXIS = ("sum", "mean", "softmax", "layer_norm")
RANDOM = {"dropout": 2, "locked_dropout": 2, "zoneout": 3}


def names_in(tree: ast.expr) -> set[str]:
    """Those that stand for values. Functions and the axes that they take have names of their own."""
    others: list[ast.expr] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            others += [node.func, *(node.args[1:] if getattr(node.func, "id", "") in ALONG_AXIS else [])]
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in others}


@dataclass
class Grammar:
    """What one equation may name."""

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
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._call(name, tree)
        raise InputError(f"{ast.unparse(tree)[:60]!r} is not allowed. Use names, numbers, + - * / ** @ and functions.")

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
        raise InputError(f"{name!r} is not defined.{suggest(name, [*self.values, *self.matrices])}")

    def _call(self, name: str, call: ast.Call) -> Expression:
        counts = {**ELEMENTWISE, **dict.fromkeys(ALONG_AXIS, 2), **(RANDOM if self.states else {})}
        if name not in counts:
            raise InputError(f"there is no function {name!r}.{suggest(name, counts)}")
        if name in ALONG_AXIS and len(call.args) == 1:
            value = self.convert(call.args[0])
            return self._make(name, value) if name == "layer_norm" else self._over_rows(name, value)
        if len(call.args) != counts[name]:
            raise InputError(f"{name} takes {counts[name]} argument(s), not {len(call.args)}.")
        if name in ELEMENTWISE:
            return self._make(name, *map(self.convert, call.args))
        if name in RANDOM:
            return self._random(name, call)
        value, axis = self.convert(call.args[0]), ast.unparse(call.args[1])
        if axis in self.attends and axis not in self.axes:
            if value.per != axis:
                raise InputError(f"{name} runs over the rows of {axis}, so its argument must have a value for each.")
            return self._over_rows(name, value)
        if axis not in self.axes:
            hint = suggest(axis, [*self.axes, *self.attends])
            raise InputError(f"{name} takes an axis second, and {axis[:60]!r} is not one.{hint}")
        return self._along(name, value, axis)

    def _over_rows(self, name: str, value: Expression) -> Expression:
        if name not in ("sum", "softmax"):
            raise InputError(f"{name} needs an axis, as in {name}(v, size).")
        if not value.per:
            raise InputError(
                f"with no axis, {name} runs over a node's children or an attended input, so its argument must read "
                f"child.STATE or that input. Or name an axis, as in {name}(v, size)."
            )
        return self._make("sum", value) if name == "sum" else self._softmax(value, "largest", "sum")

    def _along(self, name: str, value: Expression, axis: str) -> Expression:
        make = self._make
        if name == "sum":
            return make("reduce", value, name=axis)
        if name == "mean":
            return make("divide", self._along("sum", value, axis), make("width", name=axis))
        if name == "softmax":
            return self._softmax(value, "reduce_max", "reduce", axis)
        centred = make("subtract", value, self._along("mean", value, axis))
        variance = self._along("mean", make("multiply", centred, centred), axis)
        deviation = make("sqrt", make("add", variance, self._number(NORM_EPSILON)))
        return make("multiply", centred, make("divide", self._number(1), deviation))

    def _softmax(self, value: Expression, largest: str, total: str, axis: str = "") -> Expression:
        shares = self._make("exp", self._make("subtract", value, self._make(largest, value, name=axis)))
        return self._make("divide", shares, self._make(total, shares, name=axis))

    def _random(self, name: str, call: ast.Call) -> Expression:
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

"""Resolves the widths of a cell's axes for one node."""

import ast
import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from ops.base.errors import InputError, suggest
from ops.cells.expression import parse_syntax

ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
}


class Axis(NamedTuple):
    name: str
    width: int


class Sizes(tuple[Axis, ...]):
    """All the axes, in the order in which values are flattened."""

    def pick(self, names: Iterable[str]) -> tuple[Axis, ...]:
        return tuple(axis for axis in self if axis.name in names)

    def width(self, names: Iterable[str]) -> int:
        return flat_width(self.pick(names))


def flat_width(axes: Iterable[Axis]) -> int:
    return math.prod(axis.width for axis in axes)


def axis_widths(size: int, axes: Sequence[tuple[str, int | str]], inputs: Mapping[str, int]) -> dict[str, int]:
    """Return the width of each axis. In their expressions, an input's name stands for its width."""
    widths = {"size": size}
    for name, text in axes:
        try:
            width = evaluate(text, {**inputs, **widths})
        except InputError as error:
            raise InputError(f"axis {name!r}: {error.message}", "axes") from None
        except ZeroDivisionError:
            width = Fraction(0)
        if width.denominator != 1 or not 1 <= width < 2**31:
            given = ", ".join(f"{axis} {each}" for axis, each in widths.items())
            message = f"axis {name!r} is {text}, which with {given} is not a whole number from 1 to 2**31."
            raise InputError(message, "axes")
        widths[name] = int(width)
    return widths


def evaluate(text: int | str, widths: Mapping[str, int]) -> Fraction:
    def value(tree: ast.expr) -> Fraction:
        match tree:
            case ast.Constant(value=int(number)) if not isinstance(number, bool):
                return Fraction(number)
            case ast.Name(id=name) if name in widths:
                return Fraction(widths[name])
            case ast.Name(id=name):
                raise InputError(f"{name!r} is neither size nor an earlier axis, nor an input.{suggest(name, widths)}")
            case ast.BinOp(op=sign) if type(sign) in ARITHMETIC:
                return Fraction(ARITHMETIC[type(sign)](value(tree.left), value(tree.right)))
        raise InputError(f"{ast.unparse(tree)[:60]!r} is not allowed. Use whole numbers, earlier axes and + - * / //.")

    return value(parse_syntax(str(text)))

"""Terms, the compiler's intermediate representation. Equal computations are one term, so each is done only once."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ops.cells.functions import FUNCTIONS
from ops.cells.sizes import Axis, flat_width

SHIFT = "shift"  # the detail of a maximum that needs no gradient
ONE_HOT = "one-hot"  # the detail of the comparison of a class with each index
MOST_MULTIPLIED = 2**24  # a whole exponent up to this becomes multiplies, which also suit a negative base


class Space(NamedTuple):
    """The shape of a term: the kind of row that it is computed on, and its axes with their widths."""

    rows: str  # `input`, `node`, or what `edge_rows` gives
    axes: tuple[Axis, ...]

    @property
    def width(self) -> int:
        return flat_width(self.axes)


def edge_rows(per: str) -> str:
    """Return the kind of row that has one for each child of a node, or for each row of an attended input."""
    return f"per {per}"


class Name(NamedTuple):
    """The name of a buffer. These are the roles of those that a routine shares with its caller:

    - `input`, `mask` and `output`, by number. In a loop, masks and outputs are found through the link `row`.
    - `prev`, `left`, `right` and `child`: a state as this step reads it. They are all parts of `slots`, to which each
      node writes its new state through the link `slot`, straight into the row that will read it.
    - `hoisted`, `fixed` and `scanned`: results of another routine, by number.
    - `index`, by width, holds 0, 1, 2 and so on. `option`, by name, holds the value of one that follows a schedule.
    - `sums`: each thread's share of a vector's gradient.
    """

    role: str
    key: int | str = 0
    gradient: bool = False

    @property
    def d(self) -> Name:
        return self._replace(gradient=True)


class Place(NamedTuple):
    """One part of a buffer's columns."""

    buffer: Name
    part: int = 0
    link: str | None = None  # the index through which its rows are found
    narrow: tuple[Axis, ...] | None = None  # the axes that it holds, where its reader or writer has more

    @property
    def d(self) -> Place:
        return self._replace(buffer=self.buffer.d)

    @property
    def plain(self) -> Place:
        return Place(self.buffer, self.part)


@dataclass(frozen=True, eq=False)
class Term:
    """One operation on other terms.

    `op` is an op of expressions, or `read`, `constant` (the same for all rows, with no gradient), `back_product`,
    `layer_norm_backward`, `widen` (a broadcast along more axes), or one of those that move between kinds of row:

    - `spread` and `gather` give each edge the value of its own row, or of its attended row. `sum` and `scatter` add
      edges up by those rows, and `weighted_sum` and `weighted_scatter` do so without storing a vector for each edge.
    - `unfold` gives a row to each place along some axes, and `fold` joins those rows again.

    A function's arguments are all in its own space.
    """

    op: str
    arguments: tuple[Term, ...]
    space: Space
    detail: Any  # a number, a parameter's name or names, or the place that is read
    order: int  # greater than its arguments'

    def is_number(self, value: float) -> bool:
        return self.op == "number" and self.detail == value

    @property
    def is_barrier(self) -> bool:
        """Whether the term reads more than its own row and column, so that its arguments must be complete first."""
        return bool(self.arguments) and self.op not in FUNCTIONS


class Terms:
    """Creates terms. It reuses equal ones, folds constants, and simplifies operations with zero and one."""

    def __init__(self, factors: bool = False) -> None:
        self._factors = factors  # whether to move out of a loop what doesn't vary in it, which changes the rounding
        self._made: dict[Any, Term] = {}
        self.has_branches = False  # whether the equations use `where`, so that a value that isn't taken may be NaN

    def make(self, op: str, arguments: tuple[Term, ...], space: Space, detail: Any = None) -> Term:
        key = (op, arguments, space, detail)
        if key not in self._made:
            self._made[key] = Term(*key, len(self._made))
        return self._made[key]

    def number(self, value: float, space: Space) -> Term:
        return self.make("number", (), space, float(value))

    def read(self, place: Place, space: Space) -> Term:
        return self.make("read", (), space, place)

    def across(self, op: str, argument: Term, space: Space, detail: Any = None) -> Term:
        """Return a barrier of one argument. Every such barrier maps zero to zero."""
        if op in ("widen", "reduce") and argument.space == space:
            return argument
        if argument.is_number(0) or (op == "widen" and argument.op == "number"):
            return self.number(argument.detail, space)
        if op == "reduce" and self._factors and (factored := self._factored(argument, space)):
            return factored
        if op == argument.op == "widen":
            argument = argument.arguments[0]
        return self.make(op, (argument,), space, detail)

    def _factored(self, summed: Term, space: Space) -> Term | None:
        """Return a sum with a factor taken out that is the same for all its terms, if it has one."""
        if summed.op == "negate":
            return self.apply("negate", self.across("reduce", summed.arguments[0], space))
        if summed.op == "equal" and summed.detail == ONE_HOT and not space.axes:
            return self.apply("at_least", summed.arguments[0].arguments[0], 0)
        for factor, rest in (summed.arguments, summed.arguments[::-1]) if summed.op == "multiply" else ():
            if factor.op == "widen" and set(factor.arguments[0].space.axes) <= set(space.axes):
                return self.apply(
                    "multiply", self.across("widen", factor.arguments[0], space), self.across("reduce", rest, space)
                )
        return None

    def apply(self, op: str, first: Term, *others: Term | float) -> Term:
        space = first.space
        arguments = (first, *(a if isinstance(a, Term) else self.number(a, space) for a in others))
        last = arguments[-1]
        if op in FUNCTIONS and all(a.op == "number" for a in arguments):
            with np.errstate(all="ignore"):
                value = FUNCTIONS[op].reference(*(np.array([a.detail]) for a in arguments)).item()
            if abs(value) < 3e38:
                return self.number(value, space)
        if op == "where" and first.op == "number":
            return arguments[1] if first.detail else last
        if op == "where" and arguments[1] is last:
            return last
        if (op == "add" and first.is_number(0)) or (op == "multiply" and (first.is_number(1) or last.is_number(0))):
            return last
        if op in ("add", "subtract") and last.is_number(0):
            return first
        if op in ("multiply", "divide") and (first.is_number(0) or last.is_number(1)):
            return first
        if op == "divide" and last.op == "widen" and self._factors:
            divisor = last.arguments[0]
            inverse = self.apply("divide", self.number(1, divisor.space), divisor)
            return self.apply("multiply", first, self.across("widen", inverse, space))
        small = last.op == "number" and abs(last.detail) <= MOST_MULTIPLIED
        if op == "power" and small and (last.detail % 1 == 0 or abs(last.detail) == 0.5):
            return self._power(first, last.detail)
        return self.make(op, arguments, space)

    def _power(self, base: Term, exponent: float) -> Term:
        one = self.number(1, base.space)
        if exponent < 0:
            return self.apply("divide", one, self._power(base, -exponent))
        if exponent < 1:
            return self.apply("sqrt", base) if exponent else one
        half = self._power(base, exponent // 2)
        return self.apply("multiply", self.apply("multiply", half, half), base if exponent % 2 else one)


def ancestry(roots: Iterable[Term], known: Any = ()) -> list[Term]:
    """Return the roots and every term that they depend on, in topological order. The search stops at `known` terms."""
    seen = set()
    pending = list(roots)
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            pending += () if term in known else term.arguments
    return sorted(seen, key=lambda term: term.order)


def singular(terms: Iterable[Term]) -> bool:
    """Return whether any of the terms, or their derivatives, may be infinite or NaN on a row of zeros."""
    return any(term.op in FUNCTIONS and FUNCTIONS[term.op].singular for term in ancestry(terms))

"""The compiler's form of an expression: each distinct computation exists once, on one kind of row."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ops.cells.functions import FUNCTIONS

# These read more than their own row and column, so a fused loop can't compute them.
BARRIERS = ("product", "back_product", "layer_norm", "layer_norm_backward", "sum", "spread")


class Space(NamedTuple):
    rows: str  # `input`, `node` or `edge`
    width: str  # `input` or `size`


class Place(NamedTuple):
    """One block of a buffer's columns. With a `link`, rows are found through that index."""

    buffer: str
    block: int = 0
    link: str | None = None


@dataclass(frozen=True, eq=False)
class Term:
    op: str
    arguments: tuple[Term, ...]
    space: Space
    detail: Any  # a number, a parameter's name or names, or the place that is read
    order: int  # greater than its arguments'

    def is_number(self, value: float) -> bool:
        return self.op == "number" and self.detail == value


class Terms:
    """Makes terms, and drops whatever zeros and ones make needless."""

    def __init__(self) -> None:
        self._made: dict[Any, Term] = {}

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
        """A barrier of one argument. Each maps zero to zero."""
        return self.number(0, space) if argument.is_number(0) else self.make(op, (argument,), space, detail)

    def apply(self, op: str, first: Term, *others: Term | float) -> Term:
        space = first.space
        arguments = (first, *(a if isinstance(a, Term) else self.number(a, space) for a in others))
        last = arguments[-1]
        if op in FUNCTIONS and all(a.op == "number" for a in arguments):
            with np.errstate(all="ignore"):
                value = FUNCTIONS[op].reference(*(np.array([a.detail]) for a in arguments)).item()
            if abs(value) < 3e38:
                return self.number(value, space)
        if (op == "add" and first.is_number(0)) or (op == "multiply" and (first.is_number(1) or last.is_number(0))):
            return last
        if op in ("add", "subtract") and last.is_number(0):
            return first
        if op in ("multiply", "divide") and (first.is_number(0) or last.is_number(1)):
            return first
        return self.make(op, arguments, space)


def ancestry(roots: Iterable[Term], known: Any = ()) -> list[Term]:
    """The roots and all that they need, in order, not looking behind terms that are `known`."""
    seen, pending = set(), list(roots)
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            pending += () if term in known else term.arguments
    return sorted(seen, key=lambda term: term.order)

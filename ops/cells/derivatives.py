"""Reverse-mode differentiation of terms. The rules of element-wise functions are in their table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ops.cells.functions import FUNCTIONS
from ops.cells.terms import Term, Terms, ancestry


@dataclass(frozen=True)
class Symbol:
    """A term with arithmetic, so that the rules read as mathematics."""

    terms: Terms
    term: Term

    def __call__(self, op: str, *others: Symbol | float) -> Symbol:
        arguments = (other.term if isinstance(other, Symbol) else other for other in others)
        return Symbol(self.terms, self.terms.apply(op, self.term, *arguments))

    def __add__(self, other: Symbol) -> Symbol:
        return self("add", other)

    def __sub__(self, other: Symbol | float) -> Symbol:
        return self("subtract", other)

    def __rsub__(self, number: float) -> Symbol:
        return Symbol(self.terms, self.terms.number(number, self.term.space)) - self

    def __mul__(self, other: Symbol | float) -> Symbol:
        return self("multiply", other)

    def __truediv__(self, other: Symbol) -> Symbol:
        return self("divide", other)

    def __neg__(self) -> Symbol:
        return self("negate")


OPPOSITES = {"sum": "spread", "spread": "sum", "reduce": "widen", "widen": "reduce"}
SHIFTS = ("largest", "reduce_max")  # only ever subtracted before a softmax, which they leave as it is


def differentiate(terms: Terms, seeds: Sequence[tuple[Term, Term]]) -> dict[Term, Term]:
    """The gradient of each term that the seeded ones depend on, given pairs of a term and a gradient for it."""
    gradients: dict[Term, Term] = {}
    products: dict[Term, list[Term]] = {}

    def add(term: Term, part: Term) -> None:
        gradients[term] = terms.apply("add", gradients[term], part) if term in gradients else part

    for term, seed in seeds:
        add(term, seed)
    for term in reversed(ancestry(gradients)):
        # Products of one operand share one backward multiply. The order lets equal lists share their buffer.
        if group := sorted(products.get(term, []), key=lambda product: gradients[product].order):
            matrices = tuple(product.detail for product in group)
            add(term, terms.make("back_product", tuple(gradients[p] for p in group), term.space, matrices))
        if term not in gradients or not term.arguments or term.op in SHIFTS:
            continue
        first = term.arguments[0]
        if term.op == "product":
            products.setdefault(first, []).append(term)
        elif term.op == "layer_norm":
            add(first, terms.apply("layer_norm_backward", gradients[term], first))
        elif term.op in OPPOSITES:
            add(first, terms.across(OPPOSITES[term.op], gradients[term], first.space))
        else:
            symbols = (Symbol(terms, each) for each in (gradients[term], term, *term.arguments))
            rule = FUNCTIONS[term.op].derivative
            assert rule is not None
            for argument, part in zip(term.arguments, rule(*symbols), strict=True):
                add(argument, part.term)
    return gradients

"""Reverse-mode differentiation of terms. Every rule is in this file."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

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

    def __sub__(self, other: Symbol) -> Symbol:
        return self("subtract", other)

    def __rsub__(self, number: float) -> Symbol:
        return Symbol(self.terms, self.terms.number(number, self.term.space)) - self

    def __mul__(self, other: Symbol | float) -> Symbol:
        return self("multiply", other)

    def __truediv__(self, other: Symbol) -> Symbol:
        return self("divide", other)

    def __neg__(self) -> Symbol:
        return self("negate")


def _to_the_greater(d: Symbol, a: Symbol, b: Symbol) -> tuple[Symbol, Symbol]:
    """A tie splits the gradient, as in PyTorch."""
    lead = a("above", b) - b("above", a)
    return (d + d * lead) * 0.5, (d - d * lead) * 0.5


# From the gradient d of a result y, and the arguments, the gradient of each argument.
RULES: dict[str, Callable[..., Sequence[Symbol]]] = {
    "add": lambda d, y, a, b: (d, d),
    "subtract": lambda d, y, a, b: (d, -d),
    "multiply": lambda d, y, a, b: (d * b, d * a),
    "divide": lambda d, y, a, b: (d / b, -(d / b * y)),
    "negate": lambda d, y, a: (-d,),
    "sigmoid": lambda d, y, a: (d * y * (1 - y),),
    "tanh": lambda d, y, a: (d * (1 - y * y),),
    "relu": lambda d, y, a: (d * y("above", 0),),
    "exp": lambda d, y, a: (d * y,),
    "log": lambda d, y, a: (d / a,),
    "sqrt": lambda d, y, a: (d * 0.5 / y,),
    "abs": lambda d, y, a: (d * (a("above", 0) - (-a)("above", 0)),),
    "softplus": lambda d, y, a: (d * a("sigmoid"),),
    "max": lambda d, y, a, b: _to_the_greater(d, a, b),
    "min": lambda d, y, a, b: _to_the_greater(d, b, a),
    "layer_norm": lambda d, y, a: (d("layer_norm_backward", a),),
}
OPPOSITES = {"sum": "spread", "spread": "sum"}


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
        if term not in gradients or not term.arguments:
            continue
        first = term.arguments[0]
        if term.op == "product":
            products.setdefault(first, []).append(term)
        elif term.op in OPPOSITES:
            add(first, terms.across(OPPOSITES[term.op], gradients[term], first.space))
        else:
            symbols = (Symbol(terms, each) for each in (gradients[term], term, *term.arguments))
            for argument, part in zip(term.arguments, RULES[term.op](*symbols), strict=True):
                add(argument, part.term)
    return gradients

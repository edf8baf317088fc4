"""Reverse-mode differentiation of terms. The rules for element-wise functions are in `functions.FUNCTIONS`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ops.cells.functions import FUNCTIONS
from ops.cells.terms import SHIFT, Term, Terms, ancestry


@dataclass(frozen=True)
class Symbol:
    """Wraps a term with arithmetic operators, so that derivative rules read as mathematics."""

    terms: Terms
    term: Term

    def __call__(self, op: str, *others: Symbol | float) -> Symbol:
        arguments = (other.term if isinstance(other, Symbol) else other for other in others)
        return Symbol(self.terms, self.terms.apply(op, self.term, *arguments))

    def __add__(self, other: Symbol | float) -> Symbol:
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


_PAIRS = {"sum": "spread", "gather": "scatter", "reduce": "widen", "unfold": "fold"}
OPPOSITES = _PAIRS | {backward: forward for forward, backward in _PAIRS.items()}
MAXIMA = {"largest": "sum", "reduce_max": "reduce"}  # each with the sum that runs the same way
LINEAR = ("add", "subtract", "negate", "where")  # their derivatives can't turn a gradient of zero into NaN


def differentiate(terms: Terms, seeds: Sequence[tuple[Term, Term]], real: Mapping[str, Term]) -> dict[Term, Term]:
    """Return the gradient of every term that the seeds depend on. Each seed is an output term and its gradient.

    `real` gives, for a kind of row, a term that flags the rows that count. Any other row passes back a gradient of
    zero, whatever values it holds.
    """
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
        if term not in gradients:
            continue
        if term.op in ("read", "vector", "product", "fold", "gather") and term.space.rows in real:
            flag = terms.across("widen", real[term.space.rows], term.space)
            gradients[term] = terms.apply("where", flag, gradients[term], 0)
        if term.op == "product":
            products.setdefault(term.arguments[0], []).append(term)
        elif term.arguments:
            for argument, part in zip(term.arguments, _parts(terms, term, gradients[term]), strict=False):
                if part is not None:
                    add(argument, part)
    return gradients


def _parts(terms: Terms, term: Term, gradient: Term) -> Sequence[Term | None]:
    """Return what a term adds to the gradients of its arguments."""
    first = term.arguments[0]
    if term.op in OPPOSITES:
        return [_weighted(terms, terms.across(OPPOSITES[term.op], gradient, first.space, term.detail))]
    if term.op in MAXIMA:
        return [] if term.detail == SHIFT else [_to_the_maxima(terms, term, gradient)]
    parts: list[Term | None] = []
    if term.op == "layer_norm":
        parts = [terms.apply("layer_norm_backward", gradient, first)]
    elif rule := FUNCTIONS[term.op].derivative:
        symbols = (Symbol(terms, each) for each in (gradient, term, *term.arguments))
        parts = [part and part.term for part in rule(*symbols)]
    if not terms.has_branches or term.op in LINEAR:
        return parts
    if term.op == "layer_norm":  # it mixes a row's elements, so an element with no gradient still gets a part
        gradient = terms.across("reduce", terms.apply("abs", gradient), term.space._replace(axes=()))
        gradient = terms.across("widen", gradient, term.space)
    # A branch that is not taken has a gradient of zero, which times its NaN must stay zero.
    return [part and terms.apply("where", gradient, part, 0) for part in parts]


def _to_the_maxima(terms: Terms, maximum: Term, gradient: Term) -> Term:
    """Ties share the gradient equally, as in PyTorch's `amax`."""
    values = maximum.arguments[0]
    total = MAXIMA[maximum.op]
    hits = terms.apply("equal", values, terms.across(OPPOSITES[total], maximum, values.space))
    each = terms.apply("divide", gradient, terms.apply("max", terms.across(total, hits, maximum.space), 1))
    return terms.apply("multiply", hits, terms.across(OPPOSITES[total], each, values.space))


def _weighted(terms: Terms, total: Term) -> Term:
    """Rewrite a sum over edges of a number times a row, as the gradient of a dot product is, as one barrier."""
    if total.op not in ("sum", "scatter") or total.arguments[0].op != "multiply":
        return total
    moved = "gather" if total.op == "sum" else "spread"
    factors = total.arguments[0].arguments
    for scale, row in (factors, factors[::-1]):
        if scale.op == "widen" and not scale.arguments[0].space.axes and row.op == moved:
            return terms.make(f"weighted_{total.op}", (scale.arguments[0], row.arguments[0]), total.space)
    return total

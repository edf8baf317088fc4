"""Lowering: turns expressions into terms.

Axes get their widths, broadcasts become explicit, and an absent input, child or parameter becomes zero.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ops.cells.axes import Axes
from ops.cells.expression import LINKS, OVER_AXIS, OVER_ROWS, Expression, Mask
from ops.cells.sizes import Sizes
from ops.cells.terms import SHIFT, Name, Place, Space, Term, Terms, edge_rows
from ops.kernels.rows import NORM_EPSILON


class Kind(NamedTuple):
    """Whether a kind of node has an input and neighbours' states. What it lacks is zero, and is simplified away."""

    has_input: bool = True
    has_links: bool = True


@dataclass
class Lowering:
    """Lowers the expressions of one cell, for one kind of node."""

    terms: Terms
    axes: Axes
    sizes: Sizes
    inputs: Sequence[str]
    kind: Kind = field(default_factory=Kind)
    drawn: Sequence[Mask] = ()  # any other mask is its mean
    absent: frozenset[str] = frozenset()  # parameters and inputs that the node doesn't have
    training: bool | None = False  # None leaves it open, to find the parameters that either mode needs
    # Given a term on an input's rows, and that input if it is attended, the place from which a step reads it.
    hoist: Callable[[Term, str], Place] | None = None
    hoistable: frozenset[str] = frozenset(["input"])  # what a hoisted term may read
    split_norms: bool = False  # spell `layer_norm` out, so that it can be part of a larger kernel

    def __post_init__(self) -> None:
        self._done: dict[tuple[Expression, Space], Term] = {}
        self.mask_widths: dict[int, int] = {}

    def lower(self, expression: Expression, rows: str, axes: Sequence[str]) -> Term:
        """Return the term that computes an expression on this kind of row, broadcast to these axes."""
        return self._in(expression, Space(rows, self.sizes.pick(axes)))

    def _in(self, expression: Expression, space: Space) -> Term:
        if (expression, space) not in self._done:
            own = self.axes.of(expression)
            if own is None or self.sizes.pick(own) == space.axes:
                term = self._lower(expression, space)
            else:
                term = self.terms.across("widen", self.lower(expression, space.rows, own), space)
            self._done[expression, space] = term
        return self._done[expression, space]

    def _lower(self, expression: Expression, space: Space) -> Term:
        terms = self.terms
        op = expression.op
        name = expression.name
        if (number := self._constant(expression)) is not None:
            return terms.number(number, space)
        if (moved := self._from_other_rows(expression, space)) is not None:
            return moved
        if op == "index":
            return terms.make("constant", (), space, Name("index", space.width))
        if op in ("option", "training"):
            return terms.across("widen", terms.make("constant", (), space._replace(axes=()), Name(op, name)), space)
        if op == "vector":
            return terms.make("vector", (), space, name)
        if op in ("input", "attended"):
            return terms.read(Place(Name("input", self.inputs.index(name))), space)
        if expression.mask:
            self.mask_widths[index := self.drawn.index(expression.mask)] = space.width
            return terms.read(Place(Name("mask", index), link="row" if space.rows == "node" else None), space)
        if op in LINKS:
            return terms.read(Place(Name(op, name)), space)
        first = expression.arguments[0]
        shift = SHIFT if expression.is_shift else None
        if op in OVER_ROWS:
            return terms.across(op, self._in(first, space._replace(rows=edge_rows(first.per))), space, shift)
        if op in OVER_AXIS:
            return terms.across(op, self.lower(first, space.rows, self.axes.of(first) or [name]), space, shift)
        if op == "product":
            return terms.across(op, self.lower(first, space.rows, self.axes.of_operand(name)), space, name)
        if op == "layer_norm" and self.split_norms:
            return self._normalised(self._in(first, space))
        terms.has_branches |= op == "where"
        return terms.apply(op, *(self._in(argument, space) for argument in expression.arguments))

    def _from_other_rows(self, expression: Expression, space: Space) -> Term | None:
        """Return the term for a value that is computed on another kind of row than it is needed on, or else None."""
        terms = self.terms
        reads = expression.reads
        if space.rows not in ("input", "node") and not expression.per and reads:
            return terms.across("spread", self._in(expression, space._replace(rows="node")), space)
        on_input = reads == {"attended"} or (self.kind.has_input and "input" in reads and reads <= self.hoistable)
        worth_hoisting = expression.op in ("input", "attended", "product", "layer_norm")
        if self.hoist and space.rows != "input" and worth_hoisting and on_input:
            return terms.read(self.hoist(self._in(expression, space._replace(rows="input")), expression.per), space)
        return None

    def _constant(self, expression: Expression) -> float | None:
        op = expression.op
        lacks: Mapping[str, bool] = {
            "input": not self.kind.has_input or expression.name in self.absent,
            **dict.fromkeys((*LINKS, *OVER_ROWS), not self.kind.has_links),
            **dict.fromkeys(("product", "vector"), expression.name in self.absent),
        }
        if op == "number" or lacks.get(op):
            return expression.number
        if op == "training" and self.training is not None:
            return float(self.training)
        if expression.mask and expression.mask not in self.drawn:
            return expression.mask.mean
        return self.sizes.width([expression.name]) if op == "width" else None

    def _normalised(self, value: Term) -> Term:
        terms = self.terms
        space = value.space

        def mean(term: Term) -> Term:
            return terms.apply("multiply", terms.across("reduce", term, space._replace(axes=())), 1 / space.width)

        centred = terms.apply("subtract", value, terms.across("widen", mean(value), space))
        scale = terms.apply("power", terms.apply("add", mean(terms.apply("power", centred, 2)), NORM_EPSILON), -0.5)
        return terms.apply("multiply", centred, terms.across("widen", scale, space))

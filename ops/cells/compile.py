"""From equations to blocks: what depends only on the input is hoisted, and each kind of node gets its own block.

The buffers that a block shares with its user:

- `x0`, `x1`, ...: the inputs. `out`: the output, through the link `row` in a loop.
- `prev:N`, `left:N`, `right:N`, `child:N`: state N as this step reads it. They are all parts of `slots:N`, to which
  each node writes its new state through the link `slot`, straight into the row that will read it.
- `hoisted:N`: a result of the hoisted block, through the link `source`.
- `d_NAME`: the gradient of each. `sum:NAME`: each thread's share of a vector's gradient.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ops.cells.cell import Cell
from ops.cells.expression import LINKS, Expression, walk
from ops.cells.stages import Block, Stager, Store, gradient_of
from ops.cells.terms import Place, Space, Term, Terms, ancestry
from ops.cells.widths import INPUT, SIZE, Widths

NODE, EDGE = Space("node", SIZE), Space("edge", SIZE)


class Kind(NamedTuple):
    """What a kind of node has; the rest is zero, and drops out of its equations."""

    has_input: bool
    has_links: bool


@dataclass(frozen=True)
class CompiledCell:
    hoisted: Block
    hoisted_places: dict[str, Place]  # where each `hoisted:N` is in that block, in the order of `d_hoisted`
    kinds: list[Block]
    carried: list[int]  # the states that are read through a link
    parameters: dict[str, str]  # those that survive, with the width of each vector or of each matrix's operand
    tied: bool
    singular: bool  # whether the hoisted block, or its derivative, may not be finite on a row of zeros


class _Lowering:
    def __init__(self, terms: Terms, widths: Widths, kind: Kind, states: Sequence[str], hoisted: list[Term]) -> None:
        self.terms, self.widths, self.kind, self.states, self.hoisted = terms, widths, kind, states, hoisted
        self.inputs = ["x"]
        self._done: dict[tuple[Expression, Space], Term] = {}

    def lower(self, expression: Expression, space: Space) -> Term:
        if (expression, space) not in self._done:
            self._done[expression, space] = self._lower(expression, space)
        return self._done[expression, space]

    def _lower(self, expression: Expression, space: Space) -> Term:
        terms, op = self.terms, expression.op
        if op == "number" or (op == "input" and not self.kind.has_input):
            return terms.number(expression.number, space)
        if op in (*LINKS, "sum") and not self.kind.has_links:
            return terms.number(0, space)
        if space == EDGE and not expression.per_child and expression.reads:
            return terms.across("spread", self.lower(expression, NODE), EDGE)
        hoistable = op in ("input", "product", "layer_norm") and expression.reads == {"input"}
        if space == NODE and hoistable and self.kind.has_input:
            term = self.lower(expression, Space("input", SIZE))
            if term not in self.hoisted:
                self.hoisted.append(term)
            return terms.read(Place(f"hoisted:{self.hoisted.index(term)}", link="source"), NODE)
        if op == "vector":
            return terms.make("vector", (), space, expression.name)
        if op == "input":
            return terms.read(Place(f"x{self.inputs.index(expression.name)}"), space)
        if op in LINKS:
            return terms.read(Place(f"{op}:{self.states.index(expression.name)}"), space)
        if op == "sum":
            return terms.across(op, self.lower(expression.arguments[0], EDGE), space)
        if op == "product":
            operand = self.lower(expression.arguments[0], space._replace(width=self.widths.of_operand(expression)))
            return terms.across(op, operand, space, expression.name)
        return terms.apply(op, *(self.lower(argument, space) for argument in expression.arguments))


@functools.cache
def compile_cell(cell: Cell, kinds: tuple[Kind, ...], input_gradient: bool) -> CompiledCell:
    results = list(cell.results.values())
    terms, widths = Terms(), Widths(results)
    hoisted: list[Term] = []
    lowered = []
    for kind in kinds:
        lowering = _Lowering(terms, widths, kind, cell.state, hoisted)
        lowered.append([lowering.lower(result, NODE) for result in results])
    carried = sorted({cell.state.index(each.name) for each in walk(results) if each.op in LINKS})
    blocks = [
        _node_block(terms, states, carried, cell.links if kind.has_links else ())
        for kind, states in zip(kinds, lowered, strict=True)
    ]
    # A product that only a dropped term needed is not computed.
    used = sorted({int(place.buffer.split(":")[1]) for block in blocks for place in block.shared_gradients})
    seeds = [(hoisted[n], terms.read(Place("d_hoisted", block), hoisted[n].space)) for block, n in enumerate(used)]
    x = terms.read(Place("x0"), Space("input", SIZE if widths.tied else INPUT))
    wanted = [Store(x, Place("d_x0"), "put")] if input_gradient else []
    block = Stager(terms).build([], seeds, wanted, kept=[term for term, _ in seeds])
    places = {f"hoisted:{n}": block.homes[hoisted[n]] for n in used}
    needed = ancestry([*(term for states in lowered for term in states), *(term for term, _ in seeds)])
    names = {term.detail for term in needed if term.op in ("product", "vector")}
    parameters = {name: widths.parameters[name] for name in (*cell.matrices, *cell.vectors) if name in names}
    singular = any(term.op in ("divide", "log", "sqrt") for term in ancestry(term for term, _ in seeds))
    return CompiledCell(block, places, blocks, carried, parameters, widths.tied, singular)


def _node_block(terms: Terms, states: list[Term], carried: list[int], links: Sequence[str]) -> Block:
    outputs = [Store(states[n], Place(f"slots:{n}", link="slot")) for n in carried]
    outputs.append(Store(states[0], Place("out", link="row")))
    seeds = [(store.term, terms.read(gradient_of(store.place), NODE)) for store in outputs]
    # Every slot gets a gradient, if only zero, so that none need be cleared.
    reads = [terms.read(Place(f"{link}:{n}"), EDGE if link == "child" else NODE) for link in links for n in carried]
    return Stager(terms).build(outputs, seeds, [Store(term, gradient_of(term.detail)) for term in reads])


@functools.cache
def compile_formula(expression: Expression, inputs: tuple[str, ...], wanted: tuple[bool, ...]) -> Block:
    terms, space = Terms(), Space("input", SIZE)
    lowering = _Lowering(terms, Widths([expression]), Kind(True, False), (), [])
    lowering.inputs = list(inputs)
    result = lowering.lower(expression, space)
    places = [Place(f"x{index}") for index, needed in enumerate(wanted) if needed]
    gradients = [Store(terms.read(place, space), gradient_of(place), "put") for place in places]
    return Stager(terms).build([Store(result, Place("out"))], [(result, terms.read(Place("d_out"), space))], gradients)

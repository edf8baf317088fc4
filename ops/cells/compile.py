"""Compiles a cell's equations into routines that run one step at a time.

Work that depends only on the inputs is hoisted out of the loop. Each kind of node, such as a tree's leaf or branch,
gets a routine of its own.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ops.base.errors import InputError
from ops.cells.axes import Axes
from ops.cells.cell import Cell
from ops.cells.lowering import Kind, Lowering
from ops.cells.routine import Routine, Write
from ops.cells.sizes import Sizes
from ops.cells.stages import Stager
from ops.cells.storage import reuse_buffers
from ops.cells.terms import Name, Place, Space, Term, Terms, ancestry, edge_rows, singular

MOST_NUMBERS = 2**24  # in one value with several axes
D_HOISTED = Name("all_hoisted", gradient=True)  # the gradients of the hoisted results, side by side


class CellSpec(NamedTuple):
    """Everything that a cell's generated code depends on."""

    cell: Cell
    sizes: Sizes
    kinds: tuple[Kind, ...]
    outputs: tuple[str, ...]  # equations
    requires_grad: tuple[bool, ...]  # whether each input needs its gradient
    training: bool = False

    @property
    def axes(self) -> Axes:
        return self.cell.inferred(self.outputs)

    def space(self, rows: str, name: str) -> Space:
        """Return the space of a state or an input on one kind of row."""
        return Space(rows, self.sizes.pick(self.axes.of_name(name)))

    def output_axes(self, equation: str) -> tuple[str, ...]:
        if equation in self.cell.state:
            return self.axes.of_name(equation)
        return self.axes.of_result(self.cell.expressions[equation])

    def output_width(self, equation: str) -> int:
        return self.sizes.width(self.output_axes(equation))

    def check_limits(self) -> None:
        for expression in self.cell.live:
            own = self.axes.of_result(expression)
            if len(own) > 1 and self.sizes.width(own) > MOST_NUMBERS:
                problem = f"a value with the axes [{', '.join(own)}] has more than {MOST_NUMBERS:,} numbers, the limit"
                raise InputError(f"in {self.cell.title}, {problem}.", "size")

    def lowering(self, terms: Terms, kind: Kind) -> Lowering:
        cell = self.cell
        absent = frozenset([*cell.matrices, *cell.vectors]) - set(parameter_names(cell, self.sizes, self.kinds))
        drawn = cell.masks if self.training else ()
        return Lowering(terms, self.axes, self.sizes, cell.inputs, kind, drawn, absent, self.training)

    def lower(self, lowering: Lowering, rows: str) -> dict[str, Term]:
        """Return the terms of the states and the outputs."""
        names = (*self.cell.state, *self.outputs)
        return {name: lowering.lower(self.cell.expressions[name], rows, self.output_axes(name)) for name in names}


@dataclass(frozen=True)
class Hoisted:
    """Work that is moved out of the loop and done once on all rows: of the steps' inputs, or of one attended input."""

    routine: Routine
    inputs: tuple[int, ...]
    results: dict[Name, Term]  # in the order of the routine's `kept`, and of the parts of D_HOISTED

    @property
    def reads_masks(self) -> bool:
        return any(term.op == "read" and term.detail.buffer.role == "mask" for term in ancestry(self.results.values()))

    @property
    def singular(self) -> bool:
        return singular(self.results.values())

    @staticmethod
    def of(terms: Terms, spec: CellSpec, results: Mapping[Name, Term], attended: str = "") -> "Hoisted":
        # With the products' gradients side by side, one multiply can read them where they are.
        ordered = dict(sorted(results.items(), key=lambda result: result[1].op != "product"))
        kept = [(term, Place(D_HOISTED, part)) for part, term in enumerate(ordered.values())]
        names = [attended] if attended else [name for name in spec.cell.inputs if name not in spec.cell.attends]
        spaces = {spec.cell.inputs.index(name): spec.space("input", name) for name in names}
        gradients = _input_gradients(
            terms, {index: space for index, space in spaces.items() if spec.requires_grad[index]}
        )
        return Hoisted(reuse_buffers(Stager(terms).build([], gradients, kept)), tuple(spaces), ordered)


@dataclass(frozen=True)
class Stepwise:
    """A cell compiled to run step by step: its hoisted work, and one routine for each kind of node."""

    hoisted: Hoisted
    attended: dict[str, Hoisted]
    kinds: list[Routine]
    mask_widths: dict[int, int]
    reached: list[Term] = field(repr=False)

    def routines(self) -> dict[str, Routine]:
        titles = ["each step"] if len(self.kinds) == 1 else ["each leaf", "each branch"]
        attended = {f"before the loop, on {name}": each.routine for name, each in self.attended.items()}
        return {"before the loop": self.hoisted.routine, **attended, **dict(zip(titles, self.kinds, strict=True))}


@functools.cache
def parameter_names(cell: Cell, sizes: Sizes, kinds: tuple[Kind, ...]) -> tuple[str, ...]:
    """Return the parameters that the cell still needs once absent inputs and children are replaced by zeros.

    The result doesn't depend on which outputs are requested.
    """
    spec = CellSpec(cell, sizes, kinds, (cell.output,), (False,) * len(cell.inputs))
    terms = Terms()
    lowerings = [Lowering(terms, spec.axes, sizes, cell.inputs, kind, cell.masks, training=None) for kind in kinds]
    names = {term.detail for term in _compile(spec, terms, lowerings).reached if term.op in ("product", "vector")}
    return tuple(name for name in (*cell.matrices, *cell.vectors) if name in names)


@functools.cache
def compile_stepwise(spec: CellSpec) -> Stepwise:
    terms = Terms()
    return _compile(spec, terms, [spec.lowering(terms, kind) for kind in spec.kinds])


def _compile(spec: CellSpec, terms: Terms, lowerings: Sequence[Lowering]) -> Stepwise:
    names: dict[Term, Name] = {}
    sources: dict[Name, str] = {}

    def hoist(term: Term, attended: str) -> Place:
        sources[name := names.setdefault(term, Name("hoisted", len(names)))] = attended
        return Place(name, link="source")

    lowered = []
    for lowering in lowerings:
        lowering.hoist = hoist
        if len(lowerings) == 1:  # a mask has the nodes' rows, which in a tree may not be the input's
            lowering.hoistable |= {"mask"}
        lowered.append(spec.lower(lowering, "node"))
    routines = [_node_routine(terms, spec, *pair) for pair in zip(lowered, spec.kinds, strict=True)]
    # A product that only a dropped term needed is not computed.
    used = {name: term for term, name in names.items() if any(name in each.shared_gradients for each in routines)}
    widths = {index: width for lowering in lowerings for index, width in lowering.mask_widths.items()}
    reached = ancestry([*(term for results in lowered for term in results.values()), *used.values()])
    hoisted = {
        source: Hoisted.of(terms, spec, {name: term for name, term in used.items() if sources[name] == source}, source)
        for source in ("", *spec.cell.attends)
    }
    return Stepwise(hoisted.pop(""), hoisted, routines, widths, reached)


def _node_routine(terms: Terms, spec: CellSpec, results: Mapping[str, Term], kind: Kind) -> Routine:
    cell = spec.cell
    outputs = [Write(results[state], Place(Name("slots", state), link="slot")) for state in cell.carried]
    outputs += [Write(results[name], Place(Name("output", n), link="row")) for n, name in enumerate(spec.outputs)]
    # Every slot gets a gradient, if only zero, so that none need be cleared.
    reads = [
        terms.read(Place(Name(link, state)), spec.space(edge_rows(link) if link == "child" else "node", state))
        for link in (cell.links if kind.has_links else ())
        for state in cell.carried
    ]
    return reuse_buffers(Stager(terms).build(outputs, [Write(term, term.detail.d) for term in reads]))


def _input_gradients(terms: Terms, spaces: Mapping[int, Space]) -> list[Write]:
    places = [(Place(Name("input", index)), space) for index, space in spaces.items()]
    return [Write(terms.read(place, space), place.d, "put") for place, space in places]

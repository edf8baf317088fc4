"""Compiles and runs equations that have no state: ops, losses, formulas and activations."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells import masks
from ops.cells.compile import CellSpec
from ops.cells.edges import Pairs
from ops.cells.emit import BoundRoutine
from ops.cells.expression import Expression, Mask
from ops.cells.lowering import Lowering
from ops.cells.routine import Routine, Write
from ops.cells.sizes import flat_width
from ops.cells.stages import Stager
from ops.cells.storage import choose_lanes, reuse_buffers
from ops.cells.terms import ONE_HOT, Name, Place, Space, Term, Terms, ancestry, edge_rows
from ops.plan.levels import LevelBuffers
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight

OWN = "input"  # the kind of row that the results have


def attended_rows(name: str) -> str:
    return f"rows of {name}"


class OpSpec(NamedTuple):
    """Everything that an op's generated code depends on."""

    spec: CellSpec
    one_hot: frozenset[str] = frozenset()  # the inputs that hold a class's number in place of its one-hot vector
    fixed: frozenset[str] = frozenset()  # the vectors that need no gradient
    flagged: frozenset[str] = frozenset()  # the kinds of row of which only some count, as a buffer `real` says
    draws_noise: bool = False  # `normal` and `uniform` are drawn even in evaluation

    def rows_of(self, name: str) -> str:
        cell = self.spec.cell
        return attended_rows(cell.rows_of[name]) if name in cell.attends else OWN


@dataclass(frozen=True)
class Compiled:
    routine: Routine
    masks: list[Mask]  # those that are drawn
    mask_widths: dict[int, int]  # by place in `masks`
    unfolded: dict[str, int]  # each kind of row that a product's kept axes make, with how many an own row has


@dataclass
class _OpLowering(Lowering):
    op: OpSpec = field(kw_only=True)
    unfolded: dict[str, int] = field(default_factory=dict)

    def _from_other_rows(self, expression: Expression, space: Space) -> Term | None:
        if space.rows not in map(edge_rows, self.op.spec.cell.attends) or not expression.reads:
            return None
        if not expression.per:
            return self.terms.across("spread", self._in(expression, space._replace(rows=OWN)), space)
        if expression.reads == {"attended"}:
            rows = attended_rows(expression.per)
            return self.terms.across("gather", self._in(expression, space._replace(rows=rows)), space)
        return None

    def _lower(self, expression: Expression, space: Space) -> Term:
        terms = self.terms
        op = expression.op
        name = expression.name
        if (moved := self._from_other_rows(expression, space)) is not None:
            return moved
        if op in ("input", "attended") and name in self.op.one_hot:
            number = terms.read(Place(Name("input", self.inputs.index(name))), space._replace(axes=()))
            places = terms.make("constant", (), space, Name("index", space.width))
            return terms.make("equal", (terms.across("widen", number, space), places), space, ONE_HOT)
        if op == "vector" and name in self.op.fixed:
            return terms.make("constant", (), space, Name("vector", name))
        if op == "own":
            return terms.read(Place(Name("diagonal", name)), space)
        if op == "product" and name in self.axes.over:
            return self._partial_product(expression, space)
        return super()._lower(expression, space)

    def _partial_product(self, product: Expression, space: Space) -> Term:
        """Give each place along the kept axes a row, so that one ordinary multiply serves them all."""
        terms = self.terms
        name = product.name
        operand = self.lower(product.arguments[0], space.rows, self.axes.of_result(product.arguments[0]))
        over = self.sizes.pick(self.axes.of_operand(name))
        kept = [axis for axis in operand.space.axes if axis not in over]
        if not kept:
            return terms.across("product", operand, space, name)
        if space.rows != OWN:
            raise InputError(f"{name} keeps some axes with `over`, which it can't do on attended rows.")
        rows = f"each {', '.join(axis.name for axis in kept)}"
        self.unfolded[rows] = flat_width(kept)
        unfolded = terms.across("unfold", operand, Space(rows, over))
        result = terms.across("product", unfolded, Space(rows, self.sizes.pick(self.axes.of_name(name))), name)
        return terms.across("fold", result, space)


@functools.cache
def compile_op(op: OpSpec) -> Compiled:
    spec = op.spec
    cell = op.spec.cell
    terms = Terms(factors=True)
    drawn = [mask for mask in cell.masks if spec.training or (op.draws_noise and mask.kind != "dropout")]
    lowering = _OpLowering(terms, spec.axes, spec.sizes, cell.inputs, drawn=drawn, training=spec.training, op=op)
    results = spec.lower(lowering, OWN)
    real = {rows: terms.read(Place(Name("real", rows)), Space(rows, ())) for rows in sorted(op.flagged)}
    if OWN in real:
        real |= {
            edge_rows(name): terms.across("spread", real[OWN], Space(edge_rows(name), ())) for name in cell.attends
        }
    writes = []
    for index, name in enumerate(spec.outputs):
        result = results[name]
        if OWN in real and not result.space.axes:  # as a loss is, which must be 0 for a row with no label
            result = terms.apply("where", real[OWN], result, 0)
        writes.append(Write(result, Place(Name("output", index))))
    reads = {term.detail: term for term in ancestry(results.values()) if term.op == "read"}
    gradients = []
    for index, name in enumerate(cell.inputs):
        place = Place(Name("input", index))
        if spec.requires_grad[index]:
            read = reads.get(place) or terms.read(place, spec.space(op.rows_of(name), name))
            gradients.append(Write(read, place.d, "put"))
    # By the backward pass its rows have left the cache, and fetching a vector costs more than an exponential.
    routine = Stager(terms, saves=False, real=real).build(writes, gradients)
    choose_lanes(routine, spec.sizes)
    return Compiled(reuse_buffers(routine), drawn, lowering.mask_widths, lowering.unfolded)


class OpRun:
    """Adds an op's calls to a plan. Before `add`, the caller supplies what is needed beside inputs and weights."""

    def __init__(self, plan: NodePlan, op: OpSpec, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> None:
        self.plan = plan
        self.op = op
        self.inputs = inputs
        self.compiled = compile_op(op)
        self.rows = {op.rows_of(name): x.rows for name, x in zip(op.spec.cell.inputs, inputs, strict=True)}
        self.bound = BoundRoutine(plan, self.compiled.routine, weights, self.rows, merges=True)
        self.bound.bind_inputs(inputs)
        self.bound.buffers |= {Name("option", name): weights[name].data for name in op.spec.cell.scheduled}

    def place_on(self, level: LevelBuffers, pixels: int) -> None:
        """Say which level the rows are on, for random numbers and for products that keep axes."""
        for index, width in self.compiled.mask_widths.items():
            mask = masks.draw(self.plan, level, self.compiled.masks[index], width, "", pixels)
            self.bound.buffers[Name("mask", index)] = mask.data
        self.rows |= {rows: level.pixel_rows(pixels * count) for rows, count in self.compiled.unfolded.items()}

    def attend(self, name: str, pairs: Pairs) -> None:
        self.rows[edge_rows(name)] = pairs.rows
        self.bound.indexes[edge_rows(name)] = pairs.indexes
        self.bound.buffers[Name("diagonal", name)] = pairs.own

    def flag(self, rows: str, real: Array) -> None:
        self.bound.buffers[Name("real", rows)] = real

    def add(self) -> list[Value]:
        """Add the forward calls, register the backward ones, and return the outputs."""
        plan = self.plan
        bound = self.bound
        spec = self.op.spec
        bound.spans = {name: rows.span for name, rows in self.rows.items()}
        outputs = [plan.value(self.rows[OWN], spec.output_width(name)) for name in spec.outputs]
        bound.buffers |= {Name("output", index): out.data for index, out in enumerate(outputs)}
        bound.add_by_row(bound.forward())

        def backward(index: int, _: Array) -> None:
            if any(out.gradient is not None for out in outputs[index + 1 :]):  # that one's rule has done it
                return
            for number, out in enumerate(outputs):
                gradient = plan.matrix(out.rows.capacity, out.width) if out.gradient is None else out.gradient
                bound.buffers[Name("output", number).d] = gradient
            bound.bind_input_gradients(self.inputs)
            bound.add_by_row(bound.backward())
            bound.add_weight_gradients()

        for out in outputs:  # so that no gradient's buffer is lent again before all are read
            plan.on_backward(out, lambda gradient: None)
        for index, out in enumerate(outputs):
            plan.on_backward(out, functools.partial(backward, index))
        return outputs

"""Runs a cell that gathers all its operands from tables by row index, with no work hoisted out of the loop.

The cell's inputs can therefore come from earlier steps of the same loop, and a step need not know which later step will
read its result.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ops.base.arrays import Array
from ops.cells import masks
from ops.cells.compile import CellSpec
from ops.cells.emit import BoundRoutine
from ops.cells.expression import LINKS
from ops.cells.lowering import Lowering
from ops.cells.routine import Routine, Write
from ops.cells.stages import Stager
from ops.cells.storage import reuse_buffers
from ops.cells.terms import Name, Place, Space, Term, Terms, ancestry
from ops.plan.calls import make_call
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, add_to, load, share, splat, store
from ops.runtime.program import Call


@dataclass(frozen=True)
class Gathered:
    routine: Routine
    reads: dict[Name, Space]
    mask_widths: dict[int, int]


class Source(NamedTuple):
    """Some columns of what a cell reads: for each position, a row of `table`, or zeros where `rows` is negative."""

    table: Value
    rows: Array


class Sites(NamedTuple):
    """Where a cell runs. The mappings are by kind of row, as `BoundRoutine` takes them."""

    rows: Mapping[str, Rows]
    spans: Mapping[str, Array]
    indexes: Mapping[str, dict[str, Array]]


def kept_by(spec: CellSpec) -> tuple[str, ...]:
    """Return the equations that later steps may read."""
    return tuple(dict.fromkeys([*spec.cell.carried, spec.cell.output]))


def _lowered(
    spec: CellSpec, terms: Terms, absent: frozenset[str], training: bool | None
) -> tuple[dict[str, Term], Lowering]:
    [kind] = spec.kinds
    cell = spec.cell
    lowering = Lowering(
        terms, spec.axes, spec.sizes, cell.inputs, kind, () if training is False else cell.masks, absent, training
    )
    return spec._replace(outputs=(cell.output, *spec.outputs)).lower(lowering, "node"), lowering


@functools.cache
def surviving(spec: CellSpec, absent: frozenset[str]) -> frozenset[str]:
    """Return the parameters that its states and its own output need, where these inputs are absent."""
    reached = ancestry(_lowered(spec._replace(outputs=()), Terms(), absent, None)[0].values())
    return frozenset(term.detail for term in reached if term.op in ("product", "vector"))


@functools.cache
def compile_gathered(spec: CellSpec, absent: frozenset[str]) -> Gathered:
    """`absent` names inputs and parameters, which are zero."""
    terms = Terms()
    results, lowering = _lowered(spec, terms, absent, spec.training)
    writes = [Write(results[name], Place(Name("slots", name), link="row")) for name in kept_by(spec)]
    writes += [Write(results[name], Place(Name("output", n), link="row")) for n, name in enumerate(spec.outputs)]
    reached = [term for term in ancestry(write.term for write in writes) if term.op == "read"]
    reads = [term for term in reached if term.detail.buffer.role in ("input", *LINKS)]
    unwanted = {Name("input", index) for index, requires_grad in enumerate(spec.requires_grad) if not requires_grad}
    gradients = [Write(term, term.detail.d) for term in reads if term.detail.buffer not in unwanted]
    routine = reuse_buffers(Stager(terms).build(writes, gradients))
    return Gathered(routine, {term.detail.buffer: term.space for term in reads}, lowering.mask_widths)


def new_tables(plan: NodePlan, level: LevelBuffers, spec: CellSpec) -> dict[Name, Value]:
    """What a cell writes, with a row for each row of the level."""
    names = {Name("slots", name): name for name in kept_by(spec)}
    names |= {Name("output", index): name for index, name in enumerate(spec.outputs)}
    return {key: plan.value(level.rows, spec.output_width(name)) for key, name in names.items()}


class GatheredRun:
    """The calls of one step. A table must have its gradient, cleared or given, before `backward`."""

    def __init__(
        self,
        plan: NodePlan,
        level: LevelBuffers,
        spec: CellSpec,
        compiled: Gathered,
        weights: Mapping[str, Weight],
        positions: Sites,
        sources: Mapping[Name, Sequence[Source]],  # side by side
        tables: Mapping[Name, Value],
        title: str,  # sets its masks apart from those of the node's other cells
    ) -> None:
        self.plan = plan
        self._reads = compiled.reads
        self._tables = tables
        self._sources = {name: sources[name] for name in compiled.reads}
        self._bound = bound = BoundRoutine(plan, compiled.routine, weights, positions.rows, positions.spans)
        bound.indexes.update(positions.indexes)
        bound.buffers |= {name: table.data for name, table in tables.items()}
        for index, width in compiled.mask_widths.items():
            bound.buffers[Name("mask", index)] = masks.draw(plan, level, spec.cell.masks[index], width, title).data
        for name, space in compiled.reads.items():
            bound.allocate(name, [space])

    def forward(self) -> list[Call]:
        calls = [
            make_call(gather_columns, span, self._bound.buffers[name], first, table.data, index)
            for name, span, first, (table, index) in self._parts()
        ]
        return [*calls, *self._bound.forward()]

    def backward(self) -> list[Call]:
        bound = self._bound
        parts = [part for part in self._parts() if part[-1].table.requires_grad]
        bound.buffers |= {name.d: self.plan.gradient_to_add(table) for name, table in self._tables.items()}
        for name in dict.fromkeys(name for name, *_ in parts):
            bound.allocate(name.d, [self._reads[name]])
        calls = [
            make_call(add_columns, span, self.plan.gradient_to_add(table), index, bound.buffers[name.d], first)
            for name, span, first, (table, index) in parts
        ]
        return [*bound.backward(), *calls]

    def add_weight_gradients(self) -> None:
        self._bound.add_weight_gradients()

    def _parts(self) -> list[tuple[Name, Array, int, Source]]:
        """Each source, with its buffer, that buffer's span, and its first column there."""
        return [
            (name, self._bound.spans[self._reads[name].rows], sum(each.table.width for each in sources[:at]), source)
            for name, sources in self._sources.items()
            for at, source in enumerate(sources)
        ]


# `table` is [rows, W], `read` [positions, first + W or more], and `index` [positions], with no row twice in one span.


def gather_columns(work: Work, read: Array, first: int, table: Array, index: Array) -> None:
    whole = table.shape[1] // LANES * LANES
    for position in share(work):
        row = index[position]
        for column in range(0, whole, LANES):
            store(read, position, first + column, load(table, row, column) if row >= 0 else splat(0.0))
        for column in range(whole, table.shape[1]):
            read[position, first + column] = table[row, column] if row >= 0 else 0.0


def add_columns(work: Work, table: Array, index: Array, read: Array, first: int) -> None:
    whole = table.shape[1] // LANES * LANES
    for position in share(work):
        row = index[position]
        if row >= 0:
            for column in range(0, whole, LANES):
                add_to(table, row, column, load(read, position, first + column))
            for column in range(whole, table.shape[1]):
                table[row, column] += read[position, first + column]

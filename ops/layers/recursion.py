"""Runs a cell up trees.

In the kernels, `starts`, `lengths` and `leaf_starts` have one entry for each tree; `row_at`, `slot` and `first_edge`
one for each position in a schedule; `edge_parent` one for each edge; and the other lists one for each row.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.cells.compile import CellSpec, compile_stepwise
from ops.cells.engine import LayerDirection
from ops.cells.lowering import Kind
from ops.cells.printing import printed
from ops.cells.schedule import Schedule
from ops.cells.step_engine import StepRun, least_rows
from ops.cells.terms import edge_rows
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, FinalRow, Named, Op, Parameter, at_least, option, vectors
from ops.layers.cell_op import CellOp
from ops.layers.combining import build_repeated, common_level, repeated
from ops.layers.tracking import TRACKER, TRANSITIONS, Parse, Tracking
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, splat, store
from ops.runtime.program import span

TRACKER_SIZE = 64


@dataclass(frozen=True, kw_only=True)
class Recursion(CellOp, name="recursion"):
    """Runs a cell from the leaves of each tree to its root, and gives its output at every node.

    Inputs at every node need nothing more. Inputs at the leaves need one more that names the tree: any
    field on its nodes. A binary cell takes an only child as its left.

    With a `tracker` it is SPINN: see [parsing](parsing.md). `NODE.tracker` is then the tracker's output, and
    `NODE.transitions` its scores for SHIFT and REDUCE, each at the node that the transition makes.
    """

    tracker: Cell | None = option(
        "A recurrent cell that runs at each transition, and feeds the branches.", default=None
    )
    tracker_size: int | None = option(f"The tracker's `size`; by default {TRACKER_SIZE}.", default=None)
    tracker_axes: dict[str, int | str] | None = option("The tracker's `axes`.", default=None)

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, 1, "tracker_size")
        for name in ("tracker_size", "tracker_axes"):
            if self.tracker is None and getattr(self, name) is not None:
                raise InputError(f"{name} needs a tracker, as in tracker: lstm.", name)
        if self.cell.attends:
            raise InputError(f"cell {self.cell.name!r} attends, which only a recurrence can.", "cell")
        if self.cell.links == ("prev",):
            raise InputError(f"cell {self.cell.name!r} is for sequences, as it reads prev. Use op: recurrence.", "cell")

    @cached_property
    def tracking(self) -> Tracking | None:
        if self.tracker is None:
            return None
        composition = CellOp(cell=self.cell, size=self.size, axes=self.axes)
        return Tracking.of(composition, self.tracker, self.tracker_size or TRACKER_SIZE, self.tracker_axes)

    @property
    def mixes_examples(self) -> bool:  # type: ignore[override]
        return any(cell.differs_in_training for cell in (self.cell, self.tracker) if cell)

    def output_names(self) -> tuple[str, ...]:
        return (*self.cell.outputs, *((TRACKER, TRANSITIONS) if self.tracking else ()))

    def follows_transitions(self) -> bool:
        return self.tracker is not None

    def parser(self) -> Op | None:
        return Parse(tracking=self.tracking) if self.tracking and self.output == TRANSITIONS else None

    def reads_tree(self) -> bool:
        return True

    def children(self) -> tuple[int, int] | None:
        return (1, 2) if "left" in self.cell.links or self.tracker else None

    def looks_ahead(self) -> bool:
        return True

    def final_row(self) -> FinalRow:
        return "root"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        self.check_count(len(inputs), [0, 1], ", and then perhaps the tree")
        level = self._input_level([vectors(shape) for shape in inputs[: len(self.cell.inputs)]])
        tree = inputs[-1].level
        if not tree.tree:
            hint = "For an input at the leaves, name the tree too, as in input: [embed, tree]."
            raise InputError(f"it needs trees, and the rows of {inputs[-1]} are not a tree's nodes. {hint}", "input")
        if level not in (tree, tree.leaves):
            raise InputError(
                f"its input {inputs[0]} is neither on the nodes nor on the leaves of {tree.name!r}.", "input"
            )
        if self.tracking:
            if level == tree:
                problem = f"a tracker shifts words, so its input must be at the leaves, not at every node {inputs[0]}."
                raise InputError(f"{problem} Embed a field of type leaves, as in input: [embed, tree].", "input")
            return Shape(tree, (self.tracking.width(inputs, self.outputs()[0]),))
        return Shape(tree, (self._spec(inputs).output_width(self.outputs()[0]),))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return self.tracking.parameters(inputs) if self.tracking else self.cell_parameters(self._spec(inputs))

    def stages(self, inputs: Sequence[Shape]) -> str:
        if self.tracking:
            return printed(self.tracking.routines(inputs))
        return printed(compile_stepwise(self._spec(inputs)._replace(training=True)).routines())

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        """Compute the output with each random mask at its mean, as in evaluation."""
        if self.tracking:
            return self.tracking.reference(inputs, weights, context, self.outputs()[0])
        tree = context.shapes[-1].level
        level = self._input_level(context.shapes)
        spec = self._spec(context.shapes)
        count = len(self.cell.inputs)
        layout = context.layouts[tree.name]
        xs = repeated(inputs[:count], replace(context, shapes=context.shapes[:count]))
        assert layout.parents is not None
        children: dict[int, list[int]] = {row: [] for row in [-1, *layout.real.tolist()]}
        for row in layout.real.tolist():
            children[int(layout.parents[row])].append(row)
        fed = [row for row in layout.real.tolist() if level == tree or not children[row]]
        input_row = dict(zip(fed, context.layouts[level.name].real, strict=True))
        downwards = list(children[-1])
        for row in downwards:
            downwards += children[row]
        step = self.interpreter(spec._replace(training=context.training), weights)
        values = [np.zeros((layout.rows, spec.output_width(name))) for name in (*self.cell.state, *spec.outputs)]
        for row in reversed(downwards):
            links: list[tuple[str, Any]] = [
                ("child", children[row]),
                *zip(("left", "right"), children[row], strict=False),
            ]
            given: dict[Any, Array] = {
                (link, name): values[n][rows] for link, rows in links for n, name in enumerate(self.cell.state)
            }
            if row in input_row:
                given |= {name: x[input_row[row]] for name, x in zip(self.cell.inputs, xs, strict=True)}
            for value, result in zip(values, step(given), strict=True):
                value[row] = result
        return values[-1]

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        if self.tracking:
            return self.tracking.build(plan, inputs, weights, self.outputs(others))
        count = len(self.cell.inputs)
        level = plan.level(plan.shape.level)
        xs = build_repeated(replace(plan, shapes=plan.shapes[:count]), inputs[:count])
        level.read_tree(2 if self.children() else None)
        if at_leaves := (input_level := plan.level(self._input_level(plan.shapes))) is not level:
            level.leaves = input_level
        spec = self._spec(plan.shapes, others)._replace(
            requires_grad=tuple(x.requires_grad for x in xs), training=plan.training
        )
        job = LayerDirection(plan, spec, xs, weights, level, [input_level] * len(xs))
        compiled = compile_stepwise(spec)
        capacity = level.rows.capacity
        leaves, branches = (Schedule(plan, level, {edge_rows("child"): capacity}) for _ in range(2))
        children, rank, leaf_row, leaf_inputs = plan.integers(4, capacity)
        runs = (level.starts, level.lengths)
        steps = (level.steps, leaves.step_of_row, branches.step_of_row)
        leaf_starts = (level.leaves or level).starts
        plan.call(
            count_children, level.runs, children, rank, leaf_row, *steps, level.parents, *runs, leaf_starts, cost=0
        )
        leaves.arrange(1)
        branches.arrange(least_rows(job, compiled))
        run = StepRun(job, compiled)
        edges = branches.edges[edge_rows("child")]
        tables = (branches.row, branches.steps, branches.bounds, branches.groups)
        plan.call(number_edges, span(1), edges.first, edges.parent, edges.rows.span, *tables, children, cost=0)
        # A binary cell's slots are the parent's position in the left or the right part; others' are edges.
        stride = capacity if self.children() else 0
        for schedule in (leaves, branches):
            places = (level.parents, rank, branches.position, edges.first, stride, run.finals)
            plan.call(link_nodes, schedule.nodes, schedule.slot, schedule.row, *places, cost=0)
        if self.children():
            for slots in run.slots.values():
                plan.call(zero_absent_right, branches.nodes, slots, stride, branches.row, children, cost=0)
        if at_leaves:
            plan.call(row_kernels.look_up, leaves.nodes, leaf_inputs, leaf_row, leaves.row)
        run.add_loop(leaves, leaf_inputs if at_leaves else leaves.row)
        run.add_loop(branches, branches.row)
        return run.outputs

    def _input_level(self, inputs: Sequence[Shape]) -> Level:
        return common_level(inputs[: len(self.cell.inputs)])

    def _spec(self, inputs: Sequence[Shape], others: Sequence[str] = ()) -> CellSpec:
        kinds = (Kind(has_links=False), Kind(has_input=self._input_level(inputs) == inputs[-1].level))
        return self.spec([shape.width for shape in inputs[: len(self.cell.inputs)]], kinds, self.outputs(others))


def count_children(
    work: Work, children: Array, rank: Array, leaf_row: Array, steps: Array, leaf_steps: Array, branch_steps: Array,
    parents: Array, starts: Array, lengths: Array, leaf_starts: Array,
) -> None:  # fmt: skip
    """Leaves need nothing, so all are computed in one first step; a SHIFT then only passes on a row number."""
    for run in range(work.stop):
        rows, leaf = range(starts[run], starts[run] + lengths[run]), leaf_starts[run]
        for row in rows:
            children[row] = 0
        for row in rows:
            rank[row] = run  # for a root; for the others, their place among their siblings
            if parents[row] >= 0:
                rank[row] = children[parents[row]]
                children[parents[row]] += 1
        for row in rows:
            leaf_steps[row], branch_steps[row] = (-1, steps[row]) if children[row] else (0, -1)
            leaf_row[row] = leaf
            leaf += children[row] == 0


def number_edges(
    work: Work, first_edge: Array, edge_parent: Array, edges: Array,
    row_at: Array, steps: Array, bounds: Array, groups: Array, children: Array,
) -> None:  # fmt: skip
    edge = 0
    for step in range(bounds[groups[1]]):
        steps[step, 2] = edge
        for position in range(steps[step, 0], steps[step, 1]):
            for _ in range(children[row_at[position]]):
                edge_parent[edge] = position
                edge += 1
            first_edge[position + 1] = edge
        steps[step, 3] = edge
    edges[1] = edge


def link_nodes(
    work: Work, slot: Array, row_at: Array,
    parents: Array, rank: Array, position: Array, first_edge: Array, stride: int, finals: int,
) -> None:  # fmt: skip
    for here in range(work.stop):
        row = row_at[here]
        slot[here] = finals + rank[row]
        if parents[row] >= 0:
            above = position[parents[row]]
            slot[here] = above + rank[row] * stride if stride else first_edge[above] + rank[row]


def zero_absent_right(work: Work, slots: Array, stride: int, row_at: Array, children: Array) -> None:
    for position in range(work.stop):
        if children[row_at[position]] == 1:
            for column in columns(slots):
                store(slots, stride + position, column, splat(0.0))

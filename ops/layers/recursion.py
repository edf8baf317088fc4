"""Runs a cell up trees."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.compile import CompiledCell, Kind, compile_cell
from ops.cells.engine import CellRun, least_rows
from ops.cells.interpreter import Interpreter
from ops.cells.schedule import Schedule
from ops.kernels import rows as row_kernels
from ops.layers.base import Arrays, Context, Named, Parameter, vectors
from ops.layers.cell_op import CellOp
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, splat, store
from ops.runtime.program import span


@dataclass(frozen=True, kw_only=True)
class Recursion(CellOp, name="recursion"):
    """Runs a cell from the leaves of each tree to its root, and gives its first state at every node.

    An input at every node needs nothing more. An input at the leaves needs a second one that names the tree: any
    field on its nodes. A binary cell takes an only child as its left.
    """

    arity = (1, 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cell.links == ("prev",):
            raise InputError(f"cell {self.cell.name!r} is for sequences, as it reads prev. Use op: recurrence.", "cell")

    def reads_tree(self) -> bool:
        return True

    def most_children(self) -> int | None:
        return 2 if "left" in self.cell.links else None

    def looks_ahead(self) -> bool:
        return True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        x, tree = vectors(inputs[0]), inputs[-1].level
        if not tree.tree:
            hint = "For an input at the leaves, name the tree too, as in input: [embed, tree]."
            raise InputError(f"it needs trees, and the rows of {inputs[-1]} are not a tree's nodes. {hint}", "input")
        if x.level not in (tree, tree.leaves):
            raise InputError(f"its input {x} is neither on the nodes nor on the leaves of {tree.name!r}.", "input")
        self.parameters(inputs)
        return Shape(tree, (self.size,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return self.cell_parameters(self._compiled(inputs, True), inputs[0].width)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        tree, states = context.shapes[-1].level, self.cell.state
        layout, at_leaves = context.layouts[tree.name], context.shapes[0].level != tree
        assert layout.parents is not None
        children: dict[int, list[int]] = {row: [] for row in [-1, *layout.real.tolist()]}
        for row in layout.real.tolist():
            children[int(layout.parents[row])].append(row)
        fed = [row for row in layout.real.tolist() if not (at_leaves and children[row])]
        x = dict(zip(fed, inputs[0][context.layout.real], strict=True))
        downwards = list(children[-1])
        for row in downwards:
            downwards += children[row]
        step = Interpreter(list(self.cell.results.values()), weights, self.size)
        values = np.zeros((len(states), layout.rows, self.size))
        for row in reversed(downwards):
            linked = {("child", name): values[n, children[row]] for n, name in enumerate(states)}
            for link, child in zip(("left", "right"), children[row], strict=False):
                linked |= {(link, name): values[n, child] for n, name in enumerate(states)}
            values[:, row] = step({"x": x[row]} if row in x else {}, linked)
        return values[0]

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, level = inputs[0], plan.level(plan.shapes[-1].level)
        level.read_tree(self.most_children())
        if at_leaves := plan.shapes[0].level != level.level:
            level.leaves = plan.level(plan.shapes[0].level)
        compiled, capacity = self._compiled(plan.shapes, x.wanted), level.rows.capacity
        leaves, branches = Schedule(plan, level), Schedule(plan, level)
        children, rank, leaf_row, leaf_inputs = plan.integers(4, capacity)
        runs, steps = (level.starts, level.lengths), (level.steps, leaves.step_of_row, branches.step_of_row)
        leaf_starts = (level.leaves or level).starts
        plan.call(
            count_children, level.runs, children, rank, leaf_row, *steps, level.parents, *runs, leaf_starts, cost=0
        )
        leaves.arrange(1)
        branches.arrange(least_rows(compiled, self.size))
        run = CellRun(plan, compiled, self.cell.links, x, self.size, level, weights)
        edges = (branches.first_edge, branches.edge_parent, branches.edges.span)
        tables = (branches.row, branches.steps, branches.bounds, branches.groups)
        plan.call(number_edges, span(1), *edges, *tables, children, cost=0)
        # A binary cell's slots are the parent's position in the left or the right part; others' are edges.
        stride = capacity if self.most_children() else 0
        for schedule in (leaves, branches):
            places = (level.parents, rank, branches.position, branches.first_edge, stride, run.finals)
            plan.call(link_nodes, schedule.nodes, schedule.slot, schedule.row, *places, cost=0)
        if self.most_children():
            for slots in run.slots.values():
                plan.call(zero_absent_right, branches.nodes, slots, stride, branches.row, children, cost=0)
        if at_leaves:
            plan.call(row_kernels.look_up, leaves.nodes, leaf_inputs, leaf_row, leaves.row)
        run.add_loop(leaves, leaf_inputs if at_leaves else leaves.row)
        run.add_loop(branches, None if at_leaves else branches.row)
        return run.out

    def _compiled(self, inputs: Sequence[Shape], input_gradient: bool) -> CompiledCell:
        everywhere = inputs[0].level == inputs[-1].level
        return compile_cell(self.cell, (Kind(True, False), Kind(everywhere, True)), input_gradient)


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

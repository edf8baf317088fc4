"""A recursion with a tracker (Bowman et al. 2016): three uses of two cells, around the stacks of a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.axes import SIZE, input_axis
from ops.cells.cell import Cell
from ops.cells.compile import CellSpec
from ops.cells.gathered import Gathered, GatheredRun, Sites, Source, compile_gathered, new_tables, surviving
from ops.cells.lowering import Kind
from ops.cells.routine import Routine
from ops.cells.stacks import Stacks
from ops.cells.step_engine import multiplied, rows_to_pay_for
from ops.cells.terms import Name
from ops.layers.base import Arrays, Context, Named, Op, Parameter
from ops.layers.cell_op import CellOp
from ops.layers.combining import build_repeated, common_level, repeated
from ops.plan.initialisers import ZERO, by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.products import linear
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

TRACKER, TRANSITIONS = "tracker", "transitions"  # its named outputs
SCORER = ("W_transitions", "b_transitions")
READS = 3  # the top of the buffer, the top of the stack, and the entry below that
T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    """A cell at the leaves, at the branches, or as the tracker."""

    title: str
    op: CellOp
    spec: CellSpec
    names: Mapping[str, str]  # of the parameters that it has: the node's, by the cell's
    lacks: tuple[str, ...] = ()  # inputs

    @property
    def compiled(self) -> Gathered:
        cell = self.spec.cell
        return compile_gathered(self.spec, frozenset([*self.lacks, *cell.matrices, *cell.vectors]) - set(self.names))

    def own(self, weights: Mapping[str, T]) -> dict[str, T]:
        return {name: weights[whole] for name, whole in self.names.items()}

    def interpreted(self, weights: Named) -> Callable[[Mapping[Any, Array]], dict[str, Array]]:
        """Return a function for one step, which gives the float64 states and outputs by name."""
        spec = self.spec._replace(outputs=(self.spec.cell.output, *self.spec.outputs))
        step = self.op.interpreter(spec, self.own(weights))
        return lambda given: dict(zip((*spec.cell.state, *spec.outputs), step(given), strict=False))


@dataclass(frozen=True)
class Tracking:
    """At a branch, the composition's first input is the tracker's output, and it has no other."""

    composition: CellOp
    tracker: CellOp

    @staticmethod
    def of(composition: CellOp, cell: Cell, size: int, axes: dict[str, int | str] | None) -> Tracking:
        if cell.links not in ((), ("prev",)) or cell.attends:
            problem = "attends" if cell.attends else "is for trees, as it reads children"
            raise InputError(f"cell {cell.name!r} {problem}, so it can't be a tracker. Try lstm or gru.", "tracker")
        if len(cell.inputs) not in (1, READS):
            reads = "three (the buffer's top, the stack's top and its second), or one that joins them"
            raise InputError(f"cell {cell.name!r} has {len(cell.inputs)} inputs. A tracker has {reads}.", "tracker")
        for name in {TRACKER, TRANSITIONS} & set(composition.cell.equations):
            raise InputError(f"with a tracker, NODE.{name} is taken. Rename the cell's equation {name!r}.", "cell")
        with _as_tracker():
            return Tracking(composition, CellOp(cell=cell, size=size, axes=axes))

    def width(self, inputs: Sequence[Shape], output: str) -> int:
        leaves, _, tracker = self._parts(inputs, [output])
        widths = {TRANSITIONS: 2, TRACKER: tracker.spec.output_width(self.tracker.cell.output)}
        return widths.get(output) or leaves.spec.output_width(output)

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        parts = self._parts(inputs)
        owners = {(whole, part.op is self.tracker, name) for part in parts for name, whole in part.names.items()}
        parameters = {whole: part.op.parameter(part.spec, name) for part in parts for name, whole in part.names.items()}
        width = self.width(inputs, TRACKER)
        parameters |= dict(zip(SCORER, (Parameter((2, width), by_fan_in(width)), Parameter((2,), ZERO)), strict=True))
        if len(parameters) < len(owners) + len(SCORER):
            raise InputError("two of its parameters get the same name. Rename the cell's matrices or vectors.", "cell")
        return parameters

    def routines(self, inputs: Sequence[Shape]) -> dict[str, Routine]:
        return {part.title: part.compiled.routine for part in self._parts(inputs, training=True)}

    def reference(self, inputs: Arrays, weights: Named, context: Context, output: str) -> Array:
        cell = self.composition.cell
        count = len(self.composition.cell.inputs)
        leaf, branch, track = (part.interpreted(weights) for part in self._parts(context.shapes, [output]))
        xs = repeated(inputs[:count], replace(context, shapes=context.shapes[:count]))
        words = iter(context.layouts[common_level(context.shapes[:count]).name].real)
        layout = context.layouts[context.shapes[-1].level.name]
        out = np.zeros((layout.rows, self.width(context.shapes, output)))
        nothing = {cell.output: np.zeros((1, self.width(context.shapes, cell.output)))}
        for run in layout.runs():
            order, children = _transitions(run, layout.parents)
            nodes = {
                row: leaf({name: x[word] for name, x in zip(cell.inputs, xs, strict=True)})
                for row, word in zip([row for row in sorted(order) if not children[row]], words, strict=False)
            }
            buffer = [nothing, *(nodes[row] for row in reversed(order) if row in nodes)]
            stack = [nothing, nothing]
            state: dict[str, Array] = {}
            for row in order:
                seen = [each[cell.output] for each in (buffer[-1], stack[-1], stack[-2])]
                names = self.tracker.cell.inputs
                given: dict[Any, Array] = dict(zip(names, seen if len(names) > 1 else [np.hstack(seen)], strict=True))
                state = track(given | {("prev", name): value for name, value in state.items()})
                tracked = state[self.tracker.cell.output]
                if below := [stack.pop() for _ in children[row]][::-1]:
                    given = {("child", name): np.vstack([each[name] for each in below]) for name in cell.state}
                    for link, each in zip(("left", "right"), below, strict=False):
                        given |= {(link, name): each[name] for name in cell.state}
                    stack.append(branch(given | {cell.inputs[0]: tracked}))
                else:
                    stack.append(buffer.pop())
                scores = tracked @ weights[SCORER[0]].T + weights[SCORER[1]]
                out[row] = (stack[-1] | {TRACKER: tracked, TRANSITIONS: scores})[output]
        return out

    def build(
        self,
        plan: NodePlan,
        inputs: Sequence[Value],
        weights: Mapping[str, Weight],
        outputs: Sequence[str],
        choices: Value | None = None,
    ) -> list[Value]:
        """Add the loop's calls. With `choices` it takes its own transitions, and writes them there."""
        cell = self.composition.cell
        count = len(self.composition.cell.inputs)
        level = plan.level(plan.shape.level)
        xs = build_repeated(replace(plan, shapes=plan.shapes[:count]), inputs[:count])
        level.read_tree(2)
        level.leaves = plan.level(common_level(plan.shapes[:count]))
        leaves, branches, tracker = self._parts(plan.shapes, outputs, plan.training, [x.requires_grad for x in xs])
        floats = sum(multiplied(part.compiled.routine, part.own(weights)) for part in (branches, tracker))
        stacks = Stacks(plan, level, level.leaves, rows_to_pay_for(floats, plan.whole.compute.precision))
        nodes, tracks = new_tables(plan, level, leaves.spec), new_tables(plan, level, tracker.spec)
        seen = nodes[Name("slots", cell.output)]
        tracked = tracks[Name("slots", self.tracker.cell.output)]

        def bind(part: Part, at: Sites, given: Sequence[Sequence[Source]], **links: Array) -> GatheredRun:
            tables = tracks if part is tracker else nodes
            sources = {Name("input", index): each for index, each in enumerate(given)}
            for link, index in links.items():
                sources |= {Name(link, s): [Source(tables[Name("slots", s)], index)] for s in part.spec.cell.carried}
            return GatheredRun(
                plan, level, part.spec, part.compiled, part.own(weights), at, sources, tables, part.title
            )

        reads = [Source(seen, index) for index in (stacks.buffer, stacks.top, stacks.second)]
        joined = [reads] if len(self.tracker.cell.inputs) == 1 else [[each] for each in reads]
        links = {"left": stacks.left, "right": stacks.right, "child": stacks.child}
        at_leaves = bind(leaves, stacks.leaves, [[Source(x, stacks.word)] for x in xs])
        at_moves = bind(tracker, stacks.transitions, joined, prev=stacks.previous)
        at_reduces = bind(branches, stacks.reduces, [[Source(tracked, stacks.tracked)]], **links)

        weight, bias = (weights[name] for name in SCORER)
        own = [stacks.choose(choices.data, tracked.data, weight.data, bias.data)] if choices else []
        for call in at_leaves.forward():
            plan.add(call)
        plan.add(stacks.schedule.loop([stacks.look(), *at_moves.forward(), *own, stacks.take(), *at_reduces.forward()]))

        tables = [*nodes.values(), *tracks.values()]

        def backward(index: int, gradient: Array) -> None:
            if any(table.gradient is not None for table in tables[index + 1 :]):  # that one's rule has done it
                return
            plan.add(stacks.schedule.loop([*at_reduces.backward(), *at_moves.backward()], backwards=True))
            for call in at_leaves.backward():
                plan.add(call)
            for run in (at_reduces, at_moves, at_leaves):
                run.add_weight_gradients()

        for table in tables:  # so that no gradient's buffer is lent again before all are read
            plan.on_backward(table, lambda gradient: None)
        for index, table in enumerate(tables):
            plan.on_backward(table, partial(backward, index))
        results = {name: nodes[Name("output", index)] for index, name in enumerate(leaves.spec.outputs)}
        if TRACKER in outputs:
            results[TRACKER] = tracks[Name("output")]
        if TRANSITIONS in outputs:
            plan.clear_padding(level, tracked.data)
            results[TRANSITIONS] = linear(plan, tracked, weight, bias)
        return [results[name] for name in outputs]

    def _parts(
        self,
        inputs: Sequence[Shape],
        outputs: Sequence[str] = (),
        training: bool = False,
        requires_grad: Sequence[bool] = (),
    ) -> tuple[Part, Part, Part]:
        """Return the leaves, the branches and the tracker."""
        op = self.composition
        cell = self.composition.cell
        follower = self.tracker.cell
        widths = [shape.width for shape in inputs[: len(cell.inputs)]]
        equations = tuple(dict.fromkeys(name for name in outputs if name not in (TRACKER, TRANSITIONS)))
        leaf = op.spec(widths, (Kind(has_links=False),), equations)
        with _as_tracker():
            seen = [leaf.output_width(cell.output) * READS // len(follower.inputs)] * len(follower.inputs)
            track = self.tracker.spec(seen, (Kind(),), (follower.output,) * (TRACKER in outputs))
        fed = track.output_width(follower.output)
        # Where the first input shares its axis with others, they are absent at that width.
        axes = [leaf.axes.of_name(name) for name in cell.inputs]
        if axes[0] not in [(input_axis(name),) for name in cell.inputs] and fed != widths[0]:
            how = "combines it with its state element by element" if axes[0] == (SIZE,) else "gives it axes"
            problem = f"the tracker's output is the input {cell.inputs[0]} of cell {cell.name!r}, which {how}"
            raise InputError(f"{problem}. So it must be {widths[0]} wide, not {fed}.", "tracker_size")
        branch = op.spec(
            [fed if own == axes[0] else w for own, w in zip(axes, widths, strict=True)], (Kind(),), equations
        )

        at_leaf, at_branch = surviving(leaf, frozenset()), surviving(branch, frozenset(cell.inputs[1:]))
        apart = _on_inputs(leaf)
        every = (*cell.matrices, *cell.vectors)
        shared = (at_leaf | at_branch) - apart
        leaf_names = {name: name for name in every if name in shared or name in at_leaf}
        branch_names = {
            name: name if name in shared else f"{name}_branch" for name in every if name in shared or name in at_branch
        }
        alive = surviving(track, frozenset())
        track_names = {name: f"tracker_{name}" for name in (*follower.matrices, *follower.vectors) if name in alive}
        leaf = leaf._replace(training=training, requires_grad=tuple(requires_grad) or leaf.requires_grad)
        return (
            Part("each leaf", op, leaf, leaf_names),
            Part("each branch", op, branch._replace(training=training), branch_names, cell.inputs[1:]),
            Part("each transition", self.tracker, track._replace(training=training), track_names),
        )


@dataclass(frozen=True, kw_only=True)
class Parse(Op):
    """What `Op.parser` gives. It only evaluates, and no YAML names it."""

    tracking: Tracking

    def reads_tree(self) -> bool:
        return True

    def children(self) -> tuple[int, int]:
        return 2, 2

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return Shape(inputs[-1].level, (1,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return self.tracking.parameters(inputs)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        self.tracking.build(plan, inputs, weights, (), choices := plan.output())
        return choices


@contextmanager
def _as_tracker() -> Iterator[None]:
    """Blames the node's options for the tracker."""
    try:
        yield
    except InputError as error:
        key = f"tracker_{error.key}" if error.key in ("size", "axes") else "tracker"
        raise InputError(f"as the tracker, {error.message}", key) from None


def _on_inputs(spec: CellSpec) -> set[str]:
    """Return the parameters that belong to the inputs. Words and the tracker's output each need their own."""
    cell = spec.cell
    axes = spec.axes
    own = set(map(input_axis, spec.cell.inputs))
    products = [each for each in cell.live if each.op == "product"]
    names = {each.name for each in products if "input" in each.reads}
    names -= {each.name for each in products if each.reads - {"input", "mask"}}
    names |= {each.name for each in products if own.intersection(axes.of_operand(each.name))}
    return names | {name for name in cell.vectors if own.intersection(axes.of_name(name))}


def _transitions(run: slice, parents: Array | None) -> tuple[list[int], dict[int, list[int]]]:
    """Return a tree's rows with children first, and each one's children."""
    assert parents is not None
    children: dict[int, list[int]] = {row: [] for row in (-1, *range(run.start, run.stop))}
    for row in range(run.start, run.stop):
        children[int(parents[row])].append(row)
    order = []
    pending = list(children[-1])
    while pending:
        order.append(pending.pop())
        pending += children[order[-1]]
    return order[::-1], children

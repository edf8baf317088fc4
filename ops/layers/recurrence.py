"""Runs a cell along sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.compile import CompiledCell, Kind, compile_cell
from ops.cells.engine import CellRun, least_rows
from ops.cells.interpreter import Interpreter
from ops.cells.schedule import Schedule
from ops.kernels.rows import zero_listed
from ops.layers.base import Arrays, Context, Named, Parameter, option, sequences
from ops.layers.cell_op import CellOp
from ops.layers.concat import build_concat
from ops.plan.initialisers import ZERO
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Carried, Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, add_to, columns, load, share, store

MAX_LAYERS = 64
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Recurrence(CellOp, name="recurrence"):
    """Runs a cell along each sequence, and gives its first state at every step.

    Parameters have the cell's names, with `_l1`, `_l2`, ... after the first layer, and `_reverse` for the second
    direction.
    """

    direction: Literal["forward", "backward", "both"] = option("`both` joins the two outputs.", default="forward")
    layers: int = option("How many are stacked.", default=1)
    initial: float | Literal["learned"] = option("The state before the first step.", default=0.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.layers <= MAX_LAYERS:
            raise InputError(f"layers must be from 1 to {MAX_LAYERS}, not {self.layers}.", "layers")
        if self.cell.links not in ((), ("prev",)):
            raise InputError(f"cell {self.cell.name!r} is for trees, as it reads children. Use op: recursion.", "cell")

    def looks_ahead(self) -> bool:
        return self.direction != "forward"

    def carries(self) -> Literal["fixed"]:
        return "fixed"

    def stacking(self) -> tuple[Literal["forward", "backward", "both"], int]:
        return self.direction, self.layers

    def state_from(self) -> str:
        return {"forward": "step before", "backward": "step after", "both": "step before or after"}[self.direction]

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        self.parameters([sequences(inputs[0])])
        return Shape(inputs[0].level, (self.size * len(self._passes(0)),))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        compiled, width, parameters = self._compiled(True), inputs[0].width, []
        for layer in range(self.layers):
            own = list(self.cell_parameters(compiled, width).items())
            if self.initial == "learned":
                own += [(f"initial_{self.cell.state[n]}", Parameter((self.size,), ZERO)) for n in compiled.carried]
            parameters += [(name + suffix, each) for suffix, _ in self._passes(layer) for name, each in own]
            width = self.size * len(self._passes(layer))
        if len(dict(parameters)) < len(parameters):
            raise InputError("two of its parameters get the same name. Rename the cell's matrices or vectors.", "cell")
        return dict(parameters)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        x, states = inputs[0], self.cell.state
        for layer in range(self.layers):
            outputs = []
            for suffix, reverse in self._passes(layer):
                own = self._own(weights, suffix)
                step, out = Interpreter(list(self.cell.results.values()), own, self.size), np.zeros((len(x), self.size))
                for run in context.layout.runs():
                    fixed = np.full(self.size, 0.0 if self.initial == "learned" else self.initial)
                    state = [own.get(f"initial_{name}", fixed) for name in states]
                    for row in range(run.start, run.stop)[:: -1 if reverse else 1]:
                        state = step({"x": x[row]}, {("prev", name): s for name, s in zip(states, state, strict=True)})
                        out[row] = state[0]
                outputs.append(out)
            x = np.hstack(outputs)
        return x

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, level = inputs[0], plan.level(plan.shapes[0].level)
        for layer in range(self.layers):
            passes = self._passes(layer)
            outputs = [self._build_pass(plan, x, self._own(weights, suffix), suffix, back) for suffix, back in passes]
            x = outputs[0] if len(outputs) == 1 else build_concat(plan, outputs)
            if layer + 1 < self.layers:  # the next layer multiplies these rows, and no step writes them
                plan.call(zero_listed, level.padding_span, x.data, level.padding)
        return x

    def _build_pass(self, plan: NodePlan, x: Value, weights: Mapping[str, Weight], suffix: str, reverse: bool) -> Value:
        level, compiled = plan.level(plan.shapes[0].level), self._compiled(x.wanted)
        schedule, runs = Schedule(plan, level), (level.starts, level.lengths)
        plan.call(number_steps, level.runs, schedule.step_of_row, *runs, reverse, cost=0)
        schedule.arrange(least_rows(compiled, self.size))
        run = CellRun(plan, compiled, self.cell.links, x, self.size, level, weights)
        first, origin = plan.integers(2, level.runs.capacity)
        lanes = plan.whole.lanes
        # With the dot, no other node can have this name.
        name = f"{plan.path}.{suffix}" if suffix else plan.path
        carried = plan.whole.carried.setdefault(name, Carried(plan.integers(lanes)))
        links = (schedule.slot, schedule.position, first, run.finals)
        plan.call(link_sequences, level.runs, *links, *runs, reverse, cost=0)
        plan.call(
            find_origins, level.runs, origin, level.carry_in, level.carry_out, level.lengths, carried.known, cost=0
        )
        kept = {n: carried.states.setdefault(self.cell.state[n], plan.matrix(lanes, self.size)) for n in run.slots}
        if any(each.shape[1] != self.size for each in kept.values()):
            raise InputError(f"the carried state of node {plan.path!r} is for a node of another size.")
        for n, slots in run.slots.items():
            initial = plan.matrix(1, self.size)
            if isinstance(self.initial, str):
                initial = weights[f"initial_{self.cell.state[n]}"].data
            else:
                initial[...] = self.initial
            plan.call(start_states, level.runs, slots, first, origin, kept[n], initial)
        run.add_loop(schedule, schedule.row)
        for n, slots in run.slots.items():
            plan.call(keep_states, level.runs, kept[n], level.carry_out, first, slots, run.finals)

        def to_initial_states(gradients: Mapping[int, Array]) -> None:
            for n, d_slots in gradients.items():
                gradient = weights[f"initial_{self.cell.state[n]}"].grad
                plan.call(add_start_gradients, level.runs, gradient, d_slots, first, origin, cost=0)

        if self.initial == "learned" and plan.trains:
            run.after_backward = to_initial_states
        return run.out

    def _compiled(self, input_gradient: bool) -> CompiledCell:
        return compile_cell(self.cell, (Kind(True, True),), input_gradient)

    def _passes(self, layer: int) -> list[tuple[str, bool]]:
        """The suffix of each direction's parameters, and whether it runs in reverse."""
        suffix = f"_l{layer}" if layer else ""
        if self.direction == "both":
            return [(suffix, False), (f"{suffix}_reverse", True)]
        return [(suffix, self.direction == "backward")]

    def _own(self, weights: Mapping[str, T], suffix: str) -> dict[str, T]:
        names = (*self.cell.matrices, *self.cell.vectors, *(f"initial_{name}" for name in self.cell.state))
        return {name: weights[name + suffix] for name in names if name + suffix in weights}


def number_steps(work: Work, step_of_row: Array, starts: Array, lengths: Array, reverse: int) -> None:
    for run in range(work.stop):
        for step in range(lengths[run]):
            step_of_row[starts[run] + step] = lengths[run] - 1 - step if reverse else step


def link_sequences(
    work: Work, slot: Array, position: Array, first: Array, finals: int, starts: Array, lengths: Array, reverse: int
) -> None:
    """Each position feeds the next; `first` is where a run starts, or -1 if it is empty."""
    for run in range(work.stop):
        following = finals + run
        for back in range(lengths[run]):
            here = position[starts[run] + (back if reverse else lengths[run] - 1 - back)]
            slot[here], following = following, here
        first[run] = following if lengths[run] else -1


def find_origins(work: Work, origin: Array, carry_in: Array, carry_out: Array, lengths: Array, known: Array) -> None:
    """The lane that each run continues, or -1 where it starts from the initial state."""
    for run in range(work.stop):
        origin[run] = carry_in[run] if carry_in[run] >= 0 and known[carry_in[run]] else -1
    for run in range(work.stop):
        if carry_out[run] >= 0 and lengths[run]:
            known[carry_out[run]] = 1


def start_states(work: Work, slots: Array, first: Array, origin: Array, kept: Array, initial: Array) -> None:
    for run in share(work):
        for column in columns(slots):
            if first[run] >= 0:
                state = load(kept, origin[run], column) if origin[run] >= 0 else load(initial, 0, column)
                store(slots, first[run], column, state)


def keep_states(work: Work, kept: Array, carry_out: Array, first: Array, slots: Array, finals: int) -> None:
    for run in share(work):
        for column in columns(slots):
            if carry_out[run] >= 0 and first[run] >= 0:
                store(kept, carry_out[run], column, load(slots, finals + run, column))


def add_start_gradients(work: Work, gradient: Array, d_slots: Array, first: Array, origin: Array) -> None:
    for run in range(work.stop):
        for column in columns(gradient):
            if first[run] >= 0 and origin[run] < 0:
                add_to(gradient, 0, column, load(d_slots, first[run], column))

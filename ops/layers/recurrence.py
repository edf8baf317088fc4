"""Runs a cell along sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.cells import masks
from ops.cells.compile import CellSpec
from ops.cells.engine import LayerDirection
from ops.cells.expression import Mask
from ops.cells.lowering import Kind
from ops.cells.printing import printed
from ops.cells.sequences import compile_sequence, run_along
from ops.layers.base import (
    FINAL_ROWS,
    Arrays,
    Context,
    FinalRow,
    Named,
    Parameter,
    option,
    option_with_nodes,
    sequences,
    vectors,
)
from ops.layers.cell_op import CellOp
from ops.layers.combining import build_repeated, common_level, repeated
from ops.layers.concat import build_concat
from ops.layers.formula import build_formula
from ops.layers.pool import Pool
from ops.onnx.builder import Tensor
from ops.onnx.equations import OnnxEquations
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import ZERO
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

MAX_LAYERS = 64
LEARNED = "learned"
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Recurrence(CellOp, name="recurrence"):
    """Runs a cell along each sequence, and gives its output at every step.

    Parameters have the cell's names, with `_l1`, `_l2`, ... after the first layer, and `_reverse` for the second
    direction. A later layer reads the one below in place of the first input.
    """

    direction: Literal["forward", "backward", "both"] = option("`both` joins the two outputs.", default="forward")
    layers: int = option("How many are stacked.", default=1)
    dropout: float = option("The rate of dropout between layers.", default=0.0)
    initial: float | str | dict[str, float | str] = option_with_nodes(
        "The states before the first step: a number, `learned`, a node (for the first state), or one for each state.",
        words=[LEARNED],
        default=0.0,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1 <= self.layers <= MAX_LAYERS:
            raise InputError(f"layers must be from 1 to {MAX_LAYERS}, not {self.layers}.", "layers")
        if not 0 <= self.dropout < 1:
            raise InputError(f"dropout must be at least 0 and less than 1, not {self.dropout}.", "dropout")
        if self.dropout and self.layers == 1:
            raise InputError("dropout comes between layers, and there is only one. Use a dropout node.", "dropout")
        if self.cell.links not in ((), ("prev",)):
            raise InputError(f"cell {self.cell.name!r} is for trees, as it reads children. Use op: recursion.", "cell")
        for state, start in self._starts().items():
            if state not in self.cell.carried:
                hint = suggest(state, self.cell.carried)
                raise InputError(
                    f"cell {self.cell.name!r} never reads prev.{state}, so it can't start.{hint}", "initial"
                )
            if isinstance(start, str) and start not in (LEARNED, *FINAL_ROWS):
                raise InputError(f"a state starts from a number, `learned` or a node, not {start!r}.", "initial")

    @property
    def mixes_examples(self) -> bool:  # type: ignore[override]
        return self.cell.differs_in_training or self.dropout > 0

    def looks_ahead(self) -> bool:
        return self.direction != "forward"

    def carries(self) -> Literal["fixed"]:
        return "fixed"

    def stacking(self) -> tuple[Literal["forward", "backward", "both"], int]:
        return self.direction, self.layers

    def final_row(self) -> FinalRow:
        return "ends" if self.direction == "both" else "first" if self.direction == "backward" else "last"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        self.check_count(len(inputs), [len(self._given())])
        count = len(self.cell.inputs)
        own = self._stepped(inputs)
        level = sequences(Shape(common_level(own), own[0].dims)).level
        for name, shape in zip(self.cell.inputs, map(vectors, inputs), strict=False):
            if name in self.cell.attends and (shape.level == level or shape.level.parent != level.parent):
                problem = f"attends to {name}, which must be another sequence of the same example"
                raise InputError(f"cell {self.cell.name!r} {problem}, not {shape}.", "input")
        top = self._specs(inputs)[-1]
        for state, shape in zip(self._given(), inputs[count:], strict=True):
            if level.parent not in (vectors(shape).level, shape.level.parent):
                raise InputError(
                    f"state {state!r} can't start from {shape}: it needs a row for each sequence.", "initial"
                )
            if shape.width != (width := top.space("node", state).width):
                raise InputError(f"state {state!r} is {width} wide, so it can't start from {shape}.", "initial")
        self.parameters(inputs)
        return Shape(level, (top.output_width(top.outputs[0]) * len(self._passes(0)),))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        parameters = []
        learned = [state for state, start in self._starts().items() if start == LEARNED]
        for layer, spec in enumerate(self._specs(inputs)):
            own = list(self.cell_parameters(spec).items())
            own += [(f"initial_{state}", Parameter((spec.space("node", state).width,), ZERO)) for state in learned]
            parameters += [(name + suffix, each) for suffix, _ in self._passes(layer) for name, each in own]
        if len(dict(parameters)) < len(parameters):
            raise InputError("two of its parameters get the same name. Rename the cell's matrices or vectors.", "cell")
        return dict(parameters)

    def stages(self, inputs: Sequence[Shape]) -> str:
        return printed(compile_sequence(self._specs(inputs)[0]._replace(training=True)).routines())

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        """Compute the output with each random mask at its mean, as in evaluation."""
        return self._interpreted(inputs, weights, context)[0]

    def attention_maps(self, inputs: Arrays, weights: Named, context: Context) -> list[Array]:
        """Return the shares of attention of the top layer's last direction."""
        return self._interpreted(inputs, weights, context)[1] if self.cell.attention else []

    def _interpreted(self, inputs: Arrays, weights: Named, context: Context) -> tuple[Array, list[Array]]:
        count = len(self.cell.inputs)
        cell = self.cell
        stepped = replace(context, shapes=self._stepped(context.shapes))
        level = common_level(stepped.shapes)
        given = {}
        xs = dict(zip(self._stepped(cell.inputs), repeated(self._stepped(inputs), stepped), strict=True))
        sources = {
            name: [x[run] for run in context.layouts[shape.level.name].runs()]
            for name, x, shape in zip(cell.inputs, inputs, context.shapes, strict=False)
            if name in cell.attends
        }
        for (state, pool), x, shape in zip(self._given().items(), inputs[count:], context.shapes[count:], strict=True):
            given[state] = (
                x if shape.level == level.parent else pool.reference([x], {}, replace(context, shapes=[shape]))
            )
        layout = context.layouts[level.name]
        for layer, spec in enumerate(self._specs(context.shapes)):
            outputs = []
            for suffix, reverse in self._passes(layer):
                own = self._own(weights, suffix)
                maps = []
                way = -1 if reverse else 1
                step = self.interpreter(spec._replace(training=context.training), own)
                out = np.zeros((layout.rows, spec.output_width(spec.outputs[0])))
                for index, run in enumerate(layout.runs()):
                    starts = self._initial(own, {state: values[index] for state, values in given.items()})
                    known: dict[Any, Array] = {name: each[index] for name, each in sources.items()}
                    known |= {("prev", s): start + np.zeros(spec.space("node", s).width) for s, start in starts.items()}
                    shares = []
                    for row in range(run.start, run.stop)[::way]:
                        results = step(known | {name: x[row] for name, x in xs.items()})
                        known |= {("prev", state): result for state, result in zip(cell.state, results, strict=False)}
                        out[row] = results[len(cell.state)]
                        shares.append(results[-1].T)
                    maps.append(np.stack(shares[::way], 1) if shares else np.zeros((1, 0, 0)))
                outputs.append(out)
            xs[cell.inputs[0]] = np.hstack(outputs)
        return xs[cell.inputs[0]], maps

    def build_with(
        self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight], others: Sequence[str]
    ) -> list[Value]:
        count = len(self.cell.inputs)
        level = plan.level(plan.shape.level)
        given = {}
        stepped = iter(build_repeated(replace(plan, shapes=tuple(self._stepped(plan.shapes))), self._stepped(inputs)))
        attended = [name in self.cell.attends for name in self.cell.inputs]
        xs = [inputs[n] if whole else next(stepped) for n, whole in enumerate(attended)]
        levels = [plan.level(plan.shapes[n].level) if whole else level for n, whole in enumerate(attended)]
        for (state, pool), x, shape in zip(self._given().items(), inputs[count:], plan.shapes[count:], strict=True):
            if shape.level != level.level.parent:
                x = pool.build(
                    replace(plan, shapes=(shape,), shape=pool.infer([shape]), requires_grad=x.requires_grad), [x], {}
                )
            given[state] = x
        for layer, spec in enumerate(self._specs(plan.shapes, others)):
            spec, directions = (
                spec._replace(requires_grad=tuple(x.requires_grad for x in xs), training=plan.training),
                [],
            )
            for suffix, reverse in self._passes(layer):
                job = LayerDirection(plan, spec, list(xs), own := self._own(weights, suffix), level, levels, suffix)
                directions.append(run_along(job, reverse, self._initial(own, given)))
            outputs = [
                each[0] if len(each) == 1 else build_concat(plan, each) for each in zip(*directions, strict=True)
            ]
            if layer + 1 < self.layers:
                xs[0] = outputs[0]
                plan.clear_padding(level, xs[0].data)  # the next layer multiplies these rows, and no step writes them
                if self.dropout and plan.training:
                    mask = Mask("between layers", self.dropout, 1 / (1 - self.dropout), locked=False)
                    xs[0] = build_formula(
                        plan, "x * y", [xs[0], masks.draw(plan, level, mask, xs[0].width, str(layer))], {}
                    )
        return outputs

    def _specs(self, inputs: Sequence[Shape], others: Sequence[str] = ()) -> list[CellSpec]:
        """Return the compiled form of the cell for each layer."""
        specs = []
        widths = [shape.width for shape in inputs[: len(self.cell.inputs)]]
        for layer in range(self.layers):
            outputs = self.outputs(others) if layer + 1 == self.layers else (self.cell.output,)
            specs.append(self.spec(widths, (Kind(),), outputs))
            widths[0] = specs[-1].output_width(outputs[0]) * len(self._passes(layer))
        return specs

    def _stepped(self, inputs: Sequence[T]) -> list[T]:
        """Keep the entries of the inputs that a step reads one row of, and not those that it attends to."""
        return [each for name, each in zip(self.cell.inputs, inputs, strict=False) if name not in self.cell.attends]

    def _starts(self) -> Mapping[str, float | str]:
        if isinstance(self.initial, dict):
            return self.initial
        return dict.fromkeys(self.cell.state[:1] if self.initial in FINAL_ROWS else self.cell.carried, self.initial)

    def _given(self) -> dict[str, Pool]:
        """The states that start from an input, in the order of those inputs, with how a sequence gives one row."""
        starts = sorted(self._starts().items())
        return {
            state: Pool(mode=FINAL_ROWS[start])
            for state, start in starts
            if isinstance(start, str) and start != LEARNED
        }

    def _initial(self, weights: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
        """Return what each state starts from: a number, its weight, or a given value."""
        starts = {state: self._starts().get(state, 0.0) for state in self.cell.carried}
        return {s: weights[f"initial_{s}"] if start == LEARNED else given.get(s, start) for s, start in starts.items()}

    def _passes(self, layer: int) -> list[tuple[str, bool]]:
        """Return the suffix of each direction's parameters, and whether it runs in reverse."""
        suffix = f"_l{layer}" if layer else ""
        if self.direction == "both":
            return [(suffix, False), (f"{suffix}_reverse", True)]
        return [(suffix, self.direction == "backward")]

    def _own(self, weights: Mapping[str, T], suffix: str) -> dict[str, T]:
        names = (*self.cell.matrices, *self.cell.vectors, *(f"initial_{name}" for name in self.cell.state))
        return {name: weights[name + suffix] for name in names if name + suffix in weights}

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        count = len(self.cell.inputs)
        level = node.shape.level
        given = {}
        stepped = replace(node, shapes=self._stepped(node.shapes)).repeated(self._stepped(inputs), level)
        xs = dict(zip(self._stepped(self.cell.inputs), stepped, strict=True))
        rows = node.levels[level.name]
        sources = {name: (inputs[at], node.rows(at)) for at, name in enumerate(self.cell.inputs) if name not in xs}
        for (state, pool), x, shape in zip(self._given().items(), inputs[count:], node.shapes[count:], strict=True):
            if shape.level != level.parent:
                x = pool.onnx(replace(node, shapes=[shape], shape=pool.infer([shape])), [x], {})
            given[state] = x
        for layer, spec in enumerate(self._specs(node.shapes)):
            names = (*self.cell.carried, *spec.outputs)
            outputs = []
            results = [(self.cell.expressions[name], spec.output_axes(name)) for name in names]
            for suffix, reverse in self._passes(layer):
                own = self._own(weights, suffix)
                starts = {}
                for state, start in self._initial(own, given).items():
                    width = spec.space("node", state).width
                    starts[state] = node.carried(state + suffix, rows.for_each_run(start + np.zeros(width)), [width])
                equations = OnnxEquations(node.builder, spec.axes, spec.sizes, own, sources)
                *finals, out = equations.along(results, xs, starts, rows, reverse)
                for state, final in zip(starts, finals, strict=True):
                    node.keep(state + suffix, final)
                outputs.append(out)
            xs[self.cell.inputs[0]] = outputs[0].joined(*outputs[1:])
        return xs[self.cell.inputs[0]]

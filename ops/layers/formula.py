"""The one-line forms of an op and of a loss, and the activations that other ops apply."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.cell import MAX_INPUTS
from ops.cells.definition import LOSS, OUTPUT, PREDICTION, TARGET, OpDefinition
from ops.cells.expression import parse_syntax
from ops.cells.grammar import names_in
from ops.cells.stateless import OpRun, OpSpec
from ops.layers.base import Context, headline_option, option
from ops.layers.defined import EquationLayer, EquationLoss, op_class
from ops.layers.equations import Equations
from ops.onnx.builder import Tensor
from ops.onnx.equations import OnnxEquations
from ops.plan.node_plan import NodePlan
from ops.plan.structure import EXAMPLE, Layout, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

Activation = Literal["none", "sigmoid", "tanh", "relu", "softplus", "gelu", "gelu_exact", "silu"]
ACTIVATIONS = {
    "sigmoid": "sigmoid(x)",
    "tanh": "tanh(x)",
    "relu": "relu(x)",
    "softplus": "softplus(x)",
    "gelu": "x * sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x ** 2))",
    "gelu_exact": "gelu_exact(x)",
    "silu": "x * sigmoid(x)",
}


def default_names(count: int) -> tuple[str, ...]:
    return ("x", "y", "z")[:count] if count <= 3 else tuple(f"x{index + 1}" for index in range(count))


@dataclass(frozen=True, kw_only=True)
class OneLine(Equations):
    """The base of the ops whose equations are one of their options."""

    arity = (1, MAX_INPUTS)
    formula: str = headline_option("An expression, such as `x * sigmoid(1.702 * x)` or `sum(abs(x - y), size)`.")
    names: list[str] | None = option("The inputs' names, in order. A mapping as `input` sets them.", default=None)
    attends: dict[str, str] | list[str] | None = option(
        "The inputs that it attends to, as in an op's file.", default=None
    )

    def _results(self) -> dict[str, Any]:
        return {OUTPUT: self.formula}

    def definition(self, count: int | None = None) -> OpDefinition:
        if count not in self._definitions:
            try:
                self._definitions[count] = self._read(count)
            except InputError as error:
                problem = error.message.removeprefix(f"op {self.name!r}").lstrip(",: ")
                problem = re.sub(r"^equation '\w+': ", "", problem)
                raise InputError(f"in its formula, {problem}", "formula") from None
        return self._definitions[count]

    @functools.cached_property
    def _definitions(self) -> dict[int | None, OpDefinition]:
        return {}

    def _read(self, count: int | None) -> OpDefinition:
        results = self._results()
        read = {name for text in results.values() for name in names_in(parse_syntax(text))}
        target = [TARGET] if LOSS in results and TARGET in read and TARGET not in (self.names or ()) else []
        if count is None:  # the fewest that hold every name that it reads
            numbered = [int(name[1:]) for name in read if re.fullmatch(r"x\d\d?", name)]
            count = max([4, *numbered]) if numbered else max([1, *(" xyz".index(name) for name in read & set("xyz"))])
            count += len(target)
            unread = []
        else:
            unread = [name for name in self.names or default_names(count - len(target)) if name not in read]
        names = self.names or default_names(count - len(target))
        definition = OpDefinition.from_mapping(
            self.name,
            {
                "inputs": [name for name in (*names, *target) if name in read] or ["x"],
                "attends": self.attends,
                **results,
            },
        )
        if unread:
            raise InputError(f"it never reads its input {unread[0]!r}.")
        return definition


@dataclass(frozen=True, kw_only=True)
class Formula(OneLine, EquationLayer, name="formula"):
    """An op in one line of [equations](equations.md). Its inputs are `x`, `y` and `z`, or `x1`, `x2`, ... for more than
    three. `input` may also map names to nodes."""


@dataclass(frozen=True, kw_only=True)
class FormulaLoss(OneLine, EquationLoss, name="loss"):
    """A loss in one line, which gives one number for each row. It names its inputs as `formula` does, and any target
    is `target`."""

    prediction: str | None = option("What it predicts. By default, its first input.", default=None)

    def _results(self) -> dict[str, Any]:
        return {LOSS: self.formula} | ({PREDICTION: self.prediction} if self.prediction else {})


@functools.cache
def _elementwise(text: str, inputs: int, width: int, vectors: tuple[str, ...] = ()) -> tuple[Equations, list[Shape]]:
    settings = {"inputs": default_names(inputs), "vectors": vectors, OUTPUT: text}
    op = op_class(OpDefinition.from_mapping("formula", settings))()
    assert isinstance(op, Equations)
    return op, [Shape(EXAMPLE, (width,))] * inputs


def build_formula(plan: NodePlan, text: str, inputs: Sequence[Value], vectors: Mapping[str, Weight]) -> Value:
    """Add an element-wise expression of `x`, `y`, `z` and these vectors, on any rows, as a part of another op."""
    op, shapes = _elementwise(text, len(inputs), inputs[0].width, tuple(vectors))
    spec = op.binding(shapes).spec._replace(requires_grad=tuple(x.requires_grad for x in inputs))
    return OpRun(plan, OpSpec(spec), inputs, vectors).add()[0]


def activate(activation: Activation, x: Array) -> Array:
    if activation == "none":
        return x
    op, shapes = _elementwise(ACTIVATIONS[activation], 1, 1)
    return op.reference([x.reshape(-1, 1)], {}, Context(shapes, {EXAMPLE.name: Layout.flat(x.size)})).reshape(x.shape)


def build_activation(plan: NodePlan, activation: Activation, x: Value) -> Value:
    return x if activation == "none" else build_formula(plan, ACTIVATIONS[activation], [x], {})


def onnx_activation(activation: Activation, x: Tensor) -> Tensor:
    if activation == "none":
        return x
    op, shapes = _elementwise(ACTIVATIONS[activation], 1, 1)  # none of them depends on the width
    spec = op.binding(shapes).spec
    results = [(spec.cell.expressions[OUTPUT], spec.output_axes(OUTPUT))]
    return OnnxEquations(x.builder, spec.axes, spec.sizes, {})(results, {"x": x})[0]

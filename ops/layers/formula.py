"""Element-wise ops. Each is an expression for the cell compiler."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.axes import SIZE
from ops.cells.compile import compile_formula, formula_axes
from ops.cells.emit import BoundRoutine
from ops.cells.expression import Expression, parse_syntax, walk
from ops.cells.grammar import Grammar
from ops.cells.interpreter import Interpreter
from ops.cells.printing import printed
from ops.cells.routine import Routine
from ops.cells.sizes import Axis, Sizes
from ops.cells.terms import Name
from ops.layers.base import Arrays, Context, Named, Op, option
from ops.layers.combining import build_repeated, common_level, repeated
from ops.onnx.builder import Tensor
from ops.onnx.equations import OnnxEquations
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight

Activation = Literal["none", "sigmoid", "tanh", "relu", "softplus", "gelu", "gelu_exact", "silu"]
ACTIVATIONS = {
    "sigmoid": "sigmoid(x)",
    "tanh": "tanh(x)",
    "relu": "relu(x)",
    "softplus": "softplus(x)",
    "gelu": "x * sigmoid(1.5957691216057308 * (x + 0.044715 * x * x * x))",
    "gelu_exact": "gelu_exact(x)",
    "silu": "x * sigmoid(x)",
}
MAX_INPUTS = 64


def input_names(count: int) -> tuple[str, ...]:
    return ("x", "y", "z")[:count] if count <= 3 else tuple(f"x{index + 1}" for index in range(count))


@functools.cache
def parse_formula(text: str, inputs: int = 1, vectors: tuple[str, ...] = ()) -> Expression:
    values = {name: Expression("input", name=name) for name in input_names(inputs)}
    values |= {name: Expression("vector", name=name) for name in vectors}
    return Grammar(values, [SIZE]).convert(parse_syntax(text))


def evaluate(text: str, inputs: Arrays, weights: Named) -> Array:
    """Features, or an image's channels, are on axis 1."""
    names, rows = input_names(len(inputs)), [np.moveaxis(x, 1, -1) for x in inputs]
    expression, sizes = parse_formula(text, len(inputs), tuple(weights)), Sizes([Axis(SIZE, inputs[0].shape[1])])
    interpreter = Interpreter([(expression, [SIZE])], formula_axes(expression, (*names, *weights)), sizes, weights)
    return np.moveaxis(interpreter(dict(zip(names, rows, strict=True)))[0].reshape(rows[0].shape), -1, 1)


def _compiled(text: str, vectors: tuple[str, ...], width: int, requires_grad: tuple[bool, ...]) -> Routine:
    return compile_formula(
        parse_formula(text, len(requires_grad), vectors), input_names(len(requires_grad)), vectors, width, requires_grad
    )


def build_formula(plan: NodePlan, text: str, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
    rows, width = inputs[0].rows, inputs[0].width
    routine = _compiled(text, tuple(weights), width, tuple(x.requires_grad for x in inputs))
    out, bound = plan.value(rows, width), BoundRoutine(plan, routine, weights, {"input": rows})
    bound.bind_inputs(inputs)
    bound.buffers[Name("output")] = out.data
    bound.add_by_row(bound.forward())

    def backward(d_out: Array) -> None:
        bound.buffers[Name("output").d] = d_out
        bound.bind_input_gradients(inputs)
        bound.add_by_row(bound.backward())
        bound.add_weight_gradients()

    plan.on_backward(out, backward)
    return out


def activate(activation: Activation, x: Array) -> Array:
    return x if activation == "none" else evaluate(ACTIVATIONS[activation], [x], {})


def build_activation(plan: NodePlan, activation: Activation, x: Value) -> Value:
    return x if activation == "none" else build_formula(plan, ACTIVATIONS[activation], [x], {})


def onnx_formula(text: str, inputs: Sequence[Tensor], width: int) -> Tensor:
    names, expression = input_names(len(inputs)), parse_formula(text, len(inputs))
    equations = OnnxEquations(inputs[0].builder, formula_axes(expression, names), Sizes([Axis(SIZE, width)]), {})
    return equations([(expression, [SIZE])], dict(zip(names, inputs, strict=True)))[0]


def onnx_activation(activation: Activation, x: Tensor) -> Tensor:
    """None of them depends on the width."""
    return x if activation == "none" else onnx_formula(ACTIVATIONS[activation], [x], 1)


@dataclass(frozen=True, kw_only=True)
class Elementwise(Op):
    def text(self, inputs: int) -> str:
        return ACTIVATIONS[self.name]

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        level = common_level(inputs)
        if len({shape.dims for shape in inputs}) > 1:
            raise InputError(f"its inputs {', '.join(map(str, inputs))} must have the same size.", "input")
        return Shape(level, inputs[0].dims)

    def stages(self, inputs: Sequence[Shape]) -> str:
        routine = _compiled(
            self.text(len(inputs)), tuple(self.parameters(inputs)), inputs[0].width, (True,) * len(inputs)
        )
        return printed({"each row": routine})

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        return evaluate(self.text(len(inputs)), repeated(inputs, context), weights)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        return build_formula(plan, self.text(len(inputs)), build_repeated(plan, inputs), weights)

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        xs, text = node.repeated(inputs, node.shape.level), self.text(len(inputs))
        if len(node.shape.dims) == 1:
            return onnx_formula(text, xs, node.shape.width)
        pixels = [x("Transpose", perm=[0, 2, 3, 1]) for x in xs]
        return onnx_formula(text, pixels, node.shape.width)("Transpose", perm=[0, 3, 1, 2])


@dataclass(frozen=True, kw_only=True)
class Formula(Elementwise, name="formula"):
    """An expression of the cell language. Its inputs are `x`, `y` and `z`, or `x1`, `x2`, ... for more than three."""

    arity = (1, MAX_INPUTS)
    formula: str = option("For example `x * sigmoid(1.702 * x)` or `abs(x - y)`.")

    def text(self, inputs: int) -> str:
        return self.formula

    def headline(self) -> Sequence[str]:
        return ("formula",)

    def input_names(self, count: int) -> Sequence[str]:
        return input_names(count) if count > 1 else ()

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        try:
            expression = parse_formula(self.formula, len(inputs))
            formula_axes(expression, input_names(len(inputs)))
            used = {each.name for each in walk([expression])}
        except InputError as error:
            raise InputError(f"in its formula, {error.message}", "formula") from None
        if unused := [name for name in input_names(len(inputs)) if name not in used]:
            raise InputError(f"its formula never reads its input {unused[0]!r}.", "formula")
        return super().infer(inputs)


@dataclass(frozen=True, kw_only=True)
class Add(Elementwise, name="add"):
    """The sum of its inputs. One from the level above, such as a sentence's vector, is added to each of its rows."""

    arity = (2, MAX_INPUTS)

    def text(self, inputs: int) -> str:
        return " + ".join(input_names(inputs))


@dataclass(frozen=True, kw_only=True)
class Multiply(Elementwise, name="multiply"):
    """The element-wise product of its inputs."""

    arity = (2, MAX_INPUTS)

    def text(self, inputs: int) -> str:
        return " * ".join(input_names(inputs))


class Sigmoid(Elementwise, name="sigmoid"):
    """`1 / (1 + exp(-x))`."""


class Tanh(Elementwise, name="tanh"):
    """The hyperbolic tangent."""


class Relu(Elementwise, name="relu"):
    """`max(x, 0)`."""


class Softplus(Elementwise, name="softplus"):
    """`log(1 + exp(x))`."""


class Gelu(Elementwise, name="gelu"):
    """The Gaussian error linear unit, in its tanh form."""


class GeluExact(Elementwise, name="gelu_exact"):
    """The Gaussian error linear unit: `x * (1 + erf(x / sqrt(2))) / 2`."""


class Silu(Elementwise, name="silu"):
    """`x * sigmoid(x)`."""

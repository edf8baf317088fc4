"""Equations as ONNX operators. Each element-wise function's own form is in the table of `functions`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.axes import Axes
from ops.cells.expression import OVER_AXIS, OVER_ROWS, Expression, walk
from ops.cells.functions import FUNCTIONS
from ops.cells.interpreter import Result
from ops.cells.sizes import Sizes
from ops.kernels.rows import NORM_EPSILON
from ops.onnx.builder import Builder, Tensor
from ops.onnx.node import PaddedRows


class _Value(NamedTuple):
    tensor: Tensor  # any axes of rows, then one for each of `axes`
    axes: tuple[str, ...] = ()


class OnnxEquations:
    def __init__(
        self,
        builder: Builder,
        axes: Axes,
        sizes: Sizes,
        weights: Mapping[str, Array],
        attended: Mapping[str, tuple[Tensor, PaddedRows]] | None = None,
    ) -> None:
        self.builder, self.axes, self.sizes, self.weights = builder, axes, sizes, weights
        # An attended input's rows go first, so that a value without them broadcasts.
        self._sources: dict[str, Tensor] = {}
        self._real: dict[str, Tensor] = {}
        for name, (x, rows) in (attended or {}).items():
            order = [rows.axis, *range(rows.axis)]
            self.attend(name, x("Transpose", perm=[*order, rows.axis + 1]), rows.real("Transpose", perm=order))

    def attend(self, name: str, source: Tensor, real: Tensor) -> None:
        """Set an attended input, with its rows on the first axis. `real` is false for its padding."""
        self._sources[name] = source
        self._real[name] = real

    def __call__(self, results: Sequence[Result], given: Mapping[Any, Tensor]) -> list[Tensor]:
        """From flat inputs by name, states by (link, state), and expressions that are known. Results are flat too."""
        values: dict[Expression, _Value] = {}

        def value(expression: Expression) -> _Value:
            if expression not in values:
                key: Any = (expression.op, expression.name) if expression.op in ("prev", "own") else expression
                key = expression.name if expression.op == "input" else key
                values[expression] = (
                    self._unflat(given[key], self.axes.of_result(expression))
                    if key in given
                    else self._value(expression, [value(each) for each in expression.arguments])
                )
            return values[expression]

        return [self._flat(value(expression), axes) for expression, axes in results]

    def along(
        self,
        results: Sequence[Result],
        inputs: Mapping[str, Tensor],
        starts: Mapping[str, Tensor],
        rows: PaddedRows,
        reverse: bool,
    ) -> list[Tensor]:
        """`results` are the states of `starts`, then outputs. It gives the last states, then each step's outputs."""
        products = [each for each in walk([each for each, _ in results]) if each.op == "product"]
        hoisted = [each for each in products if "input" in each.reads and each.reads <= {"input", "mask"}]
        ahead = self([(each, self.axes.of_result(each)) for each in hoisted], inputs)
        sequences: dict[Any, Tensor] = {**inputs, **dict(zip(hoisted, ahead, strict=True))}
        fixed = [each for each in products if each.reads == {"attended"}]
        once = dict(zip(fixed, self([(each, self.axes.of_result(each)) for each in fixed], {}), strict=True))

        def step(states: list[Tensor], slices: list[Tensor]) -> list[Tensor]:
            given: dict[Any, Tensor] = dict(
                zip([*(("prev", name) for name in starts), *sequences], [*states, *slices[1:]], strict=True)
            )
            kept = [*states, *[0.0] * len(results)]  # padding leaves the states alone, so it also suits `reverse`
            return [
                slices[0]("Where", new, old) for new, old in zip(self(results, {**once, **given}), kept, strict=False)
            ]

        real = rows.real.widened(-1)
        return self.builder.scan(step, list(starts.values()), [real, *sequences.values()], rows.axis, reverse)

    def _value(self, expression: Expression, arguments: list[_Value]) -> _Value:
        op, name, constant = expression.op, expression.name, self.builder.constant
        if op in FUNCTIONS:
            axes, form = self._ordered([axis for each in arguments for axis in each.axes]), FUNCTIONS[op].onnx
            assert form is not None
            operands = [self._aligned(each, axes) for each in arguments]
            return _Value(self.builder.apply(form, *operands) if isinstance(form, str) else form(*operands), axes)
        if op == "index":
            return _Value(constant(np.arange(float(self.sizes.width([name])))), (name,))
        if op in ("training", "option"):
            return _Value(constant(0.0 if op == "training" else float(self.weights[name].item())))
        if op == "width":
            return _Value(constant(float(self.sizes.width([name]))))
        if op == "number" or expression.mask or (op in ("vector", "product") and name not in self.weights):
            return _Value(constant(float(expression.mask.mean if expression.mask else expression.number)))
        own = self.axes.of_result(expression)
        if op == "attended":
            return self._unflat(self._sources[name], own)
        if op in OVER_ROWS:
            [(x, axes)], (kind, fill) = arguments, ("ReduceSum", 0.0) if op == "sum" else ("ReduceMax", -math.inf)
            real = self._real[expression.arguments[0].per].widened(*range(-len(axes), 0))
            return _Value(real("Where", x, fill)(kind, [0], keepdims=0), axes)
        if op == "vector":
            return _Value(constant(self.weights[name].reshape(self._dims(own))), own)
        if op == "product" and name in self.axes.over:
            subscripts, dims = self.axes.contraction(expression, self.sizes)
            operand = self._spread(arguments[0], self.axes.of_result(expression.arguments[0]))
            return _Value(operand("Einsum", self.weights[name].reshape(dims), equation=subscripts), own)
        if op == "product":
            return self._unflat(self._flat(arguments[0], self.axes.of_operand(name)).affine(self.weights[name]), own)
        if op == "layer_norm":
            within = self._ordered([*arguments[0].axes, *own])
            spread = self._spread(arguments[0], within) if within else arguments[0].tensor.widened(-1)
            normal = spread.standardised(list(range(-max(len(within), 1), 0)), NORM_EPSILON)
            return _Value(normal if within else normal("Squeeze", [-1]), within)
        if op in OVER_AXIS:
            axes = self._ordered([*arguments[0].axes, name])
            kind, along = "ReduceSum" if op == "reduce" else "ReduceMax", axes.index(name) - len(axes)
            reduced = self._spread(arguments[0], axes)(kind, [along], keepdims=0)
            return _Value(reduced, tuple(axis for axis in axes if axis != name))
        raise InputError(f"its equation {expression.equation!r} has no ONNX form.")

    def _ordered(self, axes: Sequence[str]) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.sizes.pick(axes))

    def _dims(self, axes: Sequence[str]) -> list[int]:
        return [axis.width for axis in self.sizes.pick(axes)]

    def _aligned(self, value: _Value, axes: Sequence[str]) -> Tensor:
        """Return a value's tensor, with length 1 along those of `axes` that it lacks."""
        if not value.axes and value.tensor.name in self.builder.constants:
            return value.tensor
        return value.tensor.widened(*(at - len(axes) for at, axis in enumerate(axes) if axis not in value.axes))

    def _spread(self, value: _Value, axes: Sequence[str]) -> Tensor:
        return value.tensor if value.axes == tuple(axes) else self._aligned(value, axes)("Expand", self._dims(axes))

    def _flat(self, value: _Value, axes: Sequence[str]) -> Tensor:
        spread = self._spread(value, self._ordered(axes))
        return spread if len(axes) == 1 else spread.reshaped(len(axes), [self.sizes.width(axes)])

    def _unflat(self, flat: Tensor, axes: Sequence[str]) -> _Value:
        return _Value(flat if len(axes) == 1 else flat.reshaped(1, self._dims(axes)), self._ordered(axes))

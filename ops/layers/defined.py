"""Layers and losses that YAML defines. Each definition becomes a dataclass, whose fields are its options."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, make_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.cells.axes import SIZE
from ops.cells.cell import MAX_INPUTS
from ops.cells.definition import PREDICTION, OpDefinition
from ops.cells.stateless import OWN
from ops.layers.base import PREDICTED, Arrays, Context, Loss, Named, Op, PredictionKind, labelled, log_softmax, option
from ops.layers.equations import Equations
from ops.onnx.builder import FLOAT, INT64, Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import EXAMPLE, Layout, Shape
from ops.plan.value import Value
from ops.runtime.lanes import Work, columns, if_equal, load, share, splat, total

# An option can't have the name of a key that every node has.
NODE_KEYS = ("op", "input", "inputs", "target", "share", "source", "frozen", "init", "eval_mode", "axes", "output")


@dataclass(frozen=True, kw_only=True)
class EquationLayer(Equations):
    def __post_init__(self) -> None:
        super().__post_init__()
        cell = self.definition().cell
        output = getattr(self, "output", None)
        if output is not None and output not in cell.outputs:
            problem = "has no equation" if output not in cell.equations else "keeps no one value at each row for"
            raise InputError(f"{cell.title} {problem} {output!r}.{suggest(output, cell.outputs)}", "output")

    def named_outputs(self) -> Mapping[str, Op]:
        names = self.definition().cell.outputs if hasattr(self, "output") else ()
        return {name: replace(self, **{"output": name}) for name in names}  # type: ignore[arg-type]


@dataclass(frozen=True, kw_only=True)
class EquationLoss(Equations, Loss):
    def __post_init__(self) -> None:
        Loss.__post_init__(self)
        super().__post_init__()

    @property
    def has_target(self) -> bool:  # type: ignore[override]
        return self.definition().has_target

    @property
    def plain_target(self) -> bool:  # type: ignore[override]
        return "target_range" in self.definition().settings

    @property
    def independent_classes(self) -> bool:  # type: ignore[override]
        cell = self.definition().cell
        if PREDICTION not in cell.results:
            return self._takes_scores
        return "".join(cell.equations[PREDICTION].split()) == f"softmax({cell.inputs[0]},{SIZE})"

    @property
    def _takes_scores(self) -> bool:
        """Whether the loss normalises its first input, which therefore holds scores and not probabilities."""
        cell = self.definition().cell
        return self.has_target and any(each.is_shift and each.arguments[0].name == cell.inputs[0] for each in cell.live)

    def target_range(self) -> tuple[float, float]:
        least, most = self.definition().settings.get("target_range", (None, None))
        return -math.inf if least is None else least, math.inf if most is None else most

    def _widths(self, inputs: Sequence[Shape]) -> tuple[int, ...]:
        widths = super()._widths(inputs)
        is_flag = self.has_target and inputs[-1].classes == 2 and widths[0] == 1  # one score serves two classes
        return (*widths[:-1], 1) if is_flag else widths

    def _may_broadcast(self, inputs: Sequence[Shape]) -> bool:
        return not (self.has_target and (inputs[-1].classes or 0) > 2 and inputs[0].width == 1)

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if self.has_target:
            self._check_target(inputs)
        binding = self.binding(inputs)
        cell = binding.spec.cell
        axes = binding.spec.axes.of(cell.expressions[cell.output])
        if axes is None or binding.spec.sizes.width(axes) > 1:
            names = [axis if axis in cell.axis_names else SIZE for axis in axes or [SIZE]]
            raise InputError(
                f"a loss is one number for each row, but {cell.shown(cell.output)} has the axes [{', '.join(names)}]. "
                f"Reduce it, as in sum(..., {names[0]}) or mean(..., {names[0]}).",
                "formula" if hasattr(self, "formula") else "op",
            )
        if self.has_target and binding.level != inputs[-1].level:
            raise InputError(f"its input {inputs[0]} and its target {inputs[-1]} have different rows.", "target")
        if self.has_target and self._predictor and not self.makes_predictions(inputs):
            problem = f"its prediction {cell.shown(PREDICTION)} must be as wide as its target {inputs[-1]}."
            raise InputError(problem, "input")
        return binding.shape(cell.output)

    def _check_target(self, inputs: Sequence[Shape]) -> None:
        scores, target = inputs[0], inputs[-1]
        if scores.level != target.level and scores.level != target.level.parent:
            hint = " Put a pool before it." if scores.level.parent == target.level else ""
            raise InputError(f"its input {scores} and its target {target} have different rows.{hint}", "target")
        if any(shape.dims[1:] not in ((), target.dims[1:]) for shape in inputs):
            problem = f"it reads an image, so its target {target} must have the same height and width."
            raise InputError(f"{problem} Or put a flatten before it.", "target")
        declared = self.definition().settings.get("predicts")
        if declared == "classes" and target.classes is None:
            raise InputError(f"its target {target} must hold classes. For numbers, use the op mse.", "target")
        if declared in ("numbers", "flags") and target.classes and (declared, self._widths(inputs)[-1]) != ("flags", 1):
            one = " Two classes also work here, from one score." if declared == "flags" else ""
            raise InputError(f"its target {target} holds classes: use cross_entropy.{one}", "target")

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        if not self.has_target:
            return super().reference(inputs, weights, context)
        target = inputs[-1]
        return self._interpreted(inputs, weights, context, labelled(target).ravel())

    def _labelled_rows(self, plan: NodePlan, inputs: Sequence[Value]) -> dict[str, Array]:
        if not self.has_target:
            return {}
        target = inputs[-1]
        flags = plan.matrix(target.rows.capacity, 1)
        plan.call_by_row(flag_classes if plan.shapes[-1].classes else flag_numbers, target.rows, flags, target.data)
        if not plan.shapes[-1].classes:
            plan.clear_padding(plan.level(plan.shape.level), flags)
        return {OWN: flags}

    # Predictions.

    @cached_property
    def _predictor(self) -> Equations | None:
        if (definition := self.definition().predictor) is None:
            return None
        shared = [name for name in ("size", "axes", *definition.options) if hasattr(self, name)]
        predictor = op_class(definition)(**{name: getattr(self, name) for name in shared})
        assert isinstance(predictor, Equations)
        return predictor

    def prediction_inputs(self, count: int) -> Sequence[int]:
        """Return the places of the inputs that its prediction reads."""
        read = self._predictor.definition().cell.inputs if self._predictor else ()
        return [self.definition(count).cell.inputs.index(name) for name in read] or [0]

    def named_outputs(self) -> Mapping[str, Op]:
        return {PREDICTED: self._predictor} if self._predictor else {}

    @property
    def has_own_prediction(self) -> bool:  # type: ignore[override]
        cell = self._predictor.definition().cell if self._predictor else None
        return cell is not None and len(cell.inputs) > 1

    def _predicted_shape(self, inputs: Sequence[Shape]) -> Shape:
        read = [inputs[index] for index in self.prediction_inputs(len(inputs))]
        return self._predictor.infer(read) if self._predictor else read[0]

    def makes_predictions(self, inputs: Sequence[Shape]) -> bool:
        if not self.has_target or len(inputs[-1].dims) > 1:
            return False
        predicted = self._predicted_shape(inputs)
        return predicted.level == inputs[-1].level and predicted.dims in (
            (self._widths(inputs)[-1],),
            (inputs[-1].classes,),
        )

    def predicts(self, inputs: Sequence[Shape]) -> PredictionKind:
        is_flags = self.definition().settings.get("predicts") == "flags"
        return "classes" if inputs[-1].classes else "flags" if is_flags else "numbers"

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        kind = self.predicts(context.shapes)
        values = scores
        if kind == "classes" and self.independent_classes:
            values = np.exp(log_softmax(scores))
        elif self._predictor and not self.has_own_prediction:
            rows = Context([Shape(EXAMPLE, scores.shape[1:])], {EXAMPLE.name: Layout.flat(len(scores))})
            values = self._predictor.reference([scores], weights, rows).astype(np.float32)
        if kind == "numbers":
            return values, None
        if kind == "flags":
            return (values > 0.5).astype(np.float32), values
        values = np.hstack([1 - values, values]) if values.shape[1] < (context.shapes[-1].classes or 0) else values
        return values.argmax(1), values

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        kind = self.predicts(node.shapes)
        values = scores
        if kind == "classes" and self.independent_classes:
            values = scores("Softmax")
        elif self._predictor and not self.has_own_prediction:
            values = self._predictor.onnx(replace(node, shapes=node.shapes[:1]), [scores], weights)
        if kind == "numbers":
            return values, None
        if kind == "flags":
            return (values > 0.5)("Cast", to=FLOAT), values
        if self._predicted_shape(node.shapes).width < (node.shapes[-1].classes or 0):
            return (values > 0.5)("Cast", to=INT64)("Squeeze", [-1]), (1.0 - values).joined(values)
        return values("ArgMax", axis=-1, keepdims=0), values


@functools.cache
def op_class(definition: OpDefinition) -> type[Op]:
    """Return the dataclass of a defined op. Unlike an op in Python, it is in no registry: it comes with its model."""
    base = EquationLoss if definition.is_loss else EquationLayer
    cell = definition.cell
    fields: list[tuple[str, Any, Any]] = []
    if cell.axes:
        doc = f"Widths in place of its own: {', '.join(f'`{name}: {width}`' for name, width in cell.axes)}."
        fields.append(("axes", dict[str, int | str] | None, option(doc, default=None)))
    if not definition.is_loss and len(cell.equations) > 1 and not definition.folds:
        fields.append(("output", str | None, option("The equation to give, in place of its output.", default=None)))
    for name in definition.settings.get("options", {}):
        if name in NODE_KEYS or name.startswith("_") or name in ("name", "defined") or hasattr(base, name):
            raise InputError(
                f"op {definition.name!r}: the name {name!r} is reserved. Choose another.", f"options.{name}"
            )
        declared = definition.options[name]
        fields.append((name, float | str, option(declared.doc, default=declared.value)))
    count = len(cell.inputs)
    namespace = {
        "name": definition.name,
        "defined": definition,
        "arity": (count, MAX_INPUTS if definition.folds else count),
    }
    cls = make_dataclass("DefinedOp", fields, bases=(base,), namespace=namespace, frozen=True, kw_only=True)
    cls.__module__ = __name__
    cls.__doc__ = str(definition.settings.get("doc", ""))
    return cls


def flag_classes(work: Work, flags: Array, ids: Array) -> None:
    """flags: [rows, 1]; ids: [rows]."""
    for row in share(work):
        flags[row, 0] = 1.0 if ids[row] >= 0 else 0.0


def flag_numbers(work: Work, flags: Array, target: Array) -> None:
    """flags: [rows, 1], with 0 for each row of the target that has a NaN."""
    for row in share(work):
        gaps = splat(0.0)
        for column in columns(target):
            gaps += if_equal(load(target, row, column), load(target, row, column), 0.0, 1.0)
        flags[row, 0] = 0.0 if total(gaps) else 1.0

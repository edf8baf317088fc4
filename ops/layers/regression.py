"""Losses that compare each score with a number."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels.maths import sigmoid, softplus
from ops.layers.base import Arrays, Context, Loss, Named, aligned_scores, at_least, labelled, option
from ops.onnx.builder import FLOAT, INT64, Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.cache import Kernel
from ops.runtime.lanes import Work, columns, keep, load, put, share, splat, store, total


@dataclass(frozen=True, kw_only=True)
class Pointwise(Loss):
    """A row's loss is the mean over its scores. A row whose target has a NaN is unlabelled."""

    takes_two_classes: ClassVar[bool] = False

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        scores, target = aligned_scores(inputs), inputs[1]
        if target.classes is not None:
            if not self.takes_two_classes or (target.classes, scores.width) != (2, 1):
                one = " Two classes also work here, from one score." if self.takes_two_classes else ""
                raise InputError(f"its target {target} holds classes: use cross_entropy.{one}", "target")
        elif scores.dims != target.dims:
            raise InputError(f"its input {scores} and its target {target} must have the same size.", "input")
        return Shape(scores.level, (1,))

    def loss(self, scores: Array, target: Array) -> Array:
        raise NotImplementedError

    def kernel(self) -> tuple[Kernel, float]:
        """One with the arguments of `compare`, and the last of those."""
        raise NotImplementedError

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        return scores, None

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        scores, target = inputs
        losses = self.loss(scores, target.reshape(scores.shape))
        return np.where(labelled(target), losses.mean(1), 0.0)[:, None]

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        (x, target), out = inputs, plan.output()
        numbers = target.data
        if plan.shapes[1].classes is not None:
            numbers = plan.matrix(x.rows.capacity, 1)
            plan.call(ids_as_numbers, x.rows, numbers, target.data)
        slopes, target_slopes = (plan.matrix(x.rows.capacity, x.width) for _ in range(2))
        kernel, setting = self.kernel()
        plan.call(kernel, x.rows, out.data, slopes, target_slopes, x.data, numbers, setting)

        def backward(d_out: Array) -> None:
            for value, slope in ((x, slopes), (target, target_slopes)):
                if value.requires_grad:
                    plan.call(scale_rows, x.rows, *plan.gradient_to_put(value), slope, d_out)

        plan.on_backward(out, backward)
        return out

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        return scores, None


@dataclass(frozen=True, kw_only=True)
class SquaredLoss(Pointwise, name="mse"):
    """The mean squared difference from a target of numbers. Rows with no target add nothing."""

    def loss(self, scores: Array, target: Array) -> Array:
        return (scores - target) ** 2

    def kernel(self) -> tuple[Kernel, float]:
        return compare, -1.0


@dataclass(frozen=True, kw_only=True)
class BinaryCrossEntropy(Pointwise, name="binary_cross_entropy"):
    """Sigmoid and cross-entropy, for targets from 0 to 1, or for two classes from one score."""

    takes_two_classes = True
    plain_target = True

    positive_weight: float = option("The weight of the positive class.", default=1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        at_least(self, 0, "positive_weight")

    def predicts(self, inputs: Sequence[Shape]) -> Literal["classes", "flags", "numbers"]:
        return "flags" if inputs[-1].classes is None else "classes"

    def target_range(self) -> tuple[float, float]:
        return 0.0, 1.0

    def kernel(self) -> tuple[Kernel, float]:
        return compare, float(self.positive_weight)

    def loss(self, scores: Array, target: Array) -> Array:
        return self.positive_weight * target * np.logaddexp(0, -scores) + (1 - target) * np.logaddexp(0, scores)

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        chances = np.exp(-np.logaddexp(0, -scores))
        if context.shapes[1].classes is None:
            return (scores > 0).astype(np.float32), chances
        return (scores[:, 0] > 0).astype(np.int64), np.hstack([1 - chances, chances])

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        chances = scores("Sigmoid")
        if node.shapes[1].classes is None:
            return (scores > 0.0)("Cast", to=FLOAT), chances
        return (scores > 0.0)("Cast", to=INT64)("Squeeze", [-1]), (1.0 - chances).joined(chances)


def ids_as_numbers(work: Work, out: Array, ids: Array) -> None:
    """out: [rows, 1]; ids: [rows]."""
    for row in share(work):
        out[row, 0] = ids[row] if ids[row] >= 0 else math.nan


def compare(
    work: Work, out: Array, slopes: Array, target_slopes: Array, x: Array, target: Array, positive: float
) -> None:
    """Each row's loss, with its derivatives by the scores and by the target. out: [rows, 1]; the rest: [rows, width].

    `positive` weighs the positive class of the binary cross-entropy, and is negative for the squared error.
    """
    width = x.shape[1]
    for row in share(work):
        present, summed = width, splat(0.0)
        for column in range(width):
            present = 0 if math.isnan(target[row, column]) else present
        for column in columns(x):
            s, t = load(x, row, column), load(target, row, column)
            if positive < 0:
                loss, slope, target_slope = (s - t) * (s - t), (s - t) * 2.0, (t - s) * 2.0
            else:
                if_one, if_zero = softplus(-s) * positive, softplus(s)
                loss, target_slope = t * if_one + (1.0 - t) * if_zero, if_one - if_zero
                slope = (1.0 - t) * sigmoid(s) - t * sigmoid(-s) * positive
            summed += keep(loss, present - column, 0.0)
            store(slopes, row, column, keep(slope / width, present - column, 0.0))
            store(target_slopes, row, column, keep(target_slope / width, present - column, 0.0))
        out[row, 0] = total(summed) / width


def scale_rows(work: Work, out: Array, add: int, x: Array, scales: Array) -> None:
    """out, x: [rows, width]; scales: [rows, 1]."""
    for row in share(work):
        for column in columns(x):
            put(out, row, column, load(x, row, column) * scales[row, 0], add)

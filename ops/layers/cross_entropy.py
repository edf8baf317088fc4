"""Softmax and cross-entropy, fused."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Loss, Named, Parameter, class_scores, log_softmax, option, option_by_class
from ops.layers.softmax import exponentiate
from ops.onnx.builder import INT64, Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Init
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, keep, load, put, share, splat, total

THRESHOLD = "threshold"


@dataclass(frozen=True, kw_only=True)
class CrossEntropy(Loss, name="cross_entropy"):
    """The negative log of the softmax probability of the target class. Rows with no label add nothing."""

    independent_classes = True

    class_weights: list[float] | None = option_by_class("A weight for each class, in the vocabulary's order.")
    label_smoothing: float = option("The share of the target that is spread evenly over all classes.", default=0.0)
    tune_threshold: bool = option(
        "For two classes: predict the second where its probability is above `threshold`, a weight that each "
        "validation chooses for `trainer.monitor`.",
        default=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.label_smoothing < 1:
            raise InputError("label_smoothing must be at least 0 and less than 1.", "label_smoothing")

    def is_likelihood(self) -> bool:
        return self.class_weights is None and not self.label_smoothing

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        scores = class_scores(inputs)
        given = self.class_weights
        if given is not None and (len(given) != scores.width or not all(0 <= each < 1e30 for each in given)):
            raise InputError(f"class_weights needs {scores.width} numbers, each 0 or more.", "class_weights")
        if given is not None and not any(given):
            raise InputError("class_weights are all 0, which leaves nothing to learn.", "class_weights")
        return Shape(scores.level, (1,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        if not (self.tune_threshold and inputs[-1].classes == 2):
            return {}
        return {THRESHOLD: Parameter((1,), Init("constant", value=0.5), "statistic")}

    def row_counts(self, target: Array) -> Array:
        if self.class_weights is None:
            return super().row_counts(target)
        return np.where(target >= 0, np.take(self.class_weights, target, mode="clip"), 0.0)

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        scores, target = inputs
        chosen = target[:, None] == np.arange(scores.shape[1])
        smoothed = chosen * (1 - self.label_smoothing) + (target[:, None] >= 0) * self.label_smoothing / scores.shape[1]
        losses = -np.where(smoothed > 0, smoothed * log_softmax(scores), 0.0) * (self.class_weights or 1.0)
        return losses.sum(1, keepdims=True)

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        probabilities = np.exp(log_softmax(scores))
        if THRESHOLD in weights:
            return (probabilities[:, 1] > weights[THRESHOLD]).astype(np.int64), probabilities
        return scores.argmax(1), probabilities

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, target = inputs
        out = plan.output()
        class_weights = np.array(self.class_weights or np.ones(x.width), np.float32)
        spread = plan.matrix(1, x.width)
        spread[...] = class_weights * (self.label_smoothing / x.width)
        smoothing = (class_weights * np.float32(1 - self.label_smoothing), spread, float(spread.sum()))
        saved = (target.data, *smoothing, plan.matrix(x.rows.capacity, x.width), plan.matrix(x.rows.capacity, 1))
        plan.call_by_row(cross_entropy, x.rows, out.data, x.data, *saved, cost=100 + x.width)
        plan.on_backward(
            out, lambda d: plan.call_by_row(cross_entropy_backward, x.rows, *plan.gradient_to_put(x), d, *saved)
        )
        return out

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        probabilities = scores("Softmax")
        if THRESHOLD in weights:
            is_second = probabilities("Gather", 1, axis=-1) > float(weights[THRESHOLD][0])
            return is_second("Cast", to=INT64), probabilities
        return scores("ArgMax", axis=-1, keepdims=0), probabilities


# A row's loss weighs its target's class by `own[C]`, and every class by `spread[1, C]`, whose sum is `spread_sum`.
# `powers[R, C]` are the exponentials of the scores, and `sums[R, 1]` their sums.


def cross_entropy(
    work: Work,
    out: Array,
    x: Array,
    target: Array,
    own: Array,
    spread: Array,
    spread_sum: float,
    powers: Array,
    sums: Array,
) -> None:
    for row in share(work):
        label, out[row, 0] = target[row], 0.0
        if label >= 0:
            peak, sums[row, 0] = exponentiate(powers, x, row)
            out[row, 0] = (math.log(sums[row, 0]) + (peak - x[row, label])) * own[label]
            if spread_sum:
                below = splat(0.0)
                for column in columns(x):
                    below += (peak - load(x, row, column)) * load(spread, 0, column)
                out[row, 0] += total(below) + math.log(sums[row, 0]) * spread_sum


def cross_entropy_backward(
    work: Work, d_x: Array, add: int, d_out: Array,
    target: Array, own: Array, spread: Array, spread_sum: float, powers: Array, sums: Array,
) -> None:  # fmt: skip
    for row in share(work):
        label = target[row]
        scale = d_out[row, 0] * own[max(label, 0)]
        whole = np.float32(scale + d_out[row, 0] * spread_sum)
        for column in columns(d_x):
            change = load(powers, row, column) * (whole / sums[row, 0])
            if spread_sum:
                change -= load(spread, 0, column) * d_out[row, 0]
            put(d_x, row, column, keep(change, d_x.shape[1] - column if label >= 0 else 0, 0.0), add)
        if label >= 0:
            d_x[row, label] -= scale

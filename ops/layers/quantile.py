"""The pinball loss, which makes each score a quantile of the target."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Loss, Named, aligned_scores, labelled, option
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, load, put, share


@dataclass(frozen=True, kw_only=True)
class Quantile(Loss, name="quantile"):
    """The mean pinball loss of one score for each quantile. It predicts the median, and the others give intervals."""

    quantiles: list[float] = option("In rising order, with 0.5 among them.", default_factory=lambda: [0.1, 0.5, 0.9])

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0.5 not in self.quantiles or not (np.diff([0, *self.quantiles, 1]) > 0).all():
            raise InputError("quantiles must rise from above 0 to below 1, and include 0.5.", "quantiles")

    def quantile_levels(self) -> Sequence[float]:
        return self.quantiles

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        scores = aligned_scores(inputs)
        count = len(self.quantiles)
        if inputs[1].dims != (1,):
            raise InputError(f"its target {inputs[1]} must be one number for each row.", "target")
        if scores.width != count:
            hint = f"Give the node that sets their number `size: {count}`."
            raise InputError(f"it reads {scores.width} score(s) for {count} quantiles. {hint}", "input")
        return Shape(scores.level, (1,))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        under = inputs[1] - inputs[0]
        levels = np.array(self.quantiles)
        return np.where(labelled(inputs[1]), np.maximum(levels * under, (levels - 1) * under).mean(1), 0.0)[:, None]

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        return np.sort(scores)[:, [self.quantiles.index(0.5)]], None  # sorted, as quantiles may cross

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, target = inputs
        out = plan.output()
        slopes, target_slopes = (plan.matrix(x.rows.capacity, value.width) for value in inputs)
        plan.call(pinball, x.rows, out.data, slopes, target_slopes, x.data, target.data, np.array(self.quantiles))

        def backward(d_out: Array) -> None:
            for value, slope in ((x, slopes), (target, target_slopes)):
                if value.requires_grad:
                    plan.call(scale_rows, x.rows, *plan.gradient_to_put(value), slope, d_out)

        plan.on_backward(out, backward)
        return out

    def onnx_predict(self, node: OnnxNode, scores: Tensor, weights: Named) -> tuple[Tensor, Tensor | None]:
        median = self.quantiles.index(0.5)
        return node.builder.sorted(scores, len(self.quantiles)).part(median, median + 1), None


def pinball(
    work: Work, out: Array, slopes: Array, target_slopes: Array, x: Array, target: Array, levels: Array
) -> None:
    """x, slopes: [rows, levels]; out, target, target_slopes: [rows, 1]."""
    for row in share(work):
        loss = pull = 0.0
        for column in range(len(levels)):
            under, slope = 0.0, 0.0
            if not math.isnan(target[row, 0]):
                under = target[row, 0] - x[row, column]
                slope = (levels[column] - (under < 0)) / len(levels)
            loss, pull, slopes[row, column] = loss + slope * under, pull + slope, -slope
        out[row, 0], target_slopes[row, 0] = loss, pull


def scale_rows(work: Work, out: Array, add: int, x: Array, scales: Array) -> None:
    """out, x: [rows, width]; scales: [rows, 1]."""
    for row in share(work):
        for column in columns(x):
            put(out, row, column, load(x, row, column) * scales[row, 0], add)

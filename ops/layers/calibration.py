"""Scores weighed by numbers that are fitted on validation rows, and not by training."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels.random import mix
from ops.layers.base import Arrays, Context, Named, Op, Parameter, vectors
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Init
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, load, put, share, splat

SCALES = "scales"


@dataclass(frozen=True, kw_only=True)
class Calibration(Op, name="calibration"):
    """The sum of its inputs times `scales`, which each validation fits to the loss that reads this node.

    With one input, that is temperature scaling (Guo et al. 2017). Several inputs are the scores of rival models. In
    training each row takes one of them by chance, unscaled, so that each learns to predict alone.
    """

    arity = (1, 8)
    mixes_examples = True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if any(vectors(shape) != inputs[0] for shape in inputs):
            raise InputError(f"its inputs {', '.join(map(str, inputs))} must have the same rows and size.", "input")
        return inputs[0]

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        return {SCALES: Parameter((len(inputs),), Init("constant", value=1 / len(inputs)), "statistic")}

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        """As in evaluation."""
        return sum((scale * x for scale, x in zip(weights[SCALES], inputs, strict=True)), 0 * inputs[0])

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        if plan.training and len(inputs) == 1:
            return inputs[0]
        out = plan.output()
        draw = (plan.whole.feed.random, zlib.crc32(plan.path.encode()), plan.level(plan.shape.level).first)
        known = (weights[SCALES].data, plan.training, *draw)
        for index, x in enumerate(inputs):
            plan.call_by_row(weigh, out.rows, out.data, index > 0, x.data, index, *known)

        def backward(d_out: Array) -> None:
            for index, x in enumerate(inputs):
                if x.requires_grad:
                    plan.call_by_row(weigh, out.rows, *plan.gradient_to_put(x), d_out, index, *known)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        terms = [x * float(scale) for scale, x in zip(weights[SCALES], inputs, strict=True)]
        return terms[0]("Sum", *terms[1:])


# `x` and `out` are [R, N], and `scales` [1, inputs]. `random` holds the seed and the step, and `node` stands for the
# path. `first[0]` rows belong to earlier ranks.


def weigh(
    work: Work, out: Array, add: int, x: Array, index: int,
    scales: Array, training: int, random: Array, node: int, first: Array,
) -> None:  # fmt: skip
    key = mix(mix(mix(node, random[0]), random[1]), node)
    for row in share(work):
        scale = scales[0, index]
        if training:
            chosen = (mix(mix(key, first[0] + row), node) >> 16 & 0xFFFFFF) % scales.shape[1]
            scale = 1.0 if chosen == index else 0.0
        for column in columns(x):
            put(out, row, column, load(x, row, column) * splat(scale), add)

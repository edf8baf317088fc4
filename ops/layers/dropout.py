"""Dropout, with a mask that is a pure function of the seed, the step, the node and the row of the whole batch."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.scalars import first_value, value_at
from ops.kernels.random import mix
from ops.layers.base import Arrays, Context, Named, Op, option
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.node_plan import NodePlan
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work, columns, if_less, load, put, share, uniform


@dataclass(frozen=True, kw_only=True)
class Dropout(Op, name="dropout"):
    """In training, zeroes each feature by chance and scales up the rest. In evaluation it does nothing."""

    mixes_examples = True
    rate: float | str = option(
        "The chance that a feature is zeroed: a number, or an expression of `step`, `epoch` and `progress`.",
        default=0.5,
    )

    def __post_init__(self) -> None:
        _checked(first_value(self.rate, "rate"))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        """Return the input, as in evaluation."""
        return inputs[0]

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        if not (plan.training and self.rate):
            return x
        out = plan.output()
        rate = np.array([first_value(self.rate, "rate")], np.float64)
        if isinstance(self.rate, str):
            plan.whole.feed.schedules.append(lambda clock: rate.fill(_checked(value_at(self.rate, clock))))
        mask = (plan.whole.feed.random, zlib.crc32(plan.path.encode()), rate)
        place = (plan.level(plan.shape.level).first, plan.shape.pixels)
        plan.call_by_row(drop, x.rows, out.data, x.data, *mask, *place, False)

        def backward(d_out: Array) -> None:
            d_x, add = plan.gradient_to_put(x)
            plan.call_by_row(drop, x.rows, d_x, d_out, *mask, *place, add)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        return inputs[0]


def _checked(rate: float) -> float:
    if not 0 <= rate < 1:
        raise InputError(f"rate must be at least 0 and less than 1, not {rate}.", "rate")
    return rate


# `x` and `out` are [R, N]. `random` holds the seed and the step, and `node` stands for the path.
# `first[0] * pixels` rows belong to earlier ranks.


def drop(
    work: Work, out: Array, x: Array, random: Array, node: int, rates: Array, first: Array, pixels: int, add: int
) -> None:
    key = mix(mix(mix(node, random[0]), random[1]), node)
    rate = rates[0]
    scale = 1 / (1 - rate)
    before = first[0] * pixels
    for row in share(work):
        for column in columns(x):
            chance = uniform(key, (before + row) * x.shape[1] + column)
            put(out, row, column, if_less(chance, rate, 0.0, load(x, row, column) * scale), add)

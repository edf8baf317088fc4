"""Batch normalisation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels.maths import INFINITY, SMALLEST_EPS
from ops.layers.base import Arrays, Context, Named, Op, Parameter, option
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.calls import CollectiveCall
from ops.plan.initialisers import ONE, ZERO
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import (
    Vector,
    Work,
    add_to,
    column_share,
    columns,
    if_less,
    inline,
    load,
    put,
    share,
    splat,
    sqrt,
    store,
)


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Op, name="batch_norm"):
    """Normalises each feature or channel over the batch's real rows; in evaluation, by running statistics."""

    mixes_examples = True
    normalises_batch = True
    momentum: float = option("The share of each batch in the running statistics.", default=0.1)
    eps: float = option("Added to the variance.", default=1e-5)

    def __post_init__(self) -> None:
        if not 0 <= self.momentum <= 1:
            raise InputError("momentum must be from 0 to 1.", "momentum")
        if not self.eps >= SMALLEST_EPS:
            raise InputError(f"eps must be at least {SMALLEST_EPS}.", "eps")

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        shape = (inputs[0].width,)
        return {
            "weight": Parameter(shape, ONE),
            "bias": Parameter(shape, ZERO),
            "running_mean": Parameter(shape, ZERO, "statistic"),
            "running_var": Parameter(shape, ONE, "statistic"),
        }

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        x = np.moveaxis(inputs[0], 1, -1)
        mean = weights["running_mean"]
        variance = weights["running_var"]
        if context.training:
            real = x[context.layout.real].reshape(-1, x.shape[-1])
            mean, variance = real.mean(0), real.var(0)
        return np.moveaxis((x - mean) / np.sqrt(variance + self.eps) * weights["weight"] + weights["bias"], -1, 1)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        out = plan.output()
        gain = weights["weight"]
        bias = weights["bias"]
        level = plan.level(plan.shapes[0].level)
        padding = level.padding_span
        divisor = plan.integers(1)  # the real rows of the whole batch
        moments = plan.matrix(2, x.width)  # the mean, and the inverse of the deviation
        running = (weights["running_mean"].data, weights["running_var"].data, self.momentum * plan.trains * 1.0)
        whole = _WholeBatch(plan, divisor) if plan.training and plan.whole.ranks.count > 1 else None
        if whole:
            plan.call(find_spread, x.rows, moments, x.data, level.padding, padding, cost=x.width // 2)
            plan.add(CollectiveCall(partial(whole.join_moments, moments, *running, self.eps)))
        else:
            arguments = (moments, divisor, x.data, level.padding, padding, *running)
            plan.call(find_moments, x.rows, *arguments, float(self.eps), plan.training, cost=x.width // 2)
        plan.call(batch_norm, x.rows, out.data, x.data, moments, gain.data, bias.data)

        def backward(d_out: Array) -> None:
            sums = plan.matrix(2, x.width)
            plan.call(sum_gradients, x.rows, sums, gain.grad, bias.grad, plan.trains, d_out, x.data, moments)
            if x.requires_grad:
                if whole:
                    plan.add(CollectiveCall(partial(whole.join_sums, sums)))
                known = (d_out, x.data, moments, sums, gain.data, divisor, plan.training)
                plan.call(batch_norm_backward, x.rows, *plan.gradient_to_put(x), *known)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        own = {name: values.reshape(-1, *[1] * (len(node.shape.dims) - 1)) for name, values in weights.items()}
        return (inputs[0] - own["running_mean"]) * (own["weight"] / np.sqrt(own["running_var"] + self.eps)) + own[
            "bias"
        ]


@dataclass(frozen=True)
class _WholeBatch:
    """Turns the sums over this rank's rows into those over every rank's."""

    plan: NodePlan
    divisor: Array

    def join_moments(
        self, moments: Array, running_mean: Array, running_var: Array, momentum: float, eps: float
    ) -> None:
        """`moments` come as `find_spread` leaves them. In float64, squares about zero lose nothing that matters."""
        sums = np.zeros((3, moments.shape[1]))
        with np.errstate(all="ignore"):
            if own := self._own_rows():
                mean, spread = moments.astype(np.float64)
                sums[0] = own
                sums[1] = own * mean
                sums[2] = spread + own * mean**2
            self.plan.whole.ranks.add_up(sums)
            self.divisor[0] = count = int(sums[0, 0])
            mean = sums[1] / max(count, 1)
            spread = np.maximum(sums[2] - count * mean**2, 0)
            moments[0] = mean
            moments[1] = (spread / max(count, 1) + eps) ** -0.5
            for running, new in ((running_mean, mean), (running_var, spread / (count - 1))) if count > 1 else ():
                running += np.where(spread < INFINITY, (new - running) * momentum, 0)

    def join_sums(self, sums: Array) -> None:
        joined = sums.astype(np.float64) if self._own_rows() else np.zeros(sums.shape)
        self.plan.whole.ranks.add_up(joined)
        sums[...] = joined

    def _own_rows(self) -> int:
        shape = self.plan.shape
        return self.plan.whole.feed.layouts[shape.level.name].count * shape.pixels


# `x`, `out`, `d_x` and `d_out` are [R, N], with a row for each pixel. `moments` and `sums` are [2, N], the weights and
# running statistics [1, N], and `padding` lists `padding_count[1]` rows.


@inline
def mean_and_spread(x: Array, rows: int, column: int, padding: Array, padded: int) -> tuple[Vector, Vector]:
    """Return the mean, and the sum of the squares about it."""
    mean, spread, skipped = splat(0.0), splat(0.0), 0
    for row in range(rows):  # padding is zero, so it adds nothing here
        mean += load(x, row, column)
    mean /= max(rows - padded, 1)
    for row in range(rows):
        if skipped < padded and padding[skipped] == row:
            skipped += 1
        else:
            spread += (load(x, row, column) - mean) * (load(x, row, column) - mean)
    return mean, spread


def find_spread(work: Work, moments: Array, x: Array, padding: Array, padding_count: Array) -> None:
    for column in column_share(work, x):
        mean, spread = mean_and_spread(x, work.stop, column, padding, padding_count[1])
        store(moments, 0, column, mean)
        store(moments, 1, column, spread)


def find_moments(
    work: Work, moments: Array, divisor: Array, x: Array, padding: Array, padding_count: Array,
    running_mean: Array, running_var: Array, momentum: float, eps: float, training: int,
) -> None:  # fmt: skip
    count = divisor[0] = work.stop - padding_count[1]
    for column in column_share(work, x):
        mean, variance = load(running_mean, 0, column), load(running_var, 0, column)
        if training and count:
            old_mean, old_variance = mean, variance
            mean, variance = mean_and_spread(x, work.stop, column, padding, padding_count[1])
            pace = momentum if count > 1 else 0.0  # an epoch's last batch may be one row, which has no variance
            new_mean = old_mean + (mean - old_mean) * pace
            new_variance = old_variance + (variance / max(count - 1, 1) - old_variance) * pace
            # A batch that is not finite must not spoil the weights that are saved.
            store(running_mean, 0, column, if_less(variance, INFINITY, new_mean, old_mean))
            store(running_var, 0, column, if_less(variance, INFINITY, new_variance, old_variance))
            variance /= count
        store(moments, 0, column, mean)
        store(moments, 1, column, 1.0 / sqrt(variance + eps))


@inline
def normalised(x: Array, moments: Array, row: int, column: int) -> Vector:
    return (load(x, row, column) - load(moments, 0, column)) * load(moments, 1, column)


def batch_norm(work: Work, out: Array, x: Array, moments: Array, gain: Array, bias: Array) -> None:
    for row in share(work):
        for column in columns(x):
            store(out, row, column, normalised(x, moments, row, column) * load(gain, 0, column) + load(bias, 0, column))


def sum_gradients(
    work: Work, sums: Array, d_gain: Array, d_bias: Array, trains: int, d_out: Array, x: Array, moments: Array
) -> None:
    for column in column_share(work, x):
        plain, weighted = splat(0.0), splat(0.0)
        for row in range(work.stop):
            plain += load(d_out, row, column)
            weighted += load(d_out, row, column) * normalised(x, moments, row, column)
        store(sums, 0, column, plain)
        store(sums, 1, column, weighted)
        if trains:
            add_to(d_bias, 0, column, plain)
            add_to(d_gain, 0, column, weighted)


def batch_norm_backward(
    work: Work, d_x: Array, add: int, d_out: Array, x: Array, moments: Array, sums: Array, gain: Array,
    divisor: Array, training: int,
) -> None:  # fmt: skip
    each = training / max(divisor[0], 1)
    for row in share(work):
        for column in columns(x):
            shared = load(sums, 0, column) + normalised(x, moments, row, column) * load(sums, 1, column)
            change = (load(d_out, row, column) - shared * each) * load(gain, 0, column) * load(moments, 1, column)
            put(d_x, row, column, change, add)

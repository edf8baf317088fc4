"""Convolution along sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Arrays, Context, Named, Parameter, at_least, option, sequences
from ops.layers.dense import Affine
from ops.layers.formula import build_activation, onnx_activation
from ops.layers.patches import empty_patches, gather_patches, patch_cost
from ops.onnx.builder import Tensor
from ops.onnx.node import OnnxNode
from ops.plan.history import History
from ops.plan.initialisers import by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Vector, Work, add_to, columns, inline, keep, load, put, share, splat, store

OUTSIDE, IN_RING = -1, -2  # a tap's origin is a row of the input, or nothing, or `IN_RING - row` of the history


@dataclass(frozen=True, kw_only=True)
class Conv1d(Affine, name="conv1d"):
    """A convolution along each sequence that keeps its length. Beyond a sequence's ends there are zeros."""

    kernel: int = option("The width of the window.", default=3)
    causal: bool = option("End the window at the current row, rather than centre it.", default=False)
    depthwise: bool = option("Each channel reads only itself, so `size` is the input's.", default=False)

    def __post_init__(self) -> None:
        at_least(self, 1, "size", "kernel")

    @property
    def reach_back(self) -> int:
        return self.kernel - 1 if self.causal else (self.kernel - 1) // 2

    def window(self) -> tuple[int, ...]:
        return (self.kernel,)

    def looks_ahead(self) -> bool:
        return self.kernel > 1 and not self.causal

    def carries(self) -> Literal["nothing", "fixed"]:
        return "fixed" if self.kernel > 1 and self.causal else "nothing"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if self.depthwise and self.size != sequences(inputs[0]).width:
            raise InputError(f"a depthwise convolution keeps its channels, so set size: {inputs[0].width}.", "size")
        return Shape(sequences(inputs[0]).level, (self.size,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        own = {"weight": Parameter((self.size, 1, self.kernel), by_fan_in(self.kernel))} if self.depthwise else {}
        return super().parameters(inputs) | own

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        products = np.zeros((len(inputs[0]), self.size))
        for run in context.layout.runs():
            x = np.pad(inputs[0][run], [(self.reach_back, self.kernel - 1 - self.reach_back), (0, 0)])
            for tap in range(self.kernel):
                rows, weight = x[tap : tap + run.stop - run.start], weights["weight"][:, :, tap].T
                products[run] += rows * weight if self.depthwise else rows @ weight
        return self.finish(products, weights)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, level = inputs[0], plan.level(plan.shapes[0].level)
        origins = plan.integers(x.rows.capacity, self.kernel)
        runs = (level.runs.span, level.starts, level.lengths)
        plan.call(find_windows, x.rows, origins, *runs, self.reach_back, cost=self.kernel)
        history = History(plan, level, self.reach_back) if self.carries() == "fixed" else None
        ring = history.of("rows", x) if history else x.data
        if history:
            plan.call(find_earlier, level.runs, origins, history.seen, level.carry_in, *runs[1:], cost=0)
        if self.depthwise:
            out = build_activation(plan, self.activation, self._build_depthwise(plan, x, ring, origins, weights))
        else:
            patches = self._build_patches(plan, x, origins)
            if history:
                plan.call(fill_earlier, level.runs, patches.data, ring, origins, *runs[1:], cost=x.width)
            out = super().build(plan, [patches], weights)
        if history:
            history.advance()
        return out

    def _build_patches(self, plan: NodePlan, x: Value, origins: Array) -> Value:
        patches, cost = empty_patches(plan, x, x.rows, self.kernel), patch_cost(x, self.kernel)
        plan.call(gather_patches, x.rows, patches.data, x.data, origins, 1, 0, cost=cost)

        def backward(d_patches: Array) -> None:
            plan.call(sum_patches, x.rows, *plan.gradient_to_put(x), d_patches, origins, self.reach_back, cost=cost)

        plan.on_backward(patches, backward)
        return patches

    def _build_depthwise(
        self, plan: NodePlan, x: Value, ring: Array, origins: Array, weights: Mapping[str, Weight]
    ) -> Value:
        out, weight, cost = plan.output(), weights["weight"], self.kernel * x.width // 2
        bias = weights["bias"].data if self.bias else plan.matrix(1, x.width)
        plan.call(weigh_taps, x.rows, out.data, x.data, ring, origins, weight.data, bias, cost=cost)

        def backward(d_out: Array) -> None:
            if x.requires_grad:
                known = (d_out, origins, weight.data, self.reach_back)
                plan.call(weigh_taps_backward, x.rows, *plan.gradient_to_put(x), *known, cost=cost)
            if plan.trains:
                sums, bias_sums = plan.thread_sums(weight), plan.matrix(plan.threads, x.width)
                plan.call(sum_tap_gradients, x.rows, sums, bias_sums, d_out, x.data, ring, origins, cost=cost)
                plan.collect(weight, sums)
                if self.bias:
                    plan.collect(weights["bias"], bias_sums)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        rows, width = node.rows(), node.shapes[0].width
        x = (
            node.after_earlier("rows", inputs[0], width, self.reach_back)
            if self.carries() == "fixed"
            else rows.masked(inputs[0])
        )
        firsts = rows.places + (x.length(-2) - inputs[0].length(-2))
        x = x("Pad", [self.reach_back, self.kernel - 1 - self.reach_back], 0.0, [-2])
        windows, weight = x("Gather", firsts.widened(-1) + np.arange(self.kernel), axis=-2), weights["weight"]
        if self.depthwise:
            products = (windows * weight[:, 0].T)("ReduceSum", [-2], keepdims=0)
        else:
            products = windows.reshaped(2, [self.kernel * width]).affine(weight.swapaxes(1, 2).reshape(self.size, -1))
        return onnx_activation(self.activation, products + weights.get("bias", 0.0))


# R rows, C channels, T taps. `origins` is [R, T], and a depthwise weight [T, C].


def find_windows(work: Work, origins: Array, runs: Array, starts: Array, lengths: Array, reach_back: int) -> None:
    mine, taps = share(work), origins.shape[1]
    for row in mine:
        for tap in range(taps):
            origins[row, tap] = OUTSIDE
    for run in range(runs[1]):
        start, stop = starts[run], starts[run] + lengths[run]
        for row in range(max(start, mine.start), min(stop, mine.stop)):
            first = row - reach_back
            for tap in range(max(start - first, 0), min(stop - first, taps)):
                origins[row, tap] = first + tap


def find_earlier(work: Work, origins: Array, seen: Array, lanes: Array, starts: Array, lengths: Array) -> None:
    depth = origins.shape[1] - 1
    for run in range(work.stop):
        for place in range(min(depth, lengths[run])):
            for tap in range(depth - place):
                earlier = seen[run] + place + tap - depth
                if earlier >= 0:
                    origins[starts[run] + place, tap] = IN_RING - (lanes[run] * depth + earlier % depth)


def fill_earlier(work: Work, patches: Array, ring: Array, origins: Array, starts: Array, lengths: Array) -> None:
    taps, width = origins.shape[1], ring.shape[1]
    for run in share(work):
        for row in range(starts[run], starts[run] + min(taps - 1, lengths[run])):
            for tap in range(taps):
                for column in range(width if origins[row, tap] <= IN_RING else 0):
                    patches[row, tap * width + column] = ring[IN_RING - origins[row, tap], column]


@inline
def taps_over(origins: Array, rows: int, row: int, reach_back: int) -> range:
    """Each `tap` under which the window at `row + reach_back - tap` reads this row."""
    farthest = row + reach_back
    first, stop = max(farthest - rows + 1, 0), min(farthest + 1, origins.shape[1])
    while first < stop and origins[farthest - first, first] != row:
        first += 1
    while first < stop and origins[farthest - stop + 1, stop - 1] != row:
        stop -= 1
    return range(first, stop)


def sum_patches(work: Work, d_x: Array, add: int, d_patches: Array, origins: Array, reach_back: int) -> None:
    """Each row collects from the windows that read it, so no two threads write one row."""
    width = d_x.shape[1]
    for row in share(work):
        taps = taps_over(origins, work.stop, row, reach_back)
        for column in columns(d_x):
            summed = splat(0.0)
            for tap in taps:
                summed += load(d_patches, row + reach_back - tap, tap * width + column)
            put(d_x, row, column, keep(summed, width - column, 0.0), add)


@inline
def under_tap(x: Array, ring: Array, origin: int, column: int) -> Vector:
    if origin >= 0:
        return load(x, origin, column)
    return splat(0.0) if origin == OUTSIDE else load(ring, IN_RING - origin, column)


def weigh_taps(work: Work, out: Array, x: Array, ring: Array, origins: Array, weight: Array, bias: Array) -> None:
    for row in share(work):
        for column in columns(x):
            summed = load(bias, 0, column)
            for tap in range(len(weight)):
                summed += under_tap(x, ring, origins[row, tap], column) * load(weight, tap, column)
            store(out, row, column, summed)


def weigh_taps_backward(
    work: Work, d_x: Array, add: int, d_out: Array, origins: Array, weight: Array, reach_back: int
) -> None:
    for row in share(work):
        taps = taps_over(origins, work.stop, row, reach_back)
        for column in columns(d_x):
            summed = splat(0.0)
            for tap in taps:
                summed += load(d_out, row + reach_back - tap, column) * load(weight, tap, column)
            put(d_x, row, column, summed, add)


def sum_tap_gradients(
    work: Work, sums: Array, bias_sums: Array, d_out: Array, x: Array, ring: Array, origins: Array
) -> None:
    taps = origins.shape[1]
    for row in share(work):
        for column in columns(x):
            change = load(d_out, row, column)
            add_to(bias_sums, work.slot, column, change)
            for tap in range(taps):
                add_to(sums, work.slot * taps + tap, column, change * under_tap(x, ring, origins[row, tap], column))

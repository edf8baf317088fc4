"""Convolution along sequences."""

import math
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
from ops.onnx.node import OnnxNode, PaddedRows
from ops.plan.history import History
from ops.plan.initialisers import by_fan_in
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Vector, Work, add_to, columns, inline, keep, load, put, share, splat, store

LONGEST_REACH = 1 << 20
OUTSIDE, IN_RING = -1, -2  # a tap's origin is a row of the input, or nothing, or `IN_RING - row` of the history


@dataclass(frozen=True, kw_only=True)
class Conv1d(Affine, name="conv1d"):
    """A convolution along each sequence. Beyond a sequence's ends there are zeros.

    It keeps the length, or with a `stride` gives the windows at rows 0, `stride`, and so on. Those form a shorter
    sequence, which has no targets of its own: pool it, attend to it, or give it to `ctc`.
    """

    kernel: int = option("The number of taps in the window.", default=3)
    dilation: int = option("The distance between taps.", default=1)
    stride: int = option("The distance between windows.", default=1)
    causal: bool = option("End the window at the current row, rather than centre it.", default=False)
    depthwise: bool = option("Each channel reads only itself, so `size` is the input's.", default=False)

    def __post_init__(self) -> None:
        at_least(self, 1, "size", "kernel", "dilation", "stride")
        for name, value in (("dilation", self.reach), ("stride", self.stride)):
            if value > LONGEST_REACH:
                raise InputError(f"with that {name} it spans more than {LONGEST_REACH:,} rows, the limit.", name)

    @property
    def reach(self) -> int:
        """The rows from the first tap to the last."""
        return (self.kernel - 1) * self.dilation

    @property
    def reach_back(self) -> int:
        return self.reach if self.causal else self.reach // 2

    def window(self) -> tuple[int, ...]:
        return (self.kernel,)

    def looks_ahead(self) -> bool:
        return self.stride > 1 or (self.kernel > 1 and not self.causal)

    def carries(self) -> Literal["nothing", "fixed"]:
        return "fixed" if self.kernel > 1 and not self.looks_ahead() else "nothing"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if self.depthwise and self.size != sequences(inputs[0]).width:
            raise InputError(f"a depthwise convolution keeps its channels, so set size: {inputs[0].width}.", "size")
        return Shape(sequences(inputs[0]).level.strided(self.stride), (self.size,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        own = {"weight": Parameter((self.size, 1, self.kernel), by_fan_in(self.kernel))} if self.depthwise else {}
        return super().parameters(inputs) | own

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        layout = context.layouts[context.shapes[0].level.strided(self.stride).name]
        products = np.zeros((layout.rows, self.size))
        for run, out in zip(context.layout.runs(), layout.runs(), strict=True):
            x = np.pad(inputs[0][run], [(self.reach_back, self.reach - self.reach_back), (0, 0)])
            for tap in range(self.kernel):
                rows = x[tap * self.dilation :][: run.stop - run.start : self.stride]
                weight = weights["weight"][:, :, tap].T
                products[out] += rows * weight if self.depthwise else rows @ weight
        return self.finish(products, weights)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        level = plan.level(plan.shapes[0].level)
        own = plan.level(plan.shape.level)
        origins = plan.integers(own.rows.capacity, self.kernel)
        plan.call(find_windows, own.rows, origins, *self._geometry(plan), cost=self.kernel)
        runs = (level.starts, level.lengths, self.dilation)
        history = History(plan, level, self.reach_back) if self.carries() == "fixed" else None
        ring = history.of("rows", x) if history else x.data
        if history:
            plan.call(find_earlier, level.runs, origins, history.seen, level.carry_in, *runs, cost=0)
        if self.depthwise:
            out = build_activation(plan, self.activation, self._build_depthwise(plan, x, ring, origins, weights))
        else:
            patches = self._build_patches(plan, x, origins)
            if history:
                plan.call(fill_earlier, level.runs, patches.data, ring, origins, *runs, cost=x.width)
            out = super().build(plan, [patches], weights)
        if history:
            history.advance()
        return out

    def _geometry(self, plan: NodePlan) -> tuple[Array | int, ...]:
        source, own = plan.level(plan.shapes[0].level), plan.level(plan.shape.level)
        return (own.runs.span, source.starts, source.lengths, own.starts, self.reach_back, self.dilation, self.stride)

    def _build_readers(self, plan: NodePlan, x: Value) -> tuple[Array, int, int]:
        """Build the table by which each row collects from the windows that read it, so no two threads write one row."""
        readers = plan.integers(x.rows.capacity, 3)
        plan.call(find_readers, x.rows, readers, self.kernel, *self._geometry(plan), cost=self.kernel)
        common = math.gcd(self.dilation, self.stride)
        return readers, self.stride // common, self.dilation // common

    def _build_patches(self, plan: NodePlan, x: Value, origins: Array) -> Value:
        patches = empty_patches(plan, x, plan.rows(plan.shape), self.kernel)
        cost = patch_cost(x, self.kernel)
        plan.call(gather_patches, patches.rows, patches.data, x.data, origins, 1, 0, cost=cost)

        def backward(d_patches: Array) -> None:
            readers = self._build_readers(plan, x)
            plan.call(sum_patches, x.rows, *plan.gradient_to_put(x), d_patches, *readers, cost=cost)

        plan.on_backward(patches, backward)
        return patches

    def _build_depthwise(
        self, plan: NodePlan, x: Value, ring: Array, origins: Array, weights: Mapping[str, Weight]
    ) -> Value:
        out = plan.output()
        weight = weights["weight"]
        cost = self.kernel * x.width // 2
        bias = weights["bias"].data if self.bias else plan.matrix(1, x.width)
        plan.call(weigh_taps, out.rows, out.data, x.data, ring, origins, weight.data, bias, cost=cost)

        def backward(d_out: Array) -> None:
            if x.requires_grad:
                known = (d_out, weight.data, *self._build_readers(plan, x))
                plan.call(weigh_taps_backward, x.rows, *plan.gradient_to_put(x), *known, cost=cost)
            if plan.trains:
                sums = plan.thread_sums(weight)
                bias_sums = plan.matrix(plan.threads, x.width)
                plan.call(sum_tap_gradients, out.rows, sums, bias_sums, d_out, x.data, ring, origins, cost=cost)
                plan.collect(weight, sums)
                if self.bias:
                    plan.collect(weights["bias"], bias_sums)

        plan.on_backward(out, backward)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        rows = node.rows()
        width = node.shapes[0].width
        x = (
            node.after_earlier("rows", inputs[0], width, self.reach_back)
            if self.carries() == "fixed"
            else rows.masked(inputs[0])
        )
        if self.stride > 1:
            lengths = (rows.lengths + (self.stride - 1)) / self.stride
            places = node.builder.count_to((inputs[0].length(-2) + (self.stride - 1)) / self.stride)
            rows = node.levels[node.shape.level.name] = PaddedRows(
                rows.axis, lengths, places, places < lengths.widened(-1)
            )
        firsts = rows.places * self.stride + (x.length(-2) - inputs[0].length(-2))
        x = x("Pad", [self.reach_back, self.reach - self.reach_back], 0.0, [-2])
        windows = x("Gather", firsts.widened(-1) + np.arange(self.kernel) * self.dilation, axis=-2)
        weight = weights["weight"]
        if self.depthwise:
            products = (windows * weight[:, 0].T)("ReduceSum", [-2], keepdims=0)
        else:
            products = windows.reshaped(2, [self.kernel * width]).affine(weight.swapaxes(1, 2).reshape(self.size, -1))
        return onnx_activation(self.activation, products + weights.get("bias", 0.0))


# R rows, C channels, T taps. `origins` [output rows, T] has the input row under each tap. A depthwise weight is [T, C].
# `readers` [input rows, 3] has how many windows read a row, the first tap that does, and that window's output row. From
# one such window to the next, the tap rises by `tap_step` and the output row falls by `row_step`.
COUNT, FIRST_TAP, FIRST_ROW = range(3)


def find_windows(
    work: Work, origins: Array, runs: Array, starts: Array, lengths: Array, own_starts: Array,
    reach_back: int, dilation: int, stride: int,
) -> None:  # fmt: skip
    mine, taps = share(work), origins.shape[1]
    for row in mine:
        for tap in range(taps):
            origins[row, tap] = OUTSIDE
    for run in range(runs[1]):
        start, stop = own_starts[run], own_starts[run] + (lengths[run] + stride - 1) // stride
        for row in range(max(start, mine.start), min(stop, mine.stop)):
            for tap in range(taps):
                place = (row - start) * stride - reach_back + tap * dilation
                if 0 <= place < lengths[run]:
                    origins[row, tap] = starts[run] + place


def find_readers(
    work: Work, readers: Array, taps: int, runs: Array, starts: Array, lengths: Array, own_starts: Array,
    reach_back: int, dilation: int, stride: int,
) -> None:  # fmt: skip
    mine = share(work)
    for row in mine:
        readers[row, COUNT] = 0
    for run in range(runs[1]):
        start, length = starts[run], lengths[run]
        for row in range(max(start, mine.start), min(start + length, mine.stop)):
            count, first_tap, first_place = 0, 0, 0
            for tap in range(taps - 1, -1, -1):
                place = row - start + reach_back - tap * dilation
                if 0 <= place < length and (stride == 1 or place % stride == 0):
                    count, first_tap, first_place = count + 1, tap, place
            readers[row, COUNT], readers[row, FIRST_TAP] = count, first_tap
            readers[row, FIRST_ROW] = own_starts[run] + (first_place if stride == 1 else first_place // stride)


def find_earlier(
    work: Work, origins: Array, seen: Array, streams: Array, starts: Array, lengths: Array, dilation: int
) -> None:
    depth = (origins.shape[1] - 1) * dilation
    for run in range(work.stop):
        for place in range(min(depth, lengths[run])):
            for tap in range((depth - place + dilation - 1) // dilation):
                earlier = seen[run] + place + tap * dilation - depth
                if earlier >= 0:
                    origins[starts[run] + place, tap] = IN_RING - (streams[run] * depth + earlier % depth)


def fill_earlier(
    work: Work, patches: Array, ring: Array, origins: Array, starts: Array, lengths: Array, dilation: int
) -> None:
    taps, width = origins.shape[1], ring.shape[1]
    for run in share(work):
        for row in range(starts[run], starts[run] + min((taps - 1) * dilation, lengths[run])):
            for tap in range(taps):
                for column in range(width if origins[row, tap] <= IN_RING else 0):
                    patches[row, tap * width + column] = ring[IN_RING - origins[row, tap], column]


def sum_patches(
    work: Work, d_x: Array, add: int, d_patches: Array, readers: Array, tap_step: int, row_step: int
) -> None:
    width = d_x.shape[1]
    for row in share(work):
        count, tap, reader = readers[row, COUNT], readers[row, FIRST_TAP], readers[row, FIRST_ROW]
        for column in columns(d_x):
            summed = splat(0.0)
            for index in range(count):
                summed += load(d_patches, reader - index * row_step, (tap + index * tap_step) * width + column)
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
    work: Work, d_x: Array, add: int, d_out: Array, weight: Array, readers: Array, tap_step: int, row_step: int
) -> None:
    for row in share(work):
        count, tap, reader = readers[row, COUNT], readers[row, FIRST_TAP], readers[row, FIRST_ROW]
        for column in columns(d_x):
            summed = splat(0.0)
            for index in range(count):
                summed += load(d_out, reader - index * row_step, column) * load(weight, tap + index * tap_step, column)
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

"""Random dilated convolutions, pooled over each sequence without ever being stored."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels.maths import maximum
from ops.layers.base import Arrays, Context, Named, Op, Parameter, at_least, option, sequences
from ops.onnx.builder import FLOAT, Tensor
from ops.onnx.node import OnnxNode
from ops.plan.initialisers import Init
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Vector, Work, add_to, columns, if_less, inline, load, share, splat, sqrt, store

TAPS = 9
REACH = TAPS // 2
WINS, ABOVE = range(2)  # the statistics of a kernel
STATISTICS = 2
FLAT = 1e-4  # where no kernel responds more than this, only rounding would choose a winner
THRESHOLDS = (0.003, 2.0)  # their sizes, from the response of a smooth signal to that of a rough one
LONGEST_DILATION = 1 << 20


class _Kernels(Init):
    """Each sums to 0, so that it responds to shape and not to level. All have one size, so that each can win."""

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        kernels = rng.standard_normal((shape[0], shape[1] // TAPS, TAPS), np.float32)
        kernels -= kernels.mean(-1, keepdims=True)
        return (kernels / np.linalg.norm(kernels, axis=-1, keepdims=True)).reshape(shape)


class _Thresholds(Init):
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        sizes = np.exp(rng.uniform(np.log(THRESHOLDS[0]), np.log(THRESHOLDS[1]), shape))
        return (sizes * rng.choice([-1, 1], shape)).astype(np.float32)


@dataclass(frozen=True, kw_only=True)
class Rocket(Op, name="rocket"):
    """Describes each sequence by how fixed, random, dilated kernels respond to it (Dempster et al. 2021, 2023).

    At each dilation, each channel has its own `kernels` of 9 taps. A kernel gives two features: the root of the
    share of rows where it responds most among them (Hydra), and the share where it is above a threshold of its own
    (MiniRocket). Shares have no slope, so nothing in it or before it trains.
    """

    dilations: list[int] = option("The distances between taps.", default_factory=lambda: [1, 2, 3, 5, 8, 16, 32, 64])
    kernels: int = option("For each channel and dilation.", default=8)

    def __post_init__(self) -> None:
        at_least(self, 2, "kernels")
        if not self.dilations or not all(1 <= each <= LONGEST_DILATION for each in self.dilations):
            raise InputError(f"dilations must be one or more numbers from 1 to {LONGEST_DILATION:,}.", "dilations")

    @property
    def count(self) -> int:
        """The kernels of one channel."""
        return len(self.dilations) * self.kernels

    def looks_ahead(self) -> bool:
        return True

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        x = sequences(inputs[0])
        assert x.level.parent is not None
        return Shape(x.level.parent, (self.count * STATISTICS * x.width,))

    def parameters(self, inputs: Sequence[Shape]) -> dict[str, Parameter]:
        channels = inputs[0].width
        return {
            "weight": Parameter((channels, self.count * TAPS), _Kernels("normal"), frozen=True),
            "threshold": Parameter((channels, self.count), _Thresholds("normal"), frozen=True),
        }

    def _by_dilation(self, weights: Named) -> list[tuple[int, Array, Array]]:
        """Return each dilation with its `[kernels, taps, channels]` weights and `[kernels, channels]` thresholds."""
        kernels = weights["weight"].T.reshape(len(self.dilations), self.kernels, TAPS, -1)
        thresholds = weights["threshold"].T.reshape(len(self.dilations), self.kernels, -1)
        return list(zip(self.dilations, kernels, thresholds, strict=True))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        channels = inputs[0].shape[1]
        out = np.zeros((len(context.layout.lengths), len(self.dilations), self.kernels, STATISTICS, channels))
        for (index, run), (at, (dilation, kernels, thresholds)) in itertools.product(
            enumerate(context.layout.runs()), enumerate(self._by_dilation(weights))
        ):
            x = inputs[0][run]
            if not len(x):
                continue
            places = np.arange(len(x))[:, None] + (np.arange(TAPS) - REACH) * dilation
            inside = (places >= 0) & (places < len(x))
            responses = np.einsum("rtc,ktc->rkc", x[places * inside] * inside[..., None], kernels)
            wins = responses >= np.maximum(responses.max(1, keepdims=True), FLAT)
            statistics = [np.sqrt(wins.mean(0)), (responses > thresholds).mean(0)]
            out[index, at] = np.stack(statistics, 1)
        return out.reshape(len(out), self.count * STATISTICS * channels)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x = inputs[0]
        level = plan.level(plan.shapes[0].level)
        out = plan.value(plan.rows(plan.shape), plan.shape.width, requires_grad=False)
        scratch = plan.matrix(plan.threads * self.kernels * (STATISTICS + 1), x.width)
        fixed = (weights["weight"].data, weights["threshold"].data, np.array(self.dilations, np.int64))
        cost = 20 * self.count * x.width
        plan.call(rocket, level.runs, out.data, scratch, x.data, level.starts, level.lengths, *fixed, cost=cost)
        return out

    def onnx(self, node: OnnxNode, inputs: Sequence[Tensor], weights: Named) -> Tensor:
        rows = node.rows()
        x = rows.masked(inputs[0])
        real = rows.real.widened(-2, -1)
        lengths = rows.lengths.widened(-2, -1)
        end = x.length(-2)
        x = x("Pad", [0, 1], 0.0, [-2])  # a row of zeros, for the taps beyond either end

        def mean(flags: Tensor) -> Tensor:
            counts = (flags & real)("Cast", to=FLOAT)("ReduceSum", [-3], keepdims=0)
            return counts / lengths("Max", 1)("Cast", to=FLOAT)

        parts = []
        for dilation, kernels, thresholds in self._by_dilation(weights):
            places = rows.places.widened(-1) + (np.arange(TAPS) - REACH) * dilation
            windows = x("Gather", (places < 0)("Where", end, places("Min", end)), axis=-2)
            responses = (windows.widened(-3) * kernels)("ReduceSum", [-2], keepdims=0)
            wins = mean(responses("GreaterOrEqual", responses("ReduceMax", [-2])("Max", FLAT)))
            statistics = wins("Sqrt").joined(mean(responses > thresholds))
            parts.append(statistics.reshaped(2, [node.shape.width // len(self.dilations)]))
        return parts[0].joined(*parts[1:])


# R rows, S sequences, C channels, D dilations, K kernels. `x` is [R, C], `weight` [D K TAPS, C], `thresholds` [D K, C]
# and `out` [S, D K STATISTICS C]. Each thread has K (STATISTICS + 1) rows of `scratch`: the statistics, then responses.


@inline
def row_or_zeros(x: Array, start: int, length: int, place: int, column: int) -> Vector:
    return load(x, start + place, column) if 0 <= place < length else splat(0.0)


@inline
def respond(
    scratch: Array, responses: int, x: Array, start: int, length: int, place: int, dilation: int, column: int,
    weight: Array, first: int, kernels: int,
) -> Vector:  # fmt: skip
    """Store each kernel's response at one row, and return the largest. The window is named, to stay in registers."""
    x0 = row_or_zeros(x, start, length, place - 4 * dilation, column)
    x1 = row_or_zeros(x, start, length, place - 3 * dilation, column)
    x2 = row_or_zeros(x, start, length, place - 2 * dilation, column)
    x3 = row_or_zeros(x, start, length, place - dilation, column)
    x4 = load(x, start + place, column)
    x5 = row_or_zeros(x, start, length, place + dilation, column)
    x6 = row_or_zeros(x, start, length, place + 2 * dilation, column)
    x7 = row_or_zeros(x, start, length, place + 3 * dilation, column)
    x8 = row_or_zeros(x, start, length, place + 4 * dilation, column)
    best = splat(FLAT)
    for kernel in range(kernels):
        at = (first + kernel) * TAPS
        left = x0 * load(weight, at, column) + x1 * load(weight, at + 1, column) + x2 * load(weight, at + 2, column)
        at += 3
        middle = x3 * load(weight, at, column) + x4 * load(weight, at + 1, column) + x5 * load(weight, at + 2, column)
        at += 3
        right = x6 * load(weight, at, column) + x7 * load(weight, at + 1, column) + x8 * load(weight, at + 2, column)
        response = left + middle + right
        store(scratch, responses + kernel, column, response)
        best = maximum(best, response)
    return best


def rocket(
    work: Work, out: Array, scratch: Array, x: Array, starts: Array, lengths: Array,
    weight: Array, thresholds: Array, dilations: Array,
) -> None:  # fmt: skip
    channels = x.shape[1]
    kernels = len(thresholds) // len(dilations)
    sums = work.slot * kernels * (STATISTICS + 1)
    responses = sums + kernels * STATISTICS
    for run in share(work):
        start = starts[run]
        length = lengths[run]
        for index in range(len(dilations)):
            first = index * kernels
            for column in columns(x):
                for row in range(kernels * STATISTICS):
                    store(scratch, sums + row, column, splat(0.0))
                for place in range(length):
                    best = respond(
                        scratch, responses, x, start, length, place, dilations[index], column, weight, first, kernels
                    )
                    for kernel in range(kernels):
                        response = load(scratch, responses + kernel, column)
                        threshold = load(thresholds, first + kernel, column)
                        row = sums + kernel * STATISTICS
                        add_to(scratch, row + WINS, column, if_less(response, best, splat(0.0), splat(1.0)))
                        add_to(scratch, row + ABOVE, column, if_less(threshold, response, splat(1.0), splat(0.0)))
                each = splat(1.0 / max(length, 1))
                for row in range(sums, responses, STATISTICS):
                    store(scratch, row + WINS, column, sqrt(load(scratch, row + WINS, column) * each))
                    store(scratch, row + ABOVE, column, load(scratch, row + ABOVE, column) * each)
            for row in range(kernels * STATISTICS):
                for channel in range(channels):
                    out[run, (first * STATISTICS + row) * channels + channel] = scratch[sums + row, channel]

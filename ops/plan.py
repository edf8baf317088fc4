"""What ops build on: buffers, and the lists of kernel calls that become a step."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ops.kernels import buffers
from ops.kernels import rows as row_kernels
from ops.kernels.cache import Kernel
from ops.kernels.cpu import LANES
from ops.kernels.partials import add_partials
from ops.kernels.program import Call, Entry, span
from ops.levels import LevelBuffers, Rows
from ops.node import Node
from ops.structure import Array, Batch, Level, Shape
from ops.weights import Weight

LANES_KEY = "<lanes>"  # among the capacities of the levels, that of the carried state
CYCLES_PER_VECTOR = 3  # to read or write one, as a rough measure of a call's work


@dataclass(eq=False)
class Value:
    """A matrix in a plan, or a vector of ids. An image has one row for each pixel."""

    rows: Rows
    width: int
    wanted: bool  # whether anything needs its gradient
    stored: Array | None = None
    make: Callable[[], Array] | None = None  # fills `stored` on first use, so that an unused form costs nothing
    distinct: tuple[Value, Array] | None = None  # its distinct rows, and the index of each row among them
    planar: Value | None = None  # an image as one row, channel by channel
    gradient: Array | None = None

    @property
    def data(self) -> Array:
        if self.stored is None:
            assert self.make is not None
            self.stored = self.make()
        return self.stored


@dataclass
class Carried:
    """A recurrence's state between windows, for each lane; `known` is 0 where a lane has none yet."""

    known: Array
    states: dict[str, Array] = field(default_factory=dict)


class Plan:
    def __init__(
        self, capacities: Mapping[str, int], threads: int, training: bool, carried: dict[str, Carried]
    ) -> None:
        self.capacities, self.threads, self.training, self.carried = capacities, threads, training, carried
        self.node: Node | None = None  # the one being built
        self.wanted = False  # whether its output needs a gradient
        self.exact_gradients = False  # keep the gradient of every node, even where a shortcut could skip it
        self.random = np.zeros(2, np.int64)  # the seed and the step
        self.levels: dict[str, LevelBuffers] = {}
        self.batch = Batch({}, {})  # the one being run, for ops written in NumPy
        # By node: calls for when the weights have changed, for the forward pass, and for the backward pass.
        self.packing: dict[str, list[Entry]] = defaultdict(list)
        self.forward: dict[str, list[Entry]] = defaultdict(list)
        self.backward: dict[str, list[Entry]] = defaultdict(list)
        self.bytes: dict[str, int] = defaultdict(int)
        self._limit = buffers.memory_limit()
        self._entries: dict[str, list[Entry]] = self.forward
        self._tape: list[tuple[Node | None, Value, Callable[[Array], None]]] = []
        self._with_gradient: list[Value] = []

    @property
    def path(self) -> str:
        return self.node.path if self.node else ""

    @property
    def shapes(self) -> tuple[Shape, ...]:
        """Of the inputs of the node being built."""
        assert self.node is not None
        return self.node.input_shapes

    @property
    def trains(self) -> bool:
        return self.node is not None and not self.node.frozen

    def level(self, level: Level) -> LevelBuffers:
        if level.name not in self.levels:
            parent = self.level(level.parent) if level.parent else None
            self.levels[level.name] = LevelBuffers(level, self.capacities[level.name], parent, self.integers)
        return self.levels[level.name]

    def rows(self, shape: Shape) -> Rows:
        return self.level(shape.level).pixel_rows(shape.pixels)

    def matrix(self, rows: int, width: int) -> Array:
        if self._fits(4 * rows * buffers.row_stride(width)):
            return buffers.matrix(rows, width)
        return as_strided(np.zeros(1, np.float32), (rows, width), (0, 0))

    def integers(self, *shape: int) -> Array:
        if self._fits(8 * math.prod(shape)):
            return np.zeros(shape, np.int64)
        return as_strided(np.zeros(1, np.int64), shape, [0] * len(shape))

    def _fits(self, size: int) -> bool:
        """Past the limit, buffers are stand-ins, so that the refusal can give the whole estimate."""
        self.bytes[self.path] += size
        return sum(self.bytes.values()) <= self._limit

    def value(self, rows: Rows, width: int, wanted: bool | None = None) -> Value:
        return Value(rows, width, self.wanted if wanted is None else wanted, self.matrix(rows.capacity, width))

    def output(self) -> Value:
        """A value with the shape of the node being built."""
        assert self.node is not None
        return self.value(self.rows(self.node.shape), self.node.shape.width)

    def add(self, entry: Entry) -> None:
        self._entries[self.path].append(entry)

    def call(self, kernel: Kernel, rows: Rows | Array, *arguments: Any, cost: int | None = None) -> None:
        self.add(make_call(kernel, rows.span if isinstance(rows, Rows) else rows, *arguments, cost=cost))

    def add_apart(self, call: Call, most_rows: int, most_terms: int) -> None:
        """Add a call whose threads may each take part of a sum into its first argument. See `ops.kernels.partials`."""
        out, pending = call.arguments[0], self.integers(3)
        partials = self.matrix(min((self.threads - 1) * most_rows, most_terms // 2), out.shape[1])
        self.add(replace(call, arguments=(*call.arguments, partials, pending)))
        if self.threads > 1:
            self.call(add_partials, pending[:2], out, partials, pending)

    def on_backward(self, output: Value, build: Callable[[Array], None]) -> None:
        """`build` gets the gradient of `output`, if there is one, and adds the calls that pass it on."""
        self._tape.append((self.node, output, build))

    def gradient_to_put(self, value: Value) -> tuple[Array, bool]:
        """The buffer, and whether to add to it. The first writer must fill every row."""
        if value.gradient is not None:
            return value.gradient, True
        value.gradient = self.matrix(value.rows.capacity, value.width)
        self._with_gradient.append(value)
        return value.gradient, False

    def gradient_to_add(self, value: Value) -> Array:
        gradient, filled = self.gradient_to_put(value)
        if not filled:
            self.call(row_kernels.fill_zero, value.rows, gradient)
        return gradient

    def thread_sums(self, weight: Weight) -> Array:
        """A copy of a small weight's gradient for each thread to add to; `collect` then sums them."""
        return self.matrix(self.threads * len(weight.data), weight.data.shape[1])

    def collect(self, weight: Weight, sums: Array) -> None:
        if self.trains:
            self.call(row_kernels.collect, span(1), weight.grad, sums, cost=0)

    def build_backward(self, seeded: list[Value]) -> None:
        """Walk the tape, from values whose gradients the caller will write."""
        for value in self._with_gradient:
            value.gradient = None
        self.backward.clear()
        self._entries = self.backward
        self.node = None
        for value in seeded:
            self.gradient_to_put(value)
        for node, output, build in reversed(self._tape):
            self.node = node
            if output.gradient is not None and output.wanted:
                build(output.gradient)

    def release(self) -> None:
        """Drop the closures that refer back to the plan, so that its memory is freed at once."""
        for entries in (self.packing, self.forward, self.backward):
            entries.clear()
        self._tape.clear()
        self._with_gradient.clear()


def make_call(kernel: Kernel, rows: Array, *arguments: Any, cost: int | None = None) -> Call:
    """Without a `cost`, a row is taken to touch one row of each matrix."""
    if cost is None:
        widths = [a.shape[1] for a in arguments if isinstance(a, np.ndarray) and a.ndim == 2]
        cost = sum(CYCLES_PER_VECTOR * -(-width // LANES) for width in widths)
    return Call(kernel, rows, arguments, cost)

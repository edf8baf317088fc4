"""What an op builds on: its own share of a plan."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

from ops.base.arrays import Array
from ops.kernels import rows as row_kernels
from ops.kernels.partials import add_partials
from ops.plan.calls import make_call
from ops.plan.levels import LevelBuffers, Rows
from ops.plan.plan import Plan
from ops.plan.structure import Level, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.cache import Kernel
from ops.runtime.program import Call, Entry, span


@dataclass(frozen=True)
class NodePlan:
    whole: Plan
    path: str
    shapes: tuple[Shape, ...]  # of the inputs
    shape: Shape  # of the output
    trains: bool = False  # whether its weights need gradients
    requires_grad: bool = False  # whether its output needs one
    eval_mode: bool = False  # it runs as in evaluation, even in a training step
    fixed: Collection[Weight] = ()  # those of its weights that don't train although the node does
    draws_noise: bool = False  # its `normal` and `uniform` are drawn even in evaluation

    @property
    def threads(self) -> int:
        return self.whole.threads

    @property
    def training(self) -> bool:
        return self.whole.training and not self.eval_mode

    def level(self, level: Level) -> LevelBuffers:
        return self.whole.level(level)

    def rows(self, shape: Shape) -> Rows:
        return self.level(shape.level).pixel_rows(shape.pixels)

    def matrix(self, rows: int, width: int) -> Array:
        return self.whole.memory.matrix(self.path, rows, width)

    def integers(self, *shape: int) -> Array:
        return self.whole.memory.integers(self.path, *shape)

    def value(self, rows: Rows, width: int, requires_grad: bool | None = None) -> Value:
        return Value(
            rows,
            width,
            self.requires_grad if requires_grad is None else requires_grad,
            self.whole.memory.borrow(self.path, rows, width),
        )

    def output(self) -> Value:
        """Return a value with the node's shape."""
        return self.value(self.rows(self.shape), self.shape.width)

    def add(self, entry: Entry) -> None:
        self.whole.building[self.path].append(entry)
        if getattr(entry, "order", "strict") == "strict":
            self.whole.memory.settle()

    def add_packing(self, call: Call, copied: Weight | None = None) -> None:
        """Add a call that runs only when the weights have changed. It copies rows of one, or reads such copies."""
        self.whole.packing[self.path].append(call)
        if copied:
            self.whole.copied[call] = copied

    def call(self, kernel: Kernel, rows: Rows | Array, *arguments: Any, cost: int | None = None) -> None:
        self.add(make_call(kernel, rows.span if isinstance(rows, Rows) else rows, *arguments, cost=cost))

    def call_by_row(self, kernel: Kernel, rows: Rows, *arguments: Any, cost: int | None = None) -> None:
        """Add a call that can be fused, as each row of its results needs only that row of its operands."""
        self.add(replace(make_call(kernel, rows.span, *arguments, cost=cost), order="by_row"))

    def split_reduction(self, call: Call, most_rows: int, most_terms: int, beside: int = 0) -> list[Call]:
        """Return a call whose threads may each add up part of its first argument, and the call that joins those.

        See `ops.kernels.partials`. Calls that run side by side differ in `beside`.
        """
        out = call.arguments[0]
        pending = self.integers(3)
        rows = min((self.threads - 1) * most_rows, most_terms // 2)
        partials = self.whole.memory.scratch(self.path, f"partials {beside}", rows, out.shape[1])
        join = replace(make_call(add_partials, pending[:2], out, partials, pending), order="joins")
        return [replace(call, arguments=(*call.arguments, partials, pending)), join][: self.threads]

    def add_side_by_side(self, jobs: Sequence[Sequence[Call]]) -> None:
        """Add independent jobs, each a list of calls in order, so that threads wait only once for each place."""
        for calls in zip_longest(*jobs):
            parallel_group = f"{self.path} {len(self.whole.building[self.path])}" if len(jobs) > 1 else ""
            for call in filter(None, calls):
                self.add(replace(call, parallel_group=parallel_group))

    def clear_padding(self, level: LevelBuffers, matrix: Array) -> None:
        if level.parent is not None:
            self.call_by_row(row_kernels.zero_padding, level.rows, matrix, level.padding, level.padding_span, cost=0)

    def on_backward(self, output: Value, rule: Callable[[Array], None]) -> None:
        """`rule` gets the gradient of `output`, if there is one, and adds the calls that pass it on."""
        self.whole.tape.record(output, rule)

    def gradient_to_put(self, value: Value) -> tuple[Array, bool]:
        """Return the buffer, and whether to add to it. The first writer must fill every row."""
        if value.gradient is not None:
            return value.gradient, True
        self.whole.tape.give_gradient(value, gradient := self.whole.memory.borrow(self.path, value.rows, value.width))
        return gradient, False

    def gradient_to_add(self, value: Value) -> Array:
        gradient, filled = self.gradient_to_put(value)
        if not filled:
            self.call(row_kernels.fill_zero, value.rows, gradient)
        return gradient

    def thread_sums(self, weight: Weight) -> Array:
        """Return a copy of a small weight's gradient for each thread to add to; `collect` then sums them."""
        return self.matrix(self.threads * len(weight.data), weight.data.shape[1])

    def collect(self, weight: Weight, sums: Array) -> None:
        if self.trains and weight not in self.fixed:
            self.add(collecting(weight, sums))


def collecting(weight: Weight, sums: Array) -> Call:
    return replace(make_call(row_kernels.collect, span(1), weight.grad, sums, cost=0), order="late")

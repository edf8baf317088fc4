"""Convolution along sequences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import Arrays, Context, Named, at_least, option, sequences
from ops.layers.dense import Affine
from ops.layers.patches import build_patches
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work


@dataclass(frozen=True, kw_only=True)
class Conv1d(Affine, name="conv1d"):
    """A convolution along each sequence that keeps its length. Beyond a sequence's ends there are zeros."""

    kernel: int = option("The width of the window.", default=3)
    causal: bool = option("End the window at the current row, rather than centre it.", default=False)

    def __post_init__(self) -> None:
        at_least(self, 1, "size", "kernel")

    @property
    def reach_back(self) -> int:
        return self.kernel - 1 if self.causal else (self.kernel - 1) // 2

    def window(self) -> tuple[int, ...]:
        return (self.kernel,)

    def looks_ahead(self) -> bool:
        return self.kernel > 1

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        return Shape(sequences(inputs[0]).level, (self.size,))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        products = np.zeros((len(inputs[0]), self.size))
        for run in context.layout.runs():
            x = np.pad(inputs[0][run], [(self.reach_back, self.kernel - 1 - self.reach_back), (0, 0)])
            for tap in range(self.kernel):
                products[run] += x[tap : tap + run.stop - run.start] @ weights["weight"][:, :, tap].T
        return self.finish(products, weights)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        x, level = inputs[0], plan.level(plan.shapes[0].level)
        origins = plan.integers(x.rows.capacity, self.kernel)
        runs = (level.runs.span, level.starts, level.lengths)
        plan.call(find_windows, x.rows, origins, *runs, self.reach_back, cost=0)
        return super().build(plan, [build_patches(plan, x, x.rows, origins, 1, 0)], weights)


def find_windows(work: Work, origins: Array, runs: Array, starts: Array, lengths: Array, reach_back: int) -> None:
    for row in range(work.stop):
        for tap in range(origins.shape[1]):
            origins[row, tap] = -1
    for run in range(runs[1]):
        for place in range(lengths[run]):
            for tap in range(origins.shape[1]):
                if 0 <= place + tap - reach_back < lengths[run]:
                    origins[starts[run] + place, tap] = starts[run] + place + tap - reach_back

"""The loss on a parser's transitions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.cells.stacks import REDUCE, SHIFT
from ops.layers.base import Arrays, Context, Loss, Named, aligned_scores
from ops.layers.cross_entropy import CrossEntropy
from ops.plan.node_plan import NodePlan
from ops.plan.structure import UNLABELLED, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.lanes import Work


@dataclass(frozen=True, kw_only=True)
class TransitionLoss(Loss, name="transition_loss"):
    """The cross-entropy of SHIFT against REDUCE, at each transition of a binary tree, which is its `target`.

    Its input is `NODE.transitions` of a recursion with a tracker. The model can then [parse](parsing.md).
    """

    def reads_tree(self) -> bool:
        return True

    def children(self) -> tuple[int, int]:
        return 2, 2

    def row_counts(self, target: Array) -> Array:
        return np.ones(len(target))

    def predicts(self, inputs: Sequence[Shape]) -> Literal["trees"]:
        return "trees"

    def infer(self, inputs: Sequence[Shape]) -> Shape:
        if inputs[1].level.leaves is None or inputs[1].classes is None:
            raise InputError(f"its target {inputs[1]} must be a field of type tree, with its leaves.", "target")
        if (scores := aligned_scores(inputs)).width != 2:
            hint = "Give it NODE.transitions, of a recursion with a tracker."
            raise InputError(f"it reads two scores, for SHIFT and REDUCE, not {scores.width}. {hint}", "input")
        return Shape(scores.level, (1,))

    def reference(self, inputs: Arrays, weights: Named, context: Context) -> Array:
        layout = context.layout
        assert layout.parents is not None
        moves = np.where(np.isin(np.arange(layout.rows), layout.parents), REDUCE, SHIFT)
        return CrossEntropy().reference([inputs[0], moves], weights, context)

    def predict(self, scores: Array, weights: Named, context: Context) -> tuple[Array, Array | None]:
        """Predict each transition, given the gold ones before it."""
        return CrossEntropy().predict(scores, weights, context)

    def build(self, plan: NodePlan, inputs: Sequence[Value], weights: Mapping[str, Weight]) -> Value:
        level = plan.level(plan.shape.level)
        level.read_tree(2)
        moves = replace(inputs[1], stored=plan.integers(level.rows.capacity))
        plan.call(
            find_moves, level.rows, moves.data, level.runs.span, level.starts, level.lengths, level.parents, cost=0
        )
        return CrossEntropy().build(plan, [inputs[0], moves], weights)


def find_moves(work: Work, moves: Array, runs: Array, starts: Array, lengths: Array, parents: Array) -> None:
    """moves, parents[rows]; starts, lengths[runs]; `runs` is a span."""
    for row in range(work.stop):
        moves[row] = UNLABELLED
    for run in range(runs[1]):
        for row in range(starts[run], starts[run] + lengths[run]):
            moves[row] = max(moves[row], SHIFT)
            if parents[row] >= 0:
                moves[parents[row]] = REDUCE

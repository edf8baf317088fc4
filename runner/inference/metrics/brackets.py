"""How well a model's own parses match the gold trees."""

from collections.abc import Sequence
from typing import Any

from runner.formats.trees import spans
from runner.inference.metrics.base import Metric, Scored


class BracketF1(Metric, name="bracket_f1"):
    """Unlabelled, over all the brackets of a split. As in evalb, a whole sentence is a bracket and a word is not."""

    kinds = ("trees",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        right = either = 0
        for trees in zip(batch.target, batch.predicted, strict=True):
            gold, own = ({(first, stop) for first, stop in spans(tree.tolist()) if stop - first > 1} for tree in trees)
            right, either = right + 2 * len(gold & own), either + len(gold) + len(own)
        return right, either

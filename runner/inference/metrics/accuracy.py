"""The fraction of predicted labels, or of a parse's brackets, that are right."""

from collections.abc import Sequence
from typing import Any

from runner.formats.trees import spans
from runner.inference.metrics.base import Metric, Scored


class Accuracy(Metric, name="accuracy"):
    kinds = ("classes", "tokens", "flags")
    stand_in = ("loss", "the target is a number")

    def measure(self, batch: Scored) -> Sequence[Any]:
        right = batch.predicted == (batch.target >= 0.5 if self.target.kind == "flags" else batch.target)
        return batch.mean_parts(right)


class RootAccuracy(Metric, name="root_accuracy"):
    kinds = ("classes",)
    at_roots = True
    stand_in = ("accuracy", "the model labels no tree whose root has a label")

    def fits(self) -> bool:
        return self.target.reads_tree

    def measure(self, batch: Scored) -> Sequence[Any]:
        roots = self.target.examples.parents[self.target.shape.level.name][batch.places] < 0
        return batch.total((batch.predicted == batch.target) & roots), batch.total(roots)


class BracketF1(Metric, name="bracket_f1"):
    """Unlabelled, over all the brackets of a split. As in evalb, a whole sentence is a bracket and a word is not."""

    kinds = ("trees",)

    def measure(self, batch: Scored) -> Sequence[Any]:
        right = either = 0
        for trees in zip(batch.target, batch.predicted, strict=True):
            gold, own = ({(first, stop) for first, stop in spans(tree.tolist()) if stop - first > 1} for tree in trees)
            right, either = right + 2 * len(gold & own), either + len(gold) + len(own)
        return right, either

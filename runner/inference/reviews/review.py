"""What is kept of a split's predictions for people to look at: the worst errors, confusions and curves."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE
from runner.inference.metrics.base import Scored, Target
from runner.inference.metrics.ranking import is_ranked, one_against_rest
from runner.inference.metrics.sequences import edit_distance
from runner.inference.reviews import figures

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_CONFUSED_CLASSES = 1000  # the matrix is their square
WordsOf = Callable[[str, int], list[str]]  # from a level and an example


class Review:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.labels = target.labels
        self.level = target.shape.level.name  # of the rows of `worst`
        self._kept: dict[str, list[Array]] = {}

    @property
    def measure(self) -> str:
        """What the last column of `worst` is."""
        return "probability" if self.target.kind == "classes" else "error"

    def add(self, batch: Scored) -> None:
        kind = self.target.kind
        kept = {"places": batch.places, "target": batch.target, "predicted": batch.predicted}
        if kind == "classes":
            assert batch.probabilities is not None
            kept["badness"] = batch.probabilities[np.arange(len(batch.places)), batch.predicted]
        elif kind == "numbers" and math.prod(self.target.shape.dims) == 1:
            kept = {name: values.ravel() for name, values in kept.items()}
            kept["badness"] = np.abs(kept["target"] - kept["predicted"])
        else:
            kept = {}
        if kind in ("classes", "flags") and is_ranked(self.target):
            kept["probabilities"], kept["truths"] = one_against_rest(batch, self.target.positive)
        for name, values in kept.items():
            self._kept.setdefault(name, []).append(values)

    def worst(self, count: int) -> list[tuple[int, Any, Any, float]] | None:
        """List the most confident errors, or the largest: row, target, prediction and `measure`.

        It is None for a kind of target whose errors aren't listed.
        """
        if not (columns := self._columns("places", "target", "predicted", "badness")):
            return None
        places, target, predicted, badness = columns
        wrong = np.flatnonzero(target != predicted)
        chosen = wrong[np.lexsort((places[wrong], -badness[wrong]))[:count]]
        shown = self.labels.__getitem__ if self.labels else float
        return [(int(places[at]), shown(target[at]), shown(predicted[at]), float(badness[at])) for at in chosen]

    def confusion(self) -> Array | None:
        """Return the counts by true class and then predicted class."""
        classes = len(self.labels)
        if not 0 < classes <= MOST_CONFUSED_CLASSES or not (columns := self._columns("target", "predicted")):
            return None
        pairs = columns[0].astype(np.int64) * classes + columns[1]
        return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)

    def figures(self) -> Iterator[tuple[str, Callable[[Figure], None]]]:
        """Yield each plot's name, and the function that draws it."""
        if rankings := self._rankings():
            yield "roc", partial(figures.draw_roc, rankings)
            yield "precision_recall", partial(figures.draw_precision_recall, rankings)
        if self.target.kind == "numbers" and (columns := self._columns("target", "predicted")):
            yield "residuals", partial(figures.draw_residuals, *columns)

    def pictures(self, words_of: WordsOf) -> Iterator[tuple[str, Callable[[Figure], None]]]:
        """Yield the plots that show one example each, as `figures` does."""
        return iter(())

    def _rankings(self) -> dict[str, tuple[Array, Array]]:
        """For each class that only some rows have, return every row's probability of it, and whether it has it."""
        if not (columns := self._columns("probabilities", "truths")):
            return {}
        count = columns[0].shape[1]
        names = self.labels[:count] or [f"column {at + 1}" for at in range(count)]
        if self.target.shape.classes == 2:
            names = [self.labels[self.target.positive]]
        pairs = zip(names, columns[0].T, columns[1].T, strict=True)
        return {
            name: (probabilities, truths) for name, probabilities, truths in pairs if truths.any() and not truths.all()
        }

    def _columns(self, *names: str) -> list[Array]:
        return [np.concatenate(self._kept[name]) for name in names] if self._kept.keys() >= set(names) else []


class OutputReview(Review):
    """Keeps the generated sequences that differ from their targets."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.level = EXAMPLE.name
        self._wrong: list[tuple[int, str, str]] = []

    @property
    def measure(self) -> str:
        return "edit_rate"

    def add(self, batch: Scored) -> None:
        self._wrong += (row for row in zip(batch.places.tolist(), batch.target, batch.predicted) if row[1] != row[2])

    def worst(self, count: int) -> list[tuple[int, Any, Any, float]]:
        rated = [(*row, self._rate(*row[1:])) for row in self._wrong]
        return sorted(rated, key=lambda row: -row[3])[:count]

    def _rate(self, target: str, output: str) -> float:
        units = self.target.units(target)
        return edit_distance(units, self.target.units(output)) / max(len(units), 1)

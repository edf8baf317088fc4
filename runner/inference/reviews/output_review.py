"""What is kept of a split's output sequences for people to look at."""

from typing import Any

from ops.plan.structure import EXAMPLE
from runner.inference.metrics.base import Scored, Target
from runner.inference.metrics.sequences import edit_distance
from runner.inference.reviews.review import Review


class OutputReview(Review):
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

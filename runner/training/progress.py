"""Where a run stands. With the weights, the optimiser and the carried state, this is all that resuming needs:
the order of the data and the dropout masks are functions of the seed and of these counters."""

from dataclasses import dataclass, field

from runner.inference.metrics import metric_named
from runner.training.config import ScheduleConfig


@dataclass
class Progress:
    step: int = 0
    epoch: int = 0  # epochs finished
    batch: int = 0  # batches taken from the next
    items: int = 0
    seconds: float = 0.0  # spent training
    untimed_items: int = 0  # the part of those two that says nothing of the speed
    untimed_seconds: float = 0.0
    losses: dict[str, list[float]] = field(default_factory=dict)  # by node, the sum and count over the latest epoch
    validated_step: int | None = None
    validation_due: bool = False
    best_step: int | None = None
    best_score: float | None = None
    stale: int = 0  # validations since the best
    plateau: int = 0  # validations since the best, or since the last drop of the rate
    drops: int = 0
    first_loss: float | None = None  # of the first step, to tell divergence by

    def beaten_by(self, score: float, monitor: str) -> bool:
        if self.best_score is None:
            return True
        return score > self.best_score if metric_named(monitor).higher_is_better else score < self.best_score

    def validated(self, score: float, monitor: str, schedule: ScheduleConfig) -> bool:
        """Takes note of a validation, and says whether it is the best."""
        if self.beaten_by(score, monitor):
            self.best_step, self.best_score, self.stale, self.plateau = self.step, score, 0, 0
            return True
        self.stale += 1
        if schedule.name == "plateau" and self.step >= schedule.warmup:
            self.plateau += 1
            if self.plateau >= schedule.patience:
                self.plateau, self.drops = 0, self.drops + 1
        return False

    def leave_untimed(self, items: int, seconds: float) -> None:
        """All the steps since the counters stood at these."""
        self.untimed_items += self.items - items
        self.untimed_seconds += self.seconds - seconds

    @property
    def items_per_s(self) -> float:
        """Over all the steps, where too few are left to time."""
        items, seconds = self.items - self.untimed_items, self.seconds - self.untimed_seconds
        if items < self.items / 10:
            items, seconds = self.items, self.seconds
        return items / seconds if seconds > 0 else 0.0

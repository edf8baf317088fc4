"""Where a run stands. With the weights, the optimiser and the carried state, this is all that resuming needs:
the order of the data and the dropout masks are functions of the seed and of these counters."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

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
    elapsed: float = 0.0  # seconds that count against trainer.max_seconds: validation too
    validation_seconds: float = 0.0  # that the latest took
    losses: dict[str, list[float]] = field(default_factory=dict)  # by node, the sum and count over the latest epoch
    first_loss: float | None = None  # of the first step, to tell divergence by

    validated_step: int | None = None
    validation_due: bool = False
    best_step: int | None = None  # that of the weights that are kept
    best_score: float | None = None
    # Patience and plateaus leave out closing validations, so that an extended run takes the steps of an unbroken one.
    score_to_beat: float | None = None
    stale: int = 0  # validations since that score
    plateau: int = 0  # validations since that score, or since the last drop of the rate
    drops: int = 0
    drop_steps: list[int] = field(default_factory=list)  # when those came, counted from the stage's start

    stage: int = 0
    stage_step: int = 0  # `step`, `epoch` and `elapsed` when it began
    stage_epoch: int = 0
    stage_elapsed: float = 0.0
    courses: list[dict[str, Any]] = field(default_factory=list)  # the `Course` of each earlier stage
    end_reason: str | None = None  # why a callback has ended the stage
    stop_reason: str | None = None  # or the run

    folds: bool = False  # whether each member validates on its own fold
    callbacks: dict[str, Any] = field(default_factory=dict)  # their states, by class
    refit: dict[str, Any] | None = None  # the progress of the refit that follows this step
    refitted: bool = False

    @staticmethod
    def from_stored(stored: Mapping[str, Any]) -> Progress:
        progress = Progress(**stored)
        if "score_to_beat" not in stored:  # version 0.1 had one score for both
            progress.score_to_beat = progress.best_score
        return progress

    def keep_if_best(self, score: float, monitor: str) -> bool:
        """Make this step the best if its score is, and return whether it was."""
        if not _beats(score, self.best_score, monitor):
            return False
        self.best_step = self.step
        self.best_score = score
        return True

    def count_validation(self, score: float, monitor: str, schedule: ScheduleConfig) -> None:
        """Count a validation towards patience and plateaus."""
        if _beats(score, self.score_to_beat, monitor):
            self.score_to_beat = score
            self.stale = self.plateau = 0
            return
        self.stale += 1
        steps = self.step - self.stage_step
        if schedule.name == "plateau" and steps >= schedule.warmup:
            self.plateau += 1
            if self.plateau >= schedule.patience:
                self.plateau = 0
                self.drops += 1
                self.drop_steps.append(steps)

    def start_next_stage(self) -> None:
        if self.batch:
            self.epoch += 1
            self.batch = 0
        self.stage += 1
        self.stage_step = self.step
        self.stage_epoch = self.epoch
        self.stage_elapsed = self.elapsed
        self.validated_step = self.step
        self.score_to_beat = self.end_reason = None
        self.stale = self.plateau = self.drops = 0
        self.drop_steps = []

    def leave_untimed(self, items: int, seconds: float) -> None:
        """Leave out of the speed all the steps since the counters stood at these."""
        self.untimed_items += self.items - items
        self.untimed_seconds += self.seconds - seconds

    @property
    def items_per_s(self) -> float:
        """The speed of the timed steps, or of all the steps where too few are timed."""
        items = self.items - self.untimed_items
        seconds = self.seconds - self.untimed_seconds
        if items < self.items / 10:
            items = self.items
            seconds = self.seconds
        return items / seconds if seconds > 0 else 0.0


def _beats(score: float, other: float | None, monitor: str) -> bool:
    if other is None:
        return True
    return score > other if metric_named(monitor).higher_is_better else score < other

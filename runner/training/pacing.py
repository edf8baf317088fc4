"""How long a stage is, what is due at which of its steps, and each step's rate."""

import math
from collections.abc import Callable, Sequence

from runner.training.members import Stage, StepSettings
from runner.training.progress import Progress
from runner.training.schedule import Course, rate_factor

POINTS = 100  # on a stage's curve, unless that would leave more than LONGEST_GAP steps between two
LONGEST_GAP = 1000


class Pacing:
    """Reads a run's progress through one stage, and keeps nothing that a resumed run couldn't work out again."""

    def __init__(
        self,
        stages: Sequence[Stage],
        progress: Progress,
        count_batches: Callable[[int], int],
        max_seconds: float | None,
    ) -> None:
        """`count_batches` gives the number in an epoch, and `max_seconds` is the budget of all the stages."""
        self._stage = stages[progress.stage]
        self._options = self._stage.trainer
        self._progress = progress
        self._count_batches = count_batches
        self._epochs = self._options.epochs_for(count_batches(progress.stage_epoch), self._stage.examples.count)
        self._budget = self._stage.max_seconds
        if max_seconds is not None:  # stages that name no time share what the others leave
            left = max_seconds - progress.stage_elapsed
            coming = [stage.max_seconds for stage in stages[progress.stage :]]
            shared = (left - sum(filter(None, coming))) / max(1, coming.count(None))
            self._budget = min(self._budget, left) if self._budget else shared
        self.plan_epoch()

    def plan_epoch(self) -> None:
        """Foresee the stage's length. That is exact unless a token budget gives later epochs other batches."""
        progress = self._progress
        self.batches = max(1, self._count_batches(progress.epoch))
        self._per_epoch = math.ceil(self.batches / self._options.accumulate)
        later_epochs = self._epochs - self._epochs_done - 1
        planned = self._options.max_steps or max(1, self.steps + self.to_epoch_end() + later_epochs * self._per_epoch)
        self._planned = min(planned, self._stage.step_limit or planned)

    @property
    def steps(self) -> int:
        """The steps that are done in this stage."""
        return self._progress.step - self._progress.stage_step

    @property
    def total_steps(self) -> float:
        """Those that it will have taken when it ends, at its length or at its time."""
        if self._budget is None or not self.steps:
            return self._planned
        progress = self._progress
        spent = max(progress.elapsed - progress.stage_elapsed, 1e-9)
        affordable = self.steps * (self._budget - progress.validation_seconds) / spent
        return min(self._planned, max(self.steps, affordable))

    def is_complete(self) -> bool:
        if self.steps >= (self._stage.step_limit or math.inf):
            return True
        return self.steps >= self._options.max_steps if self._options.max_steps else self._epochs_done >= self._epochs

    def is_out_of_time(self) -> bool:
        return self._budget is not None and not self.is_complete() and self.steps >= self.total_steps

    def course(self) -> Course:
        progress = self._progress
        to_best = (progress.best_step or 0) - progress.stage_step
        has_the_best = progress.best_step is not None and (to_best > 0 or not progress.stage)
        chosen = to_best if has_the_best else self.steps
        return Course(
            self._planned, self.total_steps, self._per_epoch, progress.drop_steps, progress.stage_step, chosen
        )

    # The steps from now until something is due. Each is at least 1.

    def to_epoch_end(self) -> int:
        return math.ceil((self.batches - self._progress.batch) / self._options.accumulate)

    def to_end(self) -> int:
        return max(1, math.ceil(self.total_steps) - self.steps)

    def to_validation(self) -> int:
        if self._options.validate_every:
            return _until(self.steps, self._options.validate_every)
        epochs = math.ceil((self._options.validation_gap or 1) / self._per_epoch)
        return self.to_epoch_end() + self._per_epoch * (_until(self._epochs_done, epochs) - 1)

    def to_point(self) -> int:
        """Return the steps until the curves' next point. An epoch's last step always has one."""
        gap = min(max(1, int(self.total_steps) // POINTS), LONGEST_GAP)
        return min(_until(self.steps, gap), self.to_epoch_end())

    def to_save(self) -> float:
        every = self._options.checkpoint_every
        return _until(self._progress.step, every) if every else math.inf

    def settings(self, count: int) -> list[StepSettings]:
        """Return those of the next `count` steps, which lie in one epoch."""
        stage = self._stage
        own = self.course()
        course = stage.replay or own
        first = self.steps
        settings = []
        for ahead in range(count):
            step: float = first + ahead
            if stage.replay:
                step = round(step / own.total_steps * course.chosen_steps, 6)
                epochs = step / course.steps_per_epoch
                drops = sum(drop <= step for drop in course.drop_steps)
            else:
                epochs = self._epochs_done + (self._progress.batch + ahead * self._options.accumulate) / self.batches
                drops = self._progress.drops
            rate = stage.optimizer.lr * rate_factor(stage.schedule, course, step, epochs, drops)
            settings.append(StepSettings(rate, course.clock(step, epochs)))
        return settings

    @property
    def _epochs_done(self) -> int:
        return self._progress.epoch - self._progress.stage_epoch


def _until(done: int, period: int) -> int:
    return period - done % period

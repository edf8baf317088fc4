"""The learning rate, as a function of where training stands. It keeps no state, so resuming can't lose any."""

import math
from dataclasses import dataclass

from ops.base.errors import InputError
from ops.cells.scalars import value_at
from ops.plan.structure import Clock
from runner.training.config import ScheduleConfig

LONGEST_WARMUP = 0.25  # of a stage that its time budget cuts short


@dataclass(frozen=True)
class Course:
    """How a stage's schedule runs, in steps from the stage's start."""

    planned_steps: int  # as its epochs or max_steps would have it
    total_steps: float  # fewer, where the time will run out first
    steps_per_epoch: int
    drop_steps: list[int]
    first_step: int = 0  # of the run
    chosen_steps: int = 0  # once it has ended: those that led to the weights that it passed on

    def warmup(self, config: ScheduleConfig) -> float:
        in_proportion = config.warmup * self.total_steps / self.planned_steps
        return min(config.warmup, max(in_proportion, LONGEST_WARMUP * self.total_steps))

    def clock(self, step: float, epochs: float) -> Clock:
        return Clock(step, epochs // 1, min(1.0, step / self.total_steps))


def rate_factor(config: ScheduleConfig, course: Course, step: float, epochs: float, drops: int) -> float:
    """Return what multiplies `optimizer.lr` once `step` steps, or `epochs` epochs, and `drops` plateaus are behind."""
    factor = _named_factor(config, course, step, epochs, drops)
    if config.formula is None:
        return factor
    value = value_at(config.formula, course.clock(step, epochs))
    if not 0 <= value < math.inf:
        problem = f"schedule.formula is {value:g} at step {step:g}, and a rate must be a finite number, 0 or more."
        raise InputError(f"{problem} Note that step and epoch start at 0.", "schedule.formula")
    return factor * value


def _named_factor(config: ScheduleConfig, course: Course, step: float, epochs: float, drops: int) -> float:
    warmup = course.warmup(config) if config.warmup else 0
    if step < warmup:
        return min(1.0, (step + 1) / warmup)
    match config.name:
        case "constant":
            return 1.0
        case "cosine" | "linear":
            done = min(1.0, (step - warmup) / max(1, course.total_steps - warmup))
            left = 1 - done if config.name == "linear" else (1 + math.cos(math.pi * done)) / 2
            return config.floor + (1 - config.floor) * left
        case "step":
            power = epochs // config.every
        case "exponential":
            power = epochs
        case "plateau":
            power = drops
    return max(config.floor, math.pow(config.factor, power))

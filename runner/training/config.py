"""The `trainer` and `schedule` sections of a config."""

import math
from dataclasses import dataclass
from typing import Literal

from ops.base.errors import InputError
from ops.network.optimizer_config import OptimizerConfig
from runner.batching import BatchingConfig

MOST_STRETCH = 10
_READERS = {
    "floor": ("cosine", "linear", "step", "exponential", "plateau"),
    "factor": ("step", "exponential", "plateau"),
    "every": ("step",),
    "patience": ("plateau",),
}


@dataclass(frozen=True)
class TrainerConfig:
    epochs: int = 10
    max_steps: int | None = None  # overrides epochs
    min_steps: int | None = None  # adds epochs for a small data set, up to MOST_STRETCH times as many
    clip_norm: float | None = None
    accumulate: int = 1  # batches in one step
    validate_every: int | None = None  # steps; by default, each epoch
    validate_first: bool = False  # so that the weights before the first step can be the best
    patience: int | None = None  # validations without a better score before training stops
    monitor: str = "loss"  # METRIC, or NODE/METRIC
    checkpoint_every: int | None = None  # steps; each validation saves too

    def __post_init__(self) -> None:
        _at_least(
            self, 1, "epochs", "max_steps", "min_steps", "accumulate", "validate_every", "patience", "checkpoint_every"
        )
        if self.clip_norm is not None and not 0 < self.clip_norm < math.inf:
            raise InputError(f"clip_norm must be above 0, not {self.clip_norm}. Use null for no clipping.", "clip_norm")

    def epochs_for(self, batches: int) -> int:
        """With this many batches in each."""
        steps = max(1, math.ceil(batches / self.accumulate))
        return min(max(self.epochs, math.ceil((self.min_steps or 0) / steps)), MOST_STRETCH * self.epochs)


@dataclass(frozen=True)
class ScheduleConfig:
    name: Literal["constant", "cosine", "linear", "step", "exponential", "plateau"] = "constant"
    warmup: int = 0  # steps
    floor: float = 0.0  # the lowest rate after warm-up, as a share of optimizer.lr
    factor: float = 0.5  # step, exponential and plateau multiply the rate by this
    every: int = 1  # step: epochs between drops
    patience: int = 1  # plateau: validations without a better score before a drop

    def __post_init__(self) -> None:
        _at_least(self, 0, "warmup")
        _at_least(self, 1, "every", "patience")
        if not 0 <= self.floor <= 1:
            raise InputError(f"floor is a share of optimizer.lr, so it must be from 0 to 1, not {self.floor}.", "floor")
        if not 0 < self.factor <= 1:
            raise InputError(f"factor must be above 0 and at most 1, not {self.factor}.", "factor")

    def unread(self) -> list[str]:
        """The options that this schedule has no use for."""
        return [option for option, names in _READERS.items() if self.name not in names]


@dataclass(frozen=True)
class Recipe:
    """The sections of a config that the loop reads."""

    trainer: TrainerConfig
    optimizer: OptimizerConfig
    schedule: ScheduleConfig
    batching: BatchingConfig
    seed: int


def _at_least(config: object, minimum: int, *names: str) -> None:
    for name in names:
        if (value := getattr(config, name)) is not None and value < minimum:
            raise InputError(f"{name} must be at least {minimum}, not {value}.", name)

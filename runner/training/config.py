"""The `trainer` and `schedule` sections of a config."""

import math
from dataclasses import dataclass, field
from typing import Literal

from ops.base.errors import InputError
from ops.cells.scalars import ScalarFormula

MOST_STRETCH = 10
MOST_MEMBERS = 50  # the formula of their mean has a limit of length
_READERS = {
    "floor": ("cosine", "linear", "step", "exponential", "plateau"),
    "factor": ("step", "exponential", "plateau"),
    "every": ("step",),
    "patience": ("plateau",),
}


@dataclass(frozen=True)
class TrainerConfig:
    epochs: int | str = 10  # passes over the training split, or an expression of its number of `examples`
    max_steps: int | None = None  # optimiser steps; it overrides epochs
    min_steps: int | None = None  # adds whole epochs, up to ten times as many, until there are this many steps
    max_seconds: float | None = None  # a budget of time, within which the schedule runs its whole course
    clip_norm: float | None = None  # the largest global norm of the gradient
    accumulate: int = 1  # batches in one step, with the gradient of one batch that holds them all, but for `batch_norm`
    validate_every: int | None = None  # steps between validations; by default, each epoch
    validation_gap: int | None = None  # without validate_every: skip short epochs, to leave this many steps between
    validate_first: bool = False  # also validate before the first step, so that training is kept only if it helps
    patience: int | None = None  # stop after this many validations in a row that are no better
    monitor: str = "loss"  # the validation metric that picks the best weights and ranks a sweep: METRIC or NODE/METRIC
    checkpoint_every: int | None = None  # steps between saves, beside those at validations
    checkpoint_seconds: float | None = 60.0  # seconds between saves, or 30 times as long as a save takes
    average: float | str | None = None  # the decay of a moving average of the weights to keep; it may use all `steps`
    members: int = 1  # models in an ensemble, whose predictions are averaged
    refit: bool = False  # train again, on the validation rows too, for as long as validation chose
    callbacks: list[str] = field(default_factory=list)  # names of `treadle.Callback` plug-ins
    max_examples: int | None = None  # train on only the first so many
    overfit: bool = False  # repeat the first batch, 100 times an epoch and with no validation, to see that it is learnt

    def __post_init__(self) -> None:
        self._epochs(1)
        _at_least(self, 1, "max_steps", "min_steps", "accumulate", "validate_every", "patience")
        _at_least(self, 1, "checkpoint_every", "members", "max_examples", "validation_gap")
        for name in ("max_seconds", "checkpoint_seconds"):
            if (seconds := getattr(self, name)) is not None and seconds <= 0:
                raise InputError(f"{name} must be above 0, not {seconds}. Use null for none.", name)
        self._decay(1)
        if self.members > MOST_MEMBERS:
            raise InputError(f"members must be at most {MOST_MEMBERS}, not {self.members}.", "members")
        if self.clip_norm is not None and not 0 < self.clip_norm < math.inf:
            raise InputError(f"clip_norm must be above 0, not {self.clip_norm}. Use null for no clipping.", "clip_norm")

    def epochs_for(self, batches: int, examples: int = 1) -> int:
        """Return the number of epochs, given the batches in each."""
        steps = max(1, math.ceil(batches / self.accumulate))
        epochs = self._epochs(examples)
        return min(max(epochs, math.ceil((self.min_steps or 0) / steps)), MOST_STRETCH * epochs)

    def decay_for(self, batches: int, examples: int) -> float:
        """Return the decay of the moving average, given the batches in an epoch."""
        return self._decay(self.max_steps or self.epochs_for(batches, examples) * math.ceil(batches / self.accumulate))

    def _decay(self, steps: int) -> float:
        decay = (
            _evaluated(self.average, "average", steps=max(steps, 1)) if isinstance(self.average, str) else self.average
        )
        if decay is not None and not 0 <= decay < 1:
            raise InputError(f"average is a decay, such as 0.99: at least 0 and below 1, not {decay}.", "average")
        return decay or 0.0

    def _epochs(self, examples: int) -> int:
        if not isinstance(self.epochs, str):
            _at_least(self, 1, "epochs")
            return self.epochs
        epochs = _evaluated(self.epochs, "epochs", examples=max(examples, 1))
        if not 0 < epochs < math.inf:
            raise InputError(f"epochs must be above 0, but with {examples:,} examples it is {epochs:g}.", "epochs")
        return math.ceil(epochs)


@dataclass(frozen=True)
class ScheduleConfig:
    name: Literal["constant", "cosine", "linear", "step", "exponential", "plateau"] = "constant"  # its shape
    warmup: int = 0  # steps over which the rate first rises in a straight line
    floor: float = 0.0  # the lowest rate after warm-up, as a share of optimizer.lr
    factor: float = 0.5  # step, exponential and plateau multiply the rate by this
    every: int = 1  # step: epochs between drops
    patience: int = 1  # plateau: validations without a better score before a drop
    formula: str | None = None  # a further factor: an expression of step, epoch and progress

    def __post_init__(self) -> None:
        _at_least(self, 0, "warmup")
        _at_least(self, 1, "every", "patience")
        if not 0 <= self.floor <= 1:
            raise InputError(f"floor is a share of optimizer.lr, so it must be from 0 to 1, not {self.floor}.", "floor")
        if not 0 < self.factor <= 1:
            raise InputError(f"factor must be above 0 and at most 1, not {self.factor}.", "factor")
        if self.formula is not None:
            from ops.cells.scalars import first_value  # which would slow `run --help`

            first_value(self.formula, "formula")

    def unread(self) -> list[str]:
        """The options that this schedule has no use for."""
        return [option for option, names in _READERS.items() if self.name not in names]


def _evaluated(text: str, option: str, **values: float) -> float:
    try:
        return ScalarFormula(text, list(values))(**values)
    except InputError as error:
        raise InputError(
            f"{option} is a number, or an expression of {', '.join(values)}: {error.message}", option
        ) from None


def _at_least(config: object, minimum: int, *names: str) -> None:
    for name in names:
        if (value := getattr(config, name)) is not None and value < minimum:
            raise InputError(f"{name} must be at least {minimum}, not {value}.", name)

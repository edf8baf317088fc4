"""Callbacks, and the view of a run that they are given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.base.registry import Registry

if TYPE_CHECKING:
    from runner.inference.model import Model

CALLBACKS: Registry[Callback] = Registry()


class TrainingRun(Protocol):
    """What a callback can see of a run, and ask of it."""

    @property
    def step(self) -> int:
        """The optimiser steps that are done, in all stages."""

    @property
    def epoch(self) -> int:
        """The epoch that the latest step belongs to, counted from 1."""

    @property
    def stage_name(self) -> str:
        """The name of the current stage. It is empty in a run without `stages`."""

    @property
    def share_done(self) -> float:
        """The share of the current stage that is done, from 0 to 1."""

    @property
    def best_score(self) -> float | None:
        """The best validation score so far, by `trainer.monitor`."""

    @property
    def patience_left(self) -> int | None:
        """The validations that may yet be no better before `trainer.patience` ends the stage."""

    @property
    def model(self) -> Model:
        """The model as it is validated: with all its members, and with the averaged weights if there are any."""

    @property
    def weights(self) -> Mapping[str, Array]:
        """The weights that are being trained, by `NODE.PARAM`. In an ensemble, those of the first member."""

    @property
    def gradients(self) -> Mapping[str, Array]:
        """In `on_gradients`, the gradients of those weights, before clipping."""

    def evaluate(self) -> dict[str, float]:
        """Return the validation scores now. They count towards neither the best weights nor the patience."""

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add points to the run's curves, at the current step."""

    def end_stage(self, reason: str) -> None:
        """End this stage, as running out of patience does."""

    def stop(self, reason: str) -> None:
        """End the run, with no further stage and no refit. It keeps and scores its best weights."""

    def set_weights(self, arrays: Mapping[str, Array]) -> None:
        """In `on_best`, change weights of the model that is kept. They outlast a refit, and a resume ignores them."""


class Callback:
    """Is told what happens in training. Subclass with `name=` to use it in `trainer.callbacks`."""

    name: ClassVar[str]
    # If false, `on_step` is called only at each `on_log` and about ten times a second, which costs nothing.
    every_step: ClassVar[bool] = True

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            CALLBACKS.add(name, cls)

    def on_start(self, run: TrainingRun) -> None:
        """Training starts, or resumes."""

    def on_stage(self, run: TrainingRun) -> None:
        """A stage starts, or resumes."""

    def on_gradients(self, run: TrainingRun) -> None:
        """The gradients are known for a step that a validation will follow. The weights have not yet changed."""

    def on_step(self, run: TrainingRun) -> None:
        """A step is done."""

    def on_log(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        """The curves get a point: from training, about a hundred times a stage, or from a callback's `run.log`."""

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        """A validation is done, or would be if there were a validation split. A save may follow."""

    def on_save(self, run: TrainingRun) -> None:
        """A checkpoint was written."""

    def on_best(self, run: TrainingRun) -> None:
        """Training has ended, and the model has its best weights. Scoring and any refit come next."""

    def on_end(self, run: TrainingRun) -> None:
        """The model has the weights that are kept. This isn't called after an interruption or an error."""

    def state(self) -> Any:
        """Return what a resumed run must know, as JSON can hold it."""
        return None

    def set_state(self, state: Any) -> None:
        """Take back what `state` returned."""


class EarlyStopping(Callback):
    """Ends a stage that has run out of patience."""

    REASON = "validations in a row were no better (trainer.patience)"

    def on_stage(self, run: TrainingRun) -> None:
        if run.patience_left is not None and run.patience_left <= 0:
            run.end_stage(self.REASON)

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        self.on_stage(run)


def named_callbacks(names: Sequence[str]) -> list[Callback]:
    for name in names:
        if name not in CALLBACKS:
            hint = f"{suggest(name, CALLBACKS)} A plug-in's needs plugins=[FILE]."
            raise InputError(f"there is no callback {name!r}.{hint}", "trainer.callbacks")
    return [CALLBACKS[name]() for name in names]


def overrides(callback: Callback, hook: str) -> bool:
    return getattr(type(callback), hook) is not getattr(Callback, hook)


def plain_metrics(metrics: Mapping[str, float]) -> dict[str, float]:
    """Check what a callback logs."""
    for name, value in metrics.items():
        if not isinstance(name, str) or np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"a callback logged {name!r}, which must be a name with one number.", "trainer.callbacks")
    return {name: float(value) for name, value in metrics.items()}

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
    """The view of a training run that a callback is given: what it can read, and what it can request."""

    @property
    def step(self) -> int:
        """The number of optimiser steps taken so far, over all stages."""

    @property
    def epoch(self) -> int:
        """The epoch that the latest step belongs to, counted from 1."""

    @property
    def stage_name(self) -> str:
        """The name of the current stage. It is empty in a run without `stages`."""

    @property
    def share_done(self) -> float:
        """The fraction of the current stage that is done, from 0 to 1."""

    @property
    def best_score(self) -> float | None:
        """The best validation score so far, by `trainer.monitor`."""

    @property
    def patience_left(self) -> int | None:
        """How many more validations without improvement will end the stage, or None without `trainer.patience`."""

    @property
    def model(self) -> Model:
        """The model as it is validated: with all its members, and with the averaged weights if there are any."""

    @property
    def weights(self) -> Mapping[str, Array]:
        """The weights that are being trained, by `NODE.PARAM`. In an ensemble, those of the first member."""

    @property
    def gradients(self) -> Mapping[str, Array]:
        """The gradients of the weights being trained, before clipping. Read them in `on_gradients`."""

    def evaluate(self) -> dict[str, float]:
        """Validate now, and return the scores. They affect neither the choice of best weights nor early stopping."""

    def log(self, metrics: Mapping[str, float]) -> None:
        """Add points to the run's curves, at the current step."""

    def end_stage(self, reason: str) -> None:
        """End the current stage, as early stopping does."""

    def stop(self, reason: str) -> None:
        """End the run, with no further stage and no refit. The best weights are still kept and scored."""

    def set_weights(self, arrays: Mapping[str, Array]) -> None:
        """Replace weights of the final model. Call this in `on_best`.

        The new values are applied again after a refit. A resumed run trains on from the unchanged weights.
        """


class Callback:
    """The base class of callbacks, whose hooks the trainer calls. Override the hooks that you need.

    Subclass it with `name=` to make the callback available to `trainer.callbacks`.
    """

    name: ClassVar[str]
    # If false, `on_step` is called only at each `on_log` and about ten times a second, which costs nothing.
    every_step: ClassVar[bool] = True

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            CALLBACKS.add(name, cls)

    def on_start(self, run: TrainingRun) -> None:
        """Called when training starts or resumes."""

    def on_stage(self, run: TrainingRun) -> None:
        """Called when a stage starts or resumes."""

    def on_gradients(self, run: TrainingRun) -> None:
        """Called between the backward pass and the update, in each step that a validation follows."""

    def on_step(self, run: TrainingRun) -> None:
        """Called after each optimiser step, or less often if `every_step` is false."""

    def on_log(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        """Called with each new point of the curves: about a hundred times a stage, and at each `run.log`."""

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        """Called after each validation, and at the same steps if there is no validation split. A save may follow."""

    def on_save(self, run: TrainingRun) -> None:
        """Called after a checkpoint is written."""

    def on_best(self, run: TrainingRun) -> None:
        """Called after training, when the model has its best weights, and before scoring and any refit."""

    def on_end(self, run: TrainingRun) -> None:
        """Called last, when the model has its final weights. It isn't called after an interruption or an error."""

    def state(self) -> Any:
        """Return the callback's state as a JSON-serialisable value, for checkpoints to store."""
        return None

    def set_state(self, state: Any) -> None:
        """Restore the value that `state` returned, when a run resumes."""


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
    """Return the metrics that a callback logs as floats, or raise `InputError` if one isn't a named number."""
    for name, value in metrics.items():
        if not isinstance(name, str) or np.ndim(value) or np.asarray(value).dtype.kind not in "biuf":
            raise InputError(f"a callback logged {name!r}, which must be a name with one number.", "trainer.callbacks")
    return {name: float(value) for name, value in metrics.items()}

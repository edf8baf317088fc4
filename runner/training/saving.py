"""Writes a run's checkpoints."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import RunError
from runner.inference.model import Model
from runner.store.checkpoint import Checkpoint, TrainingState
from runner.store.folder import RunFolder
from runner.training.divergence import REMEDIES


@dataclass
class Snapshot:
    """What a save holds that changes in training."""

    weights: dict[str, Array]
    state: TrainingState
    scores: dict[str, float] = field(default_factory=dict)  # as in `Checkpoint`


@dataclass
class Saver:
    folder: RunFolder | None  # of several ranks, only the first has one
    model: Model
    fingerprints: Mapping[str, str]
    run_id: Callable[[], str | None] = lambda: None
    frozen: Collection[str] = ()  # the weights that no stage changes

    def write(self, snapshot: Snapshot) -> None:
        if self.folder is None:
            return
        assert self.model.config is not None
        state = snapshot.state
        step = state.progress["step"]
        self.require_finite(snapshot.weights, step)
        state.run_id = self.run_id()
        checkpoint = Checkpoint(self.model.config, self.model.schema, snapshot.weights, step, dict(self.fingerprints))
        checkpoint.training = state
        checkpoint.scores = snapshot.scores
        self.folder.save(checkpoint, self.frozen)

    def require_finite(self, weights: Mapping[str, Array], step: int) -> None:
        for name, array in weights.items():
            if name not in self.frozen and not np.isfinite(array).all():
                raise RunError(f"the weight {name} is not finite after step {step}. {self.last_good()} {REMEDIES}")

    def last_good(self) -> str:
        latest = self.folder and self.folder.latest
        return f"The last good checkpoint is {latest}." if latest else "Nothing was saved yet."


def prefixed(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    return {prefix + name: array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, Array]) -> dict[str, Array]:
    """Return the arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

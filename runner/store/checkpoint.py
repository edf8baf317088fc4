"""Checkpoints: the model that `checkpoint=` loads, and the saves that `resume=` continues from.

Each is one file, so that one rename commits it. A model needs no other file. A save may leave its frozen weights to the
model beside it.
"""

from __future__ import annotations

import re
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.console import warn
from runner.fields.schema import Schema
from runner.formats.many import matches
from runner.store.records import DamagedError, read_arrays, read_record, write_arrays

MODEL = "weights.safetensors"
SAVES = "checkpoints"
RUN = "run.json"
CONTINUED = "continued.json"
FINAL = "final/"  # starts the names, in a save's `extra`, of weights that take the place of the best
_FILES = ("train", "valid", "test")  # the keys of `data` that are paths


@dataclass
class TrainingState:
    """The state that a save holds beside the model, so that training can resume."""

    progress: dict[str, Any]
    optimizer: dict[str, Array]
    carried: dict[str, Array]  # recurrent state
    best: dict[str, Array]  # the best weights, where they differ from the current ones
    closing_best: bool = False  # from version 0.1: the current weights won a validation that `progress` leaves out
    run_id: str | None = None
    extra: dict[str, Array] = field(default_factory=dict)  # what followed the last step, such as a refit


@dataclass
class Checkpoint:
    config: dict[str, Any]
    schema: Schema
    weights: dict[str, Array]
    step: int = 0
    fingerprints: dict[str, str] = field(default_factory=dict)  # of the data, by split
    training: TrainingState | None = None
    path: Path = field(default_factory=Path)  # the file that it was read from
    # Of the held-out splits that the model has trained on, by refit or in folds: those that it got without doing so.
    scores: dict[str, float] = field(default_factory=dict)

    def best(self) -> Checkpoint:
        """Return the best model so far, without the training state."""
        if (state := self.training) is None:
            return self
        best = {} if state.closing_best else state.best
        step = state.progress["best_step"] if best else None
        final = {name.removeprefix(FINAL): array for name, array in state.extra.items() if name.startswith(FINAL)}
        return replace(
            self, weights=self.weights | best | final, step=self.step if step is None else step, training=None
        )


def save_model(
    folder: Path,
    config: Mapping[str, Any],
    schema: Schema,
    weights: Mapping[str, Array],
    fingerprints: Mapping[str, str] | None = None,
    scores: Mapping[str, float] | None = None,
) -> None:
    """Write weights to `folder`, as a model that `checkpoint=` loads."""
    checkpoint = Checkpoint(dict(config), schema, dict(weights), 0, dict(fingerprints or {}), scores=dict(scores or {}))
    write_model(checkpoint, Path(folder) / MODEL)


def write_model(checkpoint: Checkpoint, path: Path) -> None:
    write_arrays(path, checkpoint.weights, _record(checkpoint))


def write_save(checkpoint: Checkpoint, path: Path, frozen: Mapping[str, int]) -> None:
    """Write a resumable save. `frozen` has the checksum of each weight that is left to the run's model file."""
    state = checkpoint.training
    assert state is not None
    weights = {name: array for name, array in checkpoint.weights.items() if name not in frozen}
    parts = {"weights": weights, "best": state.best, "optimizer": state.optimizer, "carried": state.carried}
    parts["extra"] = state.extra
    arrays = {f"{part}/{name}": array for part, named in parts.items() for name, array in named.items()}
    training = {"progress": state.progress, "closing_best": state.closing_best, "run_id": state.run_id}
    write_arrays(path, arrays, _record(checkpoint) | {"training": training, "frozen": dict(frozen)})


def checksum(array: Array) -> int:
    return zlib.crc32(np.ascontiguousarray(array).reshape(-1).data)


def list_saves(folder: Path) -> list[Path]:
    """Return a run's saves, newest first."""
    matches = (re.fullmatch(r"step-(\d+)\.safetensors", path.name) for path in (folder / SAVES).glob("*"))
    steps = {folder / SAVES / match[0]: int(match[1]) for match in matches if match}
    return sorted(steps, key=steps.__getitem__, reverse=True)


def list_checkpoints(source: Path, which: Literal["best", "last"] = "best") -> list[Path]:
    """Return the checkpoint files to try, in order. `source` is a run's folder or one such file."""
    if source.is_file():
        return [source]
    model = [source / MODEL] if which == "best" and (source / MODEL).is_file() else []
    return model + list_saves(source)


def load_checkpoint(folder: Path | str, which: Literal["best", "last"] = "best", quiet: bool = False) -> Checkpoint:
    """Open the first intact checkpoint, and warn of each damaged one before it."""
    damaged: list[str] = []
    for path in list_checkpoints(Path(folder), which):
        try:
            checkpoint = _read(path)
        except DamagedError as error:
            damaged.append(error.message)
            continue
        if which == "best":
            checkpoint = checkpoint.best()
        elif checkpoint.training is None:
            break
        if damaged and not quiet:
            warn(f"{' '.join(damaged)} Using the weights of step {checkpoint.step} from {path} instead.")
        return checkpoint
    if damaged:
        raise InputError(f"{' '.join(damaged)} No intact checkpoint is left. Restore a copy, or train again.")
    if list_checkpoints(Path(folder)):
        raise InputError(
            f"{folder} holds weights but no training state, so it can't be resumed. "
            f"To start a new run from those weights, use checkpoint={folder}."
        )
    if (Path(folder) / RUN).is_file():
        raise InputError(
            f"the run in {folder} has saved no checkpoint. If it has stopped, resume={folder} starts it again."
        )
    raise InputError(f"{folder} holds no checkpoint. Give a training run's output folder, the one with {MODEL} in it.")


def read_run(folder: Path) -> dict[str, Any] | None:
    """Return the record of a run's start, or None where it is gone or damaged and checkpoints can stand in."""
    if not (folder / RUN).is_file():
        return None
    try:
        return read_record(folder / RUN)
    except DamagedError:
        if list_checkpoints(folder):
            return None
        raise


def read_config(folder: Path | str) -> dict[str, Any]:
    """Return a run's config, also where the run was killed before its first save."""
    if run := read_run(Path(folder)):
        config = dict(run["config"])
        _find_data(config.get("data", {}), Path(run["directory"]))
        return config
    checkpoint = load_checkpoint(folder, quiet=True)
    data = checkpoint.config.get("data", {})
    parent = checkpoint.path.parent
    home = parent.parent if parent.name == SAVES else parent
    with suppress(InputError):
        if read_run(home):  # one file of a run's folder finds its data where the folder does
            for split, path in read_config(home).get("data", {}).items():
                if split in _FILES and data.get(split) and not matches(data[split]):
                    data[split] = path if path and Path(path).name == Path(data[split]).name else data[split]
    return checkpoint.config


def _find_data(data: dict[str, Any], directory: Path) -> None:
    """A relative path means a file here, so that a project can move, or else one where the run was started."""
    for split in _FILES:
        if (name := data.get(split)) and not matches(name) and matches(directory / name):
            data[split] = str(directory / name)


def _record(checkpoint: Checkpoint) -> dict[str, Any]:
    return {
        "config": checkpoint.config,
        "schema": checkpoint.schema.to_json(),
        "step": checkpoint.step,
        "fingerprints": checkpoint.fingerprints,
        "scores": checkpoint.scores,
    }


def _read(path: Path) -> Checkpoint:
    arrays, record = read_arrays(path)

    def part(prefix: str) -> dict[str, Array]:
        return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}

    try:
        weights = arrays
        state = None
        if "training" in record:
            weights = part("weights/") | _frozen_weights(path, record.get("frozen", {}))
            state = TrainingState(
                optimizer=part("optimizer/"),
                carried=part("carried/"),
                best=part("best/"),
                extra=part("extra/"),
                **record["training"],
            )
        schema = Schema.from_json(record["schema"])
        scores = record.get("scores", {})
        return Checkpoint(
            record["config"], schema, weights, record["step"], record["fingerprints"], state, path, scores
        )
    except (KeyError, TypeError) as error:
        raise DamagedError(path, "its record is incomplete") from error


def _frozen_weights(save: Path, checksums: Mapping[str, int]) -> dict[str, Array]:
    if not checksums:
        return {}
    model = save.resolve().parent.parent / MODEL
    try:
        arrays, _ = read_arrays(model)
    except InputError as error:
        raise DamagedError(save, f"its frozen weights are in {model}, which is missing or damaged") from error
    if any(name not in arrays or checksum(arrays[name]) != expected for name, expected in checksums.items()):
        raise DamagedError(save, f"its frozen weights are no longer in {model}")
    return {name: arrays[name] for name in checksums}


def is_run(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RUN, MODEL, SAVES))

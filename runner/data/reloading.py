"""Loads the data of a trained model, so that no row that it trained on is ever scored as held out."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ops.base.errors import InputError
from runner.data.config import DataConfig
from runner.data.dataset import Dataset
from runner.data.splits import FIRST_DRAWS, ShorterFileError
from runner.fields.schema import Schema

_SPLITTING = ("folds", "fold", "seed", "valid_fraction", "test_fraction", "group", "time", "split_steps")
_FILES = ("train", "valid", "test")
Loader = Callable[[DataConfig, Schema], Dataset]


@dataclass(frozen=True)
class TrainedOn:
    """What a checkpoint records about its run's data."""

    config: DataConfig
    schema: Schema
    fingerprints: Mapping[str, str]


def load_to_evaluate(load: Loader, config: DataConfig, run: TrainedOn) -> Dataset:
    """Return the run's own splits, or refuse where the training file no longer holds them."""
    dataset = _original_splits(load, config, run)
    if dataset is None:
        raise InputError(
            f"the data has changed: {config.train or config.name} no longer has the rows that this run held out, so "
            "its scores could come from training rows. Restore the file, or score another with input=FILE."
        )
    _check_same_splitting(config, run, dataset, "To score other rows, give their file as input=FILE.")
    return dataset


def load_to_train(load: Loader, config: DataConfig, run: TrainedOn) -> Dataset:
    """Return splits to train on from the run's weights: its own if the file is the same or has grown, else new ones."""
    instead = "Give data.valid=FILE, or data.valid_fraction=0, or train a new model."
    dataset = _original_splits(load, config, run)
    if dataset is not None:
        _check_same_splitting(config, run, dataset, instead)
        if not (dataset.holds_out_the_end and dataset.added_rows):
            return dataset
    # The end of a file that has grown is rows that no earlier run has trained on.
    dataset = load(config, replace(run.schema, split=None))
    same_file = config.train and run.config.train and Path(config.train).resolve() == Path(run.config.train).resolve()
    if same_file and dataset.drawn and not dataset.holds_out_the_end:
        raise InputError(
            f"the data has changed: {config.train} was not only added to, so the rows that the checkpoint trained on "
            f"can't be kept out of the {dataset.drawn[0]} split. Restore the file. {instead}"
        )
    return dataset


def _original_splits(load: Loader, config: DataConfig, run: TrainedOn) -> Dataset | None:
    """Return the data as the run split it, or None if the training file is not the run's."""
    # A checkpoint from before splits were stored has only their fingerprints, which tell the draw that it made.
    for split in FIRST_DRAWS if run.schema.split is None else [run.schema.split]:
        try:
            dataset = load(config, replace(run.schema, split=split))
        except ShorterFileError:
            return None
        if _matches(dataset, config, run):
            return dataset
    return None


def _matches(dataset: Dataset, config: DataConfig, run: TrainedOn) -> bool:
    same_name = Path(config.train or "").name == Path(run.config.train or "").name
    if not run.fingerprints:  # as in a model that version 0.1 saved from Python
        return same_name or not dataset.drawn
    recorded = [split for split in dataset.drawn if split in run.fingerprints and split in dataset.fingerprints]
    if dataset.drawn and not recorded and "train" in dataset.fingerprints.keys() & run.fingerprints.keys():
        recorded = ["train"]
    if all(dataset.fingerprints[split] == run.fingerprints[split] for split in recorded):
        return True
    # Options such as data.labelled encode the same rows in another way, which no fingerprint can confirm.
    same_files = replace(config, **{split: getattr(run.config, split) for split in _FILES})
    return same_name and same_files != run.config and not dataset.added_rows


def _check_same_splitting(config: DataConfig, run: TrainedOn, dataset: Dataset, instead: str) -> None:
    for key in _SPLITTING:
        value, before = getattr(config, key), getattr(run.config, key)
        drops_a_split = key.endswith("_fraction") and value == 0
        if value != before and not drops_a_split and dataset.drawn:
            raise InputError(
                f"the run chose its held-out rows with data.{key}={'null' if before is None else before}, and has "
                f"trained on the others, so they can't be chosen again. {instead}",
                f"data.{key}",
            )

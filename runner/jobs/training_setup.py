"""Makes a job's trainer. Every rank does this, and it is where a command may still be refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.process.interrupts import StopRequest, deferred_signals
from runner.config.schema import Config
from runner.data.dataset import Dataset
from runner.data.overlap import check_held_out, with_trained_rows
from runner.inference.evaluation import Evaluation, Evaluator
from runner.inference.model import Model
from runner.jobs.agreement import require_same_start
from runner.jobs.job import Job
from runner.jobs.models import first_weights, load_training_file, model_and_data
from runner.jobs.sanity import check_training
from runner.jobs.stages import make_stages
from runner.store.checkpoint import Checkpoint, load_checkpoint
from runner.store.folder import RunFolder
from runner.training.finishing import SELECTION_FRACTION, Refit, finish
from runner.training.folds import with_folds
from runner.training.loop import Trainer
from runner.training.members import Stage, in_stage
from runner.training.resuming import check_resumable
from runner.training.saving import Saver


@dataclass
class Training:
    """A run that is ready for its first step."""

    trainer: Trainer
    dataset: Dataset
    evaluator: Evaluator  # of the held-out splits
    refit: Refit | None

    def finish(self, stop: StopRequest) -> list[Evaluation]:
        return finish(self.trainer, self.evaluator, self.refit, stop)


def set_up(job: Job, folder: RunFolder | None, saved: Checkpoint | None, start: str | None) -> Training:
    """`saved` is the save to continue, and `start` the checkpoint that the run's first weights are from."""
    config = job.config
    options = config.trainer
    checkpoint = saved or (load_checkpoint(start) if start else None)
    model, dataset = model_and_data(config, checkpoint, job.given, options.members)
    assert model.config is not None
    dataset, folds = _with_folds(config, model, dataset, checkpoint)
    stages = make_stages(config, model, dataset, folds, partial(load_training_file, config, model.schema))
    if saved:
        check_resumable(saved, model.config, dataset.fingerprints)
    for stage in stages:
        own = replace(config, trainer=stage.trainer, batching=stage.batching)
        splits = dataset.splits | {"train": stage.examples}
        with in_stage(stage.name):
            check_training(model.with_graph(stage.graph), replace(dataset, splits=splits), own, job.ranks.count)

    _keep_splits_apart(config, model, dataset, stages, None if saved else checkpoint, resumes=bool(saved))
    evaluator = model.evaluator({split: each for split, each in dataset.splits.items() if split != "train"})
    if folds is not None:
        evaluator.score_out_of_fold("valid", folds)
    validates = "valid" in dataset.splits and not options.overfit
    refit = None
    seconds = options.max_seconds
    if options.refit and validates:
        refit = Refit(dataset, partial(first_weights, config, model, start), seconds)
        seconds = seconds and seconds * SELECTION_FRACTION
    saver = Saver(folder, model, dataset.fingerprints)
    trainer = Trainer(model, stages, evaluator if validates else None, saver, config.seed, seconds, job.ranks)
    trainer.progress.folds = folds is not None
    saver.frozen = dict.fromkeys(sorted(model.parameters.keys() - set(trainer.changing)))
    if saved and saved.training:
        trainer.restore(saved, saved.training)
    require_same_start(job.ranks, trainer)
    return Training(trainer, dataset, evaluator, refit)


def follow(job: Job, saved: Checkpoint | None, start: str | None) -> None:
    """Be a rank other than 0, which takes a shard of each batch and writes nothing."""
    training = set_up(job, None, saved, start)
    training.trainer.prepare()
    with deferred_signals(job.ranks.any) as stop:
        training.trainer.train(stop)
        training.finish(stop)
    stop.check()


def _keep_splits_apart(
    config: Config, model: Model, dataset: Dataset, stages: Sequence[Stage], start: Checkpoint | None, resumes: bool
) -> None:
    """Record what the model is to train on, and check the held-out splits against that and its earlier training."""
    trained = [stage.examples for stage in stages]
    held_out = {split: examples for split, examples in dataset.splits.items() if split != "train"}
    if start and not config.trainer.overfit:
        same = {split for split, mark in dataset.fingerprints.items() if start.fingerprints.get(split) == mark}
        has_its_folds = any(stage.folds is not None for stage in stages) and same >= {"train", "valid"}
        advice = (
            "Train on the new rows alone, or give other rows as data.valid=FILE, or train a new model. "
            "To score nothing, set data.valid_fraction=0 data.test_fraction=0."
        )
        for split in sorted(held_out.keys() & set(dataset.drawn) - ({"valid"} if has_its_folds else set())):
            check_held_out(start.schema, split, held_out[split], advice)
    model.schema = with_trained_rows(model.schema, trained)
    given = held_out.keys() - set(dataset.drawn)
    if "valid" in given and not resumes:  # a save lists the rows of its refit too, but goes on from before the refit
        check_held_out(model.schema, "valid", held_out["valid"])
    if config.trainer.refit and "valid" in held_out:
        model.schema = with_trained_rows(model.schema, [held_out["valid"]])
    for split in sorted(given - {"valid"}):
        check_held_out(model.schema, split, held_out[split])


def _with_folds(
    config: Config, model: Model, dataset: Dataset, checkpoint: Checkpoint | None
) -> tuple[Dataset, Array | None]:
    """Decide whether each member validates on its own fold, so that none is scored on rows that it has trained on."""
    # An ensemble's outputs can be searched only as a whole, and the user's own folds are held out from all members.
    uses_folds = config.trainer.members > 1 and not (config.data.folds or config.trainer.overfit or model.generates)
    if checkpoint and checkpoint.training:
        uses_folds = checkpoint.training.progress.get("folds", False)
    elif checkpoint:
        same = {split for split, mark in dataset.fingerprints.items() if checkpoint.fingerprints.get(split) == mark}
        if same & {"train", "valid"}:  # only its own folds are rows that a member hasn't seen
            had_folds = bool(checkpoint.scores) and not checkpoint.config["trainer"]["refit"]
            uses_folds = uses_folds and had_folds and same >= {"train", "valid"} and "valid" in dataset.drawn
        if checkpoint.scores and "valid" in same and not uses_folds and not config.trainer.overfit:
            or_resume = ", or continue its run with resume=" if "train" in same else ""
            raise InputError(
                "the checkpoint has trained on its validation rows, so they can't validate a run that starts from it. "
                f"Give other rows as data.valid=FILE, or set data.valid_fraction=0{or_resume}.",
                "checkpoint",
            )
    return (uses_folds and with_folds(dataset, model, config.trainer.members)) or (dataset, None)

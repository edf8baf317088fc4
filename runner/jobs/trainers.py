"""A job's trainer, and all that a rank other than 0 does with it."""

from runner.base.interrupts import deferred_signals
from runner.jobs.agreement import require_same_start
from runner.jobs.job import Job
from runner.jobs.models import model_and_data
from runner.jobs.sanity import check_training
from runner.store.checkpoint import Checkpoint
from runner.store.folder import RunFolder
from runner.training.config import Recipe
from runner.training.loop import Trainer, Watcher
from runner.training.resuming import check_resumable


def make_trainer(job: Job, folder: RunFolder | None, saved: Checkpoint | None) -> Trainer:
    """`saved` gives the weights, and is continued if it has a training state."""
    config = job.config
    model, dataset = model_and_data(config, saved, job.given)
    check_training(model, dataset, config, job.ranks.count)
    recipe = Recipe(config.trainer, config.optimizer, config.schedule, config.batching, config.seed)
    trainer = Trainer(recipe, model, dataset, folder, job.ranks)
    if saved and saved.training:
        check_resumable(saved, trainer.stored, dataset.fingerprints)
        trainer.restore(saved.training, saved.weights)
    require_same_start(job.ranks, trainer)
    return trainer


def follow(job: Job, saved: Checkpoint | None) -> None:
    """Takes a share of each batch, in step with rank 0's `Session`, and writes nothing."""
    trainer = make_trainer(job, None, saved)
    trainer.prepare()
    with deferred_signals(job.ranks.any) as stop:
        trainer.train(Watcher(), stop)
        trainer.final_evaluations(stop)
    stop.check()

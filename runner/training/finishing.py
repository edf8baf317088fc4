"""What follows a run's last stage: keeping the best weights, scoring them, and the refit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.arrays import Array
from runner.base.console import say
from runner.base.process.interrupts import StopRequest
from runner.batching import Batcher
from runner.data.dataset import Dataset
from runner.fields.examples import Examples
from runner.graph.ensemble import average_loss_weights
from runner.inference.evaluation import Evaluation, Evaluator
from runner.store.checkpoint import FINAL, TrainingState
from runner.training.callback import Callback
from runner.training.loop import Trainer
from runner.training.members import Stage
from runner.training.saving import Saver, Snapshot, prefixed, under
from runner.training.schedule import Course

SELECTION_FRACTION = 0.5  # of trainer.max_seconds, where a refit is to follow


@dataclass(frozen=True)
class Refit:
    """What it takes to train again from the start."""

    dataset: Dataset
    first_weights: Callable[[], Mapping[str, Array]]
    max_seconds: float | None  # of the whole run
    callbacks: list[Callback] = field(default_factory=list)

    @property
    def splits(self) -> list[str]:
        """The held-out splits that it trains on."""
        requested = self.dataset.splits["train"].refits_on
        return [name for name in requested if name in self.dataset.splits and name in ("valid", *self.dataset.drawn)]


def finish(trainer: Trainer, evaluator: Evaluator, refit: Refit | None, stop: StopRequest) -> list[Evaluation]:
    """Leave the weights to keep in the model and in its folder. Return the scores on each held-out split."""
    progress = trainer.progress
    weights = trainer.model.parameters
    if progress.stop_reason or not trainer.evaluator:
        refit = None
    may_change = refit or trainer.extra or progress.end_reason or progress.stop_reason or trainer.adjusts_weights
    saved = _detached(trainer) if trainer.ranks.any(bool(may_change)) else None
    if trainer.best and progress.best_step != progress.step:
        weights.assign(trainer.best)
        say(f"Keeping the weights of step {progress.best_step}, the best by valid/{trainer.monitor}.")
    average_loss_weights(trainer.model.graph, weights)

    trainer.emit("on_best")
    adjusted = {name: np.asarray(array, np.float32) for name, array in trainer.adjusted.items()}
    adjusted = trainer.ranks.gather_arrays(adjusted)[0]
    unadjusted = {name: weights[name].get() for name in adjusted if name in weights}
    weights.assign(adjusted)
    evaluations = {"valid": trainer.best_evaluation} if trainer.best_evaluation and not adjusted else {}

    def score(splits: list[str]) -> dict[str, float]:
        for split in splits:
            if split not in evaluations:
                evaluations[split] = evaluator.evaluate(split, stop, trainer.ranks)
        return {name: value for split in splits for name, value in evaluations[split].metrics.items()}

    if saved:
        saved.weights |= {name: array for name, array in unadjusted.items() if name not in trainer.changing}
        scores = score(refit.splits if refit else ["valid"] if progress.folds else [])
        final = adjusted
        if refit:
            fitted = trainer.calibrator.weight_names if trainer.calibrator else []
            calibration = {name: weights[name].get() for name in fitted}
            weights.assign(unadjusted)
            final = _refit(trainer, refit, saved, stop) | calibration | adjusted
            weights.assign(final)
        saved.scores = scores
        saved.state.extra = prefixed(FINAL, final)
        saved.state.progress |= {"refit": None, "refitted": bool(refit), "end_reason": None, "stop_reason": None}
        if trainer.saver.folder:
            trainer.saver.folder.published = None  # the weights to use may have changed, though their step has not
        trainer.saver.write(saved)
        trainer.emit("on_save")
    score(list(evaluator.splits))
    trainer.emit("on_end")
    return [evaluations[split] for split in evaluator.splits]


def _detached(trainer: Trainer) -> Snapshot:
    """Return the state that an extended run would go on from, safe from what is now done to the model."""
    saved = trainer.snapshot()
    state = saved.state
    saved.weights |= {name: saved.weights[name].copy() for name in trainer.changing}
    if trainer.stage.trainer.average:  # these are the model's own weights
        state.optimizer = {name: array.copy() for name, array in state.optimizer.items()}
        state.best = trainer.best or {name: array.copy() for name, array in state.best.items()}
    return saved


@dataclass
class _RefitSaver(Saver):
    """Saves a refit inside the last save of the training that it follows."""

    outer: Snapshot = field(kw_only=True)

    def write(self, snapshot: Snapshot) -> None:
        state = snapshot.state
        self.require_finite(snapshot.weights, state.progress["step"])
        self.outer.state.progress["refit"] = state.progress
        changing = {name: array for name, array in snapshot.weights.items() if name not in self.frozen}
        self.outer.state.extra = {
            **prefixed("refit/weights/", changing),
            **prefixed("refit/optimizer/", state.optimizer),
            **prefixed("refit/carried/", state.carried),
        }
        super().write(self.outer)


def _refit(trainer: Trainer, refit: Refit, saved: Snapshot, stop: StopRequest) -> dict[str, Array]:
    """Train from the first weights, on the validation rows too, for as long as validation chose."""
    progress = trainer.progress
    model = trainer.model
    if progress.refitted:
        return under(FINAL, trainer.extra)
    splits = refit.dataset.splits
    train = splits["train"]
    whole = train if progress.folds else train.joined([splits[name] for name in refit.splits])
    courses = [*(Course(**course) for course in progress.courses), trainer.pacing.course()]
    stages = [
        _replayed(stage, course, whole if stage.examples is train else stage.examples)
        for stage, course in zip(trainer.stages, courses, strict=False)
        if course.first_step < (progress.best_step or 0) and course.chosen_steps
    ]
    if not stages:
        return {}
    steps = sum(stage.trainer.max_steps or 0 for stage in stages)
    say(f"Refitting on the {' and '.join(refit.splits)} rows too, for {steps:,} steps.")
    resumed = under("refit/weights/", trainer.extra)
    first = resumed or refit.first_weights()
    model.parameters.assign({name: first[name] for name in trainer.changing})
    del first
    saver = _RefitSaver(**vars(trainer.saver), outer=saved)
    seconds = refit.max_seconds and refit.max_seconds - saved.state.progress["elapsed"]
    again = Trainer(model, stages, None, saver, trainer.seed, seconds, trainer.ranks)
    again.callbacks = refit.callbacks
    if progress.refit:
        optimizer = under("refit/optimizer/", trainer.extra)
        state = TrainingState(progress.refit, optimizer, under("refit/carried/", trainer.extra), best={})
        again.restore(Snapshot(resumed, state), state)
    again.prepare()
    again.train(stop)
    average_loss_weights(model.graph, model.parameters)
    return {name: model.parameters[name].get() for name in trainer.changing}


def _replayed(stage: Stage, course: Course, examples: Examples) -> Stage:
    """Return a stage that makes as many passes over more examples, or as many steps if it was set in steps."""
    options = stage.trainer
    steps = course.chosen_steps
    if not options.max_steps and not options.max_examples:
        nodes = stage.graph.needed_for(node.path for node in stage.graph.losses)
        batches = Batcher(stage.batching, examples, nodes, subset=stage.usable)
        steps = math.ceil(steps * math.ceil(batches.count(0) / options.accumulate) / course.steps_per_epoch)
    # With nothing to validate, saves go by the clock.
    options = replace(options, max_steps=steps, validate_every=steps, patience=None)
    return replace(stage, trainer=options, examples=examples, folds=None, step_limit=None, replay=course)

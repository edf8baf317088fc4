"""The training loop."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import NoReturn, Protocol

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, RunError
from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan.structure import Batch
from ops.runtime.buffers import return_freed_memory
from ops.runtime.cache import compile_seconds
from runner.base.console import say
from runner.base.interrupts import Stopped, StopRequest
from runner.batching import Batcher
from runner.data.load import Dataset
from runner.inference.evaluation import Evaluation, stand_in
from runner.inference.heads import mean_losses
from runner.inference.metrics import metric_named
from runner.inference.model import Model
from runner.store.checkpoint import Checkpoint, TrainingState
from runner.store.folder import RunFolder
from runner.tracking.tracker import Tracker
from runner.training.config import Recipe
from runner.training.progress import Progress
from runner.training.schedule import rate_factor

REMEDIES = "A lower optimizer.lr, schedule.warmup or trainer.clip_norm=1 often helps."
DIVERGED = 20  # times the first loss. Validation gets more room, since its targets may be on another scale.


class Watcher(Protocol):
    """What the loop tells of its work."""

    tracker: Tracker

    def begin_epoch(self, total_steps: int) -> None: ...
    def stepped(self, batches: list[Batch], norm: float, rate: float) -> bool: ...
    def report(self) -> None: ...
    def log(self) -> None: ...
    def saved(self) -> None: ...
    def validated(self, evaluation: Evaluation | None, best: bool) -> None: ...


class Trainer:
    def __init__(self, config: Recipe, model: Model, dataset: Dataset, folder: RunFolder) -> None:
        assert model.config is not None
        self.config, self.model, self.folder, self.dataset = config, model, folder, dataset
        held_out = {split: examples for split, examples in self.dataset.splits.items() if split != "train"}
        self.evaluator = model.evaluator(held_out)
        self.validates = "valid" in held_out
        self.monitor = self._choose_monitor()
        nodes = model.graph.needed_for([node.path for node in model.graph.losses])
        self.batcher = Batcher(config.batching, self.dataset.splits["train"], nodes, seed=config.seed)
        self.network = Network(
            nodes, model.parameters, threads=model.threads, seed=config.seed, bfloat16=model.bfloat16
        )
        self.optimizer = Optimizer(config.optimizer, model.parameters, nodes, model.threads, config.trainer.clip_norm)
        self.stored = model.config
        self.progress = Progress(validation_due=config.trainer.validate_first and self.validates)
        self.best: dict[str, Array] = {}
        self.best_evaluation: Evaluation | None = None
        self._full_window = self.batcher.largest().items if self.batcher.strategy == "stateful" else 0
        self._epochs = config.trainer.epochs_for(self.batcher.count(0))
        self._valid_loss: float | None = None
        self._mark = 0.0

    def restore(self, state: TrainingState, weights: dict[str, Array]) -> None:
        self.progress = Progress(**state.progress)
        self.optimizer.set_state(state.optimizer)
        self.network.set_state(state.carried)
        if self.progress.best_step is not None:
            self.best = state.best or weights

    def prepare(self) -> None:
        self.network.prepare(self.batcher.largest(), True)
        if first := next(self.batcher.epoch(self.progress.epoch), None):
            self.network.warm_up(first)
        return_freed_memory()

    def train(self, watcher: Watcher, stop: StopRequest) -> None:
        """Runs to the end, and leaves the best weights in the model. Saves before it raises `Stopped`."""
        progress = self.progress
        self._mark = _clock()
        try:
            if progress.validation_due:
                self._validate(watcher, stop)
            while not self._done():
                self._run_epoch(watcher, stop)
            self._close(watcher, stop)
        except Stopped:
            self._save(watcher)
            raise

    def out_of_patience(self) -> bool:
        patience = self.config.trainer.patience
        return patience is not None and self.progress.stale >= patience

    def divergence(self) -> str | None:
        """After training: why it seems to have blown up, although every number stayed finite."""
        first = self.progress.first_loss
        last = mean_losses(self.evaluator.heads, self.progress.losses, "train").get("train/loss")
        for what, loss, growth in (("training", last, DIVERGED), ("validation", self._valid_loss, 50 * DIVERGED)):
            if first is not None and loss is not None and loss > growth * max(first, 1.0):
                course = f"the loss was {first:.3g} at first, and the {what} loss ended at {loss:.3g}"
                return f"training diverged: {course}. {REMEDIES}"
        return None

    def _done(self) -> bool:
        options, progress = self.config.trainer, self.progress
        reached = progress.step >= options.max_steps if options.max_steps else progress.epoch >= self._epochs
        return reached or self.out_of_patience()

    def _run_epoch(self, watcher: Watcher, stop: StopRequest) -> None:
        config, options, progress = self.config, self.config.trainer, self.progress
        count = self.batcher.count(progress.epoch)
        if not count:
            raise InputError("the training split is too short to make one batch. Give it more data.", "data.train")
        total = options.max_steps or progress.step + _steps_left(progress, count, self._epochs, options.accumulate)
        if progress.batch == 0:
            self.network.reset_state()
            progress.losses = {node.path: [0.0, 0.0] for node in self.model.graph.losses}
        watcher.begin_epoch(total)
        for batches in _groups(self.batcher.epoch(progress.epoch, progress.batch), options.accumulate):
            if stop.made:
                self._count_time()
                raise Stopped
            epochs = progress.epoch + progress.batch / count
            rate = config.optimizer.lr * rate_factor(config.schedule, progress.step, total, epochs, progress.drops)
            norm = self._step(batches, rate, watcher)
            if progress.batch == count:
                progress.epoch, progress.batch = progress.epoch + 1, 0
            if watcher.stepped(batches, norm, rate):
                self._count_time()
                watcher.report()
            if progress.step % options.validate_every == 0 if options.validate_every else progress.batch == 0:
                self._count_time()
                self._validate(watcher, stop)
            elif options.checkpoint_every and progress.step % options.checkpoint_every == 0:
                self._count_time()
                self._save(watcher)
            if self._done():
                break
        self._count_time()
        watcher.log()

    def _step(self, batches: list[Batch], rate: float, watcher: Watcher) -> float:
        progress = self.progress
        # To find the source of a NaN, the step must be run again from the state that it started with.
        carried = self.network.state() if self._full_window else None
        # A mean over the few items of a short window would give each of them many times the usual gradient.
        share = sum(batch.items for batch in batches) / (self._full_window * len(batches)) if self._full_window else 1.0
        losses = self.network.accumulate(batches, progress.step, share)
        loss = 0.0
        for total, _ in losses.values():
            loss += total
        norm = self.optimizer.step(rate) if math.isfinite(loss) else math.nan
        if not math.isfinite(norm):
            if carried is not None:
                self.network.set_state(carried)
            self._diverged("gradient" if math.isfinite(loss) else "loss", self.network, batches, watcher)
        if progress.first_loss is None:
            progress.first_loss = mean_losses(self.evaluator.heads, losses, "train").get("train/loss")
        for path, (total, count) in losses.items():
            sums = progress.losses[path]
            sums[0] += float(total)
            sums[1] += float(count)
        for batch in batches:
            progress.items += int(batch.items)
        progress.step += 1
        progress.batch += len(batches)
        return norm

    def _validate(self, watcher: Watcher, stop: StopRequest) -> None:
        progress = self.progress
        progress.validation_due = True  # if it is interrupted, resuming starts with it
        evaluation = self._evaluate(watcher, stop)
        improved = False
        if evaluation:
            improved = progress.validated(self._score(evaluation), self.monitor, self.config.schedule)
        if improved:
            self.best = {}  # freed first, to keep the peak down
            self.best, self.best_evaluation = self.model.parameters.arrays(), evaluation
        progress.validation_due, progress.validated_step = False, progress.step
        watcher.validated(evaluation, improved)
        self._mark = _clock()
        self._save(watcher)

    def _close(self, watcher: Watcher, stop: StopRequest) -> None:
        """The last weights get a validation of their own. `progress` doesn't record it, so that a run which is
        extended later goes on exactly as one that never stopped here."""
        progress, closing_best = self.progress, False
        self.network.set_state(self.network.state())  # frees training's buffers, to keep the peak down
        if progress.validated_step != progress.step:
            evaluation = self._evaluate(watcher, stop)
            if evaluation and progress.beaten_by(self._score(evaluation), self.monitor):
                closing_best, self.best_evaluation = True, evaluation
            watcher.validated(evaluation, closing_best)
        if progress.validated_step != progress.step or not self.folder.published:
            self._save(watcher, closing_best)
        self.network.release()
        if self.best and not closing_best and progress.best_step != progress.step:
            self.model.parameters.assign(self.best)
            say(f"Keeping the weights of step {progress.best_step}, the best by valid/{self.monitor}.")

    def _evaluate(self, watcher: Watcher, stop: StopRequest) -> Evaluation | None:
        if not self.validates:
            return None
        evaluation = self.evaluator.evaluate("valid", stop)
        if evaluation.broken:
            every_value = Network(self.network.nodes.values(), self.model.parameters)  # the evaluator keeps few
            self._diverged("validation loss", every_value, [evaluation.broken], watcher)
        self._valid_loss = evaluation.metrics.get("valid/loss")
        return evaluation

    def _score(self, evaluation: Evaluation) -> float:
        if f"valid/{self.monitor}" not in evaluation.metrics and evaluation.metrics:
            self.monitor = stand_in(self.monitor, [name.removeprefix("valid/") for name in evaluation.metrics])
        if (name := f"valid/{self.monitor}") not in evaluation.metrics:
            raise InputError(
                f"there is no {name}, since no validation row has a label that training has. "
                "Give more data or another data.valid, or train without validation: data.valid_fraction=0."
            )
        return evaluation.metrics[name]

    def _save(self, watcher: Watcher, closing_best: bool = False) -> None:
        progress = self.progress
        is_best = progress.best_step == progress.step
        weights = self.best if is_best else self.model.parameters.arrays()
        if broken := [name for name, array in weights.items() if not np.isfinite(array).all()]:
            raise RunError(f"the weight {broken[0]} is not finite after step {progress.step}. {self._advice()}")
        best = {} if is_best else self.best
        state = TrainingState(
            asdict(progress), self.optimizer.state(), self.network.state(), best, closing_best, watcher.tracker.run_id
        )
        fingerprints = dict(self.dataset.fingerprints)
        self.folder.save(Checkpoint(self.stored, self.model.schema, weights, progress.step, fingerprints, state))
        began = _clock()
        watcher.saved()
        self._mark += _clock() - began  # uploading is not training

    def _diverged(self, what: str, network: Network, batches: list[Batch], watcher: Watcher) -> NoReturn:
        from runner.isolation.blame import blame

        step, training = self.progress.step, network is self.network
        advice = self._advice()
        # An earlier save is the safer one to keep as the newest, since these weights may have blown up already.
        if step and not self.folder.latest:
            with suppress(RunError):  # a weight is not finite, or the disk is full
                self._save(watcher)
                advice = f"The weights so far are finite, and saved in {self.folder.latest}. {REMEDIES}"
        cause = blame(self.model.graph, self.model.parameters, network, batches, step, self.folder.path, training)
        raise RunError(f"the {what} stopped being finite, with {step} steps done. {cause}\n{advice}")

    def _advice(self) -> str:
        kept = f"The last good checkpoint is {self.folder.latest}." if self.folder.latest else "Nothing was saved yet."
        return f"{kept} {REMEDIES}"

    def _count_time(self) -> None:
        now = _clock()
        self.progress.seconds += now - self._mark
        self._mark = now

    def _choose_monitor(self) -> str:
        metric_named(monitor := self.config.trainer.monitor)
        if not self.validates:
            if self.config.schedule.name == "plateau":
                advice = "Give data.valid, or set schedule=cosine."
                raise InputError(f"schedule=plateau needs a validation split. {advice}", "schedule.name")
            return monitor
        return self.evaluator.monitorable(monitor, "valid")


def _clock() -> float:
    """Stands still while a kernel compiles."""
    return time.perf_counter() - compile_seconds()


def _steps_left(progress: Progress, count: int, epochs: int, accumulate: int) -> int:
    """Exact unless a token budget gives later epochs another number of batches."""
    later = (epochs - progress.epoch - 1) * math.ceil(count / accumulate)
    return math.ceil((count - progress.batch) / accumulate) + later


def _groups(batches: Iterator[Batch], size: int) -> Iterator[list[Batch]]:
    while group := list(itertools.islice(batches, size)):
        yield group

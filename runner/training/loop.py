"""The training loop."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict
from typing import NoReturn

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, RunError
from ops.base.ranks import ALONE, Ranks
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
from runner.training.config import Recipe
from runner.training.progress import Progress
from runner.training.schedule import rate_factor

REMEDIES = "A lower optimizer.lr, schedule.warmup or trainer.clip_norm=1 often helps."
DIVERGED = 20  # times the first loss. Validation gets more room, since its targets may be on another scale.


class Watcher:
    """What the loop tells of its work. This one takes no notice."""

    @property
    def run_id(self) -> str | None:
        return None

    def stepped(self, batches: list[Batch], norm: float, rate: float) -> bool:
        """Whether there is something to report."""
        return False

    def begin_epoch(self, total_steps: int) -> None: ...
    def report(self) -> None: ...
    def log(self) -> None: ...
    def saved(self) -> None: ...
    def validated(self, evaluation: Evaluation | None, best: bool) -> None: ...


class Trainer:
    def __init__(
        self, config: Recipe, model: Model, dataset: Dataset, folder: RunFolder | None, ranks: Ranks = ALONE
    ) -> None:
        """Of several `ranks`, only the first has a `folder`."""
        assert model.config is not None
        self.config, self.model, self.folder, self.dataset = config, model, folder, dataset
        self.ranks = ranks
        held_out = {split: examples for split, examples in self.dataset.splits.items() if split != "train"}
        self.evaluator = model.evaluator(held_out)
        self.validates = "valid" in held_out
        self.monitor = self._choose_monitor()
        nodes = model.graph.needed_for([node.path for node in model.graph.losses])
        self.batcher = Batcher(config.batching, self.dataset.splits["train"], nodes, seed=config.seed)
        padded = self.batcher.strategy == "padded"
        self.network = Network(
            nodes, model.parameters, model.threads, config.seed, bfloat16=model.bfloat16, ranks=ranks, padded=padded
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
        self.network.prepare(self.batcher.largest(self.ranks), True)
        if first := next(self.batcher.epoch(self.progress.epoch, ranks=self.ranks, picking=True), None):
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
        finally:
            self.optimizer.finish()  # or, after an error, the threads would keep the model's memory

    def final_evaluations(self, stop: StopRequest) -> list[Evaluation]:
        """Of the weights that are kept, on each held-out split."""
        return [
            (split == "valid" and self.best_evaluation) or self.evaluator.evaluate(split, stop, self.ranks)
            for split in self.evaluator.splits
        ]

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
        epoch = self.batcher.epoch(progress.epoch, progress.batch, self.ranks, picking=True)
        for batches in _groups(epoch, options.accumulate):
            if stop.anywhere(stop.made):
                self._pause()
                raise Stopped
            epochs = progress.epoch + progress.batch / count
            rate = config.optimizer.lr * rate_factor(config.schedule, progress.step, total, epochs, progress.drops)
            norm = self._step(batches, rate, watcher)
            if progress.batch == count:
                progress.epoch, progress.batch = progress.epoch + 1, 0
            if watcher.stepped(batches, norm, rate):
                self._pause()
                watcher.report()
            if progress.step % options.validate_every == 0 if options.validate_every else progress.batch == 0:
                self._pause()
                self._validate(watcher, stop)
            elif options.checkpoint_every and progress.step % options.checkpoint_every == 0:
                self._pause()
                self._save(watcher)
            if self._done():
                break
        self._pause()
        watcher.log()

    def _step(self, batches: list[Batch], rate: float, watcher: Watcher) -> float:
        progress = self.progress
        # To find the source of a NaN, the step must be run again from the state that it started with.
        carried = self.network.state() if self._full_window else None
        # A mean over the few items of a short window would give each of them many times the usual gradient.
        share = sum(batch.items for batch in batches) / (self._full_window * len(batches)) if self._full_window else 1.0
        losses, norm = self.optimizer.train(self.network, batches, progress.step, rate, share)
        if not math.isfinite(norm):
            if carried is not None:
                self.network.set_state(carried)
            whole = list(itertools.islice(self.batcher.epoch(progress.epoch, progress.batch), len(batches)))
            finite = all(math.isfinite(total) for total, _ in losses.values())
            self._diverged("gradient" if finite else "loss", whole, watcher, training=True)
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
        if progress.validated_step != progress.step or self.ranks.any(bool(self.folder and not self.folder.published)):
            self._save(watcher, closing_best)
        self.network.release()
        if self.best and not closing_best and progress.best_step != progress.step:
            self.model.parameters.assign(self.best)
            say(f"Keeping the weights of step {progress.best_step}, the best by valid/{self.monitor}.")

    def _evaluate(self, watcher: Watcher, stop: StopRequest) -> Evaluation | None:
        if not self.validates:
            return None
        evaluation = self.evaluator.evaluate("valid", stop, self.ranks)
        if evaluation.broken:
            self._diverged("validation loss", [evaluation.broken], watcher, training=False)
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
        if self.ranks.count > 1 and len(set(self.ranks.gather(self.model.parameters.checksum()))) > 1:
            raise RunError(
                f"the ranks' weights differ after step {self.progress.step}, so their processors don't round alike. "
                f"Resume on machines of one kind. {self._last_good()}"
            )
        carried = self._carried()
        if self.folder:
            self._write(self.folder, carried, watcher, closing_best)

    def _carried(self) -> dict[str, Array]:
        if self.ranks.count == 1:
            return self.network.state()
        return self.network.whole_state(self.batcher.lane_owners(self.progress.epoch, self.ranks))

    def _write(
        self, folder: RunFolder, carried: dict[str, Array], watcher: Watcher, closing_best: bool = False
    ) -> None:
        progress, began = self.progress, _clock()
        run_id = watcher.run_id
        self._mark += _clock() - began  # waiting for MLflow is not training
        is_best = progress.best_step == progress.step
        weights = self.best if is_best else self.model.parameters.arrays()
        if broken := [name for name, array in weights.items() if not np.isfinite(array).all()]:
            raise RunError(f"the weight {broken[0]} is not finite after step {progress.step}. {self._advice()}")
        best = {} if is_best else self.best
        state = TrainingState(asdict(progress), self.optimizer.state(), carried, best, closing_best, run_id)
        fingerprints = dict(self.dataset.fingerprints)
        folder.save(Checkpoint(self.stored, self.model.schema, weights, progress.step, fingerprints, state))
        began = _clock()
        watcher.saved()
        self._mark += _clock() - began  # uploading is not training

    def _diverged(self, what: str, batches: list[Batch], watcher: Watcher, training: bool) -> NoReturn:
        """Rank 0 looks for the cause alone, in whole `batches`."""
        from runner.isolation.blame import blame

        step, folder, carried, advice = self.progress.step, self.folder, self._carried(), self._advice()
        problem = f"the {what} stopped being finite, with {step} steps done."
        if folder is None:
            raise RunError(problem)
        # An earlier save is the safer one to keep as the newest, since these weights may have blown up already.
        if step and not folder.latest:
            with suppress(RunError):  # a weight is not finite, or the disk is full
                self._write(folder, carried, watcher)
                advice = f"The weights so far are finite, and saved in {folder.latest}. {REMEDIES}"
        self.network.release()
        model, nodes = self.model, self.network.nodes.values()
        # The evaluator's network keeps few values, and training's would wait for the other ranks.
        alone = Network(nodes, model.parameters, model.threads, self.config.seed, bfloat16=model.bfloat16)
        alone.set_state(carried if training else {})
        cause = blame(model.graph, model.parameters, alone, batches, step, folder.path, training)
        raise RunError(f"{problem} {cause}\n{advice}")

    def _advice(self) -> str:
        return f"{self._last_good()} {REMEDIES}"

    def _last_good(self) -> str:
        latest = self.folder and self.folder.latest
        return f"The last good checkpoint is {latest}." if latest else "Nothing was saved yet."

    def _pause(self) -> None:
        """Between steps, before anything looks at the weights or the time."""
        self.optimizer.finish()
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

"""The training loop. The members of an ensemble go through it in lockstep, so that they are one run."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any, NoReturn

from ops.base.arrays import Array
from ops.base.errors import RunError
from ops.base.ranks import ALONE, Ranks
from ops.plan.compute import Compute
from ops.plan.structure import Batch
from ops.runtime.buffers import return_freed_memory
from ops.runtime.cache import compile_seconds
from runner.base.console import say
from runner.base.process.interrupts import Stopped, StopRequest
from runner.graph.ensemble import average_loss_weights, member_weights, prefixes
from runner.inference.calibration import Calibrator
from runner.inference.evaluation import Evaluation, Evaluator
from runner.inference.heads import Head, mean_losses
from runner.inference.model import Model, WeightArrays
from runner.store.checkpoint import Checkpoint, TrainingState
from runner.training.callback import Callback, EarlyStopping, overrides, plain_metrics
from runner.training.divergence import REMEDIES, describe_growth, find_cause
from runner.training.members import Member, Stage, StepResult, StepSettings, Workers, in_stage
from runner.training.monitoring import Monitors, RecentSteps, add_losses
from runner.training.pacing import Pacing
from runner.training.progress import Progress
from runner.training.saving import Saver, Snapshot, prefixed, under

BURST_SECONDS = 0.1  # of steps in a row, with no look at signals or the clock
SAVE_SPACING = 30  # times the length of a save, between those that are not due at a set step


class Trainer:
    """Takes a model through its stages. Callbacks are given it as their `TrainingRun`."""

    def __init__(
        self,
        model: Model,
        stages: Sequence[Stage],
        evaluator: Evaluator | None,
        saver: Saver,
        seed: int,
        max_seconds: float | None = None,
        ranks: Ranks = ALONE,
    ) -> None:
        """Do all that could refuse a stage. `evaluator` is for validation, if there is any."""
        self.model = model
        self.stages = stages
        self.evaluator = evaluator
        self.calibrator = evaluator and Calibrator(evaluator)
        self.saver = saver
        self.seed = seed
        self.max_seconds = max_seconds
        self.ranks = ranks
        self.callbacks: list[Callback] = [EarlyStopping()]
        self.progress = Progress()
        self.progress.validation_due = stages[0].trainer.validate_first and evaluator is not None
        self.best: dict[str, Array] = {}  # of the weights that change
        self.best_evaluation: Evaluation | None = None
        self.evaluation: Evaluation | None = None  # the latest
        self.scores: dict[str, float] = {}  # as in `Checkpoint`
        self.extra: dict[str, Array] = {}  # as in `TrainingState`
        self.adjusted: dict[str, Array] = {}  # by `set_weights`

        self._prefixes = prefixes(model.graph)
        self._kept = member_weights(model.graph, model.parameters)
        for weights in self._kept if len(self._kept) > 1 else ():
            weights.use_own_change_count()
        self.workers = Workers(len(self._kept), model.compute.threads, ranks)
        changing = set().union(*(stage.changing_weights() for stage in stages))
        self.changing = [prefix + name for prefix in self._prefixes for name in sorted(changing)]
        self.changing += average_loss_weights(model.graph, model.parameters)
        self._monitors = Monitors(stages, evaluator)
        for stage in stages[1:]:
            self._make_member(stage, 0)
        self.members: list[Member] = []
        self._open_stage()
        self._unsaved = True
        self._closing_was_best = False
        self._save_seconds = 0.0
        self._mark = self._saved_at = _clock()

    # What callbacks see: `TrainingRun` describes these.

    @property
    def step(self) -> int:
        return self.progress.step

    @property
    def epoch(self) -> int:
        return self.progress.epoch + (self.progress.batch > 0)

    @property
    def stage_name(self) -> str:
        return self.stage.name

    @property
    def share_done(self) -> float:
        return min(1.0, self.pacing.steps / self.pacing.total_steps)

    @property
    def best_score(self) -> float | None:
        return self.progress.best_score

    @property
    def patience_left(self) -> int | None:
        patience = self.stage.trainer.patience
        return None if patience is None else patience - self.progress.stale

    @property
    def weights(self) -> Mapping[str, Array]:
        return WeightArrays(self.members[0].weights)

    @property
    def gradients(self) -> Mapping[str, Array]:
        weights = self.members[0].weights
        return {name: weights[name].gradient() for name in sorted(self.stage.changing_weights())}

    def evaluate(self) -> dict[str, float]:
        average_loss_weights(self.model.graph, self.model.parameters)
        return self.evaluator.evaluate("valid").metrics if self.evaluator else {}

    def log(self, metrics: Mapping[str, float]) -> None:
        self.emit("on_log", plain_metrics(metrics))

    def end_stage(self, reason: str) -> None:
        self.progress.end_reason = str(reason) or "a callback ended it"

    def stop(self, reason: str) -> None:
        self.progress.stop_reason = str(reason) or "a callback stopped it"

    def set_weights(self, arrays: Mapping[str, Array]) -> None:
        self.adjusted |= arrays

    # What a job uses.

    @property
    def stage(self) -> Stage:
        return self.stages[self.progress.stage]

    @property
    def monitor(self) -> str:
        return self._monitors.names[self.progress.stage]

    @property
    def adjusts_weights(self) -> bool:
        return any(overrides(callback, "on_best") for callback in self.callbacks)

    def restore(self, saved: Snapshot | Checkpoint, state: TrainingState) -> None:
        """Continue from a save, whose weights the model has."""
        self.progress = Progress.from_stored(state.progress)
        if self.progress.stage:
            self._open_stage()
        self._plan_stage()
        for prefix, member in zip(self._prefixes, self.members, strict=True):
            member.optimizer.set_state(under(prefix, state.optimizer))
            member.network.set_state(under(prefix, state.carried))
        if self.progress.best_step is not None:
            self.best = {name: state.best.get(name, saved.weights[name]) for name in self.changing}
        self.scores = saved.scores
        self.extra = state.extra
        self._closing_was_best = state.closing_best

    def prepare(self) -> None:
        self.workers.map(lambda index: self.members[index].prepare(self.progress.epoch), sequentially=True)
        return_freed_memory()

    def train(self, stop: StopRequest) -> None:
        """Go through the stages, and save. It also saves before it raises `Stopped`."""
        progress = self.progress
        for callback in self.callbacks:
            if type(callback).__name__ in progress.callbacks:
                callback.set_state(progress.callbacks[type(callback).__name__])
        self.emit("on_start")
        self._mark = self._saved_at = _clock()
        try:
            if self._closing_was_best:  # version 0.1 didn't store its score
                self._validate(stop, closing=True)
            self._train_stage(stop)
            while progress.stage + 1 < len(self.stages) and not progress.stop_reason:
                self._next_stage()
                self._train_stage(stop)
            if self._unsaved:
                self.save(closing=True)
        except Stopped:
            self.save(closing=True)
            raise
        finally:
            self._finish_updates()  # or, after an error, the threads would keep the model's memory

    def train_losses(self) -> dict[str, float]:
        """Return the means over the current epoch so far."""
        return mean_losses(self._heads, self.progress.losses, "train")

    def divergence(self) -> str | None:
        """After training, say why it seems to have blown up, although every number stayed finite."""
        validation = self.evaluation.metrics.get("valid/loss") if self.evaluation else None
        return describe_growth(self.progress.first_loss, self.train_losses().get("train/loss"), validation)

    def emit(self, hook: str, *arguments: Any) -> None:
        for callback in self.callbacks:
            getattr(callback, hook)(self, *arguments)

    def snapshot(self) -> Snapshot:
        """Return the state to save. Its arrays are views, which the next step changes."""
        progress = self.progress
        average_loss_weights(self.model.graph, self.model.parameters)
        states = {type(callback).__name__: callback.state() for callback in self.callbacks}
        progress.callbacks |= {name: state for name, state in states.items() if state is not None}
        weights = {name: weight.view() for name, weight in self.model.parameters.items()}
        best = {} if progress.best_step == progress.step else self.best
        if self.stage.trainer.average and not best:
            best = {name: weights[name] for name in self.changing}
        state = TrainingState(asdict(progress), {}, {}, best, self._closing_was_best, extra=self.extra)
        for prefix, member in zip(self._prefixes, self.members, strict=True):
            weights |= {prefix + name: weight.view() for name, weight in member.weights.items()}
            state.optimizer |= prefixed(prefix, member.optimizer.state())
            state.carried |= prefixed(prefix, member.carried(progress.epoch))
        return Snapshot(weights, state, self.scores)

    def save(self, closing: bool = False) -> None:
        """Write a checkpoint. A `closing` one follows the last step, so its time is not counted as training."""
        self._count_time()
        if self.ranks.count > 1 and len(set(self.ranks.gather(self.model.parameters.checksum()))) > 1:
            raise RunError(
                f"the ranks' weights differ after step {self.step}, so their processors don't round alike. "
                f"Resume on machines of one kind. {self.saver.last_good()}"
            )
        self.saver.run_id()  # waiting for MLflow is not training
        self._mark = _clock()
        self.saver.write(self.snapshot())
        self._save_seconds = self._count_time(training=not closing)
        self._unsaved = False
        self.emit("on_save")
        self._count_time(training=False)
        self._saved_at = self._mark

    # Stages.

    def _make_member(self, stage: Stage, index: int) -> Member:
        compute = Compute(self.workers.threads_each, self.model.training_precision)
        with in_stage(stage.name):
            return Member(stage, index, self._kept[index], self.seed, compute, self.ranks)

    def _open_stage(self) -> None:
        stage = self.stage
        self.members = []  # freed first, to keep the peak down
        self.members = [self._make_member(stage, index) for index in range(len(self._kept))]
        self._heads = list(map(Head, stage.graph.losses))
        self._step_seconds = math.inf
        self._plan_stage()

    def _plan_stage(self) -> None:
        batchers = [member.batcher for member in self.members]

        def count_batches(epoch: int) -> int:
            return max(batcher.count(epoch) for batcher in batchers)  # a member that has fewer waits for the others

        self.pacing = Pacing(self.stages, self.progress, count_batches, self.max_seconds)

    def _next_stage(self) -> None:
        progress = self.progress
        course = self.pacing.course()
        progress.courses.append(asdict(course))
        if course.chosen_steps < self.pacing.steps:
            self.model.parameters.assign(self.best)
            say(f"Going on from the weights of step {progress.best_step}, the best by valid/{self.monitor}.")
        monitor = self.monitor
        progress.start_next_stage()
        if self.monitor != monitor:
            progress.best_score = None
        self._open_stage()
        self.prepare()
        self.save()

    def _train_stage(self, stop: StopRequest) -> None:
        progress = self.progress
        self._recent = RecentSteps(progress.items, progress.seconds)
        self.emit("on_stage")
        if progress.validation_due:
            self._validate(stop)
        opened = None
        while self._should_continue(stop):
            if opened != progress.epoch:
                opened = progress.epoch
                self._open_epoch()
            self._advance(stop)
        self._log_recent()
        for member in self.members:
            member.network.set_state(member.network.state())  # frees training's buffers, to keep the peak down
        if progress.validated_step != progress.step:
            self._validate(stop, closing=True)

    def _should_continue(self, stop: StopRequest) -> bool:
        """Settle among the ranks whether there is another step, and save if it is time to."""
        progress = self.progress
        options = self.stage.trainer
        self._count_time()
        leads = self.ranks.leads
        pause = max(options.checkpoint_seconds or math.inf, SAVE_SPACING * self._save_seconds)
        agreed = self.ranks.totals(
            {
                "signal": stop.made,
                "end": bool(progress.end_reason),
                "stop": bool(progress.stop_reason),
                "save": leads and self._mark - self._saved_at >= pause,
                "elapsed": leads * progress.elapsed,
                "validation": leads * progress.validation_seconds,
            }
        )
        progress.elapsed = agreed["elapsed"]
        progress.validation_seconds = agreed["validation"]
        if agreed["stop"] and not progress.stop_reason:
            self.stop("rank 0 has stopped")
        if agreed["end"] and not progress.end_reason:
            self.end_stage("rank 0 has ended it")
        if agreed["end"] or agreed["stop"] or self.pacing.is_complete() or self.pacing.is_out_of_time():
            return False
        if agreed["signal"]:
            raise Stopped
        if agreed["save"] and self._unsaved:
            self.save()
        return True

    # Steps.

    def _open_epoch(self) -> None:
        progress = self.progress
        for member in self.members:
            member.open_epoch(progress.epoch, progress.batch)
        self.pacing.plan_epoch()
        if progress.batch == 0:
            progress.losses = {head.node.path: [0.0, 0.0] for head in self._heads}

    def _advance(self, stop: StopRequest) -> None:
        """Train until something else is due, and do that."""
        pacing = self.pacing
        to_point = pacing.to_point()
        to_validation = pacing.to_validation()
        to_save = pacing.to_save()
        to_end = pacing.to_end()
        count = int(min(to_point, to_validation, to_save, to_end, self._longest_burst()))
        self._take_steps(pacing.settings(count), count in (to_validation, to_end))
        if count in (to_point, to_validation):
            self._log_recent()
        self.emit("on_step")
        if count == to_validation:
            self._validate(stop)
        if count == to_save and self._unsaved:
            self.save()

    def _take_steps(self, steps: list[StepSettings], validation_follows: bool) -> None:
        progress = self.progress
        inspects = validation_follows and any(overrides(each, "on_gradients") for each in self.callbacks)

        def train(index: int) -> list[StepResult]:
            member = self.members[index]
            inspect: Callable[[], None] | None = (lambda: self.emit("on_gradients")) if inspects and not index else None
            results = member.train(progress.step, steps, inspect)
            if len(self.members) > 1:
                member.optimizer.finish()  # only this thread can
            return results

        by_member = self.workers.map(train)
        self._step_seconds = self._count_time() / len(steps)
        for ahead, (rate, _) in enumerate(steps):
            self._count_step({index: own[ahead] for index, own in enumerate(by_member) if ahead < len(own)}, rate)
        if progress.batch == self.pacing.batches:
            progress.epoch += 1
            progress.batch = 0
        self._forget_ending()

    def _longest_burst(self) -> int:
        if self.ranks.count > 1 or any(each.every_step and overrides(each, "on_step") for each in self.callbacks):
            return 1
        return max(1, int(BURST_SECONDS / max(self._step_seconds, 1e-6)))

    def _count_step(self, results: Mapping[int, StepResult], rate: float) -> None:
        """Add up one step's results, by member."""
        progress = self.progress
        for index, (losses, norm, items, _) in results.items():
            if not math.isfinite(norm):
                self._step_diverged(self.members[index], losses)
            if progress.first_loss is None:
                progress.first_loss = mean_losses(self._heads, losses, "train").get("train/loss")
            add_losses(progress.losses, losses)
            progress.items += items
        self._recent.add(list(results.values()), rate)
        progress.step += 1
        progress.batch = min(progress.batch + self.stage.trainer.accumulate, self.pacing.batches)
        self._unsaved = True

    def _forget_ending(self) -> None:
        """What followed the end of a run no longer holds once the run is extended."""
        self.extra = {}
        self.progress.refit = None
        self.progress.refitted = False
        if not self.progress.folds:
            self.scores = {}

    def _log_recent(self) -> None:
        recent = self._recent
        if recent.steps:
            self._recent = RecentSteps(self.progress.items, self.progress.seconds)
            self.emit("on_log", self.train_losses() | recent.metrics(self._heads, self.progress))

    def _count_time(self, training: bool = True) -> float:
        """Add the time since the last call to the counters, and return it."""
        now = _clock()
        seconds = now - self._mark
        self._mark = now
        self.progress.elapsed += seconds
        self.progress.seconds += training * seconds
        return seconds

    def _finish_updates(self) -> None:
        for member in self.members:
            member.optimizer.finish()

    # Validation.

    def _validate(self, stop: StopRequest, closing: bool = False) -> None:
        """A `closing` validation is that of a stage's last weights, where none was due."""
        progress = self.progress
        self._finish_updates()
        self._count_time()
        progress.validation_due = not closing  # if it is interrupted, resuming starts with it
        metrics = self.train_losses()
        if self.evaluator:
            self.evaluation = self._evaluate(self.evaluator, stop)
            metrics |= self.evaluation.metrics
            score = self._monitors.score(progress.stage, self.evaluation)
            if not closing:
                progress.count_validation(score, self.monitor, self.stage.schedule)
            if progress.keep_if_best(score, self.monitor):
                self.best = {}  # freed first, to keep the peak down
                self.best = {name: self.model.parameters[name].get() for name in self.changing}
                self.best_evaluation = self.evaluation
                self.scores = self.evaluation.metrics if progress.folds else self.scores
                if self.saver.folder:  # a save at this very step had neither these scores nor this calibration
                    self.saver.folder.published = None
        progress.validation_due = self._closing_was_best = False
        if not closing:
            progress.validated_step = progress.step
        self._unsaved = True
        self.emit("on_validation", metrics)
        progress.validation_seconds = self._count_time(training=False)
        # An ensemble of small models would spend most of its time saving.
        is_cheap = len(self.members) == 1 or self._mark - self._saved_at >= SAVE_SPACING * self._save_seconds
        if not closing and self.ranks.any(is_cheap):
            self.save()

    def _evaluate(self, evaluator: Evaluator, stop: StopRequest) -> Evaluation:
        average_loss_weights(self.model.graph, self.model.parameters)
        if self.calibrator:
            self.calibrator.fit(self.monitor, lambda values: self.ranks.gather_arrays({"": values})[0][""])
        evaluation = evaluator.evaluate("valid", stop, self.ranks)
        if evaluation.broken:
            self._diverged("validation loss", [evaluation.broken], None)
        return evaluation

    # Numbers that are not finite.

    def _step_diverged(self, member: Member, losses: Mapping[str, tuple[float, float]]) -> NoReturn:
        batches = member.batcher.epoch(self.progress.epoch, self.progress.batch)
        whole = list(itertools.islice(batches, self.stage.trainer.accumulate))
        finite = all(math.isfinite(total) for total, _ in losses.values())
        self._diverged("gradient" if finite else "loss", whole, member)

    def _diverged(self, what: str, batches: list[Batch], member: Member | None) -> NoReturn:
        """Rank 0 looks for the cause alone, in whole `batches`: in a member's training, or else in the model."""
        folder = self.saver.folder
        snapshot = self.snapshot()
        carried = member.carried(self.progress.epoch) if member else None
        whose = f" of member {self.members.index(member) + 1}" if member and len(self.members) > 1 else ""
        problem = f"the {what}{whose} stopped being finite, with {self.step} steps done."
        if folder is None:
            raise RunError(problem)
        advice = f"{self.saver.last_good()} {REMEDIES}"
        # An earlier save is the safer one to keep as the newest, since these weights may have blown up already.
        if self.step and not folder.latest and not whose:
            with suppress(RunError):  # a weight is not finite, or the disk is full
                self.saver.write(snapshot)
                self.emit("on_save")
                advice = f"The weights so far are finite, and saved in {folder.latest}. {REMEDIES}"
        for each in self.members:
            each.network.release()
        if member:
            cause = find_cause(member.graph, member.network, carried, batches, self.step, folder.path)
        else:
            assert self.evaluator is not None
            cause = find_cause(self.model.graph, self.evaluator.network, None, batches, self.step, folder.path)
        raise RunError(f"{problem} {cause}\n{advice}")


def _clock() -> float:
    """Return a time in seconds, which stands still while a kernel compiles."""
    return time.perf_counter() - compile_seconds()

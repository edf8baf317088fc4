"""The callbacks by which every run shows and logs its training."""

import time
from collections.abc import Mapping

from runner.base.console import say
from runner.inference.model import Model
from runner.jobs.reporting import artifacts
from runner.jobs.reporting.display import Display
from runner.store.folder import RunFolder
from runner.store.results import read_curves, write_curves
from runner.tracking.links import best_key
from runner.tracking.pages import number_text
from runner.tracking.tracker import Tracker
from runner.training import forecast_calibration  # noqa: F401 - it registers its callback
from runner.training.callback import Callback, TrainingRun
from runner.training.loop import Trainer

SAMPLE_LENGTH = 200
SECONDS_BETWEEN_ISOLATIONS = 300


def trainer_of(run: TrainingRun) -> Trainer:
    """Return all of a run, for Treadle's own callbacks."""
    assert isinstance(run, Trainer)
    return run


class ProgressDisplay(Callback):
    """Shows how far a stage has come."""

    every_step = False

    def __init__(self, display: Display) -> None:
        self._display = display
        self._due = 0.0

    def on_stage(self, run: TrainingRun) -> None:
        if run.stage_name:
            say(f"Stage {run.stage_name}:")

    def on_step(self, run: TrainingRun) -> None:
        if time.perf_counter() < self._due:
            return
        self._due = time.perf_counter() + self._display.interval
        trainer = trainer_of(run)
        progress = trainer.progress
        total = progress.stage_step + round(trainer.pacing.total_steps)
        left = (progress.elapsed - progress.stage_elapsed) * (1 / run.share_done - 1)
        loss = trainer.train_losses().get("train/loss", 0.0)
        self._display.update(run.epoch, run.step, total, loss, progress.items_per_s, left)


class TrainLogger(Callback):
    """Sends the curves to the tracker and to the run's folder, and prints a line for each validation."""

    every_step = False

    def __init__(self, tracker: Tracker, folder: RunFolder) -> None:
        self._tracker = tracker
        self._folder = folder
        self._points = read_curves(folder.path)
        self._crowded_from: tuple[int, float] | None = None

    def on_start(self, run: TrainingRun) -> None:
        self._points = {key: [each for each in curve if each[0] <= run.step] for key, curve in self._points.items()}
        # The first steps share the cores with the loading of MLflow, which is part of starting and not of their speed.
        progress = trainer_of(run).progress
        self._crowded_from = (progress.items, progress.seconds) if self._tracker.loading else None

    def on_step(self, run: TrainingRun) -> None:
        if self._crowded_from and not self._tracker.loading:
            trainer_of(run).progress.leave_untimed(*self._crowded_from)
            self._crowded_from = None

    def on_log(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        stage = {"train/stage": trainer_of(run).progress.stage + 1} if run.stage_name and "train/lr" in metrics else {}
        self._log({**metrics, **stage}, run.step, "train/loss")

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        trainer = trainer_of(run)
        if run.best_score is not None and trainer.evaluation:
            monitor = f"valid/{trainer.monitor}"
            self._log(trainer.evaluation.metrics | {best_key(monitor): run.best_score}, run.step, monitor)
        shown = "  ".join(f"{name} {number_text(value)}" for name, value in metrics.items() if name.count("/") == 1)
        best = "  (best)" if trainer.progress.best_step == run.step else ""
        say(f"epoch {run.epoch}  step {run.step}  {shown}{best}")

    def on_save(self, run: TrainingRun) -> None:
        write_curves(self._folder.path, self._points)

    def _log(self, values: dict[str, float], step: int, kept: str) -> None:
        self._tracker.metrics(values, step)
        if kept in values:
            self._points.setdefault(kept, []).append([step, values[kept]])


class RefitLogger(Callback):
    """Logs a refit's loss as a curve of its own, since its steps start again from 0."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker

    def on_log(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        if "train/loss" in metrics:
            self._tracker.metrics({"refit/loss": metrics["train/loss"]}, run.step)


class Samples(Callback):
    """Shows what a language model writes."""

    def __init__(self, model: Model, tracker: Tracker) -> None:
        self.sampler = model.sampler(threads=1)
        self._tracker = tracker

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        sample = self.sampler.continue_text("", SAMPLE_LENGTH, temperature=0.8)
        self._tracker.text(f"samples/step-{run.step:08}.txt", sample)
        say(f"  sample: {' '.join(sample.split())[:68]}")


class Uploads(Callback):
    """Logs checkpoints and isolation configs as training goes, so that a run which is killed has left them."""

    def __init__(self, tracker: Tracker, folder: RunFolder) -> None:
        self._tracker = tracker
        self._folder = folder
        self._isolation_due = 0.0

    def on_save(self, run: TrainingRun) -> None:
        artifacts.log_checkpoint(self._tracker, self._folder)
        if self._tracker.active and time.monotonic() >= self._isolation_due:
            member = trainer_of(run).members[0]
            batch = next(member.batcher.epoch(0))
            artifacts.log_isolation_configs(self._tracker, run.model.first_member(), batch, self._folder.path)
            self._isolation_due = time.monotonic() + SECONDS_BETWEEN_ISOLATIONS

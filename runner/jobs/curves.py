"""What training shows and logs as it goes."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from ops.plan.structure import Batch
from runner.base.console import say
from runner.inference.evaluation import Evaluation
from runner.inference.heads import mean_losses
from runner.jobs.display import Display
from runner.store import results
from runner.tracking.links import best_key
from runner.tracking.tracker import Tracker
from runner.training.loop import Trainer, Watcher

POINTS = 100  # on a curve, unless that would leave more than LONGEST_GAP steps between two
LONGEST_GAP = 1000
SAMPLE_LENGTH = 200
CURVES = "curves.json"  # for reports, which need no MLflow
Points = dict[str, list[list[float]]]  # by metric: pairs of step and value


def read_curves(folder: Path) -> Points:
    return (results.read_json(folder / CURVES) or {}).get("curves", {})


def write_curves(folder: Path, points: Points) -> None:
    results.write_json(folder / CURVES, {"curves": points})


class Curves(Watcher):
    """Each point is the mean over the steps since the one before."""

    def __init__(self, trainer: Trainer, tracker: Tracker, display: Display, saved: Callable[[Points], None]) -> None:
        """`saved` is given the loss and the monitored metric so far, after each checkpoint."""
        self.trainer, self.progress, self.tracker, self.display = trainer, trainer.progress, tracker, display
        model, self._saved = trainer.model, saved
        assert trainer.folder is not None
        earlier = read_curves(trainer.folder.path).items()
        self.points = {key: [point for point in curve if point[0] <= self.progress.step] for key, curve in earlier}
        self.heads = model.heads
        self.sampler = model.sampler(threads=1) if model.can_sample else None
        self._total = self._gap = 1
        self._next_display = self._rate = self._loss = 0.0
        # The first steps share the cores with the loading of MLflow, which is part of starting and not of their speed.
        self._crowded_from = (self.progress.items, self.progress.seconds) if tracker.loading else None
        self._open_window()

    @property
    def run_id(self) -> str | None:
        self.tracker.ready()
        return self.tracker.run_id

    def begin_epoch(self, total_steps: int) -> None:
        self._total, self._gap = total_steps, min(max(1, total_steps // POINTS), LONGEST_GAP)
        self._open_window()

    def stepped(self, batches: list[Batch], norm: float, rate: float) -> bool:
        """Whether there is something to report. This runs at every step, so it does little."""
        self._norms += norm
        self._rate = rate
        for batch in batches:
            self._padding += batch.padding / len(batches)
        return self.progress.step % self._gap == 0 or perf_counter() >= self._next_display

    def report(self) -> None:
        progress = self.progress
        if self._crowded_from and not self.tracker.loading:
            progress.leave_untimed(*self._crowded_from)
            self._crowded_from = None
        if progress.step % self._gap == 0:
            self.log()
        if (now := perf_counter()) >= self._next_display:
            self._next_display = now + self.display.interval
            loss = self._window_losses().get("train/loss", self._loss)
            left = (self._total - progress.step) * progress.seconds / progress.step
            self.display.update(self._epoch(), progress.step, self._total, loss, progress.items_per_s, left)

    def log(self) -> None:
        progress = self.progress
        if steps := progress.step - self._step:
            values = self._window_losses() | {
                "train/lr": self._rate,
                "train/gradient_norm": self._norms / steps,
                "train/padding": self._padding / steps,
                "train/items_per_s": (progress.items - self._items) / max(progress.seconds - self._seconds, 1e-9),
            }
            self._loss = values.get("train/loss", self._loss)
            self._log(values, "train/loss")
            self._open_window()

    def validated(self, evaluation: Evaluation | None, best: bool) -> None:
        progress = self.progress
        self.log()
        scores = mean_losses(self.heads, progress.losses, "train")
        if evaluation:
            metric = f"valid/{self.trainer.monitor}"
            leading = evaluation.metrics[metric] if best or progress.best_score is None else progress.best_score
            self._log(evaluation.metrics | {best_key(metric): leading}, metric)
            scores |= evaluation.metrics
        shown = "  ".join(f"{name} {value:.4g}" for name, value in scores.items() if name.count("/") == 1)
        say(f"epoch {self._epoch()}  step {progress.step}  {shown}{'  (best)' if best else ''}")
        if self.sampler:
            sample = self.sampler.continue_text("", SAMPLE_LENGTH, temperature=0.8)
            self.tracker.text(f"samples/step-{progress.step:08}.txt", sample)
            say(f"  sample: {' '.join(sample.split())[:68]}")

    def saved(self) -> None:
        self._saved(self.points)

    def _log(self, values: dict[str, float], kept: str) -> None:
        self.tracker.metrics(values, self.progress.step)
        if kept in values:
            self.points.setdefault(kept, []).append([self.progress.step, values[kept]])

    def _epoch(self) -> int:
        """The one that the latest step belongs to, counted from 1."""
        return self.progress.epoch + (self.progress.batch > 0)

    def _open_window(self) -> None:
        progress = self.progress
        self._step, self._items, self._seconds = progress.step, progress.items, progress.seconds
        self._losses = {path: list(sums) for path, sums in progress.losses.items()}
        self._norms = self._padding = 0.0

    def _window_losses(self) -> dict[str, float]:
        sums = {
            path: [total - self._losses[path][0], count - self._losses[path][1]]
            for path, (total, count) in self.progress.losses.items()
        }
        return mean_losses(self.heads, sums, "train")

"""Shows which columns of a table a model relies on."""

from functools import partial

from runner.base.console import say
from runner.inference.evaluation import Evaluator
from runner.inference.importance import draw_importance, permutation_importance
from runner.jobs.job import Job
from runner.store.results import write_json
from runner.tracking.tracker import Tracker
from runner.training.callback import Callback, TrainingRun

FILE = "importance.json"
MOST_PRINTED = 10
BAR = 24  # characters
LONGEST_NAME = 40


class Importance(Callback):
    """In training it measures before any refit, while the validation rows are still new to the model."""

    def __init__(self, evaluator: Evaluator, job: Job) -> None:
        self._evaluator = evaluator
        self._job = job
        self._split = ""
        self._rises: dict[str, float] = {}

    def on_best(self, run: TrainingRun) -> None:
        self.measure("valid")

    def measure(self, split: str) -> None:
        if not self._job.sweep:  # its many jobs are compared by their scores
            self._split = split
            self._rises = permutation_importance(self._evaluator, split)

    def print(self) -> None:
        if not self._rises:
            return
        shown = list(self._rises.items())[:MOST_PRINTED]
        width = min(LONGEST_NAME, max(len(name) for name, _ in shown))
        largest = max(shown[0][1], 0.02)  # so that noise draws no long bar
        say(f"\nImportance: the rise in the {self._split} loss when a column is shuffled.")
        for name, rise in shown:
            say(f"  {name[:width]:<{width}}  {rise:+8.4f}  {'#' * round(BAR * rise / largest)}".rstrip())
        if len(self._rises) > len(shown):
            say(f"  and {len(self._rises) - len(shown):,} more columns, in {FILE}")

    def log(self, tracker: Tracker) -> None:
        if self._rises:
            self._job.folder.mkdir(parents=True, exist_ok=True)
            write_json(self._job.folder / FILE, {"split": self._split, "columns": self._rises})
            tracker.figure(f"{self._split}/importance", partial(draw_importance, self._rises))

"""Stops poor trials early, by successive halving (Li et al. 2020, "A System for Massively Parallel Hyperparameter
Tuning").

A rung is a fraction of a stage's length. A job is scored at each, and stops unless it is among the best of those that
were scored there before it. The search works out the scores to beat before it launches a job, so jobs need no shared
store, and the outcome doesn't depend on timing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.jobs.reporting.callbacks import trainer_of
from runner.store import results
from runner.training.callback import Callback, TrainingRun

RUNGS = "rungs.json"
RUNG_FRACTIONS = (1 / 8, 1 / 4, 1 / 2)
# Under trainer.patience a run may end long before its eighth, so it has earlier rungs, once it has a score to show.
EARLY_RUNG_FRACTIONS = (1 / 128, 1 / 64, 1 / 32, 1 / 16)
FEWEST_VALIDATIONS = 2
KEPT_FRACTION = 1 / 3
FEWEST_RIVALS = 2
RungScores = dict[float, float]  # by the fraction of the run that was done


@dataclass(frozen=True)
class Cutoffs:
    """The score that a job must reach at each rung. At a rung that has none, every job goes on."""

    maximise: bool
    scores: RungScores = field(default_factory=dict)

    @classmethod
    def from_rivals(cls, rivals: Sequence[RungScores], maximise: bool) -> "Cutoffs":
        cutoffs = {}
        for rung in {rung for rival in rivals for rung in rival}:
            scores = sorted((rival[rung] for rival in rivals if rung in rival), reverse=maximise)
            if len(scores) >= FEWEST_RIVALS:
                cutoffs[rung] = scores[math.ceil(KEPT_FRACTION * len(scores)) - 1]
        return cls(maximise, cutoffs)

    def stops(self, rung: float, score: float) -> bool:
        cutoff = self.scores.get(rung, score)
        return score < cutoff if self.maximise else score > cutoff


class Pruner(Callback):
    """Scores a job at each rung, by the best of its validations and one more made there, and stops it if it is poor."""

    def __init__(self, cutoffs: Cutoffs, folder: Path) -> None:
        self._cutoffs = cutoffs
        self._folder = folder
        self._scores: RungScores = {}
        self._reached = 0.0
        self._validations = 0
        self.has_pruned = False

    def state(self) -> list[object]:
        return [list(self._scores.items()), self._reached, self._validations]

    def set_state(self, state: list[Any]) -> None:
        pairs, self._reached, self._validations = state
        self._scores = dict(pairs)

    def on_start(self, run: TrainingRun) -> None:
        if trainer_of(run).evaluator is None:
            raise InputError("pruning needs a validation split. Give data.valid, or drop hydra.sweeper.prune.")
        self._judge(run)  # it may have been interrupted just after its verdict

    def on_stage(self, run: TrainingRun) -> None:
        progress = trainer_of(run).progress
        if progress.stage and progress.step == progress.stage_step:
            self._validations = 0

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        self._validations += 1

    def on_log(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        """The loop logs at set steps, whereas `on_step` would either cost time or depend on the clock."""
        trainer = trainer_of(run)
        if "train/lr" not in metrics or run.share_done >= 1:
            return

        def of_run(fraction: float) -> float:
            return (trainer.progress.stage + fraction) / len(trainer.stages)

        has_early_rungs = run.patience_left is not None and self._validations >= FEWEST_VALIDATIONS
        done = of_run(run.share_done)
        passed = [
            fraction
            for fraction in (*EARLY_RUNG_FRACTIONS, *RUNG_FRACTIONS)
            if self._reached < of_run(fraction) <= done
        ]
        self._reached = done
        if not passed or (passed[-1] in EARLY_RUNG_FRACTIONS and not has_early_rungs):
            return
        rung = of_run(passed[-1])
        name = f"valid/{trainer.monitor}"
        scores = [
            each for each in (run.best_score, run.evaluate().get(name)) if each is not None and math.isfinite(each)
        ]
        if not scores:
            return
        self._scores[rung] = max(scores) if self._cutoffs.maximise else min(scores)
        results.write_json(self._folder / RUNGS, {"scores": [list(pair) for pair in self._scores.items()]})
        self._judge(run)

    def _judge(self, run: TrainingRun) -> None:
        rung = max(self._scores, default=None)
        if rung is not None and self._cutoffs.stops(rung, self._scores[rung]):
            self.has_pruned = True
            score = f"valid/{trainer_of(run).monitor} was {self._scores[rung]:.4g} after {100 * rung:.3g}% of the run"
            run.stop(f"{score}, and the best trials had {self._cutoffs.scores[rung]:.4g}")


def read_rungs(folder: Path) -> RungScores:
    pairs = (results.read_json(folder / RUNGS) or {}).get("scores", [])
    return {rung: score for rung, score in pairs if score is not None}

"""Stops poor trials early, by successive halving (Li et al. 2020, "A System for Massively Parallel Hyperparameter
Tuning").

A rung is a share of a run's length. A job is scored at each, and stops unless it is among the best of those that were
scored there before it. The search works out the scores to beat before it launches a job, so jobs need no shared store,
and the outcome doesn't depend on timing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.store import results

RUNGS = "rungs.json"
KEPT_SHARE = 1 / 3
FEWEST_RIVALS = 2
RungScores = dict[float, float]  # by the share of the run that was done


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
                cutoffs[rung] = scores[math.ceil(KEPT_SHARE * len(scores)) - 1]
        return cls(maximise, cutoffs)

    def stops(self, rung: float, score: float) -> bool:
        cutoff = self.scores.get(rung, score)
        return score < cutoff if self.maximise else score > cutoff


def read_rungs(folder: Path) -> RungScores:
    pairs = (results.read_json(folder / RUNGS) or {}).get("scores", [])
    return {rung: score for rung, score in pairs if score is not None}

"""A sweep's jobs, grouped over seeds and folds, and ranked by their validation scores."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runner.store.results import Result


@dataclass
class Outcome:
    name: str
    group: str
    folder: Path
    result: Result
    swept: dict[str, str] = field(default_factory=dict)


@dataclass
class Row:
    config: str
    runs: int
    mean: float
    deviation: float | None  # of the sample, so one run has none
    failed: int
    scores: list[float]
    best_folder: str


def score(result: Result, monitor: str) -> float | None:
    """Always from validation: choosing by the test split would spoil it."""
    name = result.objective_name or f"valid/{monitor}"
    return _value(result, name) if name.startswith("valid/") else None


def _value(result: Result, metric: str) -> float | None:
    value = result.metrics.get(metric)
    return value if result.status == "finished" and value is not None and math.isfinite(value) else None


class Ranking:
    def __init__(self, outcomes: Sequence[Outcome], monitor: str) -> None:
        scored = [outcome.result for outcome in outcomes if outcome.result.objective is not None]
        first = next((result for result in scored if score(result, monitor) is not None), next(iter(scored), Result()))
        self.metric, self.maximise = first.objective_name or f"valid/{monitor}", first.maximise
        self.chooses = self.metric.startswith("valid/")  # else the rows stay in the order of the jobs
        self.members: dict[str, list[Outcome]] = {}  # by group, those that have a score
        for outcome in outcomes:
            if _value(outcome.result, self.metric) is not None:
                self.members.setdefault(outcome.group, []).append(outcome)
        failed = Counter(outcome.group for outcome in outcomes if outcome.result.status == "failed")
        self.rows = [self._row(group, failed[group]) for group in self.members]
        if self.chooses:
            self.rows.sort(key=lambda row: row.mean, reverse=self.maximise)

    def _row(self, group: str, failed: int) -> Row:
        members = self.members[group]
        values = [member.result.metrics[self.metric] for member in members]
        deviation = statistics.stdev(values) if len(values) > 1 else None
        best = members[values.index(max(values) if self.maximise else min(values))]
        return Row(group, len(values), statistics.fmean(values), deviation, failed, values, str(best.folder))

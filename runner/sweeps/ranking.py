"""A sweep's jobs, grouped over seeds and folds, ranked by their validation scores, and explained by their keys."""

import bisect
import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from runner.store.results import Result
from runner.sweeps.axes import REPEATS

FEWEST_FOR_IMPORTANCE = 4  # configurations


@dataclass
class Outcome:
    """How one job of a sweep ended."""

    name: str
    group: str  # its name without the seed and the fold
    folder: Path
    result: Result
    swept: dict[str, str] = field(default_factory=dict)
    rungs: dict[float, float] = field(default_factory=dict)  # under pruning: its score by the fraction of the run done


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
    """Return a finished job's validation score. Choosing by the test split would spoil it."""
    name = result.objective_name or f"valid/{monitor}"
    return _value(result, name) if name.startswith("valid/") else None


def mean_and_deviation(members: Sequence[Outcome], metric: str) -> tuple[float | None, float | None]:
    values = [value for member in members if (value := _value(member.result, metric)) is not None]
    return statistics.fmean(values) if values else None, statistics.stdev(values) if len(values) > 1 else None


def _value(result: Result, metric: str) -> float | None:
    value = result.metrics.get(metric)
    return value if result.status == "finished" and value is not None and math.isfinite(value) else None


class Ranking:
    def __init__(self, outcomes: Sequence[Outcome], monitor: str) -> None:
        self._outcomes = outcomes
        scored = [outcome.result for outcome in outcomes if outcome.result.objective is not None]
        first = next((result for result in scored if score(result, monitor) is not None), next(iter(scored), Result()))
        self.metric = first.objective_name or f"valid/{monitor}"
        self.maximise = first.maximise
        self.chooses = self.metric.startswith("valid/")  # else the rows stay in the order of the jobs
        self.members: dict[str, list[Outcome]] = {}  # by group, those that have a score
        for outcome in outcomes:
            if _value(outcome.result, self.metric) is not None:
                self.members.setdefault(outcome.group, []).append(outcome)
        failed = Counter(outcome.group for outcome in outcomes if outcome.result.status == "failed")
        self.rows = [self._row(group, failed[group]) for group in self.members]
        if self.chooses:  # the mean of the seeds that survived would flatter a setting that diverges
            self.rows.sort(key=lambda row: (row.failed > 0, self._badness(row.mean)))

    @property
    def test_metrics(self) -> list[str]:
        """The jobs' scores on the test split, with the monitored metric first."""
        names = (name for members in self.members.values() for member in members for name in member.result.metrics)
        found = dict.fromkeys(name for name in names if name.startswith("test/") and name != self.metric)
        return sorted(found, key=lambda name: name.partition("/")[2] != self.metric.partition("/")[2])

    @cached_property
    def importances(self) -> dict[str, float]:
        """Each key's share in explaining the configurations' order, by a random forest, and the largest first.

        Ranks stand in for scores, so that pruned and failed configurations count, and no outlier decides it.
        """
        settings = {outcome.group: outcome.swept for outcome in self._outcomes}
        keys = list(dict.fromkeys(key for swept in settings.values() for key in swept if key not in REPEATS))
        keys = [key for key in keys if len({swept.get(key) for swept in settings.values()}) > 1]
        if not (self.chooses and self.rows) or len(keys) < 2 or len(settings) < FEWEST_FOR_IMPORTANCE:
            return {}
        from sklearn.ensemble import ExtraTreesRegressor

        standings = self._standings()
        order = sorted(standings.values())
        ranks = np.array([bisect.bisect_left(order, standings[group]) for group in settings], float)
        columns = [_ordinal([swept.get(key, "") for swept in settings.values()], ranks) for key in keys]
        # Shallow trees, as deep ones end by crediting noise to whichever key has the most values.
        leaves = max(4, round(math.sqrt(2 * len(ranks))))
        forest = ExtraTreesRegressor(64, max_leaf_nodes=leaves, random_state=0).fit(np.column_stack(columns), ranks)
        importances = sorted(zip(keys, forest.feature_importances_.tolist()), key=lambda pair: -pair[1])
        return dict(importances) if ranks.any() else {}

    def _standings(self) -> dict[str, tuple[float, float]]:
        """Return a sort key for each group: those that finished, the pruned by how far they came, the rest."""
        standings = {outcome.group: (math.inf, 0.0) for outcome in self._outcomes}
        for outcome in self._outcomes:
            if outcome.result.status == "pruned" and outcome.rungs:
                rung = max(outcome.rungs)
                standings[outcome.group] = (-rung, self._badness(outcome.rungs[rung]))
        return standings | {row.config: (-1.0, self._badness(row.mean)) for row in self.rows if not row.failed}

    def _badness(self, value: float) -> float:
        return -value if self.maximise else value

    def _row(self, group: str, failed: int) -> Row:
        members = self.members[group]
        values = [member.result.metrics[self.metric] for member in members]
        deviation = statistics.stdev(values) if len(values) > 1 else None
        best = min(members, key=lambda member: self._badness(member.result.metrics[self.metric]))
        return Row(group, len(values), statistics.fmean(values), deviation, failed, values, str(best.folder))


def _ordinal(texts: list[str], ranks: Array) -> Array:
    """Number a key's values in order: numbers by their size, and names by how well they did."""
    try:
        values = [float(text) for text in texts]
    except ValueError:
        means = {text: ranks[np.array(texts) == text].mean() for text in set(texts)}
        values = [means[text] for text in texts]
    return np.unique(values, return_inverse=True)[1]

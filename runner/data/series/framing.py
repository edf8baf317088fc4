"""What training settles about a forecast's windows. The schema stores it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.data.config import DataConfig
from runner.data.series.clock import Clock
from runner.data.series.covariates import Covariate
from runner.data.series.panel import Panel
from runner.data.series.readings import Columns

PATCHES, STEPS = Level("patches", EXAMPLE), Level("ahead", EXAMPLE)
ANCHORS = 5  # what each step ahead is told of the past
ROLES = ("past", "known", "static")
LONGEST_SEASON = 400  # that is looked for


@dataclass(frozen=True)
class Framing:
    columns: Columns
    clock: Clock
    context: int
    horizon: int
    season: int
    patch: int
    past: list[Covariate]
    known: list[Covariate]
    static: list[Covariate]

    @staticmethod
    def fit(panel: Panel, train_ends: Array, config: DataConfig) -> Framing:
        readings, horizon = panel.readings, config.horizon or 1
        ends = np.minimum(panel.end, train_ends[panel.series])
        lengths = ends - panel.first
        longest = np.argsort(-lengths, kind="stable")[:50]
        samples = [panel.values[panel.column[at], panel.first[at] : ends[at]] for at in longest if lengths[at] > 0]
        season = config.season or panel.clock.season or _find_season(samples)
        usual = int(np.median(lengths[lengths > 0]))
        context = config.context or max(2, min(max(4 * horizon, 8 * season, 16), max(512, 2 * season), usual // 3))
        patch = config.patch or (season if 4 <= context / season <= 32 else -(-context // 16))
        training = panel.rows < train_ends[readings.series]
        past, known, static = (
            [Covariate.fit(name, readings.inputs[name][training]) for name in getattr(config, role)] for role in ROLES
        )
        return Framing(readings.columns, panel.clock, context, horizon, season, patch, past, known, static)

    @staticmethod
    def from_mapping(stored: dict[str, Any]) -> Framing:
        parts: dict[str, Any] = {role: [Covariate(**each) for each in stored[role]] for role in ROLES}
        parts |= {"columns": Columns(**stored["columns"]), "clock": Clock(**stored["clock"])}
        return Framing(**stored | parts)

    def check(self, config: DataConfig) -> None:
        """Refuses settings that a trained model can't take."""
        settled = {name: getattr(self, name) for name in ("context", "horizon", "season", "patch")}
        for name, value in (settled | {role: [each.name for each in getattr(self, role)] for role in ROLES}).items():
            if getattr(config, name) not in (None, value):
                problem = f"the checkpoint was trained with {name}={value}, which can't change."
                raise InputError(f"{problem} Drop the override, or train a new model.", f"data.{name}")

    @property
    def texts(self) -> list[str]:
        return [each.name for role in ROLES for each in getattr(self, role) if each.classes is not None]

    @property
    def patches(self) -> int:
        return -(-self.context // self.patch)

    @property
    def shapes(self) -> dict[str, Shape]:
        past, known, static = (sum(each.width for each in getattr(self, role)) for role in ROLES)
        return {
            "past": Shape(EXAMPLE, (self.context * (1 + past + known) + static,)),
            "patches": Shape(PATCHES, (self.patch * (1 + past + known) + static,)),
            "ahead": Shape(STEPS, (ANCHORS + ANCHORS * known + static + known,)),
            "units": Shape(STEPS, (2,)),
            "future": Shape(STEPS, (1,)),
        }


def _find_season(samples: list[Array]) -> int:
    """Where times are plain numbers: the lag at which the series, less their trends, come back most clearly."""
    lags = min(LONGEST_SEASON, min(map(len, samples[: len(samples) // 2 + 1])) // 3) + 2
    curves = []
    for values in (values[-10_000:] for values in samples):
        seen = np.flatnonzero(~np.isnan(values))
        if len(values) >= lags and len(seen) > 3 and np.ptp(values[seen]):
            rest = np.nan_to_num(values - np.polyval(np.polyfit(seen, values[seen], 1), np.arange(len(values))))
            curves.append(np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[:lags] / (rest @ rest or 1))
    if not curves:
        return 1
    curve = np.mean(curves, 0)
    rise = curve - np.minimum.accumulate(curve)
    peaks = [lag for lag in range(2, lags - 1) if curve[lag] == curve[lag - 1 : lag + 2].max() and rise[lag] > 0.3]
    best = max((curve[lag] for lag in peaks), default=0)
    return next((lag for lag in peaks if curve[lag] >= max(0.3, 0.9 * best)), 1)

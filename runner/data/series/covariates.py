"""The columns beside the target: known only in the past, known in the future too, or fixed for a series."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.data.series.panel import Panel

MOST_CLASSES = 50  # rarer ones, like unseen ones, are all zeros


@dataclass(frozen=True)
class Covariate:
    name: str
    mean: float = 0.0
    deviation: float = 1.0
    classes: list[str] | None = None

    @staticmethod
    def fit(name: str, training: Array) -> Covariate:
        if training.dtype == object:
            counts = Counter(training[training != ""].tolist())
            return Covariate(
                name, classes=sorted(sorted(counts, key=lambda each: (-counts[each], each))[:MOST_CLASSES])
            )
        if not len(numbers := training[~np.isnan(training)]):
            raise InputError(f"the column {name!r} has no value in the training split. Leave it out.")
        return Covariate(name, float(numbers.mean()), float(numbers.std()) if np.ptp(numbers) else 1.0)

    @property
    def width(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    def encode(self, cells: Array) -> Array:
        """`[cells, width]`, with zeros for a gap."""
        if self.classes is None:
            return np.nan_to_num((cells[:, None] - self.mean) / self.deviation).astype(np.float32)
        return (cells[:, None] == np.array(self.classes, object)).astype(np.float32)


def is_present(cells: Array) -> Array:
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def by_row(panel: Panel, covariates: list[Covariate]) -> Array:
    """`[rows, width]`. A gap takes the series' value before it."""
    parts = [np.zeros((panel.offsets[-1], 0), np.float32)]
    for covariate in covariates:
        cells = panel.readings.inputs[covariate.name]
        sources = panel.spread(is_present(cells), False)
        sources[panel.offsets[:-1][np.diff(panel.offsets) > 0]] = True
        latest = np.maximum.accumulate(np.where(sources, np.arange(len(sources)), 0))
        parts.append(panel.spread(covariate.encode(cells), 0)[latest])
    return np.hstack(parts)


def by_series(panel: Panel, covariates: list[Covariate]) -> Array:
    readings, parts = panel.readings, [np.zeros((len(panel.readings.names), 0), np.float32)]
    for covariate in covariates:
        cells = readings.inputs[covariate.name]
        given = np.flatnonzero(is_present(cells))
        changes = np.flatnonzero((np.diff(readings.series[given]) == 0) & (cells[given][1:] != cells[given][:-1]))
        if len(changes):
            places = " and ".join(readings.place(at) for at in given[changes[0] :][:2])
            problem = f"{places} give one series different values of {covariate.name!r}, so it is not static."
            raise InputError(f"{problem} List it in data.past or data.known.", "data.static")
        parts.append(np.zeros((len(readings.names), covariate.width), np.float32))
        parts[-1][readings.series[given]] = covariate.encode(cells[given])
    return np.hstack(parts)

"""The columns beside the target: known only in the past, known in the future too, or fixed for a series."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.panel import Panel

MOST_CLASSES = 50  # rarer ones, like unseen ones, are all zeros


@dataclass(frozen=True)
class Covariate:
    name: str
    mean: float = 0.0
    deviation: float = 1.0
    classes: list[str] | None = None  # "" is among them if an empty cell is a class of its own
    blank_is_zero: bool = False

    @staticmethod
    def fit(name: str, training: Array, role: str) -> Covariate:
        if training.dtype == object:
            counts = Counter(training.tolist())
            return Covariate(name, classes=sorted(counts, key=lambda each: (-counts[each], each))[:MOST_CLASSES])
        numbers = training[~np.isnan(training)]
        if not len(numbers):
            raise InputError(f"the column {name!r} has no value in the training split. Leave it out of data.{role}.")
        # A known number that is mostly blank, such as a discount, is absent there and not unknown.
        blank_is_zero = role == "known" and 2 * len(numbers) < len(training)
        numbers = np.nan_to_num(training) if blank_is_zero else numbers
        deviation = float(numbers.std()) if np.ptp(numbers) else 1.0
        return Covariate(name, float(numbers.mean()), deviation, blank_is_zero=blank_is_zero)

    def __str__(self) -> str:
        if self.classes is None:
            return f"{self.name} (a number{', 0 where blank' * self.blank_is_zero})"
        return f"{self.name} ({len(self.classes)} classes{', one of them blank' * self.blank_is_value})"

    @property
    def width(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @property
    def blank_is_value(self) -> bool:
        return self.blank_is_zero or "" in (self.classes or ())

    def encode(self, cells: Array) -> Array:
        """Return `[cells, width]`, with zeros for a gap."""
        if self.classes is not None:
            return (cells[:, None] == np.array(self.classes, object)).astype(np.float32)
        cells = np.nan_to_num(cells) if self.blank_is_zero else cells
        return np.nan_to_num((cells[:, None] - self.mean) / self.deviation).astype(np.float32)

    def is_given(self, cells: Array) -> Array:
        return is_present(cells) | self.blank_is_value


def is_present(cells: Array) -> Array:
    return cells != "" if cells.dtype == object else ~np.isnan(cells)


def by_row(panel: Panel, covariates: list[Covariate]) -> Array:
    """Return `[rows, width]`. A gap takes the series' value before it, unless a blank is a value."""
    parts = [np.zeros((panel.offsets[-1], 0), np.float32)]
    for covariate in covariates:
        cells = panel.readings.inputs[covariate.name]
        cells = panel.spread(cells, "" if cells.dtype == object else np.nan)
        sources = covariate.is_given(cells)
        sources[panel.offsets[:-1][np.diff(panel.offsets) > 0]] = True
        parts.append(covariate.encode(cells)[np.maximum.accumulate(np.where(sources, np.arange(len(sources)), 0))])
    return np.hstack(parts)


def by_series(panel: Panel, covariates: list[Covariate]) -> Array:
    """Return `[series, width]`."""
    readings = panel.readings
    parts = [np.zeros((len(readings.names), 0), np.float32)]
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

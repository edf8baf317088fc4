"""Continues each series of a file past its last row, and lays the forecasts out under the file's own names."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.data.config import DataConfig
from runner.data.predictions import Prediction
from runner.data.series.clock import spelt
from runner.data.series.covariates import is_present
from runner.data.series.loading import framing_of, read_readings
from runner.data.series.panel import Panel
from runner.data.series.windows import ScaledPanel, SeriesWindows
from runner.fields.schema import Schema
from runner.formats.base import Content

DIGITS = 7  # of a forecast's change from its series' level, as float32 has


class Continuation:
    def __init__(self, config: DataConfig, schema: Schema, origin: Path | Content) -> None:
        self.notes: list[str] = []
        self.framing = framing = framing_of(schema, config)
        readings, _ = read_readings(origin, "input", config, framing, schema.dialect, self.notes)
        self.panel = panel = Panel(readings, framing.clock, self.notes)
        # By series: the first row to forecast, and how many.
        self.origins, self.lengths = panel.offsets[1:].copy(), np.full(len(readings.names), framing.horizon)
        if framing.known:
            self._find_known_future()
        if len(empty := np.setdiff1d(np.arange(len(readings.names)), panel.series)):
            self.notes.append(f"{len(empty):,} series, such as {readings.names[empty[0]]!r}, have no value to go on.")
        history = ScaledPanel(panel, framing, panel.offsets[1:])
        self.examples = SeriesWindows(history, np.arange(len(panel.series)), self.origins[panel.series], panel.end)

    def table(self, predicted: Mapping[str, Prediction]) -> dict[str, list[Any]]:
        """A row for each series and future time. With several losses, the later ones' columns end in their names."""
        if all(each.field is None for each in predicted.values()):
            return self._node_table(predicted)
        outputs: dict[str, Array] = {}
        for path, each in predicted.items():
            if each.field:
                suffix = f"_{path}" if outputs else ""
                outputs |= {suffix: each.values} | {f"{suffix}_{key}": v for key, v in (each.intervals or {}).items()}
        panel, names, horizon = self.panel, self.panel.readings.columns, self.framing.horizon
        series = np.unique(panel.series)
        keep = np.arange(horizon) < self.lengths[series, None]
        times = np.concatenate([panel.times_at(at, self.origins[at] + np.arange(self.lengths[at])) for at in series])
        table = (
            {names.series: panel.readings.names[series].repeat(self.lengths[series]).tolist()} if names.series else {}
        )
        table[names.time or "time"] = spelt(times)
        for column, name in enumerate(names.targets):
            own = panel.column == column
            for suffix, values in outputs.items():
                grid = np.full((len(series), horizon), None, object)
                restored = self.examples.restore(np.arange(len(values)), values).reshape(-1, horizon)[own]
                grid[np.searchsorted(series, panel.series[own])] = _rounded(restored, self.examples.history.scale[own])
                table[name + suffix] = grid[keep].tolist()
        return table

    def _node_table(self, predicted: Mapping[str, Prediction]) -> dict[str, list[Any]]:
        table: dict[str, list[Any]] = {"series": list(map(self.panel.name_of, range(self.examples.count)))}
        for path, each in predicted.items():
            rows = () if each.level == EXAMPLE.name else (-1,)
            table[path] = each.values.reshape(self.examples.count, *rows, each.values.shape[1]).tolist()
        return table

    def _find_known_future(self) -> None:
        """The rows after a series' last value hold the inputs that are known ahead."""
        panel, readings, horizon = self.panel, self.panel.readings, self.framing.horizon
        self.origins[:] = 0
        np.maximum.at(self.origins, panel.series, panel.end)
        for covariate in self.framing.known:
            given = np.append(panel.spread(is_present(readings.inputs[covariate.name]), False), False)
            for series in np.unique(panel.series):
                coming = given[self.origins[series] : min(self.origins[series] + horizon, panel.offsets[series + 1])]
                self.lengths[series] = min(self.lengths[series], np.append(coming, False).argmin())
                if not self.lengths[series]:
                    last = readings.place(int(np.searchsorted(panel.rows, self.origins[series] - 1)))
                    raise InputError(
                        f"{last}: this is a series' last value, and the model needs {covariate.name!r} for the steps "
                        f"after it. Add {horizon} rows with their times and {covariate.name!r}, and an empty target."
                    )
        if short := np.count_nonzero(self.lengths < horizon):
            self.notes.append(f"{short:,} series are forecast fewer than {horizon} steps, as their known inputs end.")


def _rounded(values: Array, scales: Array) -> Array:
    factors = 10.0 ** np.clip(DIGITS - 1 - np.floor(np.log10(scales)), 0, 22)[:, None]
    return np.round(values * factors) / factors

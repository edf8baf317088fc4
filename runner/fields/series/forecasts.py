"""Continues each series of a table past its last value, and lays the forecasts out under the table's own names."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, ranges
from runner.fields.series.history import History
from runner.fields.series.options import SeriesOptions
from runner.fields.series.panel import Panel
from runner.fields.series.readings import readings_of
from runner.fields.series.spec import WindowSpec
from runner.fields.series.windows import SeriesWindows
from runner.fields.table import Table
from runner.formats.table import Column, take

DIGITS = 7  # of what the model gave, as float32 has


class NextWindows(SeriesWindows):
    """One window for each channel, whose origin follows its series' last value."""

    def __init__(self, table: Table, spec: WindowSpec, options: SeriesOptions, notes: list[str]) -> None:
        readings = readings_of(table, options, spec.trained)
        panel = Panel(readings, spec.calendar, options, notes)
        history = History(panel, spec, panel.offsets[1:], options.floor)
        super().__init__(history, np.arange(len(panel.series)), panel.origins[panel.series], panel.end)
        self.series = np.unique(panel.series)
        self.lengths = self._steps_known(notes)
        if len(empty := np.setdiff1d(np.arange(len(readings.names)), self.series)):
            notes.append(f"{len(empty):,} series, such as {readings.names[empty[0]]!r}, have no value to go on.")

    def table(self, predicted: Mapping[str, Any]) -> dict[str, Column]:
        """Return a row for each series and future time. With several losses, later columns end in their names."""
        if all(each.field is None for each in predicted.values()):
            return self._node_table(predicted)
        outputs: dict[str, Array] = {}
        for path, each in predicted.items():
            if each.field:
                suffix = f"_{path}" if outputs else ""
                outputs[suffix] = self._by_column(each.values)
                outputs |= {
                    f"{suffix}_{key}": self._by_column(values) for key, values in (each.intervals or {}).items()
                }
        readings = self.panel.readings
        series = self.series.repeat(self.lengths)
        table = {name: take(cells, series) for name, cells in readings.keys.items()}
        rows = ranges(self.panel.origins[self.series], self.lengths)
        table |= readings.write_times(self.panel.times_at(series, rows))
        for column, name in enumerate(readings.columns.targets):
            table |= {name + suffix: values[column] for suffix, values in outputs.items()}
        return table

    def _by_column(self, values: Array) -> Array:
        """Return `[target columns, rows of the table]` in the file's units, with NaN for an empty channel."""
        panel, history, horizon = self.panel, self.history, self.spec.horizon
        restored = self.restore(np.arange(len(values)), values).reshape(-1, horizon)
        sizes = np.maximum(np.abs(restored - history.shift[:, None]), history.scale[:, None])
        factors = 10.0 ** np.clip(DIGITS - 1 - np.floor(np.log10(sizes)), 0, 300)
        grid = np.full((len(panel.values), len(self.series), horizon), np.nan)
        rounded = np.round(restored * factors) / factors + 0.0  # which has no negative zero
        grid[panel.column, np.searchsorted(self.series, panel.series)] = np.maximum(rounded, history.floor[:, None])
        return np.ascontiguousarray(grid[:, np.arange(horizon) < self.lengths[:, None]])

    def _node_table(self, predicted: Mapping[str, Any]) -> dict[str, Column]:
        table: dict[str, Column] = {"series": list(map(self.panel.name_of, range(self.count)))}
        for path, each in predicted.items():
            rows = () if each.level == EXAMPLE.name else (-1,)
            table[path] = each.values.reshape(self.count, *rows, each.values.shape[1]).tolist()
        return table

    def _steps_known(self, notes: list[str]) -> Array:
        """Return how many steps of each series have the inputs that must be known ahead."""
        panel, readings, horizon = self.panel, self.panel.readings, self.spec.horizon
        lengths = np.full(len(self.series), horizon)
        rows = panel.origins[self.series, None] + np.arange(horizon + 1)
        rows[(rows >= panel.offsets[self.series + 1, None]) | (np.arange(horizon + 1) == horizon)] = -1
        for covariate in self.spec.known:
            given = np.append(panel.spread(covariate.is_given(readings.inputs[covariate.name]), False), False)
            lengths = np.minimum(lengths, given[rows].argmin(1))
            if not lengths.all():
                last = int(np.searchsorted(panel.rows, panel.origins[self.series[lengths.argmin()]] - 1))
                raise InputError(
                    f"{readings.place(last)}: this is a series' last value, and the model needs {covariate.name!r} for "
                    f"the steps after it. Add {horizon} rows with their times and that column, and an empty target."
                )
        if short := np.count_nonzero(lengths < horizon):
            notes.append(f"{short:,} series are forecast fewer than {horizon} steps, as their known inputs end.")
        return lengths

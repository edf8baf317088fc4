"""The field type of a forecast. It makes windows of a whole table, and a table of forecasts of their outputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.base import Field, Fields, WholeTable, learned
from runner.fields.examples import Examples
from runner.fields.series.calendar import DAY
from runner.fields.series.forecasts import NextWindows
from runner.fields.series.loading import fingerprint, load_windows
from runner.fields.series.options import SeriesOptions, listed
from runner.fields.series.spec import WindowSpec
from runner.fields.series.spelling import iso_spelling
from runner.fields.series.time_columns import Times, part_named
from runner.fields.table import Table
from runner.formats.columns import is_pattern
from runner.formats.table import Column

TARGET = "future"
EXAMPLE_STEPS = 4


@dataclass(kw_only=True)
class Series(WholeTable, name="window"):
    """Every field of a forecast has this type. The target alone is declared, and stores how all are cut."""

    stored_spec: dict[str, Any] | None = learned("framing")

    many_columns = True

    @staticmethod
    def implied_by(options: SeriesOptions) -> dict[str, Field]:
        """Return the field that `data.horizon` stands for, if it is set."""
        named = [*listed(options.series), *listed(options.time), *options.targets]
        return (
            {TARGET: Series(column=[*named, *options.past, *options.known, *options.static])} if options.horizon else {}
        )

    @cached_property
    def spec(self) -> WindowSpec:
        if self.stored_spec is None:
            raise InputError("the checkpoint is not of a forecast, so it can't read this data.", "data.horizon")
        return WindowSpec.from_mapping(self.stored_spec)

    def check(self, fields: Fields) -> None:
        raise InputError("a forecast makes its own windows: use +experiment=forecast.", "type")

    def load(
        self,
        tables: Mapping[str, Callable[[], Table]],
        config: Any,
        fields: Fields | None,
        splits: Collection[str] | None,
        notes: list[str],
    ) -> tuple[dict[str, Field], dict[str, Examples], dict[str, str]]:
        for key in ("fields", "folds", "group", "types", "weight"):
            if getattr(config, key):
                raise InputError(
                    f"a forecast makes its own fields and splits by time, so it takes no {key}.", f"data.{key}"
                )
        if "train" not in tables and fields is None:
            raise InputError("set data.train to the file of the series.", "data.train")
        spec = None if fields is None else self._checked(config)
        spec, windows = load_windows({split: read() for split, read in tables.items()}, config, spec, notes)
        fitted: dict[str, Field] = {
            name: Series().fitted(name=name, shape=shape) for name, shape in spec.shapes.items()
        }
        fitted[TARGET] = fitted[TARGET].fitted(stored_spec=spec.to_mapping())
        chosen = {split: each for split, each in windows.items() if each.count and (splits is None or split in splits)}
        return fitted, dict(chosen), {split: fingerprint(each) for split, each in chosen.items()}

    def examples(self, table: Table) -> Examples:
        notes: list[str] = []
        windows = NextWindows(table, self._checked(table.options), table.options, notes)
        for note in notes:
            table.note(note)
        return windows

    def results(self, examples: Examples, outputs: Mapping[str, Any]) -> Mapping[str, Column]:
        assert isinstance(examples, NextWindows)
        return examples.table(outputs)

    @property
    def scaling_input(self) -> str | None:
        return f"{TARGET}_scaling" if self.spec.adjustment else None  # files exported by release 0.1 have no such input

    def scaling(self, examples: Examples) -> Array:
        assert isinstance(examples, NextWindows)
        return np.column_stack([examples.history.scale, examples.history.shift, examples.history.floor])

    def example_rows(self, config: Any) -> list[dict[str, Any]]:
        """Return a few steps of one series, and then those whose inputs must be known ahead."""
        spec = self.spec
        row: dict[str, Any] = dict.fromkeys(spec.columns.series, "a")
        for covariate in (*spec.past, *spec.known, *spec.static):
            row[covariate.name] = covariate.mean if covariate.classes is None else max(covariate.classes)
        if config.layout == "series_per_row":
            return [row | {header: float(at) for at, header in enumerate(_example_headers(spec, config))}]
        count = EXAMPLE_STEPS + spec.horizon * bool(spec.known)
        return [
            row | times | dict.fromkeys(spec.columns.targets, float(at) if at < EXAMPLE_STEPS else None)
            for at, times in enumerate(_example_times(spec, spec.columns.time, count, config.time_format))
        ]

    def _checked(self, options: SeriesOptions) -> WindowSpec:
        self.spec.check(options)
        return self.spec


def _example_headers(spec: WindowSpec, options: SeriesOptions) -> list[str]:
    """Return names of columns that `data.target` takes as a series' values."""
    if not is_pattern(options.targets[0]):
        return options.targets
    prefix = options.targets[0].removesuffix("*")
    if spec.calendar.frequency is None:
        return [f"{prefix}{2 + at}" for at in range(EXAMPLE_STEPS)]
    year = prefix[:4] + "2024"[len(prefix) :] if prefix[:4].isdigit() else "2024"
    return [cells[""] for cells in _example_times(spec, [""], EXAMPLE_STEPS, options.time_format, year)]


def _example_times(
    spec: WindowSpec, columns: list[str], count: int, time_format: str | None, year: str = "2024"
) -> list[dict[str, Any]]:
    if spec.calendar.frequency is None:
        return [dict.fromkeys(columns, at * spec.calendar.step) for at in range(count)]
    start = np.full(count, np.datetime64(f"{year}-01-15").astype(np.int64) * DAY)
    times = Times(spec.calendar.after(start, np.arange(count))).as_datetimes()
    if time_format:
        cells = [time.strftime(time_format).split(" ", len(columns) - 1) for time in times]
    elif len(columns) > 1:
        fallbacks = ["%Y-%m-%d", *["%H:%M:%S"] * (len(columns) - 1)]
        codes = {"year": "%Y", "month": "%m", "week": "%V", "day": "%d", "hour": "%H", "minute": "%M", "second": "%S"}
        codes["quarter"] = "{quarter}"
        formats = [codes.get(part_named(name) or "", other) for name, other in zip(columns, fallbacks, strict=True)]
        formats[0] = formats[0] if "%Y" in formats else fallbacks[0]
        cells = [[time.strftime(form).format(quarter=(time.month + 2) // 3) for form in formats] for time in times]
    else:
        cells = [[text] for text in map(iso_spelling(times), times)]
    return [dict(zip(columns, row, strict=False)) for row in cells]

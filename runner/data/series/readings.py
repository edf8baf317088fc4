"""A table's rows as readings: which series, at what time, with which values."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.data.config import DataConfig
from runner.data.table import Table
from runner.formats.columns import UNNAMED, find, fold, is_pattern, listing
from runner.formats.dates import Dates, is_date, is_gap
from runner.formats.numerals import is_numeral
from runner.formats.report import line_name, place


@dataclass(frozen=True)
class Columns:
    """By the file's own names."""

    series: str | None
    time: str | None
    targets: list[str]


@dataclass(frozen=True)
class Readings:
    columns: Columns
    names: Array  # of the series
    series: Array  # each reading's index among those
    times: Array  # whole numbers, or datetime64[us]
    targets: Array  # [readings, columns], with NaN for a gap
    inputs: dict[str, Array]  # by column: numbers, or texts as objects with "" for a gap
    sources: Sequence[str]
    files: Array  # each reading's index among the sources
    lines: Array
    matched: Sequence[Sequence[str]]  # for each source, the files that it names if it is a pattern
    counted: bool = False  # the file has no times, so each series counts its own from 1

    @property
    def texts(self) -> list[str]:
        return [name for name, cells in self.inputs.items() if cells.dtype == object]

    def place(self, reading: int) -> str:
        return place(self.sources[self.files[reading]], self.lines[reading], self.matched[self.files[reading]])

    def take(self, chosen: Array) -> Readings:
        arrays: dict[str, Any] = {name: getattr(self, name)[chosen] for name in _BY_READING}
        return replace(self, inputs={name: cells[chosen] for name, cells in self.inputs.items()}, **arrays)

    def followed_by(self, later: Readings) -> Readings | None:
        """None unless `later` takes up series of these where they end."""
        index = {name: at for at, name in enumerate(self.names.tolist())}
        if self.times.dtype != later.times.dtype or not all(name in index for name in later.names.tolist()):
            return None
        series = np.array([index[name] for name in later.names.tolist()])[later.series]
        ends, seen = np.full(len(index), np.iinfo(np.int64).min), ~np.isnan(self.targets).all(1)
        np.maximum.at(ends, self.series[seen], self.times[seen].astype(np.int64))
        later = replace(later, series=series, files=later.files + len(self.sources))
        if self.counted:
            later = replace(later, times=later.times + ends[series])
        if (later.times.astype(np.int64) <= ends[series]).any():
            return None
        early = self.take(self.times.astype(np.int64) <= ends[self.series])
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(early, name), getattr(later, name)]) for name in _BY_READING
        }
        inputs = {name: np.concatenate([cells, later.inputs[name]]) for name, cells in early.inputs.items()}
        sources, matched = [*self.sources, *later.sources], [*self.matched, *later.matched]
        return replace(self, inputs=inputs, sources=sources, matched=matched, **arrays)


_BY_READING = ("series", "times", "targets", "files", "lines")


def readings_of(
    table: Table, source: str, config: DataConfig, trained: Columns | None, texts: Sequence[str] | None
) -> Readings:
    """`texts` are the inputs that training found to be classes."""
    columns, count = _choose_columns(table, source, config, trained), len(table.lines)
    series, names = np.zeros(count, np.int64), np.array([""], object)
    if columns.series is not None:
        ids, entries = table.labels(columns.series)
        series, names = ids.astype(np.int64), np.array(entries, object)
        _require(names[series] != "", table, columns.series)
    elif config.layout == "series_per_row":
        series, names = (
            np.arange(count),
            np.array([f"line {line_name(line, table.files)}" for line in table.lines], object),
        )
    inputs = {name: _input(table, name, texts) for name in (*config.past, *config.known, *config.static)}
    targets = np.column_stack([table.numbers(name) for name in columns.targets])
    times = _places_in_runs(series) + 1 if columns.time is None else _times(table, columns.time)
    readings = Readings(
        columns, names, series, times, targets, inputs, [source], np.zeros(count, np.int8), table.lines, [table.files]
    )
    readings = replace(readings, counted=columns.time is None)
    return _transposed(readings, config) if config.layout == "series_per_row" else readings


def _choose_columns(table: Table, source: str, config: DataConfig, trained: Columns | None) -> Columns:
    named = {"series": config.series, "time": config.time or (trained.time if trained else None)}
    series, time = (None if name is None else table.find(str(name), f"data.{key}") for key, name in named.items())
    inputs = [
        table.find(name, f"data.{role}") for role in ("past", "known", "static") for name in getattr(config, role)
    ]
    if time is None and trained is None and config.layout == "time_per_row":
        time = next((name for name in table.names if name not in inputs and is_date(table.cells(name)[0])), None)
    if config.target is None:
        raise InputError(f"name the column to forecast, with data.target=. {source} has {listing(table.names)}.")
    wanted = [config.target] if isinstance(config.target, str) else config.target
    if trained and config.layout == "time_per_row":
        wanted = trained.targets
    ignored = [find(name, table.names) for name in config.ignore]
    others = [
        name for name in table.names if name not in (series, time, *inputs, *ignored) and not name.startswith(UNNAMED)
    ]
    targets: list[str] = []
    for name in wanted:
        pattern = is_pattern(name) and name not in table.names
        targets += (
            [each for each in others if fold(each).startswith(fold(name[:-1]))]
            if pattern
            else [table.find(name, "data.target")]
        )
    if not targets:
        raise InputError(f"{source}: data.target matches none of {listing(others)}.", "data.target")
    used = [name for name in (series, time, *targets, *inputs) if name]
    if twice := [name for name in dict.fromkeys(used) if used.count(name) > 1]:
        keys = "series, time, target, past, known and static"
        raise InputError(f"the column {twice[0]!r} is named twice among data's {keys}. Give it one role.")
    return Columns(series, time, targets)


def _times(table: Table, name: str) -> Array:
    times = table.times(name)
    _require(~np.isnan(times), table, name)
    if times.dtype.kind == "M":
        return times
    if len(odd := np.flatnonzero((times != np.round(times)) | (np.abs(times) > 2**53))):
        raise InputError(f"{table.place(odd[0])}: a time is a date or a whole number, not {times[odd[0]]}.")
    whole = times.astype(np.int64)
    for days in (whole, 100 * whole + 1):  # 20240131, or 202401
        if days.min() >= 19000101 and days.max() <= 21001231:
            distinct, index = np.unique(days, return_inverse=True)
            with suppress(ValueError):  # they only look like dates
                dates = [f"{day // 10000}-{day // 100 % 100:02}-{day % 100:02}" for day in distinct.tolist()]
                return np.array(dates, "datetime64[us]")[index]
    return whole


def _input(table: Table, name: str, texts: Sequence[str] | None) -> Array:
    ids, entries = table.labels(name)
    labels = np.array(["" if is_gap(entry) else entry for entry in entries], object)
    if texts is None:
        numeric = np.array([is_numeral(label) or label in ("", "true", "false") for label in labels])
        texts = [] if numeric[ids].sum() >= len(ids) - 0.1 * np.count_nonzero(labels[ids] != "") else [name]
    return labels[ids] if name in texts else table.numbers(name)


def _require(present: Array, table: Table, column: str) -> None:
    if not present.all():
        raise InputError(f"{table.place(int(present.argmin()))}: this row has no {column!r}. Fill it in, or delete it.")


def _places_in_runs(series: Array) -> Array:
    """How many earlier readings are of the same series."""
    order, places = np.argsort(series, kind="stable"), np.empty(len(series), np.int64)
    places[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return places


def _transposed(rows: Readings, config: DataConfig) -> Readings:
    """From a series in each row. Its columns' names are its times, if they are dates."""
    headers = rows.columns.targets
    dated = all(map(is_date, headers))
    times = Dates(config.date_order).read(headers) if dated else np.arange(len(headers)) + 1
    row, column = np.nonzero(~np.isnan(rows.targets))
    columns = Columns(rows.columns.series or "series", None, ["value"])
    values = rows.targets[row, column][:, None]
    flat = replace(rows, targets=rows.targets[:, :1]).take(row)
    return replace(flat, columns=columns, times=times[column], targets=values, counted=not dated)

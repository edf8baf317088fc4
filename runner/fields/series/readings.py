"""A table's rows as readings: which series, at what time, with which values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.calendar import Calendar
from runner.fields.series.options import SeriesOptions, listed
from runner.fields.series.spelling import iso_spelling
from runner.fields.series.time_columns import (
    Times,
    Writer,
    find_time_columns,
    header_times,
    in_zone,
    read_times,
    write_times,
)
from runner.fields.table import Table
from runner.formats.columns import UNNAMED, find, fold, is_pattern, listing
from runner.formats.parsing import is_gap, looks_numeric
from runner.formats.report import line_name
from runner.formats.table import Column, kind_of, take

ROLES = ("past", "known", "static")


@dataclass(frozen=True)
class Columns:
    """The columns that have a part in a forecast, by the file's own names."""

    series: list[str]
    time: list[str]
    targets: list[str]


@dataclass(frozen=True)
class Trained:
    """What an earlier file has decided about how the next is read."""

    columns: Columns
    class_inputs: Sequence[str]
    calendar: Calendar | None = None


@dataclass(frozen=True)
class Readings:
    columns: Columns
    names: Array  # of the series
    keys: dict[str, Column]  # by column, the cells that name each series
    tables: Sequence[Table]
    write_times: Writer
    dated: bool
    zone: str | None
    counted: bool  # the file has no times, so each series counts its own from 1
    # The rest have an entry for each reading.
    series: Array  # indices among the names
    times: Array  # microseconds by the local clock, or plain whole numbers
    offsets: Array | None  # microseconds ahead of UTC
    targets: Array  # [readings, columns], with NaN for a gap
    inputs: dict[str, Array]  # by column: numbers, or texts as objects with "" for a gap
    files: Array  # indices among the tables
    table_rows: Array

    @property
    def source(self) -> str:
        return self.tables[0].source

    @property
    def class_inputs(self) -> list[str]:
        return [name for name, cells in self.inputs.items() if cells.dtype == object]

    @property
    def instants(self) -> Array:
        return self.times if self.offsets is None else self.times - self.offsets

    @property
    def starts(self) -> Array:
        """For each reading, the index of its series' first. The readings must be sorted."""
        return np.searchsorted(self.series, np.arange(len(self.names)))[self.series]

    def place(self, reading: int) -> str:
        return self.tables[self.files[reading]].place(int(self.table_rows[reading]))

    def time_text(self, reading: int) -> str:
        if not self.dated:
            return str(self.times[reading])
        times = Times(self.times[reading : reading + 1]).as_datetimes()
        return iso_spelling(times)(times[0])

    def take(self, chosen: Array) -> Readings:
        arrays: dict[str, Any] = {name: values[chosen] for name, values in self._arrays().items()}
        return replace(self, inputs={name: cells[chosen] for name, cells in self.inputs.items()}, **arrays)

    def sorted(self) -> Readings:
        return self.take(np.lexsort((self.instants, self.series)))

    def extended(self, others: Readings) -> Readings:
        arrays: dict[str, Any] = {
            name: np.concatenate([values, getattr(others, name)]) for name, values in self._arrays().items()
        }
        inputs = {name: np.concatenate([cells, others.inputs[name]]) for name, cells in self.inputs.items()}
        return replace(self, inputs=inputs, **arrays)

    def followed_by(self, later: Readings) -> Readings | None:
        """Return the readings of both, or None unless `later` takes up series of these where they end."""
        index = {name: at for at, name in enumerate(self.names.tolist())}
        if self.dated != later.dated or not all(name in index for name in later.names.tolist()):
            return None
        if (self.offsets is None) != (later.offsets is None):
            return replace(self, offsets=None).followed_by(replace(later, offsets=None))
        series = np.array([index[name] for name in later.names.tolist()])[later.series]
        seen = ~np.isnan(self.targets).all(1)
        ends = np.full(len(index), np.iinfo(np.int64).min)
        np.maximum.at(ends, self.series[seen], self.instants[seen])
        later = replace(later, series=series, files=later.files + len(self.tables))
        if self.counted:
            later = replace(later, times=later.times + ends[series])
        if (later.instants <= ends[series]).any():
            return None
        both = self.take(self.instants <= ends[self.series]).extended(later)
        return replace(both, tables=[*self.tables, *later.tables], zone=self.zone or later.zone)

    def _arrays(self) -> dict[str, Array]:
        names = ("series", "times", "offsets", "targets", "files", "table_rows")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def readings_of(table: Table, options: SeriesOptions, trained: Trained | None) -> Readings:
    columns = _choose_columns(table, options, trained.columns if trained else None)
    is_wide = options.layout == "series_per_row"
    series, names, keys = _series_of(table, columns.series, is_wide)
    targets = np.column_stack([table.numbers(name) for name in columns.targets])
    calendar = trained.calendar if trained else None
    may_be_codes = calendar is None or calendar.frequency is not None
    rows = np.arange(len(series))
    found = None
    if is_wide:
        rows, steps = np.nonzero(~np.isnan(targets))
        targets = targets[rows, steps][:, None]
        if found := header_times(table, columns.targets, options.time_format, may_be_codes):
            found = found[0].take(steps), found[1]
        columns = Columns(list(keys), [], ["value"])
    else:
        steps = _places_in_runs(series)
        if columns.time:
            found = read_times(table, columns.time, options, may_be_codes)
    counts = Times(steps + 1, dated=False)
    times, writer = found or (counts, partial(write_times, {"time": []}, counts, None))
    times = in_zone(times, options.timezone, calendar.zone if calendar else None, series[rows])
    class_inputs = trained.class_inputs if trained else None
    inputs = {name: _input(table, name, class_inputs)[rows] for role in ROLES for name in getattr(options, role)}
    return Readings(
        columns=columns,
        names=names,
        keys=keys,
        tables=[table],
        write_times=writer,
        dated=times.dated,
        zone=times.zone,
        counted=found is None,
        series=series[rows],
        times=times.values,
        offsets=times.offsets,
        targets=targets,
        inputs=inputs,
        files=np.zeros(len(rows), np.int8),
        table_rows=rows,
    )


def _choose_columns(table: Table, options: SeriesOptions, trained: Columns | None) -> Columns:
    series = [table.find(name, "data.series") for name in listed(options.series)]
    time = [table.find(name, "data.time") for name in listed(options.time) or (trained.time if trained else [])]
    inputs = [table.find(name, f"data.{role}") for role in ROLES for name in getattr(options, role)]
    if not options.targets:
        raise InputError(f"set data.target to the column to forecast. {table.source} has {listing(table.names)}.")
    taken = {*series, *inputs, *(find(name, table.names) for name in options.ignore)}
    if options.time is None and trained is None and options.layout == "time_per_row":
        named = {find(name, table.names) for name in options.targets}
        time = find_time_columns(table, [name for name in table.names if name not in taken | named])
    taken.update(time)
    others = [name for name in table.names if name not in taken and not name.startswith(UNNAMED)]
    names = set(table.names)
    targets: list[str] = []
    for name in trained.targets if trained and options.layout == "time_per_row" else options.targets:
        if name in names:
            targets.append(name)
        elif is_pattern(name):
            targets += [each for each in others if fold(each).startswith(fold(name[:-1]))]
        else:
            targets.append(table.find(name, "data.target"))
    if not targets:
        raise InputError(f"{table.source}: data.target matches none of {listing(others)}.", "data.target")
    name, count = Counter([*series, *time, *targets, *inputs]).most_common(1)[0]
    if count > 1:
        keys = "series, time, target, past, known and static"
        raise InputError(f"the column {name!r} is named twice among data's {keys}. Give it one role.")
    return Columns(series, time, targets)


def _series_of(table: Table, columns: list[str], is_wide: bool) -> tuple[Array, Array, dict[str, Column]]:
    """Return each row's series, numbered as they first appear, with the series' names and their cells by column."""
    count = len(table.lines)
    if not columns and is_wide:
        names = [f"line {line_name(line, table.files)}" for line in table.lines]
        return np.arange(count), np.array(names, object), {"series": names}
    series = np.zeros(count, np.int64)
    firsts = series[:1]
    labelled = [table.labels(name) for name in columns]
    for name, (ids, entries) in zip(columns, labelled, strict=True):
        if "" in entries:
            raise table.error(int(np.argmax(ids == entries.index(""))), f"this row has no {name!r}. Fill it in.")
        _, firsts, series = np.unique(series * len(entries) + ids, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    firsts = firsts[order]
    names = [" / ".join(entries[ids[row]] for ids, entries in labelled) for row in firsts.tolist()]
    return (
        np.argsort(order)[series],
        np.array(names, object),
        {name: take(table.column(name), firsts) for name in columns},
    )


def _input(table: Table, name: str, class_inputs: Sequence[str] | None) -> Array:
    """Return a column's numbers, or its classes as objects. Without `class_inputs`, its cells decide which."""
    if class_inputs is not None and name not in class_inputs:
        return table.numbers(name)
    ids, entries = table.labels(name)
    labels = np.array(["" if is_gap(entry) else entry for entry in entries], object)
    if class_inputs is None and kind_of(table.column(name)) != "category":
        is_filled = labels != ""
        is_odd = is_filled & ~looks_numeric(entries) & ~np.isin(labels, ["true", "false"])
        is_a_mark = is_filled.sum() == 1 and np.mean(is_filled[ids]) < 0.5  # such as a 1 on holidays, and else nothing
        if is_odd[ids].sum() <= 0.1 * is_filled[ids].sum() and not is_a_mark:
            return table.numbers(name)
    return labels[ids]


def _places_in_runs(series: Array) -> Array:
    """Return how many earlier readings are of the same series."""
    order = np.argsort(series, kind="stable")
    places = np.empty(len(series), np.int64)
    places[order] = np.arange(len(series)) - np.searchsorted(series[order], series[order])
    return places

"""Reads a table's times from one column or several, and writes later times back in the same form."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from functools import partial

import numpy as np
import pyarrow as pa

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series import zones
from runner.fields.series.calendar import DAY, HOUR, MINUTE, SECOND
from runner.fields.series.options import SeriesOptions
from runner.fields.series.spelling import iso_spelling, spelling_of
from runner.fields.table import Table
from runner.formats.cells import CellError, as_text
from runner.formats.parsing import gaps, looks_dated, looks_numeric, not_a_date
from runner.formats.table import Column, as_arrow, cells_of, distinct, kind_of, take

SAMPLES = 200  # cells that show a column's spelling
_PARTS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
_SPANS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}
BY_ORDER = "If each row is a step of a calendar of your own, such as a fiscal one, set 'data.time=[]' and data.season."
_CLOCK = re.compile(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?( ?[ap]m)?", re.IGNORECASE)


@dataclass(frozen=True)
class Times:
    values: Array  # microseconds by the local clock, or plain whole numbers
    dated: bool = True
    offsets: Array | None = None  # microseconds ahead of UTC
    zone: str | None = None

    def as_datetimes(self) -> list[datetime]:
        times: list[datetime] = self.values.astype("datetime64[us]").tolist()
        if self.offsets is None:
            return times
        fixed = {offset: timezone(timedelta(microseconds=offset)) for offset in set(self.offsets.tolist())}
        return [time.replace(tzinfo=fixed[offset]) for time, offset in zip(times, self.offsets.tolist(), strict=True)]

    def take(self, rows: Array) -> Times:
        return replace(self, values=self.values[rows], offsets=None if self.offsets is None else self.offsets[rows])


Writer = Callable[[Times], dict[str, Column]]


def find_time_columns(table: Table, names: list[str]) -> list[str]:
    """Return the first of these columns that holds dates, with a column of clock times if the dates have none.

    With no dates, return the columns that are named for the parts of a time, if one is the year.
    """
    first_cells = {name: as_text(cells_of(table.column(name)[:1])[0]) for name in names}
    dated = next((name for name in names if looks_dated(table.column(name)[:1])[0]), None)
    if dated is None:
        return _part_columns(table, names)
    clock = next((name for name in names if _CLOCK.fullmatch(first_cells[name].strip())), None)
    is_split = clock is not None and len(distinct(table.column(dated))[1]) < len(table.lines)
    return [dated, clock] if is_split and clock and not re.search("[1-9]:|:0?[1-9]", first_cells[dated]) else [dated]


def _part_columns(table: Table, names: list[str]) -> list[str]:
    by_part = {name.strip().lower(): name for name in names}
    if "year" not in by_part or not re.fullmatch("[12][0-9]{3}", as_text(cells_of(table.column(by_part["year"]))[0])):
        return []
    # Without a day, the first of these that the file has is the finest. The others repeat what it says.
    periods = ("month",) if "day" in by_part else ("week", "month", "quarter")
    period = [part for part in periods if part in by_part][:1]
    return [by_part[part] for part in ("year", *period, *_SPANS) if part in by_part]


def read_times(table: Table, names: list[str], options: SeriesOptions, may_be_codes: bool) -> tuple[Times, Writer]:
    """With `may_be_codes`, whole numbers that all read as dates, such as 202401, are dates."""
    for name in names:
        if (empty := gaps(table.column(name))).any():
            raise table.error(int(empty.argmax()), f"this row has no {name!r}. Fill it in.")
    columns = {name: table.column(name) for name in names}
    time_format = options.time_format
    if len(names) > 1:
        times = _from_parts(table, columns, time_format)
    elif time_format is None and _are_numbers(columns[names[0]]):
        times = _from_numbers(table, names[0], may_be_codes)
    else:
        times = _from_dates(table, names[0], columns[names[0]], time_format)
    rows = np.unique(np.linspace(0, len(table.lines) - 1, SAMPLES).astype(np.int64))
    samples = {name: take(column, rows) for name, column in columns.items()}
    return times, partial(write_times, samples, times.take(rows), time_format)


def header_times(
    table: Table, headers: list[str], time_format: str | None, may_be_codes: bool
) -> tuple[Times, Writer] | None:
    """Read the names of columns as dates, or as years such as `1990` and `Y1990`. Return None if they are neither."""
    years = [set(re.findall("[0-9]+", header)) for header in headers]
    if time_format is not None or looks_dated(headers).all():
        try:
            read = table.parser.dates(headers, "the header", time_format)
        except CellError as error:
            raise InputError(f"{table.source}: in the header, {error.message}") from None
        if len(read.unreadable):
            raise InputError(f"{table.source}: in the header, {not_a_date(headers[read.unreadable[0]])}")
        times = Times(read.values.astype(np.int64))
    elif all(len(found) == 1 for found in years):
        numbers = np.array([int(found.pop()[:18]) for found in years])
        codes = _from_codes(numbers) if may_be_codes else None
        if codes is None and not (numbers.min() >= 1500 and numbers.max() <= 2200):
            return None
        times = Times(numbers, dated=False) if codes is None else Times(codes)
    else:
        return None
    return times, partial(write_times, {"time": headers}, times, time_format)


def in_zone(times: Times, zone: str | None, expected: str | None, series: Array) -> Times:
    """Put times into `zone`, or else find the zone that their offsets follow. Training found `expected`."""
    if not times.dated:
        return times
    if zone is None:
        if times.offsets is None or times.zone:
            return times
        return replace(times, zone=zones.zone_with(times.values, times.offsets, expected))
    zones.zone_named(zone)
    if times.offsets is None:
        is_summer = zones.first_of_repeats(times.values, series)
        return Times(times.values, offsets=zones.offsets_of(times.values, zone, is_summer), zone=zone)
    instants = times.values - times.offsets
    offsets = zones.offsets_at(instants, zone)
    return Times(instants + offsets, offsets=offsets, zone=zone)


def write_times(samples: dict[str, Column], sampled: Times, time_format: str | None, times: Times) -> dict[str, Column]:
    """Return the time columns for `times`. `samples` are some of the file's own cells, which read as `sampled`."""
    if not times.dated:
        return {next(iter(samples)): times.values}
    if sampled.offsets is None:
        times = replace(times, offsets=None)
    keys = np.column_stack([times.values, times.values if times.offsets is None else times.offsets])
    _, firsts, ids = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    moments, known = times.take(firsts).as_datetimes(), sampled.as_datetimes()
    parts = set(map(part_named, samples))
    by_week = "week" in parts and "month" not in parts  # then the year is the ISO week's
    written: dict[str, Column] = {}
    for name, sample in samples.items():
        is_part = len(samples) > 1
        if kind_of(sample) == "date":
            days = [moment.replace(hour=0, minute=0, second=0, microsecond=0) for moment in moments]
            written[name] = _typed(days if is_part else moments, as_arrow(sample).type, times.zone).take(ids)
            continue
        cells = [as_text(cell).strip() for cell in cells_of(sample)]
        # 24:00 belongs to the day before the time that it stands for.
        pairs = [pair for pair in zip(cells, known, strict=True) if not re.search("(?<![0-9:])24:00", pair[0])]
        first = [part for part in [part_named(name)] if part and is_part]
        first += ["hour from 1"] * ("hour" in first) + ["week"] * (by_week and "year" in first)
        spell = spelling_of([cell for cell, _ in pairs], [time for _, time in pairs], first)
        if spell is None and time_format and not is_part:
            spell = partial(_formatted, time_format)
        if spell is None:
            return dict.fromkeys(samples, [None] * len(ids)) | _iso_column(next(iter(samples)), moments, ids)
        texts = [spell(moment) for moment in moments]
        are_numbers = kind_of(sample) == "number" and all(text.isdigit() for text in texts)
        written[name] = pa.array(list(map(int, texts)) if are_numbers else texts).take(ids)
    return written


def _iso_column(name: str, moments: list[datetime], ids: Array) -> dict[str, Column]:
    return {name: pa.array(list(map(iso_spelling(moments), moments))).take(ids)}


def _formatted(time_format: str, time: datetime) -> str:
    return time.strftime(time_format.replace("%Y", "%G") if "%V" in time_format else time_format)


def _typed(moments: list[datetime], kind: pa.DataType, zone: str | None) -> pa.Array:
    if pa.types.is_date(kind):
        return pa.array([moment.date() for moment in moments], kind)
    return pa.array(moments, pa.timestamp(kind.unit, kind.tz and (zone or kind.tz)))


def _are_numbers(column: Column) -> bool:
    return kind_of(column) != "date" and bool(looks_numeric(column).all())


def _from_dates(table: Table, name: str, column: Column, time_format: str | None, advice: str = "") -> Times:
    with table.located(name):
        read = table.parser.dates(column, name, time_format)
    if len(read.unreadable):
        row = int(read.unreadable[0])
        cell = cells_of(column[row : row + 1])[0]
        problem = f"{as_text(cell)!r} doesn't fit data.time_format={time_format}." if time_format else not_a_date(cell)
        advice = "" if time_format else f" Or set data.time_format{advice}. {BY_ORDER}"
        raise table.error(row, f"in {name!r}, {problem}{advice}")
    if read.offsets is not None and np.isnan(read.offsets).any():
        row = int(np.isnan(read.offsets).argmax())
        raise table.error(row, f"in {name!r}, this time has no UTC offset, and others have one. Give all one, or none.")
    offsets = None if read.offsets is None else (read.offsets * SECOND).astype(np.int64)
    return Times(read.values.astype(np.int64), offsets=offsets, zone=read.zone)


def _whole_numbers(table: Table, name: str) -> Array:
    numbers = table.numbers(name)
    if len(odd := np.flatnonzero((numbers != np.round(numbers)) | (np.abs(numbers) > 2**62))):
        problem = f"in {name!r}, a time is a date or a whole number, not {numbers[odd[0]]}."
        raise table.error(int(odd[0]), f"{problem} Set data.time_format if it is a date. {BY_ORDER}")
    return numbers.astype(np.int64)


def _from_numbers(table: Table, name: str, may_be_codes: bool) -> Times:
    numbers = _whole_numbers(table, name)
    dates = _from_codes(numbers) if may_be_codes else None
    if dates is not None:
        return Times(dates)
    years, weeks = np.divmod(np.unique(numbers), 100)
    are_weeks = 1900 <= years[0] < years[-1] <= 2100 and weeks.max() <= 53 and (np.diff(weeks) == 1).any()
    if may_be_codes and are_weeks:
        problem = f"{table.source}: {name!r} looks like years and weeks, but not all are ISO weeks."
        raise InputError(f"{problem} Set data.time_format, such as '%Y%W' or '%Y%U'. {BY_ORDER}", "data.time_format")
    return Times(numbers, dated=False)


def _from_codes(numbers: Array) -> Array | None:
    """Read numbers such as 20241 (a quarter), 202412 (a month), 202452 (a week), 20241231 and 2024123123 as dates."""
    readers: list[tuple[int, Callable[[int, int], date]]] = [
        (10, lambda year, quarter: date(year, 3 * quarter - 2, 1)),
        (100, lambda year, month: date(year, month, 1)),
        (100, lambda year, week: date.fromisocalendar(year, week, 1)),
        (10**4, lambda year, rest: date(year, *divmod(rest, 100))),
        (10**6, lambda year, rest: datetime(year, rest // 10**4, *divmod(rest % 10**4, 100))),
    ]
    for size, reader in readers:
        if numbers.min() >= 1900 * size and numbers.max() < 2101 * size:
            codes, ids = np.unique(numbers, return_inverse=True)
            with suppress(ValueError):  # they only look like dates
                dates = [reader(*divmod(code, size)) for code in codes.tolist()]
                return np.array(dates, "datetime64[us]").astype(np.int64)[ids]
    return None


def part_named(name: str) -> str | None:
    name = {"yr": "year", "qtr": "quarter", "mo": "month", "wk": "week", "hr": "hour"}.get(name.lower(), name.lower())
    return next((part for part in _PARTS if part in name or name == part[:3]), None)


def _from_parts(table: Table, columns: dict[str, Column], time_format: str | None) -> Times:
    """Read a date and a time of day, or whole numbers in columns named year, month, day, hour and so on."""
    first, *later = columns
    numbered = [name for name in columns if part_named(name) and _are_numbers(columns[name])]
    parts = {part_named(name): _whole_numbers(table, name) for name in numbered}
    is_dated = looks_dated(columns[first]).all()
    if time_format is None and is_dated and set(later) <= {*numbered} and parts.keys() <= _SPANS.keys():
        parts.pop(part_named(first), None)
        times = _from_dates(table, first, columns[first], None)
    elif time_format is None and is_dated and len(later) == 1:
        ids, cells = distinct(columns[later[0]])
        texts = pa.array([f"1970-01-01 {as_text(cell).strip()}" for cell in cells]).take(ids)
        clocks = _from_dates(table, later[0], texts, None, " for the columns joined by a space")
        return replace(
            clocks, values=_from_dates(table, first, columns[first], None).values // DAY * DAY + clocks.values
        )
    elif time_format is None and len(parts) == len(columns) and "year" in parts:
        times = Times(_start_of_period(table, parts))
    else:
        joined = [" ".join(map(as_text, cells)) for cells in zip(*map(cells_of, columns.values()), strict=True)]
        return _from_dates(table, " ".join(columns), joined, time_format, " for the columns joined by spaces")
    if "hour" in parts and parts["hour"].min() > 0 and parts["hour"].max() == 24:
        parts["hour"] = parts["hour"] - 1
    if "day" in parts:
        parts["day"] = parts["day"] - 1
    return replace(times, values=times.values + sum(parts[name] * _SPANS[name] for name in _SPANS if name in parts))


def _start_of_period(table: Table, parts: dict[str | None, Array]) -> Array:
    limits = {"year": (1, 9999), "quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day": (1, 31), "hour": (0, 24)}
    for name, (least, most) in limits.items():
        if name in parts and len(odd := np.flatnonzero((parts[name] < least) | (parts[name] > most))):
            raise table.error(
                int(odd[0]), f"{parts[name][odd[0]]} is not a {name}. Correct it, or set data.time_format. {BY_ORDER}"
            )
    months = 12 * (parts["year"] - 1970) + parts.get("month", 3 * parts.get("quarter", np.int64(1)) - 2) - 1
    starts = months.astype("datetime64[M]").astype("datetime64[D]")
    if "week" in parts and "month" not in parts:
        mondays = np.busday_offset(starts + 3, 0, "backward", "Mon")  # the first ISO week holds 4 January
        mondays += 7 * (parts["week"] - 1)
        if len(odd := np.flatnonzero((mondays + 3).astype("datetime64[Y]") > starts)):
            raise table.error(int(odd[0]), f"{parts['year'][odd[0]]} has no ISO week 53. {BY_ORDER}")
        starts = mondays
    return starts.astype("datetime64[us]").astype(np.int64)

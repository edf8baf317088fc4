"""The `.ts` files of the UCR and UEA archives, read as a long table with a row for each series and step."""

import re
from collections.abc import Container, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.text import lines
from runner.formats.base import Reader
from runner.formats.cells import code_of
from runner.formats.report import quote
from runner.formats.table import Batch
from runner.formats.times import POSIX_FIRST_YEAR, moment_of, start_of

_VALUES_AT_ONCE = 1_000_000
_PAIR = re.compile(r"\(([^()]*),([^(),]*)\)")
_OUTER_COLON = re.compile(r":(?![^()]*\))")  # a timestamp has colons of its own


@dataclass
class _Series:
    line: int
    values: Array  # steps by dimensions
    times: list[Any]  # empty if the file has no timestamps
    label: str | float | None


class TimeSeriesArchive(Reader, name="ts"):
    """The columns are `id`, `dim_0`, `dim_1`..., `label` if the file has labels, and `time` if it has timestamps."""

    suffixes = (".ts",)
    stand_ins = ("csv", "jsonl")
    yields_to_suffix = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return any(line.strip().lower() == "@data" for line in islice(lines(self.long_text(path)), 1000))

    def batches(self, path: Path) -> Iterator[Batch]:
        stripped = ((number, line.strip()) for number, line in enumerate(lines(self.long_text(path)), 1))
        filled = ((number, line) for number, line in stripped if line and line[0] not in "#%")
        header = _Header(filled, path)
        held: list[_Series] = []
        count = size = 0
        for number, line in filled:
            try:
                held.append(header.series(number, line))
            except InputError as error:
                raise InputError(f"{path}:{number}: {error.message}") from None
            size += held[-1].values.size
            if size >= _VALUES_AT_ONCE:
                yield self._batch(held, count, header)
                count += len(held)
                held, size = [], 0
        if held:
            yield self._batch(held, count, header)

    def _batch(self, series: list[_Series], count: int, header: "_Header") -> Batch:
        owners = np.arange(len(series)).repeat([len(each.values) for each in series])
        prefix = f"{self.part + 1}-" if self.part else ""  # the files of a pattern share no series
        columns = {"id": pa.array([f"{prefix}{count + at + 1}" for at in range(len(series))]).take(owners)}
        if header.has_times:
            columns["time"] = pa.array(np.array([time for each in series for time in each.times]))
        values = np.concatenate([each.values for each in series])
        columns |= {f"dim_{at}": pa.array(column, from_pandas=True) for at, column in enumerate(values.T)}
        if header.has_classes:  # as categories, since classes are often numbered
            columns["label"] = pa.array([each.label for each in series], pa.string()).dictionary_encode().take(owners)
        elif header.has_target:
            columns["label"] = pa.array([each.label for each in series], pa.float64(), from_pandas=True).take(owners)
        self.dialect.columns = list(columns)
        return Batch(columns, np.array([each.line for each in series], np.int64)[owners])


class _Header:
    """The lines up to `@data`, which say how each series is written."""

    def __init__(self, filled: Iterator[tuple[int, str]], path: Path) -> None:
        tags: dict[str, list[str]] = {}
        for _, line in filled:
            tag, *words = line.lower().split()
            if tag == "@data":
                break
            tags[tag] = words
        else:
            raise InputError(f"{path}: it has no line `@data`, which a .ts file has between its header and its series.")
        flags = {tag for tag, words in tags.items() if words[:1] == ["true"]}
        self.has_times = "@timestamps" in flags
        self.has_classes = "@classlabel" in flags
        self.has_target = "@targetlabel" in flags
        self._classes = set(map(code_of, tags.get("@classlabel", [])[1:]))
        self._dimensions: int | None = None
        self._has_dates: bool | None = None

    def series(self, line: int, text: str) -> _Series:
        parts = _OUTER_COLON.split(text) if self.has_times else text.split(":")
        label = self._label(parts.pop().strip()) if (self.has_classes or self.has_target) and len(parts) > 1 else ""
        if label == "" and (self.has_classes or self.has_target):
            raise InputError("this series has no label. Put it last, after a colon, or write ? for none.")
        self._dimensions = self._dimensions or len(parts)
        if len(parts) != self._dimensions:
            raise InputError(f"this series has {len(parts)} dimension(s), and the first has {self._dimensions}.")
        values, times = self._by_time(parts) if self.has_times else (_by_step(parts), [])
        if not len(values):
            raise InputError("this series has no values. Remove it.")
        return _Series(line, values, times, label)

    def _label(self, text: str) -> str | float | None:
        if text == "?":
            return None
        if text and not self.has_classes:
            return float(_numbers([text])[0])
        if text and self._classes and code_of(text.lower()) not in self._classes:
            raise InputError(f"the label {quote(text)} is not among those of @classLabel. Is the line cut short?")
        return text

    def _by_time(self, parts: list[str]) -> tuple[Array, list[Any]]:
        """Line up the dimensions by their timestamps. One that has no value at a time has a gap there."""
        dimensions = []
        for part in parts:
            if rest := _PAIR.sub("", part).strip(", \t"):
                raise InputError(f"{quote(rest)} is not a (time,value) pair, which @timeStamps true calls for.")
            pairs = _PAIR.findall(part)
            by_time = dict(zip((self._time(time) for time, _ in pairs), _numbers([v for _, v in pairs]), strict=True))
            if len(by_time) < len(pairs):
                raise InputError("a dimension of this series has two values for one time. Remove one.")
            dimensions.append(by_time)
        times = sorted(set().union(*dimensions))
        return np.array([[each.get(time, np.nan) for each in dimensions] for time in times]), times

    def _time(self, text: str) -> Any:
        if self._has_dates is None:
            self._has_dates = re.fullmatch(r"\s*[-+]?[0-9.]+([eE][-+]?[0-9]+)?\s*", text) is None
        if not self._has_dates:
            return float(_numbers([text])[0])
        moment = moment_of(text)
        if moment is None or None not in moment.days:
            raise InputError(f"{quote(text)} is not a time. Write it as 2024-12-31 23:59:00.")
        return np.datetime64(start_of(moment.days[None], POSIX_FIRST_YEAR) + moment.clock, "us")


def _by_step(parts: list[str]) -> Array:
    """A shorter dimension ends in gaps. Steps at the end with no value at all are padding, and are left out."""
    dimensions = [_numbers(part.split(",") if part.strip() else []) for part in parts]
    values = np.full((max(map(len, dimensions)), len(dimensions)), np.nan)
    for at, dimension in enumerate(dimensions):
        values[: len(dimension), at] = dimension
    filled = np.flatnonzero(~np.isnan(values).all(1))
    return values[: filled[-1] + 1 if len(filled) else 1]


def _numbers(texts: list[str]) -> Array:
    values: list[float] = []
    try:
        values.extend(np.nan if text.strip() in ("?", "") else float(text) for text in texts)
    except ValueError:
        raise InputError(f"{quote(texts[len(values)])} is not a number. Write ? for a missing value.") from None
    return np.array(values, np.float64)

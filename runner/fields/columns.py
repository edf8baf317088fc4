"""The types of a table's columns. Each reads cells as numbers, is fitted on the training split, and encodes them.

A column gives dense numbers, and codes: ids that an embedding looks up, or that become one-hot numbers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import ranges
from runner.fields.intake import Intake
from runner.fields.ranges import telling_edges
from runner.fields.raw import to_offsets
from runner.fields.tokens import tokenise
from runner.formats.cells import GAPS, as_label, without_zero_fraction
from runner.formats.stacks import blocks_of, distinct

COLUMN_TYPES: dict[str, type[Column]] = {}
FURTHEST = 8.0  # deviations from the mean that a model ever sees
MOST_WORDS = 300  # of one cell
MOST_FITTED = 1_000_000  # rows, from which quantiles and cycles are those of a sample
_DAY = 86_400  # seconds


@dataclass(frozen=True)
class Column:
    type: ClassVar[str]
    is_input: ClassVar[bool] = True
    is_ordered: ClassVar[bool] = False  # its dense numbers say all, so its codes never become one-hot

    def __init_subclass__(cls, name: str) -> None:
        cls.type, COLUMN_TYPES[name] = name, cls

    @classmethod
    def read(cls, cells: Sequence[Any], intake: Intake) -> tuple[Array, list[str]]:
        """A number for each distinct cell, NaN for a gap, and the entries that the numbers index, if they do."""
        return np.zeros(len(cells)), []

    @classmethod
    def fit(cls, values: Array, entries: list[str], most_codes: int, outcomes: Array) -> Self:
        """`outcomes` are those of the rows that `sample_of` gives."""
        return cls()

    def dense(self, values: Array) -> list[Array]:
        return []

    def code_names(self) -> list[str]:
        return []

    def codes(self, values: Array, entries: list[str]) -> tuple[Array, Array]:
        """How many codes each row has, and all of them."""
        raise NotImplementedError

    def show(self, value: float, entries: list[str]) -> str:
        return "" if np.isnan(value) else entries[int(value)] if entries else f"{value:.10g}"

    def example(self) -> str | float:
        return "example"

    def width(self, one_hot: bool) -> int:
        return len(self.dense(np.zeros(0))) + (len(self.code_names()) if one_hot and not self.is_ordered else 0)

    def fill_in(self, out: Array, values: Array, entries: list[str], one_hot: bool) -> None:
        for at, numbers in enumerate(self.dense(values)):
            out[:, at] = numbers
        if one_hot and not self.is_ordered:
            lengths, ids = self.codes(values, entries)
            out[np.arange(len(out)).repeat(lengths), ids + self.width(False)] = 1


@dataclass(frozen=True)
class NumberColumn(Column, name="number"):
    median: float
    mean: float
    deviation: float
    # A skewed column goes through asinh((x - centre) / spread) first, which is linear near 0 and then logarithmic.
    centre: float
    spread: float | None
    has_gaps: bool
    edges: list[float]  # where the training labels change

    is_ordered = True

    @classmethod
    def read(cls, cells: Sequence[Any], intake: Intake) -> tuple[Array, list[str]]:
        return intake.numerals.read(cells, strict=False), []

    @classmethod
    def fit(cls, values: Array, entries: list[str], most_codes: int, outcomes: Array) -> Self:
        has_gaps, values = bool(np.isnan(values).any()), values[sample_of(len(values))]
        gaps = np.isnan(values)
        known = np.zeros(1) if gaps.all() else values[~gaps]
        centre, spread = _evening(known)
        evened = np.arcsinh((known - centre) / spread) if spread else known
        deviation = float(evened.std()) if np.ptp(evened) else 0.0
        edges = telling_edges(known, outcomes[~gaps])
        return cls(float(np.median(known)), float(evened.mean()), deviation, centre, spread, has_gaps, edges)

    def dense(self, values: Array) -> list[Array]:
        gaps = np.isnan(values)
        filled = np.where(gaps, self.median, values)
        evened = np.arcsinh((filled - self.centre) / self.spread) if self.spread else filled
        scaled = ((evened - self.mean) / self.deviation).clip(-FURTHEST, FURTHEST) if self.deviation else 0 * evened
        return [scaled, gaps] if self.has_gaps else [scaled]

    def code_names(self) -> list[str]:
        return [*(f"up to {edge!r}" for edge in self.edges), "highest", "<gap>"] if self.edges else []

    def codes(self, values: Array, entries: list[str]) -> tuple[Array, Array]:
        gaps = np.isnan(values)
        ids = np.searchsorted(self.edges, np.where(gaps, self.median, values))
        return np.ones(len(ids), np.int64), np.where(gaps & self.has_gaps, len(self.edges) + 1, ids)

    def example(self) -> float:
        return float(self.median)


@dataclass(frozen=True)
class ClassColumn(Column, name="class"):
    kept: list[str]  # in lower case, with "" for a gap. All others share one code

    @classmethod
    def read(cls, cells: Sequence[Any], intake: Intake) -> tuple[Array, list[str]]:
        texts = (" ".join(map(str, cell)) if isinstance(cell, tuple) else as_label(cell) for cell in cells)
        ids, entries = distinct([without_zero_fraction(text) for text in texts])
        return np.where(np.array([entry.lower() in GAPS for entry in entries], bool)[ids], np.nan, ids), entries

    @classmethod
    def parts(cls, entry: str) -> list[str]:
        return [entry.casefold()]

    @classmethod
    def fit(cls, values: Array, entries: list[str], most_codes: int, outcomes: Array) -> Self:
        counts: Counter[str] = Counter()
        blocks = (_entry_ids(values[rows], entries) for rows in blocks_of(len(values)))
        rows = np.asarray(sum(np.bincount(ids, minlength=len(entries) + 1) for ids in blocks)).tolist()
        for entry, count in zip([*entries, ""], rows, strict=True):
            counts.update(dict.fromkeys(cls.parts(entry), count) if count else ())
        rare = min(max(2, len(values) // 1000), 10)
        common = sorted((part for part in counts if counts[part] >= rare), key=lambda part: (-counts[part], part))
        return cls(sorted(common[:most_codes]))

    def code_names(self) -> list[str]:
        return [*(entry or "<gap>" for entry in self.kept), "<other>"]

    def codes(self, values: Array, entries: list[str]) -> tuple[Array, Array]:
        index, everything = {entry: code for code, entry in enumerate(self.kept)}, [*entries, ""]
        used, rows = np.unique(_entry_ids(values, entries), return_inverse=True)
        codes = [sorted({index.get(part, len(index)) for part in self.parts(everything[at])}) for at in used.tolist()]
        lengths = np.array(list(map(len, codes)), np.int64)
        flat = np.array([code for each in codes for code in each], np.int64)
        return lengths[rows], flat[ranges(to_offsets(lengths)[rows], lengths[rows])]

    def example(self) -> str:
        return self.kept[-1] if self.kept else "example"


@dataclass(frozen=True)
class TextColumn(ClassColumn, name="text"):
    """The set of its words."""

    @classmethod
    def parts(cls, entry: str) -> list[str]:
        return [word for word in tokenise(entry.casefold()) if word[0].isalnum()][:MOST_WORDS] or [""]


@dataclass(frozen=True)
class DateColumn(Column, name="date"):
    """Seconds since 1970, as calendar features."""

    first: float
    last: float
    cycles: list[str]  # those that the training rows go round
    has_gaps: bool

    is_ordered = True
    _PLACES: ClassVar[dict[str, int]] = {"month": 12, "day": 31, "weekday": 7, "hour": 24}

    @classmethod
    def read(cls, cells: Sequence[Any], intake: Intake) -> tuple[Array, list[str]]:
        moments = intake.dates.read(cells, strict=False)
        return (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s"), []

    @classmethod
    def fit(cls, values: Array, entries: list[str], most_codes: int, outcomes: Array) -> Self:
        gaps = np.isnan(values)
        ends = [0.0, 0.0] if gaps.all() else [float(np.fmin.reduce(values)), float(np.fmax.reduce(values))]
        known = np.append(values[rows := sample_of(len(values))][~gaps[rows]], ends)
        cycles = [cycle for cycle in cls._PLACES if np.ptp(_place(known, cycle))]
        return cls(ends[0], ends[1], cycles, bool(gaps.any()))

    def dense(self, values: Array) -> list[Array]:
        gaps, middle = np.isnan(values), (self.first + self.last) / 2
        filled = np.where(gaps, middle, values)
        # Past the training rows the trend is held near its end, as nothing shows how it goes on.
        parts = [((filled - middle) / max(self.last - self.first, 1) * 3).clip(-2, 2)]
        for cycle in self.cycles:
            angle = 2 * np.pi * _place(filled, cycle) / self._PLACES[cycle]
            parts += [np.sin(angle) * ~gaps, np.cos(angle) * ~gaps]
        return [*parts, gaps] if self.has_gaps else parts

    def _coded(self) -> list[str]:
        return [cycle for cycle in self.cycles if cycle != "day"]

    def code_names(self) -> list[str]:
        return [f"{cycle} {place}" for cycle in self._coded() for place in range(self._PLACES[cycle])]

    def codes(self, values: Array, entries: list[str]) -> tuple[Array, Array]:
        known, cycles = ~np.isnan(values), self._coded()
        firsts = np.cumsum([0, *map(self._PLACES.__getitem__, cycles)])
        places = [_place(values[known], cycle) + first for cycle, first in zip(cycles, firsts, strict=False)]
        return known * len(cycles), np.column_stack(places).ravel()

    def show(self, value: float, entries: list[str]) -> str:
        return "" if np.isnan(value) else str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")

    def example(self) -> str:
        return self.show(self.last, [])


@dataclass(frozen=True)
class Identifier(Column, name="identifier"):
    is_input = False


def sample_of(count: int) -> Array | slice:
    """Every row, or one from each of `MOST_FITTED` stretches."""
    if count <= MOST_FITTED:
        return slice(None)
    bounds = np.arange(MOST_FITTED + 1) * count // MOST_FITTED
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def _evening(values: Array) -> tuple[float, float | None]:
    """The centre and the spread for a column with a long tail."""
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75]).tolist()
    distances = np.abs(values - median)
    if len(np.unique(distances)) < 3:
        return 0.0, None
    usual = (high - low) or float(np.median(distances[distances > 0]))
    if distances.max() <= 4 * usual:
        return 0.0, None
    from_zero = values.min() >= 0 and median < 4 * usual  # such as incomes and counts
    return (0.0, float(np.quantile(values[values > 0], 0.25))) if from_zero else (median, 2 * usual)


def _entry_ids(values: Array, entries: list[str]) -> Array:
    """A gap is the id after the last."""
    return np.nan_to_num(values, nan=len(entries)).astype(np.int64)


def _place(seconds: Array, cycle: str) -> Array:
    """Counted from 0, with Monday first."""
    days = (seconds // _DAY).astype(np.int64)
    if cycle in ("hour", "weekday"):
        return (seconds % _DAY // 3600).astype(np.int64) if cycle == "hour" else (days + 3) % 7
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    return months.astype(np.int64) % 12 if cycle == "month" else days - months.astype("datetime64[D]").astype(np.int64)

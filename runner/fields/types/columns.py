"""The types of a table's columns: how each is recognised, fitted on the training split, and encoded.

A column gives dense numbers, and codes: ids that an embedding looks up, or that become one-hot numbers.
"""

from __future__ import annotations

import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from functools import cached_property, lru_cache
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from runner.fields.table import Table
from runner.fields.tokens import tokenise
from runner.fields.types.words import report_new_classes
from runner.fields.values import Values
from runner.formats.cells import GAPS, as_label, as_text, without_zero_fraction
from runner.formats.parsing import code_of, is_date, is_gap, is_numeral
from runner.formats.table import kind_of

COLUMN_TYPES: dict[str, type[ColumnType]] = {}
FURTHEST = 8.0  # deviations from the mean that a model ever sees
FAR = 3.0  # widths of training's span, by which a number must lie outside it to get a remark
MOST_WORDS = 300  # of one cell
MOST_FITTED = 250_000  # rows, from which quantiles and cycles are those of a sample
MOST_RARE = 20_000  # classes
MOST_RANGES = 32  # of a number
_CANDIDATES = 128  # for the edges of those ranges
_EVIDENCE = 16.0  # as chi-squared. Chance gives a column of noise this much at some cut about once in 500
_DAY = 86_400  # seconds
_LOOKED_AT = 2000  # distinct cells, to choose a type
_FEWEST_NAMED = 20  # with fewer distinct values, a column names no row
_NAMES_ROWS = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row|no|nr|number|ref))\.?$|[a-z](Id|ID)$|^(?i:id)[\W_]"
)
_NAMES_CODES = re.compile(r"(?i:(^|[\W_])(id|zip|zipcode|postcode|code))$|[a-z](Id|ID|Code)$")
_DAY_NUMBER = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")
_COLLECTIONS = (list, tuple, set, frozenset, dict, np.ndarray)


def stored(name: str, default: Any = MISSING) -> Any:
    """Declare an attribute with its name in a checkpoint. The default is what an older checkpoint gets."""
    return field(default=default, metadata={"stored": name})


@dataclass(frozen=True)
class ColumnType:
    type: ClassVar[str]
    is_ordered: ClassVar[bool] = False  # its dense numbers say all, so its codes never become one-hot

    def __init_subclass__(cls, name: str) -> None:
        cls.type = name
        COLUMN_TYPES[name] = cls

    def stored_form(self) -> dict[str, Any]:
        return {
            "type": self.type,
            "fitted": {each.metadata["stored"]: getattr(self, each.name) for each in fields(self)},
        }

    @staticmethod
    def from_stored_form(form: dict[str, Any]) -> ColumnType:
        kind = COLUMN_TYPES[form["type"]]
        names = {each.metadata["stored"]: each.name for each in fields(kind)}
        return kind(**{names[key]: value for key, value in form["fitted"].items()})

    @classmethod
    def parse(cls, table: Table, name: str, fitted: Any) -> Values:
        """Return a number for each row with NaN for a gap, or an id with -1."""
        raise NotImplementedError

    @classmethod
    def fit(cls, column: Values, most_codes: int, outcomes: Array) -> Self:
        """`outcomes` stand for the labels of the rows that `sample_of` gives."""
        raise NotImplementedError

    def dense(self, array: Array) -> list[Array]:
        return []

    def code_names(self) -> list[str]:
        return []

    def codes(self, array: Array, entries: list[str] | None) -> Array:
        """Return `[rows]` codes, or `[rows, slots]` with -1 in the slots that a row leaves empty."""
        raise NotImplementedError

    def show(self, value: Any, entries: list[str] | None) -> str:
        return "" if np.isnan(value) else f"{value:.10g}"

    def example(self) -> str | float:
        return "example"


@dataclass(frozen=True)
class NumberColumn(ColumnType, name="number"):
    median: float = stored("median")
    mean: float = stored("mean")
    deviation: float = stored("deviation")
    # A skewed column goes through asinh((x - centre) / spread) first, which is linear near 0 and then logarithmic.
    centre: float = stored("centre")
    spread: float | None = stored("spread")
    has_gaps: bool = stored("has_gaps")
    edges: list[float] = stored("edges")  # where the training labels change
    span: list[float] | None = stored("span", None)  # the least and the greatest in training

    is_ordered = True

    @classmethod
    def fit(cls, column: Values, most_codes: int, outcomes: Array) -> Self:
        has_gaps = bool(np.isnan(column.array).any())
        sample = column.array[sample_of(len(column.array))]
        gaps = np.isnan(sample)
        known = np.zeros(1) if gaps.all() else sample[~gaps]
        ordered = np.sort(known)
        centre, spread = _evening(ordered)
        evened = np.arcsinh((known - centre) / spread) if spread else known
        deviation = float(evened.std()) if np.ptp(evened) else 0.0
        edges = _telling_edges(known, ordered, outcomes[~gaps])
        span = [float(extreme.reduce(column.array, initial=known[0])) for extreme in (np.fmin, np.fmax)]
        return cls(float(np.median(ordered)), float(evened.mean()), deviation, centre, spread, has_gaps, edges, span)

    def code_names(self) -> list[str]:
        return [*(f"up to {edge!r}" for edge in self.edges), "highest", "<gap>"] if self.edges else []

    def example(self) -> float:
        return float(self.median)


class NumberColumns:
    """Encodes all of a table's numbers at once, since NumPy's calls cost more than the sums of a few rows."""

    def __init__(self, columns: Sequence[NumberColumn]) -> None:
        self._medians = np.array([each.median for each in columns])
        self._skewed = np.flatnonzero([bool(each.spread) for each in columns])
        self._centres = np.array([each.centre for each in columns if each.spread])
        self._spreads = np.array([each.spread for each in columns if each.spread], np.float64)
        self._means = np.array([each.mean for each in columns])
        self._deviations = np.array([each.deviation or 1 for each in columns], np.float64)
        self._constant = np.flatnonzero([not each.deviation for each in columns])
        self.flagged = np.flatnonzero([each.has_gaps for each in columns])
        self._edges = [(at, np.array(each.edges), each.has_gaps) for at, each in enumerate(columns) if each.edges]
        self._spans = [each.span if each.span and each.deviation else [-np.inf, np.inf] for each in columns]
        least, greatest = np.array(self._spans).reshape(-1, 2).T
        self._lowest = least - FAR * (greatest - least)
        self._highest = greatest + FAR * (greatest - least)

    def report_far(self, table: Table, names: list[str], numbers: Array) -> None:
        """Remark on the numbers far outside training's, which are often in another unit."""
        is_far = (numbers < self._lowest) | (numbers > self._highest)
        for at in np.flatnonzero(is_far.any(0)) if is_far.any() else ():
            least, greatest = self._spans[at]
            remark = f"{names[at]!r} holds a number far outside those of training, {least:g} to {greatest:g}."
            table.remark(np.flatnonzero(is_far[:, at]), remark)

    def encode(self, numbers: Array) -> tuple[Array, Array, list[Array]]:
        """Return the scaled numbers, where the gaps are, and the code of each column that has ranges."""
        gaps = np.isnan(numbers)
        filled = np.where(gaps, self._medians, numbers)
        codes = []
        for at, edges, has_gaps in self._edges:
            codes.append(edges.searchsorted(filled[:, at]))
            if has_gaps:
                codes[-1][gaps[:, at]] = len(edges) + 1
        if len(self._skewed):
            filled[:, self._skewed] = np.arcsinh((filled.take(self._skewed, 1) - self._centres) / self._spreads)
        scaled = np.minimum(np.maximum((filled - self._means) / self._deviations, -FURTHEST), FURTHEST)
        if len(self._constant):
            scaled[:, self._constant] = 0 * filled[:, self._constant]
        return scaled, gaps, codes


@dataclass(frozen=True)
class ClassColumn(ColumnType, name="class"):
    kept: list[str] = stored("kept")  # in lower case, with "" for a gap. All others share one code
    # Checksums of the other classes that training had, so that a new one can be told from them. None if too many.
    rare: list[int] | None = stored("rare", None)

    @classmethod
    def parse(cls, table: Table, name: str, fitted: Any) -> Values:
        ids, cells = table.distinct(name)
        entries = [_class_of_text(cell) if type(cell) is str and len(cell) < 100 else _class_of(cell) for cell in cells]
        column = Values(ids, (), entries)
        if table.predicting and cls is ClassColumn:
            is_new = list(map(fitted.is_new, entries))
            if any(is_new):
                report_new_classes(table, name, column, np.array(is_new))
        return column

    @classmethod
    def parts(cls, entry: str) -> list[str]:
        return [entry.casefold()]

    @classmethod
    def fit(cls, column: Values, most_codes: int, outcomes: Array) -> Self:
        counts: Counter[str] = Counter()
        for entry, count in zip(column.entries or (), column.counts().tolist(), strict=True):
            for part in set(cls.parts(entry)) if count else ():
                counts[part] += count
        spellings: dict[str, str] = {}
        for part in sorted(filter(str.isdecimal, counts), key=len, reverse=True) if cls is ClassColumn else ():
            padded = spellings.setdefault(code_of(part), part)
            if padded != part:  # 2134 is `02134` after a spreadsheet has had it
                counts[padded] += counts.pop(part)
        rare = min(max(2, len(column.array) // 1000), 10)
        common = sorted((part for part in counts if counts[part] >= rare), key=lambda part: (-counts[part], part))
        others = counts.keys() - set(common[:most_codes])
        is_listed = cls is ClassColumn and len(others) <= MOST_RARE
        return cls(sorted(common[:most_codes]), sorted(map(_checksum, others)) if is_listed else None)

    def is_new(self, entry: str) -> bool:
        return self.code(entry) == len(self.kept) and bool(entry) and _checksum(entry.casefold()) not in self._rare

    def code_names(self) -> list[str]:
        return [*(entry or "<gap>" for entry in self.kept), "<other>"]

    def code(self, entry: str) -> int:
        code = self._index.get(entry.casefold())
        return self._by_number.get(code_of(entry), len(self.kept)) if code is None else code

    def codes(self, array: Array, entries: list[str] | None) -> Array:
        entries = entries or []
        if len(entries) > len(array):
            used, array = np.unique(array, return_inverse=True)
            entries = [entries[at] for at in used.tolist()]
        table = self._table(entries)
        return table if len(array) == 1 else table.take(array, 0)

    def show(self, value: Any, entries: list[str] | None) -> str:
        return (entries or [])[value]

    def example(self) -> str:
        return self.kept[-1] if self.kept else "example"

    def _table(self, entries: list[str]) -> Array:
        return np.array(list(map(self.code, entries)), np.int32)

    @cached_property
    def _index(self) -> dict[str, int]:
        return {entry: code for code, entry in enumerate(self.kept)}

    @cached_property
    def _rare(self) -> set[int]:
        return set(self.rare or ())

    @cached_property
    def _by_number(self) -> dict[str, int]:
        return {code_of(entry): code for code, entry in enumerate(self.kept)}


@dataclass(frozen=True)
class TextColumn(ClassColumn, name="text"):
    """The set of its words."""

    @classmethod
    def parts(cls, entry: str) -> list[str]:
        return [word for word in tokenise(entry.casefold()) if word[0].isalnum()][:MOST_WORDS] or [""]

    def _table(self, entries: list[str]) -> Array:
        index, other = self._index, len(self.kept)
        codes = [sorted({index.get(part, other) for part in self.parts(entry)}) for entry in entries]
        lengths = np.array(list(map(len, codes)), np.int64)
        table = np.full((len(codes), lengths.max(initial=1)), -1, np.int32)
        table[np.arange(table.shape[1]) < lengths[:, None]] = [code for own in codes for code in own]
        return table


@dataclass(frozen=True)
class DateColumn(ColumnType, name="date"):
    """Seconds since 1970, as calendar features."""

    first: float = stored("first")
    last: float = stored("last")
    cycles: list[str] = stored("cycles")  # those that the training rows go round
    has_gaps: bool = stored("has_gaps")
    local: bool = stored("local", False)  # a time keeps its own day and hour. Version 0.1 moved it to UTC

    is_ordered = True
    _PLACES: ClassVar[dict[str, int]] = {"month": 12, "day": 31, "weekday": 7, "hour": 24}

    @classmethod
    def parse(cls, table: Table, name: str, fitted: Any) -> Values:
        is_local = fitted is None or fitted.local
        times = table.dates(name, strict=False, serials=is_local)
        moments = times.values if is_local else times.utc
        return Values((moments - np.datetime64(0, "s")) / np.timedelta64(1, "s"))

    @classmethod
    def fit(cls, column: Values, most_codes: int, outcomes: Array) -> Self:
        seconds = column.array
        gaps = np.isnan(seconds)
        ends = [0.0, 0.0] if gaps.all() else [float(np.fmin.reduce(seconds)), float(np.fmax.reduce(seconds))]
        rows = sample_of(len(seconds))
        known = np.unique(np.append(seconds[rows][~gaps[rows]], ends))
        cycles = [cycle for cycle in cls._PLACES if np.ptp(_place(known, cycle))]
        return cls(ends[0], ends[1], cycles, bool(gaps.any()), local=True)

    def dense(self, array: Array) -> list[Array]:
        gaps = np.isnan(array)
        middle = (self.first + self.last) / 2
        filled = np.where(gaps, middle, array)
        # Past the training rows the trend is held near its end, as nothing shows how it goes on.
        parts = [((filled - middle) / max(self.last - self.first, 1) * 3).clip(-2, 2)]
        for cycle in self.cycles:
            places = _place(filled, cycle)
            parts += [wave.take(places) * ~gaps for wave in self._waves[cycle]]
        return [*parts, gaps] if self.has_gaps else parts

    def code_names(self) -> list[str]:
        return [f"{cycle} {place}" for cycle in self._coded for place in range(self._PLACES[cycle])]

    def codes(self, array: Array, entries: list[str] | None) -> Array:
        gaps = np.isnan(array)
        filled = np.where(gaps, 0, array)
        codes = np.empty((len(array), len(self._coded)), np.int32)
        first = 0
        for at, cycle in enumerate(self._coded):
            codes[:, at] = _place(filled, cycle) + first
            first += self._PLACES[cycle]
        codes[gaps] = -1
        return codes

    def show(self, value: Any, entries: list[str] | None) -> str:
        return "" if np.isnan(value) else str(np.datetime64(int(value), "s")).removesuffix("T00:00:00")

    def example(self) -> str:
        return self.show(self.last, None)

    @cached_property
    def _coded(self) -> list[str]:
        return [cycle for cycle in self.cycles if cycle != "day"]

    @cached_property
    def _waves(self) -> dict[str, tuple[Array, Array]]:
        angles = {cycle: 2 * np.pi * np.arange(count) / count for cycle, count in self._PLACES.items()}
        return {cycle: (np.sin(each), np.cos(each)) for cycle, each in angles.items()}


@dataclass(frozen=True)
class Identifier(ColumnType, name="identifier"):
    """A column that names a row and says nothing of it. It is left out."""


def detect_type(sample: Table, name: str, rows: int) -> type[ColumnType]:
    """Work out what a column is from a sample of the file's `rows`."""
    declared = {"category": ClassColumn, "date": DateColumn, "duration": NumberColumn}.get(kind_of(sample.column(name)))
    if declared:
        return declared
    ids, cells = sample.distinct(name)
    step = len(cells) // _LOOKED_AT + 1
    filled = [at for at in range(0, len(cells), step) if isinstance(cells[at], _COLLECTIONS) or not is_gap(cells[at])]
    some = [_class_of(cells[at]) if isinstance(cells[at], _COLLECTIONS) else cells[at] for at in filled]
    if not some:
        return ClassColumn
    weights = np.bincount(ids)[filled].tolist()
    different = len(filled) * step
    share = len(filled) / sum(weights)  # 1 if no two rows are alike
    many = different >= _FEWEST_NAMED
    thinned = slice(None, None, 1 if step == 1 else 5)
    if _mostly(is_numeral, some[thinned], weights[thinned]):
        texts = [as_text(cell).strip().removesuffix(".0") for cell in some]
        is_time = name in map(sample.lookup, sample.options.key_columns.get("time", ()))
        if is_time or not all(text.isascii() and text.isdigit() and len(text) < 40 for text in texts):
            return NumberColumn
        if all(map(_DAY_NUMBER.fullmatch, texts)):
            return DateColumn
        numbers = list(map(int, texts))
        counts_rows = share == 1 and max(numbers) - min(numbers) < 1.5 * different * rows / len(ids)
        is_long = share > 0.98 and min(map(len, texts)) > 13
        is_named = share > (0.1 if _NAMES_CODES.search(name) and name.lower().endswith("id") else 0.9)
        if many and (counts_rows or is_long or (is_named and _NAMES_ROWS.search(name))):
            return Identifier
        padded = any(len(text) > 2 and text[0] == "0" for text in texts)
        return ClassColumn if padded or _NAMES_CODES.search(name) else NumberColumn
    if _mostly(is_date, some[:300], weights[:300]):
        return DateColumn
    phrases = [as_text(cell).split() for cell in some]
    words = [word for phrase in phrases for word in phrase]
    length = len(words) / len(phrases)
    # Short remarks share their words, and people's names have capitals.
    are_remarks = 4 * len(set(words)) < len(words) and 2 * sum(word.istitle() for word in words) <= len(words)
    if (length > 3 and (different > 100 or share > 0.3)) or (length > 1.5 and many and share > 0.1 and are_remarks):
        return TextColumn
    return Identifier if many and share > (0.1 if _NAMES_ROWS.search(name) else 0.8) else ClassColumn


def sample_of(count: int) -> Array | slice:
    """Return every row, or one from each of `MOST_FITTED` stretches."""
    if count <= MOST_FITTED:
        return slice(None)
    bounds = np.arange(MOST_FITTED + 1) * count // MOST_FITTED
    return np.random.default_rng(0).integers(bounds[:-1], bounds[1:])


def _mostly(holds: Callable[[Any], Any], cells: Sequence[Any], weights: Sequence[int]) -> bool:
    """A stray word doesn't change what a column is, and nor does one marker such as `unknown` in many rows."""
    flags = [bool(holds(cell)) for cell in cells]
    return bool(max(np.average(flags, weights=weights), np.mean(flags)) >= 0.8)


def _class_of(cell: Any) -> str:
    """Return a cell's label, or "" for a gap."""
    if isinstance(cell, _COLLECTIONS):
        cell = " ".join(sorted(map(str, cell)) if isinstance(cell, set | frozenset) else map(str, cell))
    label = without_zero_fraction(as_label(cell))
    return "" if label.lower() in GAPS else label


@lru_cache(maxsize=1 << 14)
def _class_of_text(cell: str) -> str:
    return _class_of(cell)


def _checksum(entry: str) -> int:
    return zlib.crc32(code_of(entry).encode("utf-8", "surrogatepass"))


def _evening(ordered: Array) -> tuple[float, float | None]:
    """Return the centre and the spread for a column with a long tail."""
    low, median, high = np.quantile(ordered, [0.25, 0.5, 0.75]).tolist()
    distances = np.abs(ordered - median)
    if not ((distances > distances.min()) & (distances < distances.max())).any():
        return 0.0, None
    usual = (high - low) or float(np.median(distances[distances > 0]))
    if distances.max() <= 4 * usual:
        return 0.0, None
    from_zero = ordered[0] >= 0 and median < 4 * usual  # such as incomes and counts
    return (0.0, float(np.quantile(ordered[ordered > 0], 0.25))) if from_zero else (median, 2 * usual)


def _telling_edges(numbers: Array, ordered: Array, outcomes: Array) -> list[float]:
    """Cut a column where the label changes, since a network is slow to find such steps by itself.

    The range with the clearest step is split, for as long as one has a step. A range includes its upper edge.
    """
    if not outcomes.size:
        return []
    edges = np.unique(ordered[np.arange(1, _CANDIDATES) * (len(ordered) - 1) // _CANDIDATES])
    bins = edges.searchsorted(numbers)
    rows = np.append(0, np.bincount(bins, minlength=len(edges) + 1).cumsum())
    sums = np.column_stack([np.append(0, np.bincount(bins, each, len(edges) + 1).cumsum()) for each in outcomes.T])
    cuts = np.array([0, len(edges) + 1])
    at = np.arange(1, len(edges) + 1)
    while len(cuts) <= MOST_RANGES:
        low = cuts[cuts.searchsorted(at, "right") - 1]
        high = cuts[cuts.searchsorted(at, "right")]
        left, right = rows[at] - rows[low], rows[high] - rows[at]
        step = (sums[at] - sums[low]) / left.clip(1)[:, None] - (sums[high] - sums[at]) / right.clip(1)[:, None]
        evidence = np.square(step).max(1) * left * right / (left + right).clip(1) * (np.minimum(left, right) >= 20)
        if evidence.max() < _EVIDENCE:
            break
        cuts = np.sort(np.append(cuts, at[evidence.argmax()]))
    return list(edges[cuts[1:-1] - 1].tolist())


def _place(seconds: Array, cycle: str) -> Array:
    """Return the month, day, weekday or hour, counted from 0 and with Monday first."""
    whole = np.floor(seconds).astype(np.int64)
    days = whole // _DAY
    if cycle in ("hour", "weekday"):
        return (whole - days * _DAY) // 3600 if cycle == "hour" else (days + 3) % 7
    if len(days) > 1000 and (span := np.ptp(days)) < len(days) // 4:  # the calendar is slow, so look each day up once
        return _place((days.min() + np.arange(span + 1)) * _DAY, cycle).take(days - days.min())
    months = days.astype("datetime64[D]").astype("datetime64[M]")
    return months.astype(np.int64) % 12 if cycle == "month" else days - months.astype("datetime64[D]").astype(np.int64)

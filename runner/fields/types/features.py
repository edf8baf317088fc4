"""Many columns of a table, of any types, as one vector for each row and as codes for an embedding."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.plan.structure import EXAMPLE, Level
from runner.base import spill
from runner.fields.base import Field, Fields, Part, TrainingSplit, learned
from runner.fields.table import Table
from runner.fields.types.columns import (
    COLUMN_TYPES,
    ColumnType,
    DateColumn,
    Identifier,
    NumberColumn,
    NumberColumns,
    detect_type,
    sample_of,
)
from runner.fields.values import Values, id_type, to_offsets
from runner.fields.vocabulary import Vocabulary
from runner.formats.columns import UNNAMED, fold, listing
from runner.formats.parsing import LARGEST

MOST_ONE_HOT = 200  # entries of one column, where no `codes` field takes them
MOST_CODES = 20_000
CELLS_AT_ONCE = 1 << 17  # that are encoded together, so that they stay in the processor's cache
_MOST_LISTED = 60  # columns
_MOST_OUTCOMES = 10  # classes or numbers of the label, for finding ranges
_EVERY_ROW = "<row>"  # a code, so that no sequence of them is empty


@dataclass(kw_only=True)
class Features(Field, name="features"):
    """Parsed, its array holds the columns of numbers, and its parts the others."""

    encoders: list[dict[str, Any]] = learned("encoders", [])  # for each of `columns`, its type and what was fitted
    one_hot: bool = learned("one_hot", True)
    kinds: dict[str, type[ColumnType]] = learned(None, {})  # before fitting, of all the columns

    offers = ("table",)
    many_columns = surveys = True

    @cached_property
    def parts(self) -> list[ColumnType]:
        """The fitted encoder of each of `columns`."""
        return list(map(ColumnType.from_stored_form, self.encoders))

    def reads(self) -> list[str]:
        return self.columns or super().reads()

    def prepare(self, sample: Table) -> Field:
        """Decide each column's type."""
        if sample.raw_text:
            raise InputError(
                f"{sample.source}: the model reads a table with the columns {listing(self.columns or ())}. "
                "Give it a file with those in its header."
            )
        if self.encoders and not sample.options.types:
            return self
        given = {fold(name): kind for name, kind in sample.options.types.items()}
        asked = {name: given[fold(name)] for name in sample.names if fold(name) in given}
        for kind in set(asked.values()) - COLUMN_TYPES.keys():
            raise InputError(f"a column can't be of type {kind!r}.{suggest(kind, COLUMN_TYPES)}", "data.types")
        if self.encoders:
            for name, part in zip(sample.names, self.parts, strict=True):
                if asked.get(name, part.type) != part.type:
                    raise InputError(f"{name!r} was trained as a {part.type}, which can't change.", "data.types")
            return self
        rows = sample.context.decided.get("rows", len(sample))
        kinds = {
            name: COLUMN_TYPES.get(asked.get(name, "")) or detect_type(sample, name, rows) for name in sample.names
        }
        for name, own in kinds.items():  # one column may show the decimal mark or the order that another leaves open
            with sample.located(name):
                if own is NumberColumn:
                    sample.parser.observe_numbers(sample.column(name))
                elif own is DateColumn:
                    sample.parser.observe_dates(sample.column(name), name)
        used = [name for name, own in kinds.items() if own is not Identifier]
        if not used:
            raise InputError(f"{sample.source}: no column is left to learn from. See data.types and data.ignore.")
        if sample.options.ignore:
            sample.note(f"Left out by data.ignore: {listing(sample.options.ignore)}.")
        if f"{UNNAMED}0" in sample.batch.columns.keys() - sample.names:
            sample.note("The first column has no name, so it is taken for a row's number and left out.")
        return self.fitted(columns=used, kinds=kinds)

    def parse(self, table: Table) -> Values:
        numbers = []
        others = {}
        for at, name in enumerate(table.names):
            fitted = self.parts[at] if self.encoders else None
            kind = type(fitted) if fitted else self.kinds[name]
            if kind is NumberColumn:
                numbers.append(name)
            else:
                others[str(at)] = kind.parse(table, name, fitted)
        matrix = _matrix(table, numbers)
        if self.encoders and table.predicting:
            self._layout.numbers.report_far(table, numbers, matrix)
        return Values(matrix, parts=others)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        names = self.columns or []
        columns = dict(zip(names, _by_column(column, len(names)), strict=True))
        self.one_hot = not any(each.of == self.name and each.made_from_of for each in train.fields.values())
        labels = train.columns.get("label")
        if labels is not None and (len(labels.offsets) != len(column.offsets) or labels.array.ndim > 2):
            labels = None
        rows = sample_of(len(column.array))
        outcomes = np.zeros((len(column.array[rows]), 0), np.float32)
        if labels is not None and not self.one_hot:
            outcomes = _outcomes(labels.array[rows])
        most = MOST_ONE_HOT if self.one_hot else MOST_CODES
        parts = [self.kinds[name].fit(each, most, outcomes) for name, each in columns.items()]
        train.notes.append(_column_table(self.kinds, columns))
        train.notes.extend([] if labels is None else _leakage_warnings(columns, labels.array))
        self.encoders = [part.stored_form() for part in parts]
        self.kinds = {}
        self.set_shape([max(1, self._layout.width)])

    def encode(self, column: Values) -> Values:
        layout = self._layout
        count = len(column.array)
        vectors = spill.zeros((count, self.shape.width), np.float32)
        step = max(256, CELLS_AT_ONCE // len(self.parts))
        if not count:
            codes, lengths = np.zeros((2, 0), np.int8)
        elif count <= step:
            codes, lengths = layout.encode(column, slice(None), vectors)
        else:
            spools = spill.Spool(), spill.Spool()
            for rows in (slice(start, start + step) for start in range(0, count, step)):
                for spool, block in zip(spools, layout.encode(column, rows, vectors[rows]), strict=True):
                    spool.add(block)
            codes, lengths = (spool.array() for spool in spools)
        return Values(vectors, column.offsets, parts={Codes.part: Values(codes, (to_offsets(lengths),))})

    def slots(self) -> dict[str, tuple[range, range]]:
        return dict(zip(self.columns or (), self._layout.slots, strict=True))

    def example(self) -> list[Any]:
        return [part.example() for part in self.parts]

    def show(self, column: Values, rows: slice) -> str:
        columns = list(zip(self.columns or (), self.parts, _by_column(column, len(self.parts)), strict=True))
        return "\n".join(
            ", ".join(f"{name}={part.show(each.array[row], each.entries)}" for name, part, each in columns)
            for row in range(rows.start, rows.stop)
        )

    @cached_property
    def _layout(self) -> _Layout:
        return _Layout(self.parts, self.one_hot)


@dataclass(kw_only=True)
class Codes(Part, name="codes"):
    """The classes, words, calendar and ranges of a table's row, as a sequence of ids for an embedding."""

    of: str = dataclasses.field(metadata={"stored": "table"})

    part = "codes"
    follows = "table"

    def level(self, fields: Fields) -> Level:
        return Level(self.name, EXAMPLE)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        features = train.fields[self.of]
        assert isinstance(features, Features)
        if features.shape.level != EXAMPLE:
            message = "codes are for tables with an example on each row. For a long table, use +experiment=long_table."
            raise InputError(message, "data.series")
        columns = zip(features.columns or (), features.parts, strict=True)
        entries = [_EVERY_ROW, *(f"{name}={code}" for name, part in columns for code in part.code_names())]
        self.set_shape(vocabulary=Vocabulary(entries))


class _Layout:
    """Where each column's numbers go in a row's vector, and where its codes start. Both follow the columns' order."""

    def __init__(self, parts: Sequence[ColumnType], one_hot: bool) -> None:
        self._one_hot = one_hot
        self.numbers = NumberColumns([part for part in parts if isinstance(part, NumberColumn)])
        self._others: list[tuple[str, ColumnType, int]] = []  # with its place in the vector
        self._coded: list[tuple[str, ColumnType, int]] = []  # with its first code
        self.slots: list[tuple[range, range]] = []
        places = []
        self.width = 0
        first = 1
        for at, part in enumerate(parts):
            count = len(part.code_names())
            if count and not one_hot:
                self._coded.append((str(at), part, first))
            first += count
            start = self.width
            if isinstance(part, NumberColumn):
                places.append(self.width)
                self.width += 1 + part.has_gaps
            elif part.is_ordered or one_hot:
                self._others.append((str(at), part, self.width))
                self.width += len(part.dense(np.zeros(0))) if part.is_ordered else count
            self.slots.append((range(start, self.width), range(first - count, first)))
        self._places = np.array(places, np.int64)
        self._flags = self._places[self.numbers.flagged] + 1
        self._id_type = id_type(first)
        self._firsts = np.array([0, *(first for _, _, first in self._coded)], self._id_type)

    def encode(self, column: Values, rows: slice, vectors: Array) -> tuple[Array, Array]:
        """Fill in the vectors of some rows. Return all their codes, and how many each row has."""
        scaled, gaps, ranges = self.numbers.encode(column.array[rows])
        vectors[:, self._places] = scaled
        if len(self._flags):
            vectors[:, self._flags] = gaps[:, self.numbers.flagged]
        for key, part, place in self._others:
            own = column.parts[key]
            for at, numbers in enumerate(part.dense(own.array[rows]), place):
                vectors[:, at] = numbers
            if not part.is_ordered:
                codes = part.codes(own.array[rows], own.entries).reshape(len(vectors), -1)
                vectors[np.nonzero(codes >= 0)[0], codes[codes >= 0] + place] = 1
        ranges.reverse()
        blocks = [
            part.codes(column.parts[key].array[rows], column.parts[key].entries)
            if key in column.parts
            else ranges.pop()
            for key, part, _ in self._coded
        ]
        if all(block.ndim == 1 for block in blocks):  # each row has one code of each column
            codes = np.array([np.zeros(len(vectors), np.int8), *blocks], self._id_type).T + self._firsts
            return codes.ravel(), np.full(len(vectors), len(self._firsts), np.int32)
        blocks = [np.zeros((len(vectors), 1), np.int8), *(block.reshape(len(vectors), -1) for block in blocks)]
        codes = np.concatenate(blocks, axis=1, dtype=self._id_type)
        is_real = codes >= 0
        codes += self._firsts.repeat([block.shape[1] for block in blocks])
        return codes[is_real], np.add.reduce(is_real, 1, np.int32)


def _matrix(table: Table, names: list[str]) -> Array:
    """Return some columns of numbers side by side."""
    columns = list(map(table.column, names))
    if set(map(type, columns)) <= {list}:  # records, whose numbers need no parsing
        cells = [cell for each in columns for cell in each]
        if set(map(type, cells)) <= {float, int} and all(-LARGEST < cell < LARGEST for cell in cells):
            return np.array(cells, np.float64).reshape(len(names), len(table)).T
    return np.column_stack([table.numbers(name, strict=False) for name in names])


def _by_column(column: Values, count: int) -> list[Values]:
    numbers = iter(column.array.T)
    return [column.parts[str(at)] if str(at) in column.parts else Values(next(numbers)) for at in range(count)]


def _outcomes(labels: Array) -> Array:
    """Return a few columns of numbers with variance 1 that stand for the labels, with 0 for a gap."""
    if labels.ndim == 1:
        counts = np.bincount(labels[labels >= 0], minlength=1)
        common = np.argsort(-counts, kind="stable")[: min(_MOST_OUTCOMES, max(1, np.count_nonzero(counts) - 1))]
        labels = np.where(labels[:, None] >= 0, labels[:, None] == common, np.nan)
    labels = labels[:, :_MOST_OUTCOMES]
    known = labels[~np.isnan(labels).any(1)]
    if not len(known):
        return labels[:, :0]
    return np.nan_to_num((labels - known.mean(0)) / np.maximum(known.std(0), 1e-30)).astype(np.float32)


def _column_table(kinds: dict[str, type[ColumnType]], columns: dict[str, Values]) -> str:
    rows = [["Column", "Type", "Gaps", ""]]
    for name, kind in kinds.items():
        column = columns.get(name)
        gaps, remark = 0, ""
        if column is None:
            remark = "left out, as it names a row and says nothing of it"
        elif column.entries is None:
            gaps = int(np.isnan(column.array).sum())
        else:
            counts = column.counts()
            is_gap = np.array([not entry for entry in column.entries], bool)
            gaps = int(counts[is_gap].sum())
            remark = f"{len({column.entries[at] for at in np.flatnonzero(counts * ~is_gap).tolist()}):,} different"
        if len(rows) <= _MOST_LISTED or gaps or kind is not NumberColumn:
            rows.append([name, kind.type, f"{gaps:,}" if gaps else "", remark])
    widths = [max(len(row[at]) for row in rows) for at in range(3)]
    lines = [
        f"  {row[0]:<{widths[0]}}  {row[1]:<{widths[1]}}  {row[2]:>{widths[2]}}  {row[3]}".rstrip() for row in rows
    ]
    if unlisted := len(kinds) + 1 - len(rows):
        lines.append(f"  and {unlisted:,} more columns of numbers")
    return "\n".join([*lines, f"data.types.COLUMN= changes a type: {', '.join(COLUMN_TYPES)}."])


def _leakage_warnings(columns: dict[str, Values], labels: Array) -> list[str]:
    """Warn of each column that alone settles the label: sorted by it, neighbours agree far more than by chance."""
    known = np.flatnonzero(~np.isnan(labels[:, 0]) if labels.ndim > 1 else labels >= 0)
    rng = np.random.default_rng(0)
    rows = rng.choice(known, min(len(known), 20_000), replace=False)
    # Numbers are compared by rank, so that a logarithm or another currency is found too.
    labels = np.sort(labels[rows, 0]).searchsorted(labels[rows, 0]).astype(float) if labels.ndim > 1 else labels[rows]

    def disagreement(ordered: Array) -> float:
        steps = np.diff(ordered)
        return float(np.square(steps).sum() if ordered.dtype.kind == "f" else np.count_nonzero(steps))

    chance = disagreement(labels)
    if len(rows) < 30 or not chance:
        return []
    warnings = []
    classes = len(np.unique(labels))
    for name, column in columns.items():
        entries = len(column.entries or ())
        # Ids follow the file's order, which may be the label's.
        cells = rng.permutation(entries)[column.array[rows]] if entries else column.array[rows]
        found = disagreement(labels[np.argsort(cells, kind="stable")])
        # Classes must change at least once each, and a class column's once for each of its entries.
        needed = min(max(classes - 1, entries), 0.2 * chance)
        if found <= (0.01 * chance if labels.dtype.kind == "f" else 0.03 * chance + needed):
            warnings.append(
                f"Warning: the column {name!r} alone all but gives the label away. If it is not known when "
                f"you predict, leave it out with data.ignore=[{name.replace(' ', '_')}]."
            )
    return warnings

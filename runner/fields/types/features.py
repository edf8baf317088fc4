"""Many columns of a table, of any types, as one vector for each row."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.plan.structure import Shape
from runner.base import spill
from runner.fields.base import FIELD_TYPES, Collector, Field, Fitting
from runner.fields.column_survey import column_table, detect_type, giveaways, mostly
from runner.fields.columns import COLUMN_TYPES, Column, sample_of
from runner.fields.examples import Examples
from runner.fields.intake import Intake
from runner.fields.keys import in_column
from runner.fields.ranges import outcomes_of
from runner.fields.raw import Raw, RawColumn
from runner.formats.columns import given_for, listing
from runner.formats.dates import is_gap
from runner.formats.numerals import is_numeral
from runner.formats.stacks import ColumnStacks, Numbering, blocks_of, distinct

MOST_ONE_HOT = 200  # entries of one column, where no `codes` field takes them
MOST_CODES = 20_000


@dataclass(frozen=True)
class Features(Field, name="features"):
    encoders: list[dict[str, Any]] = field(default_factory=list)  # for each of `columns`, a `Column` and its type
    one_hot: bool = True

    offers = ("table",)
    takes_columns = takes_types = spans_series = True

    @cached_property
    def parts(self) -> list[Column]:
        return [COLUMN_TYPES[each["type"]](**each["fitted"]) for each in self.encoders]

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector:
        return _Columns(name, intake)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        train, table = fitting.train, fitting.train.tables[name]
        values = train.values[name]
        one_hot = not any(spec.of == name and FIELD_TYPES[spec.type].made_from_of for spec in fitting.specs.values())
        fitting.notes.append(column_table(table, values))
        used = {at: column for at, column in enumerate(table) if COLUMN_TYPES[column.type].is_input}
        if not used:
            raise InputError(f"{train.source}: no column is left to learn from. See data.types and data.ignore.")
        most = MOST_ONE_HOT if one_hot else MOST_CODES
        labels = train.values["label"] if train.field_levels.get("label") == train.field_levels[name] else None
        rows = sample_of(len(values))
        outcomes = outcomes_of(None if one_hot or labels is None else labels[rows], len(values[rows, 0]))
        parts = [COLUMN_TYPES[each.type].fit(values[:, at], each.entries, most, outcomes) for at, each in used.items()]
        fitting.notes.extend([] if labels is None else giveaways(used, values, labels))
        width = sum(part.width(one_hot) for part in parts)
        return cls(
            Shape(fitting.level(name), (max(1, width),)),
            columns=[each.name for each in used.values()],
            encoders=[{"type": part.type, "fitted": asdict(part)} for part in parts],
            one_hot=one_hot,
        )

    def inputs(self, name: str, raw: Raw) -> list[tuple[Column, Array, list[str]]]:
        """Each fitted column, with its values and entries in a split."""
        used = [(at, each) for at, each in enumerate(raw.tables[name]) if COLUMN_TYPES[each.type].is_input]
        return [
            (part, raw.values[name][:, at], each.entries) for part, (at, each) in zip(self.parts, used, strict=True)
        ]

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        examples.values[name] = vectors = spill.zeros((len(raw.values[name]), self.shape.width), np.float32)
        start = 0
        for part, values, entries in self.inputs(name, raw):
            own = vectors[:, start : start + part.width(self.one_hot)]
            for rows in blocks_of(len(values)):
                part.fill_in(own[rows], values[rows], entries, self.one_hot)
            start += own.shape[1]

    def from_text(self, name: str, text: str, intake: Intake, levels_read: Collection[str]) -> Any:
        raise InputError(
            f"{intake.report.source}: the model reads a table with the columns {listing(self.columns or ())}. "
            "Give it a file with those in its header."
        )

    def example(self, columns: int) -> list[Any]:
        return [part.example() for part in self.parts]

    def show(self, name: str, raw: Raw, rows: slice) -> str:
        inputs = list(zip(self.columns or (), self.inputs(name, raw), strict=True))
        return "\n".join(
            ", ".join(f"{column}={part.show(values[row], entries)}" for column, (part, values, entries) in inputs)
            for row in range(rows.start, rows.stop)
        )


class _Columns(Collector):
    def __init__(self, name: str, intake: Intake) -> None:
        super().__init__(name, intake)
        self.stacks = ColumnStacks()

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        """One column may show the decimal mark or the order of dates that another leaves open."""
        for cells in zip(*sample, strict=True):
            cells = cells if str in set(map(type, cells)) else ()  # only text has a mark or an order
            self.intake.dates.observe(cells)
            if mostly(is_numeral, [cell for cell in cells if not is_gap(cell)]):
                self.intake.numerals.observe(cells)

    def parse(self, cells: Sequence[Any]) -> Sequence[Any]:
        return cells

    def add(self, value: Sequence[Any]) -> None:
        self.stacks.add(value)

    def finish(self, raw: Raw) -> None:
        intake, names = self.intake, raw.columns[self.name]
        fitted: Features | None = intake.fitted.get(self.name)
        raw.values[self.name] = spill.zeros((raw.count, len(names)), np.float64, "F")
        raw.tables[self.name] = [self._read(at, raw, fitted.parts[at] if fitted else None) for at in range(len(names))]
        if intake.config.ignore and not fitted:
            intake.report.notes.append(f"Left out by data.ignore: {listing(intake.config.ignore)}.")

    def _read(self, at: int, raw: Raw, fitted: Column | None) -> RawColumn:
        assert raw.lines is not None
        intake, name = self.intake, raw.columns[self.name][at]
        ids, cells = distinct(self.stacks.sample(at))
        kind, numbering, remark = self._type(name, cells, np.bincount(ids), fitted), Numbering(), ""
        intake.numerals.remarks = {}
        blocks = ((rows, distinct(block)) for rows, block in self.stacks.blocks(at))
        for rows, (row_ids, own) in [(slice(0, None), (ids, cells))] if len(ids) == raw.count else blocks:
            with in_column(name, row_ids, rows.start):
                values, entries = kind.read(own, intake)
            gaps = np.isnan(values)
            if entries:
                values[~gaps] = numbering.ids(entries)[values[~gaps].astype(np.int64)]
            raw.values[self.name][rows, at] = values[row_ids]
            if odd := [index for index in np.flatnonzero(gaps).tolist() if not is_gap(own[index])]:
                shown = listing([str(own[index]) for index in odd[:4]])
                remark = remark or f"{name!r} holds what is no {kind.type}, such as {shown}. That counts as a gap."
                intake.report.remarks.setdefault(remark, []).extend(raw.lines[rows][np.isin(row_ids, odd)].tolist())
        return RawColumn(name, kind.type, numbering.entries, intake.numerals.take_remarks())

    def _type(self, name: str, cells: list[Any], counts: Array, fitted: Column | None) -> type[Column]:
        given = given_for(name, self.intake.config.types)
        if given is not None and given not in COLUMN_TYPES:
            raise InputError(f"a column can't be of type {given!r}.{suggest(given, COLUMN_TYPES)}", "data.types")
        if fitted is not None and given not in (None, fitted.type):
            raise InputError(f"{name!r} was trained as a {fitted.type}, which can't change.", "data.types")
        if fitted is not None:
            return type(fitted)
        is_time = given_for(name, {self.intake.config.time or "": "time"}) is not None
        return COLUMN_TYPES[given] if given else detect_type(name, cells, counts, is_time, self.stacks.count)

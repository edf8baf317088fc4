"""A column to predict, which the training file shows to be a class, a set of labels or a number."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from runner.fields.base import Collector, Field
from runner.fields.config import FieldConfig
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.fields.types.classes import Class
from runner.fields.types.label_sets import LabelSet, as_one_text, labels_in, mark_between
from runner.fields.types.number import Number
from runner.formats.cells import GAPS, CellError
from runner.formats.columns import given_for
from runner.formats.numerals import MISSING, is_numeral
from runner.formats.stacks import ColumnStacks, distinct

FEW_CLASSES, MOST_NUMBERED_CLASSES = 10, 30
_KINDS: dict[str, type[Field]] = {kind.type: kind for kind in (Class, LabelSet, Number)}
_NO_CLASS: list[str | int] = sorted({spelling for gap in GAPS for spelling in (gap, gap.upper())} | {"NaN"})


@dataclass(frozen=True)
class TableTarget(Field, name="target"):
    options = ("lower", "missing", "standardize")
    follows = "table"
    is_label = takes_types = True

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector:
        return _Undecided(name, intake)

    @classmethod
    def settle(cls, spec: FieldConfig, fitted: Field) -> FieldConfig:
        return _as_kind(spec, type(fitted))


def _as_kind(spec: FieldConfig, kind: type[Field]) -> FieldConfig:
    if kind is Number:
        return replace(spec, type=kind.type, standardize=spec.standardize is not False)
    return replace(spec, type=kind.type, missing=_NO_CLASS if spec.missing is None else spec.missing)


class _Undecided(Collector):
    """Keeps the cells, and gives them to the collector of the type that they turn out to be."""

    def __init__(self, name: str, intake: Intake) -> None:
        super().__init__(name, intake)
        self.stack = ColumnStacks()

    def parse(self, cells: Sequence[Any]) -> Sequence[Any]:
        return cells

    def add(self, value: Sequence[Any]) -> None:
        self.stack.add(value)

    def finish(self, raw: Raw) -> None:
        cells, column = self.stack.sample(0), raw.columns[self.name][0]
        given = given_for(column, self.intake.config.types)
        if given is not None and given not in _KINDS:
            raise InputError(f"a target can't be of type {given!r}.{suggest(given, _KINDS)}", "data.types")
        kind = _KINDS[given] if given else self._kind_of(cells)
        for option in TableTarget.options:
            if option not in kind.options and getattr(self.spec, option) is not None:
                raise InputError(f"{option} has no meaning for its {kind.type}.", f"data.fields.{self.name}.{option}")
        raw.settled[self.name] = spec = _as_kind(self.spec, kind)
        self.intake.report.notes.append(f"The target {column!r} is of type {kind.type}. {_others(column, kind)}")
        intake = copy.copy(self.intake)
        intake.specs = {self.name: replace(spec, optional=True)}
        collector = kind.collector(self.name, intake)
        assert collector is not None
        collector.prepare([[cell] for cell in cells[:10_000]])
        for rows, block in self.stack.blocks(0):
            for index, cell in enumerate(block, rows.start):
                try:
                    collector.add(collector.parse([cell]))
                except InputError as error:
                    raise CellError(f"{error.message} (column {column!r})", index) from None
            collector.put_away()
        collector.finish(raw)

    def lacking(self, raw: Raw) -> Array | None:
        if self.spec.optional:
            return None
        values = raw.values[self.name]
        return np.isnan(values[:, 0]) if values.ndim > 1 else values < 0

    def _kind_of(self, cells: list[Any]) -> type[Field]:
        ids, texts = distinct(
            [cell if isinstance(cell, str) and "[" not in cell else as_one_text(cell) for cell in cells]
        )
        counts = dict(zip(texts, np.bincount(ids).tolist(), strict=True))
        filled = [text for text in texts if text.strip().lower() not in MISSING and not self.is_missing(text.strip())]
        sample = filled[:: len(filled) // 2000 + 1]
        numeric = sum(counts[text] for text in sample if is_numeral(text))
        if len(filled) > 2 and numeric >= 0.9 * sum(map(counts.__getitem__, sample)):
            return Class if _are_numbered_classes({text: counts[text] for text in filled}) else Number
        mark = mark_between(filled)
        sets = [labels_in(text, mark) for text in sample] if mark else []
        labels = [label for each in sets for label in each]
        # The labels of a set recur in other sets. The parts of a name such as `Paris, France` need not.
        alone = {each[0] for each in sets if len(each) == 1}
        recur = len(set(labels)) < len(sets) or any(alone.intersection(each) for each in sets if len(each) > 1)
        return LabelSet if recur and any(len(each) > 1 for each in sets) or (mark and not mark.isprintable()) else Class


def _are_numbered_classes(counts: dict[str, int]) -> bool:
    """A few whole numbers are. More are if they run from 0 or 1 and none is rare, as a high count would be."""
    whole, rows = {text.strip().removesuffix(".0") for text in counts}, sum(counts.values())
    if len(whole) > min(MOST_NUMBERED_CLASSES, rows // 4) or not all(text.lstrip("-").isdigit() for text in whole):
        return False
    return len(whole) <= FEW_CLASSES or (bool(whole & {"0", "1"}) and 4 * min(counts.values()) * len(whole) > rows)


def _others(column: str, kind: type[Field]) -> str:
    names = " or ".join(name for name in _KINDS if name != kind.type)
    return f"data.types.{column.replace(' ', '_')}= can make it {names}."

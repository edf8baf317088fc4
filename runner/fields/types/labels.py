"""Targets that are labels: one for each example or token, or a set of them. A `target` finds out which it is."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.plan.structure import UNSEEN
from runner.base.options import options_of
from runner.fields.base import Field, TrainingSplit, learned
from runner.fields.table import Table
from runner.fields.types.numbers import Number
from runner.fields.types.words import Ids, count_entries, is_list, without_gaps
from runner.fields.values import Values, from_tokens, rows_with, translate
from runner.fields.vocabulary import Vocabulary, normalise
from runner.formats.cells import GAPS, CellError, as_label, as_tokens, without_zero_fraction
from runner.formats.columns import given_for, listing, natural_order
from runner.formats.parsing import code_of, is_gap, is_numeral
from runner.formats.table import Column, kind_of

FEW_CLASSES, MOST_NUMBERED_CLASSES = 10, 30
MARKS = "|;,"  # between the labels of a set
_STRAY = 10  # a spelling is a slip if the usual one is so many times as common
_IN_LIST = "\a"  # starts each label of a cell that was a list
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")
_NO_CLASS: list[str | int] = sorted({spelling for gap in GAPS for spelling in (gap, gap.upper())} | {"NaN"})


@dataclass(kw_only=True)
class Labels(Ids):
    """A target. Its vocabulary has no unknown entry."""

    missing: list[str | int] | None = None
    are_codes: bool = learned("are_codes", False)  # `250` and `250.0` are two labels
    is_published: bool = learned("is_published", False)  # the vocabulary came with a pretrained head

    is_label = True

    def fit(self, column: Values, train: TrainingSplit) -> None:
        spellings = set(column.entries or ())
        would_merge = len(set(map(without_zero_fraction, spellings))) < len(spellings)
        code = next(filter(_FRACTION.fullmatch, column.entries or ()), None) if would_merge else None
        if code is not None:
            train.notes.append(
                f"{train.source}: {self.name!r} has labels such as {code!r}, so they are read as codes: "
                "those that differ in a trailing zero are different classes."
            )
        self.are_codes = code is not None
        self.lower = bool(self.lower)
        counts = +count_entries([column.with_array(column.array, self._spelt(column.entries or []))], self.lower)
        entries = sorted(counts, key=natural_order)
        self.counts = [counts[entry] for entry in entries]
        self.set_shape(vocabulary=Vocabulary(entries, None, self.lower))

    def ids_of(self, entries: list[str]) -> list[int]:
        assert self.vocabulary is not None
        if self.is_published:
            return _published_ids(self._spelt(entries), self.vocabulary)
        return self.vocabulary.lookup(entries) if self.are_codes else self.vocabulary.lookup_codes(self._spelt(entries))

    def encode(self, column: Values) -> Values:
        encoded = super().encode(column)
        if self.is_published and not self.is_sequence and len(unseen := rows_with(encoded.array, UNSEEN)):
            assert self.vocabulary is not None
            label = column.texts(slice(unseen[0], unseen[0] + 1))[0]
            problem = f"{label!r} is not a class of the model's head, which has {listing(self.vocabulary.entries)}."
            advice = "Use those or their ids, or train a new head with +experiment=finetune_classifier."
            raise CellError(f"{problem} {advice}", int(unseen[0]))
        return encoded

    def _spelt(self, entries: list[str]) -> list[str]:
        return entries if self.are_codes else list(map(without_zero_fraction, entries))


@dataclass(kw_only=True)
class Class(Labels, name="class"):
    """One label to predict for each example."""

    optional: bool = False

    follows: ClassVar[str | None] = "table"
    stratifies = True

    def parse(self, table: Table) -> Values:
        ids, entries = table.labels()
        return self.labelled(Values(ids, entries=entries))

    def labelled(self, column: Values) -> Values:
        column = without_gaps(column, self.missing or ())
        column.missing = column.array < 0
        return column

    def fit(self, column: Values, train: TrainingSplit) -> None:
        is_asked = self.lower is not None
        super().fit(column, train)
        assert self.vocabulary is not None
        spellings: dict[str, str] = {}
        for entry in () if is_asked else column.entries or ():
            other = spellings.setdefault(entry.lower(), entry)
            if other != entry and (entry in self.vocabulary.ids or other in self.vocabulary.ids):
                raise InputError(
                    f"{train.source}: the labels {other!r} and {entry!r} differ only in letter case. "
                    f"Set data.fields.{self.name}.lower=true to make them one class, or false to keep both."
                )
        self._mend_stray_labels(train)

    def ids_of(self, entries: list[str]) -> list[int]:
        ids = super().ids_of(entries)
        if UNSEEN not in ids or self.are_codes:
            return ids
        plain = super().ids_of(list(map(_plain, entries)))
        return [other if index == UNSEEN else index for index, other in zip(ids, plain, strict=True)]

    def _mend_stray_labels(self, train: TrainingSplit) -> None:
        """Count a rare `bad.` as `bad`, and name any other class that looks like a slip."""
        assert self.vocabulary is not None and self.counts is not None
        counts = dict(zip(self.vocabulary.entries, self.counts, strict=True))
        notes = []
        for label in self.vocabulary.entries:
            plain = _plain(label)
            if plain == label or plain not in counts:
                continue
            if counts[label] * _STRAY <= counts[plain] and not self.are_codes:
                notes.append(f"{label!r} is read as {plain!r}, in {counts[label]:,} training row(s).")
                counts[plain] += counts.pop(label)
            else:
                notes.append(f"{label!r} and {plain!r} are two classes. Is one a typing error?")
        lone = [label for label, count in counts.items() if count < _STRAY]
        if len(lone) == 1 < len(counts) and counts[lone[0]] == 1:
            notes.append(
                f"only one training row has the class {lone[0]!r}. If that is a slip or part of the header, "
                f"mend the row, or list the class in data.fields.{self.name}.missing."
            )
        train.notes.extend(f"{train.source}: in {self.name!r}, {note}" for note in notes[:5])
        self.counts = list(counts.values())
        self.set_shape(vocabulary=Vocabulary(list(counts), None, bool(self.lower)))


@dataclass(kw_only=True)
class Tags(Labels, name="tags"):
    """A label for each token of another field."""

    of: str = dataclasses.field()

    follows = "steps"
    is_sequence = True

    def parse(self, table: Table) -> Values:
        column = from_tokens(table.map(as_tokens), as_label)
        return without_gaps(column, ["_"] if self.missing is None else self.missing)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        super().fit(column, train)
        count = len(column.array)
        unlabelled = count - sum(self.counts or ())
        if 0 < unlabelled < count and "_" in (column.entries or ()) and self.missing is None:
            train.notes.append(
                f'{train.source}: {unlabelled:,} of {count:,} {self.name} are "_", which means unlabelled: they count '
                f'in no loss and no score. If "_" is a tag, such as "outside", set data.fields.{self.name}.missing=[].'
            )


@dataclass(kw_only=True)
class LabelSet(Ids, name="labels"):
    """Any number of labels in one cell, as a flag for each."""

    mark: str | None = learned("mark")  # between labels, in the training file
    are_flags: bool = learned("are_flags", False)  # each cell is a list with a 0 or a 1 for each label

    follows = "table"
    is_label = True

    def parse(self, table: Table) -> Values:
        ids, texts = _as_texts(table)
        return Values(ids, entries=texts)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        texts = column.entries or []
        self.lower = bool(self.lower)
        self.mark = _mark_between(texts)
        width = _width_of_flags(texts)
        self.are_flags = bool(width)
        counts: Counter[str] = Counter()
        for text, count in zip(texts, column.counts().tolist(), strict=True):
            counts.update({normalise(label, self.lower): count for label in _labels_in(text, self.mark)})
        entries = list(map(str, range(width))) if width else sorted(+counts, key=natural_order)
        self.set_shape([len(entries)], Vocabulary(entries, None, self.lower))

    def encode(self, column: Values) -> Values:
        assert self.vocabulary is not None and column.entries is not None
        table = np.zeros((len(column.entries), len(self.vocabulary)), np.uint8)
        unseen: dict[str, None] = {}
        for index in np.flatnonzero(column.counts()).tolist():
            labels = _labels_in(column.entries[index], self.mark if self.mark != _IN_LIST else None)
            if self.are_flags:
                if labels and (len(labels) != table.shape[1] or set(labels) - {"0", "1"}):
                    row = column.example_of(int((column.array == index).argmax()))
                    raise CellError(f"{self.name!r} needs a list of {table.shape[1]} flags, each 0 or 1.", row)
                labels = [str(at) for at, flag in enumerate(labels) if flag == "1"]
            ids = self.vocabulary.encode(labels)
            table[index, ids[ids >= 0]] = 1
            unseen |= {label: None for label in labels if label not in self.vocabulary}
        encoded = column.with_array(translate(table, column.array))
        if unseen:
            encoded.notes = [f"labels of {self.name!r} that training lacks are not scored: {listing(unseen)}."]
        return encoded

    def decode(self, array: Array) -> Column:
        assert self.vocabulary is not None
        if self.are_flags:
            return list((array >= 0.5).astype(int).tolist())
        sets = [self.vocabulary.decode(np.flatnonzero(row >= 0.5).tolist()) for row in array]
        return sets if self.mark == _IN_LIST else [(self.mark or MARKS[0]).join(labels) for labels in sets]


@dataclass(kw_only=True)
class Target(Field, name="target"):
    """A column to predict, which the training file shows to be a class, a set of labels or a number."""

    lower: bool | None = None
    missing: list[str | int] | None = None
    standardize: bool | None = None
    optional: bool = False
    prefer: Literal["class"] | None = None  # then only numbers with fractions are anything else

    follows = "table"
    is_label = surveys = True

    def prepare(self, sample: Table) -> Field:
        kinds: dict[str, type[Field]] = {kind.type_name: kind for kind in (Class, LabelSet, Number)}
        column = sample.names[0]
        given = given_for(column, sample.options.types)
        if given is not None and given not in kinds:
            raise InputError(f"a target can't be of type {given!r}.{suggest(given, kinds)}", "data.types")
        kind = kinds[given] if given else self._kind_of(sample)
        for option in ("lower", "missing", "standardize"):
            if option not in options_of(kind) and getattr(self, option) is not None:
                raise InputError(
                    f"{option} has no meaning for its {kind.type_name}.", f"data.fields.{self.name}.{option}"
                )
        if kind is not Class or not self.prefer:
            others = " or ".join(name for name in kinds if name != kind.type_name)
            setting = f"data.types.{column.replace(' ', '_')}="
            sample.note(f"The target {column!r} is of type {kind.type_name}. {setting} can make it {others}.")
        field = self.converted(kind)
        assert field is not None
        return field.prepare(sample)

    def converted(self, kind: type[Field]) -> Field | None:
        shared: dict[str, Any] = {"column": self.column, "of": self.of}
        field: Field
        if kind is Number:
            field = Number(**shared, missing=self.missing, standardize=self.standardize)
            field.standardizes_one = True
        elif kind is Class:
            field = Class(**shared, lower=self.lower, missing=self.missing)
            field.missing = _NO_CLASS if self.missing is None and not self.prefer else self.missing
        elif kind is LabelSet:
            field = LabelSet(**shared, lower=self.lower)
        else:
            return None
        return field.fitted(name=self.name, optional=self.optional)

    def _kind_of(self, sample: Table) -> type[Field]:
        declared = kind_of(sample.column())
        if declared in ("category", "duration"):
            return Class if declared == "category" else Number
        ids, texts = _as_texts(sample)
        gaps = set(map(as_label, self.missing or ()))
        counts: Counter[str] = Counter()
        for text, count in zip(texts, np.bincount(ids).tolist(), strict=True):
            if not is_gap(text) and text not in gaps and without_zero_fraction(text) not in gaps:
                counts[text] += count
        some = list(counts)[:: len(counts) // 2000 + 1]
        numerals = list(filter(is_numeral, some))
        if len(counts) > 2 and sum(map(counts.__getitem__, numerals)) >= 0.9 * sum(map(counts.__getitem__, some)):
            if self.prefer:  # `250.1` beside `250.10` shows codes
                are_codes = len(set(map(code_of, numerals))) < len(set(map(without_zero_fraction, numerals)))
                return Number if any(map(_FRACTION.fullmatch, numerals)) and not are_codes else Class
            is_few = len(some) == len(counts)
            return Class if is_few and _are_numbered_classes({text: counts[text] for text in numerals}) else Number
        mark = None if self.prefer else _mark_between(list(counts))
        sets = [_labels_in(text, mark) for text in some] if mark else []
        labels = [label for each in sets for label in each]
        if mark == _IN_LIST:
            is_vector = len(set(map(len, sets))) == 1 and all(map(is_numeral, labels))
            return Number if is_vector and any(map(_FRACTION.fullmatch, labels)) else LabelSet
        # The labels of a set recur in other sets. The parts of a name such as `Paris, France` need not.
        alone = {each[0] for each in sets if len(each) == 1}
        recur = len(set(labels)) < len(sets) or any(alone.intersection(each) for each in sets if len(each) > 1)
        return LabelSet if recur and any(len(each) > 1 for each in sets) else Class


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).rstrip(".,;")


def _published_ids(labels: list[str], vocabulary: Vocabulary) -> list[int]:
    """Match labels whatever their case. Data sets often hold the ids instead, so take those if no class is numbered."""
    aliases = {entry.lower(): index for index, entry in enumerate(vocabulary.entries)}
    if not any(entry[:1].isdigit() for entry in vocabulary.entries):
        aliases |= {str(index): index for index in range(len(vocabulary))}
    return [vocabulary.ids.get(label, aliases.get(label.lower(), UNSEEN)) for label in labels]


def _are_numbered_classes(counts: dict[str, int]) -> bool:
    """A few whole numbers are classes. More are if they run from 0 or 1 and none is rare, as a high count would be."""
    whole = {text.removesuffix(".0") for text in counts}
    rows = sum(counts.values())
    if len(whole) > min(MOST_NUMBERED_CLASSES, rows // 4) or not all(text.lstrip("-").isdigit() for text in whole):
        return False
    return len(whole) <= FEW_CLASSES or (bool(whole & {"0", "1"}) and 4 * min(counts.values()) * len(whole) > rows)


def _as_texts(table: Table) -> tuple[Array, list[str]]:
    """Return each row's id, and for each id one text that holds the cell's label or its list of labels."""
    ids, cells = table.distinct()
    texts: list[str] = []
    try:
        for cell in cells:
            cell = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
            text = "[]" if is_list(cell) else as_label(cell)
            if text[:1] + text[-1:] == "[]":
                text = "".join(_IN_LIST + as_label(label) for label in as_tokens(cell)) or _IN_LIST
            texts.append(text)
    except InputError as error:
        raise table.error(int((ids == len(texts)).argmax()), error.message) from None
    return ids, texts


def _mark_between(texts: Sequence[str]) -> str | None:
    return next((mark for mark in _IN_LIST + MARKS if any(mark in text for text in texts)), None)


def _labels_in(text: str, mark: str | None) -> list[str]:
    parts = text.split(_IN_LIST if _IN_LIST in text else mark or _mark_between([text]) or _IN_LIST)
    return [without_zero_fraction(label) for part in parts if (label := as_label(part))]


def _width_of_flags(texts: Sequence[str]) -> int:
    """Return the length of the cells if all are such as `[0, 1, 0]`, which no set of names would be, and else 0."""
    rows = [_labels_in(text, None) for text in texts if text]
    widths = set(map(len, rows))
    are_flags = len(widths) == 1 and len(rows) > 1 and all(set(row) <= {"0", "1"} for row in rows)
    return min(widths) if are_flags and min(widths) > 1 else 0

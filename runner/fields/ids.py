"""What the types of words and of labels share: ids into a vocabulary."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import UNLABELLED, UNSEEN, Shape
from runner.base.spill import Spool
from runner.base.text import LongText, lines
from runner.fields.base import FIELD_TYPES, Collector, Field, Fitting, Specs
from runner.fields.examples import Examples
from runner.fields.intake import Intake
from runner.fields.raw import PIECE, Raw, count_ids, id_type, rows_with, translate
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats.cells import as_label, as_text, without_zero_fraction
from runner.formats.columns import listing, natural_order

_FRACTION = re.compile(r"-?[0-9]+\.[0-9]*[1-9][0-9]*")


class IdCollector(Collector):
    """Tokens as ids in the order that they first appear."""

    def __init__(self, name: str, intake: Intake, kind: type[Ids]) -> None:
        super().__init__(name, intake)
        self.kind, self.ids = kind, Spool("i")
        self.index: defaultdict[Any, int] = defaultdict()
        self.index.default_factory = self.index.__len__
        if self.spec.missing is None:
            self.missing.update(kind.unlabelled)

    def parse(self, cells: Sequence[Any]) -> Any:
        return self.kind.tokens_in(cells[0], self)

    def add(self, value: Any) -> None:
        recent, tokens, count = self.ids.recent, iter(value), 0
        while True:
            before = len(recent)
            try:
                recent.extend(map(self.index.__getitem__, islice(tokens, PIECE)))
            except TypeError:
                raise InputError("its list holds a list or a mapping. Give a flat list of tokens.") from None
            count += len(recent) - before
            if len(recent) - before < PIECE:
                break
            self.ids.put_away()
        self.lengths.append(count)

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        has_gaps = "missing" in self.kind.options
        entries = list(map(as_label if has_gaps else as_text, self.index))
        table = np.arange(len(entries), dtype=id_type(len(entries)))
        if has_gaps:
            table[[self.is_missing(entry) for entry in entries]] = -1
        raw.values[self.name], raw.entries[self.name] = translate(table, np.asarray(self.ids)), entries


@dataclass(frozen=True)
class Ids(Field):
    unlabelled: ClassVar[tuple[str, ...]] = ()  # what means "no value" unless `missing` is given

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        raise NotImplementedError

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector | None:
        return IdCollector(name, intake, cls)

    @classmethod
    def owner(cls, name: str, specs: Specs) -> str:
        """The field whose options make this field's vocabulary."""
        return specs[name].vocabulary or name

    def spelt(self, entry: str) -> str:
        """A file's entry, as the vocabulary would have it."""
        return entry

    def fixed_options(self, name: str, specs: Specs) -> dict[str, tuple[object, object]]:
        owner, lower = self.owner(name, specs), self.vocabulary is not None and self.vocabulary.lower
        return {
            f"{owner}.lower": (lower, bool(specs[owner].lower)),
            f"{owner}.min_count": (self.min_count, specs[owner].min_count),
        }

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        table = self._table(raw.entries[name])
        examples.values[name] = translate(table, raw.values[name])
        if UNSEEN in table:
            self._report_unseen(name, raw.entries[name], raw.values[name], examples, notes)

    def _table(self, entries: list[str]) -> Array:
        """From a file's ids to the vocabulary's. Id -1 reads the last entry."""
        assert self.vocabulary is not None
        missing = UNLABELLED if self.vocabulary.unknown is None else self.vocabulary.unknown
        table = np.append(self.vocabulary.encode(map(self.spelt, entries)), missing)
        return table.astype(id_type(len(self.vocabulary)))

    def _report_unseen(self, name: str, entries: list[str], ids: Array, examples: Examples, notes: list[str]) -> None:
        if len(rows := rows_with(examples.values[name], UNSEEN)):
            examples.unseen[name] = unseen = [self.spelt(entries[index]) for index in ids[rows].tolist()]
            notes.append(
                f"{examples.source}: {len(rows):,} held-out value(s) of {name!r} never occur in training, "
                f"and count as errors: {listing(dict.fromkeys(unseen))}."
            )

    def _counted(self, names: Iterable[str], train: Raw, lower: bool) -> Counter[str]:
        counts: Counter[str] = Counter()
        for name in names:
            entries = train.entries[name]
            for entry, count in zip(entries, count_ids(train.values[name], len(entries)).tolist(), strict=True):
                counts[normalise(self.spelt(entry), lower)] += count
        return counts


@dataclass(frozen=True)
class Words(Ids):
    """An input. The last entry of its vocabulary stands for all that is rare or new."""

    options: ClassVar[tuple[str, ...]] = ("lower", "vocabulary", "min_count", "word_dropout")

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        owner, level = cls.owner(name, fitting.specs), fitting.level(name)
        spec = fitting.specs[owner]
        counts = cls(Shape(level))._counted(_sharers(owner, fitting.specs), fitting.train, bool(spec.lower))
        entries = sorted(entry for entry, count in counts.items() if count >= spec.min_count and entry != UNKNOWN)
        vocabulary = Vocabulary([*entries, UNKNOWN], len(entries), bool(spec.lower))
        return cls(Shape(level, (), len(vocabulary)), vocabulary, min_count=spec.min_count)

    def for_training(self, name: str, train: Examples, specs: Specs) -> None:
        """A word seen n times is dropped with chance a / (a + n), where a makes that `word_dropout` for n = 1."""
        vocabulary, rate = self.vocabulary, specs[name].word_dropout
        if rate and vocabulary is not None and vocabulary.unknown is not None:
            users = [user for user in _sharers(name, specs) if user in train.values]
            counts = sum(count_ids(train.values[user], len(vocabulary)) for user in users)
            chances = np.asarray(rate / (1 - rate) / (rate / (1 - rate) + counts), np.float32)
            train.word_dropout |= dict.fromkeys(users, (vocabulary.unknown, chances))

    def show(self, name: str, raw: Raw, rows: slice) -> str | None:
        return self.join(raw.words(name, rows.start, rows.stop))


@dataclass(frozen=True)
class Labels(Ids):
    """A target. Its vocabulary has no unknown entry."""

    are_codes: bool = False  # `250` and `250.0` are two labels

    options: ClassVar[tuple[str, ...]] = ("lower", "missing")
    is_label = True

    def spelt(self, entry: str) -> str:
        return entry if self.are_codes else without_zero_fraction(entry)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        train, lower = fitting.train, bool(fitting.specs[name].lower)
        spellings = set(train.entries[name])
        would_merge = len(set(map(without_zero_fraction, spellings))) < len(spellings)
        code = next(filter(_FRACTION.fullmatch, train.entries[name]), None) if would_merge else None
        field = cls(Shape(fitting.level(name)), are_codes=code is not None)
        if code is not None:
            fitting.notes.append(
                f"{train.source}: {name!r} has labels such as {code!r}, so they are read as codes: "
                "those that differ in a trailing zero are different classes."
            )
        counts = +field._counted([name], train, lower)
        entries = sorted(counts, key=natural_order)
        shape = Shape(field.shape.level, (), len(entries))
        vocabulary = Vocabulary(entries, None, lower)
        return (
            replace(field, shape=shape, vocabulary=vocabulary, counts=[counts[each] for each in entries])
            if entries
            else None
        )


def lookalikes(labels: list[str], place: str) -> list[str]:
    plain = {label: unicodedata.normalize("NFKC", label).rstrip(".,;") for label in labels}
    pairs = [(label, other) for label, other in plain.items() if other != label and other in plain]
    return [f"{place}, {label!r} and {other!r} are two classes. Is one a typing error?" for label, other in pairs[:5]]


def _sharers(owner: str, specs: Specs) -> list[str]:
    """The fields of words that use a vocabulary."""
    words = (name for name, spec in specs.items() if issubclass(FIELD_TYPES[spec.type], Words))
    return [name for name in words if (specs[name].vocabulary or name) == owner]


def book_lines(cell: Any) -> Iterable[str] | None:
    """The lines of a very long text, which as one list of words would take ten times its size."""
    is_book = isinstance(cell, str) and len(cell) > PIECE and not cell.startswith("[") and not cell.isspace()
    return lines(cell) if is_book or isinstance(cell, LongText) else None

"""Inputs that are ids into a vocabulary: words, tokens, characters and categories, and a language model's target."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.plan.structure import EXAMPLE, UNLABELLED, UNSEEN, Level
from runner.fields.base import Field, Fields, TrainingSplit, fixed, learned
from runner.fields.examples import Examples
from runner.fields.table import Table
from runner.fields.tokens import tokenise, tokenise_like
from runner.fields.types.ngrams import Ngrams, NgramWeights
from runner.fields.values import Values, from_tokens, id_type, rows_with, spelt_out, to_offsets, translate
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats import cells, trees
from runner.formats.columns import listing

_PUNCTUATED = re.compile(r".*[^\W\d]{3}[,.!?;]")
_PUNCTUATION = re.compile(r"[,.!?;]+")
_FEW_CHARACTERS = 2000  # which a dictionary numbers sooner than a table of all code points does


@dataclass(kw_only=True)
class Ids(Field):
    """A field whose parsed entries are looked up in a vocabulary."""

    lower: bool | None = fixed("lower")

    def ids_of(self, entries: list[str]) -> list[int]:
        """Return the vocabulary's id for each of a file's entries."""
        assert self.vocabulary is not None
        return self.vocabulary.lookup(entries)

    def encode(self, column: Values) -> Values:
        assert self.vocabulary is not None
        unknown = self.vocabulary.unknown
        ids = [*self.ids_of(column.entries or []), UNLABELLED if unknown is None else unknown]  # -1 reads the last
        encoded = column.with_array(translate(np.array(ids, id_type(len(self.vocabulary))), column.array))
        encoded.parts["parsed"] = column
        return report_unseen(self.name, encoded, column) if UNSEEN in ids else encoded


@dataclass(kw_only=True)
class Words(Ids):
    """An input. The last entry of its vocabulary stands for all that is rare or new."""

    min_count: int = fixed("min_count", 1)
    word_dropout: float = 0.0
    # Another field, whose vocabulary and its options this one shares.
    shares: str | None = dataclasses.field(default=None, metadata={"key": "vocabulary"})

    def check(self, fields: Fields) -> None:
        if self.min_count < 1:
            raise InputError(f"min_count must be at least 1, not {self.min_count}.", "min_count")
        if not 0 <= self.word_dropout < 1:
            raise InputError(f"word_dropout must be at least 0 and below 1, not {self.word_dropout}.", "word_dropout")
        if self.shares is None:
            return
        if self.lower is not None or self.min_count != 1 or self.word_dropout:
            message = f"set lower, min_count and word_dropout on {self.shares!r}, whose vocabulary this field uses."
            raise InputError(message, "vocabulary")
        owners = [name for name, each in fields.items() if isinstance(each, Words) and not each.shares]
        if self.shares not in owners:
            message = f"{self.shares!r} is not a field with a vocabulary of its own words."
            raise InputError(message + suggest(self.shares, owners), "vocabulary")

    def fit(self, column: Values, train: TrainingSplit) -> None:
        owner = train.fields[self.shares or self.name]
        assert isinstance(owner, Words)
        self.lower = bool(owner.lower)
        self.min_count = owner.min_count
        counts = count_entries([train.columns[name] for name in _sharers(owner.name, train.fields)], self.lower)
        entries = sorted(entry for entry, count in counts.items() if count >= self.min_count and entry != UNKNOWN)
        self.set_shape(vocabulary=Vocabulary([*entries, UNKNOWN], len(entries), self.lower))

    def prepare_training(self, train: Examples, fields: Fields) -> None:
        """Drop a word seen n times with the chance a / (a + n), where a makes that `word_dropout` for n = 1."""
        if self.word_dropout and self.vocabulary is not None and self.vocabulary.unknown is not None:
            users = [name for name in _sharers(self.name, fields) if name in train.values]
            counts = sum(Values(train.values[name]).counts(len(self.vocabulary)) for name in users)
            odds = self.word_dropout / (1 - self.word_dropout)
            probabilities = np.asarray(odds / (odds + counts), np.float32)
            train.word_dropout |= dict.fromkeys(users, (self.vocabulary.unknown, probabilities))

    def show(self, column: Values, rows: slice) -> str | None:
        return self.join(column.texts(rows))


@dataclass(kw_only=True)
class Text(Words, name="text"):
    """Raw text, split into words."""

    ngrams: int | None = None  # also give the fields NAME_ngrams, of so many n-grams at most, and NAME_weights

    offers = ("steps", "tokens", "words")
    is_sequence = takes_only_text = True

    def check(self, fields: Fields) -> None:
        super().check(fields)
        if self.ngrams is not None and self.ngrams < 1:
            raise InputError(f"ngrams must be at least 1, not {self.ngrams}. Use null for none.", "ngrams")

    def implied(self) -> dict[str, Field]:
        if self.ngrams is None:
            return {}
        name = f"{self.name}_ngrams"
        return {name: Ngrams(of=self.name, size=self.ngrams), f"{self.name}_weights": NgramWeights(of=name)}

    def parse(self, table: Table) -> Values:
        return from_tokens(table.map(lambda cell: cell if is_list(cell) else tokenise(cells.as_text(cell))))

    def split(self, text: str) -> list[str]:
        return tokenise(text)


@dataclass(kw_only=True)
class Tokens(Words, name="tokens"):
    """Ready-made tokens, which with heads form a dependency tree."""

    heads: str | int | None = None
    # How typed text is split.
    unit: Literal["words", "spaces"] | None = dataclasses.field(default=None, metadata={"key": "split"})
    splits_at_spaces: bool = learned("splits_at_spaces", False)  # whether training keeps punctuation on its words

    follows: ClassVar[str | None] = "steps"
    offers = ("steps", "tokens", "words")
    is_sequence = True

    def check(self, fields: Fields) -> None:
        super().check(fields)
        if self.heads is not None and self.of is not None:
            raise InputError(f"put `heads:` on the field {self.of!r}, which this one follows.", "heads")

    def reads(self) -> list[str]:
        return [*super().reads(), *self.optional_columns()]

    def optional_columns(self) -> Collection[str]:
        return [] if self.heads is None else [str(self.heads)]

    def level(self, fields: Fields) -> Level:
        return super().level(fields) if self.heads is None else Level(self.name, EXAMPLE, True)

    def parse(self, table: Table) -> Values:
        if table.raw_text:
            at_spaces = self.unit == "spaces" or (self.unit is None and self.splits_at_spaces)
            known = self.vocabulary or ()
            return from_tokens(
                [cells.split(text) if at_spaces else tokenise_like(text, known) for text in table.cells()]
            )
        column = from_tokens(table.map(cells.as_tokens))
        if self.heads is not None:
            parents = table.map(_dependencies, *table.names)
            unparsed = [row for row, own in enumerate(parents) if own is None]
            if not unparsed:
                column.parents = np.array([parent for own in parents for parent in own or ()], np.int32)
            elif len(unparsed) < len(parents):
                table.remark(np.array(unparsed), "a sentence has no heads, so the file gives no dependency trees.")
        return column

    def fit(self, column: Values, train: TrainingSplit) -> None:
        super().fit(column, train)
        counts = column.counts()
        attached, apart = (
            counts[np.array([bool(form.fullmatch(entry[-20:])) for entry in column.entries or ()], bool)].sum()
            for form in (_PUNCTUATED, _PUNCTUATION)
        )
        self.splits_at_spaces = bool(attached > apart)
        if self.splits_at_spaces and self.unit is None:
            train.notes.append(f"{self.name!r} keeps punctuation on its words, so typed text is split at spaces alone.")

    def example(self) -> list[Any]:
        return ["example", "0"][: len(self.reads())]

    def split(self, text: str) -> list[str]:
        return cells.split(text)


@dataclass(kw_only=True)
class Characters(Words, name="characters"):
    """The characters of a column, or of each word of another field."""

    unit: Literal["characters", "jamo"] | None = dataclasses.field(
        default=None, metadata={"key": "split", "stored": "split"}
    )

    follows = "words"
    offers = ("steps", "tokens")
    made_from_of = is_sequence = takes_only_text = True

    def level(self, fields: Fields) -> Level:
        return Level(self.name, fields[self.of].shape.level if self.of else EXAMPLE)

    def parse(self, table: Table) -> Values:
        if self.of is None:
            return code_points(table.map(lambda cell: self._letters(cells.as_text(cell))))
        words = table.parsed[self.of]
        spellings = code_points([self._letters(word) or " " for word in words.entries or ()])
        ids, lengths = spelt_out(spellings, words.array)
        return Values(ids, (*words.offsets, to_offsets(lengths)), spellings.entries)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        super().fit(column, train)
        self.unit = self.unit or "characters"

    def split(self, text: str) -> list[str]:
        return list(self._letters(text))

    def join(self, tokens: Iterable[str]) -> str:
        return "".join(tokens)

    def continued(self, prompt: str, tokens: Sequence[str]) -> str:
        return prompt + self.join(tokens)

    def _letters(self, text: str) -> str:
        text = unicodedata.normalize("NFC", text)
        if self.unit != "jamo":
            return text
        # Hangul has 11,172 syllables, too many to learn one by one, and they are made of a few dozen letters.
        return re.sub("[\uac00-\ud7a3]+", lambda match: unicodedata.normalize("NFD", match[0]), text)


@dataclass(kw_only=True)
class Category(Words, name="category"):
    """A label as an input."""

    missing: list[str | int] | None = None

    follows = "table"

    def parse(self, table: Table) -> Values:
        ids, entries = table.labels(whole=True)
        column = without_gaps(Values(ids, entries=entries), self.missing or ())
        if table.predicting and self.vocabulary is not None:
            is_new = np.array([*(each == self.vocabulary.unknown for each in self.ids_of(entries)), False])
            report_new_classes(table, table.names[0], column, is_new)
        return column

    def ids_of(self, entries: list[str]) -> list[int]:
        assert self.vocabulary is not None
        return self.vocabulary.lookup_codes(entries)


@dataclass(kw_only=True)
class NextToken(Field, name="next"):
    """The next token of another field, as a language model's target."""

    of: str = dataclasses.field()
    min_count: int = learned("min_count", 1)

    follows = "tokens"
    made_from_of = is_sequence = is_label = True

    def fit(self, column: Values, train: TrainingSplit) -> None:
        owner = train.fields[self.of]
        self.shape = owner.shape
        self.vocabulary = owner.vocabulary
        self.next_of = self.of
        self.min_count = owner.min_count if isinstance(owner, Words) else 1

    def encode(self, column: Values) -> Values:
        assert self.vocabulary is not None
        parsed = column.parts.get("parsed")
        table = np.arange(len(self.vocabulary))
        if parsed is not None:
            table = self.vocabulary.encode(parsed.entries or ())
            if self.min_count == 1:  # then training never has the unknown entry as a target
                is_real = np.array([entry != UNKNOWN for entry in parsed.entries or ()], bool)
                table[(table == self.vocabulary.unknown) & is_real] = UNSEEN
        targets = translate(table.astype(column.array.dtype), (column if parsed is None else parsed).array)
        targets[:-1] = targets[1:]
        targets[column.offsets[-1][1:] - 1] = UNLABELLED
        encoded = column.with_array(targets)
        if parsed is None or UNSEEN not in table:
            return encoded
        return report_unseen(self.name, encoded, Values(parsed.array[1:], entries=parsed.entries))


def is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | np.ndarray)


def code_points(texts: Sequence[str]) -> Values:
    """Return each text's characters as ids."""
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    offsets = to_offsets(lengths)
    if offsets[-1] <= _FEW_CHARACTERS:
        return from_tokens(texts, str)
    points = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
    is_used = np.zeros(points.max() + 1, bool)
    is_used[points] = True
    used = np.flatnonzero(is_used)
    table = np.zeros(len(is_used), id_type(len(used)))
    table[used] = np.arange(len(used))
    return Values(translate(table, points), (offsets,), list(map(chr, used.tolist())), missing=lengths == 0)


def count_entries(columns: Iterable[Values], lower: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for column in columns:
        for entry, count in zip(column.entries or (), column.counts().tolist(), strict=True):
            counts[normalise(entry, lower)] += count
    return counts


def without_gaps(column: Values, missing: Iterable[Any]) -> Values:
    """Give the id -1 to the empty label, and to those that mean no value."""
    gaps = {"", *map(cells.as_label, missing)}
    entries = column.entries or []
    ids = [
        -1 if entry in gaps or cells.without_zero_fraction(entry) in gaps else at for at, entry in enumerate(entries)
    ]
    if -1 in ids:
        column.array = np.array([*ids, -1], id_type(len(ids)))[column.array]
    return column


def report_unseen(name: str, encoded: Values, parsed: Values) -> Values:
    """Add the labels that training lacks to an encoded target."""
    rows = rows_with(encoded.array, UNSEEN)
    if len(rows):
        unseen = Values(parsed.array[rows], entries=parsed.entries).texts()
        encoded.extras = {"unseen": unseen}
        encoded.notes = [
            f"{len(rows):,} held-out value(s) of {name!r} never occur in training, "
            f"and count as errors: {listing(dict.fromkeys(unseen))}."
        ]
    return encoded


def report_new_classes(table: Table, name: str, column: Values, is_new: Array) -> None:
    """Remark on the rows whose class the model has no entry for. `is_new` has a flag for each of the column's ids."""
    rows = np.flatnonzero(is_new[column.array])
    if len(rows):
        shown = listing(list(dict.fromkeys(Values(column.array[rows[:50]], entries=column.entries).texts()))[:4])
        remark = f"{name!r} holds a class that training had rarely or never, such as {shown}."
        table.remark(rows, table.context.decided.setdefault(("new class", name), remark))


def _sharers(owner: str, fields: Fields) -> list[str]:
    """Return the fields of words that use a vocabulary."""
    return [name for name, each in fields.items() if isinstance(each, Words) and (each.shares or name) == owner]


def _dependencies(tokens: Any, cell: Any) -> list[int] | None:
    words, heads = cells.as_tokens(tokens), list(cells.as_tokens(cell))
    if not len(words):
        return []
    if heads.count("_") == len(heads):
        return None
    if len(heads) != len(words):
        raise InputError(f"it has {len(words)} tokens and {len(heads)} heads. Give one head for each token.")
    return trees.from_heads(heads)

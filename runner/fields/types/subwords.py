"""A text as the ids of a tokenizer. A file is parsed as characters or words, which are cut up after fitting."""

from __future__ import annotations

import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape, ranges
from runner.fields.base import Field, Fields, Part, TrainingSplit, fixed, learned
from runner.fields.table import Table
from runner.fields.tokenizer import Tokenizer, train_tokenizer
from runner.fields.types.words import code_points, is_list
from runner.fields.values import Values, id_type, to_offsets
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats.cells import as_text


@dataclass(kw_only=True)
class Subwords(Field, name="subwords"):
    """The subwords of a column, or with `of`, of each sentence of another field's words."""

    of: str | None = fixed("words")
    size: int | None = None  # the most subwords to train
    lower: bool | None = None
    definition: str = learned("definition", "")  # of the tokenizer
    most_tokens: int | None = learned("most_tokens")

    follows = "words"
    offers = ("tokens",)
    replaces = "tokens"
    made_from_of = is_sequence = takes_only_text = True

    @classmethod
    def of_tokenizer(cls, name: str, tokenizer: Tokenizer, words: str | None = None) -> Self:
        field = cls(of=words).fitted(name=name, shape=Shape(Level(name, EXAMPLE)))
        field._adopt(tokenizer, Vocabulary(tokenizer.entries()))
        return field

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.definition, self.shape.classes or 0, self.most_tokens)

    def check(self, fields: Fields) -> None:
        check_size(self.size)

    def level(self, fields: Fields) -> Level:
        return Level(self.name, EXAMPLE)

    def parse(self, table: Table) -> Values:
        if self.of:
            words = table.parsed[self.of]
            return Values(words.array, words.offsets, words.entries)
        texts = table.map(_as_one_text)
        column = code_points(texts)
        column.missing = np.array([not text.strip() for text in texts], bool)
        return column

    def fit(self, column: Values, train: TrainingSplit) -> None:
        """Train a tokenizer, as no pretrained node has brought one."""
        runs = pairwise(column.offsets[0].tolist())
        texts = (" ".join(column.texts(slice(*run))) for run in runs) if self.of else _texts(column)
        tokenizer = train_tokenizer(texts, self.size, bool(self.lower))
        entries = tokenizer.entries()
        self._adopt(tokenizer, Vocabulary(entries, entries.index(UNKNOWN)))

    def encode(self, column: Values) -> Values:
        encoded, cut = self._from_words(column) if self.of else self._from_characters(column)
        if cut.any():
            texts = f"{cut.sum():,} of {len(cut):,} texts of {self.of or self.name!r}"
            encoded.notes = [
                (f"{texts} have more than {self.most_tokens:,} tokens, and are cut there.", int(cut.argmax()))
            ]
        return encoded

    def split(self, text: str) -> list[str]:
        """Split it as the start of a text, so with no closing token."""
        assert self.vocabulary is not None
        own = next(self.tokenizer.ids(iter([unicodedata.normalize("NFC", text)])))
        return self.vocabulary.decode([*self.tokenizer.ends[0], *own])

    def join(self, tokens: Iterable[str]) -> str:
        assert self.vocabulary is not None
        return self.tokenizer.decode([self.vocabulary.ids[token] for token in tokens])

    def continued(self, prompt: str, tokens: Sequence[str]) -> str:
        start = self.split(prompt)  # whether a token begins with a space can depend on what it follows
        return prompt + self.join([*start, *tokens])[len(self.join(start)) :]

    def show(self, column: Values, rows: slice) -> str | None:
        return None if self.of else self.tokenizer.decode(column.array[rows].tolist(), with_ends=False)

    def _adopt(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self.definition = tokenizer.definition
        self.most_tokens = tokenizer.most_tokens
        self.set_shape(vocabulary=vocabulary)

    def _from_words(self, column: Values) -> tuple[Values, Array]:
        """Also return which sentences are cut short."""
        words = [normalise(word, lower=False) for word in column.entries or ()]
        spellings = spellings_of(self.tokenizer.of_words(words))
        starts, sentences = spellings.offsets[0], column.offsets[0]
        counts = np.diff(starts)[column.array]
        before = to_offsets(counts)
        places = before[:-1] - np.repeat(before[sentences[:-1]], np.diff(sentences))
        room = self.tokenizer.room()
        kept = counts if room is None else np.clip(room - places, 0, counts)
        whole, lengths = (np.diff(to_offsets(each)[sentences]) for each in (counts, kept))
        encoded = self._with_ends(spellings.array[ranges(starts[column.array], kept)], lengths)
        pieces = ranges(places + len(self.tokenizer.ends[0]), kept).astype(np.int32)
        encoded.parts[WordPieces.part] = Values(pieces, (sentences, to_offsets(kept)))
        return encoded, whole > lengths

    def _from_characters(self, column: Values) -> tuple[Values, Array]:
        room = self.tokenizer.room()
        ids = array("i")
        lengths = np.zeros(len(column), np.int64)
        cut = np.zeros(len(column), bool)
        for index, own in enumerate(self.tokenizer.ids(_texts(column), room and room + 1)):
            before = len(ids)
            ids.extend(own)
            if room is not None and len(ids) - before > room:
                cut[index] = True
                ids.pop()
            lengths[index] = len(ids) - before
        return self._with_ends(np.asarray(ids), lengths), cut

    def _with_ends(self, ids: Array, lengths: Array) -> Values:
        first, last = self.tokenizer.ends
        offsets = to_offsets(lengths + len(first) + len(last))
        inner = np.ones(offsets[-1], bool)
        whole = np.empty(offsets[-1], id_type(self.tokenizer.size))
        for place, token in [*enumerate(first), *enumerate(last, -len(last))]:
            rows = (offsets[:-1] if place >= 0 else offsets[1:]) + place
            whole[rows] = token
            inner[rows] = False
        whole[inner] = ids
        return Values(whole, (offsets,))


@dataclass(kw_only=True)
class WordPieces(Part, name="pieces"):
    """The subwords of each word, as their places among those of the whole sentence, which the field `of` holds."""

    of: str | None = fixed("tokens")

    part = "pieces"

    def check(self, fields: Fields) -> None:
        raise InputError("a pretrained node adds the field of pieces that it needs. Remove it.", "type")


def check_size(size: int | None) -> None:
    if size is not None and not 2 <= size <= 1_000_000:
        raise InputError(f"size must be from 2 to 1,000,000, not {size}.", "size")


def spellings_of(ids: list[list[int]]) -> Values:
    """Return lists of ids as the examples of a column."""
    offsets = to_offsets(np.array(list(map(len, ids)), np.int64))
    return Values(np.array([each for own in ids for each in own], np.int32), (offsets,))


def _as_one_text(cell: Any) -> str:
    return unicodedata.normalize("NFC", " ".join(map(as_text, cell)) if is_list(cell) else as_text(cell))


def _texts(column: Values) -> Iterator[str]:
    points = np.array(list(map(ord, column.entries or ())), "<u4")
    for start, stop in pairwise(column.offsets[0].tolist()):
        yield points[column.array[start:stop]].tobytes().decode("utf-32-le", "replace")

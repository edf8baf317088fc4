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
from runner.fields.tokenizer import Encoding, Tokenizer, train_tokenizer
from runner.fields.types.words import Tokens, code_points, is_list
from runner.fields.values import Values, from_tokens, id_type, to_offsets
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats.cells import as_text

SECOND = "second"  # the part of a parsed column that holds each pair's second text
ATTACHED = "attached"  # the part of parsed words that is 1 where no space comes before a word


@dataclass(kw_only=True)
class Subwords(Field, name="subwords"):
    """The subwords of a column or a pair of columns, or with `of`, of each sentence of another field's words."""

    of: str | None = fixed("words")
    size: int | None = None  # the most subwords to train
    lower: bool | None = None
    definition: str = learned("definition", "")  # of the tokenizer
    most_tokens: int | None = learned("most_tokens")
    settings: dict[str, Any] = learned("settings", {})  # the tokenizer's others
    is_pair: bool = learned("is_pair", False)

    follows = "words"
    offers = ("tokens",)
    replaces = "tokens"
    made_from_of = is_sequence = takes_only_text = many_columns = True

    def with_tokenizer(self, tokenizer: Tokenizer, level: Level | None = None) -> Self:
        """Return a fitted copy, for a pretrained model."""
        field = self.fitted(shape=Shape(level or Level(self.name, EXAMPLE)))
        field._adopt(tokenizer, Vocabulary(tokenizer.entries()))
        return field

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.definition, self.shape.classes or 0, self.most_tokens, **self.settings)

    def check(self, fields: Fields) -> None:
        check_size(self.size)

    def level(self, fields: Fields) -> Level:
        return Level(self.name, EXAMPLE)

    def parse(self, table: Table) -> Values:
        if self.of:
            words = table.parsed[self.of]
            return Values(words.array, words.offsets, words.entries, parts=dict(words.parts))
        if self.is_pair and table.raw_text:
            columns = list(map(list, zip(*table.map(_at_tab), strict=True)))
        elif len(table.names) == 1 + self.is_pair:
            columns = [table.map(one_text, name) for name in table.names]
        else:
            reads = "a pair of texts" if self.is_pair else "one text. Only a new pretrained node takes a pair"
            problem = f"the field {self.name!r} is given {len(table.names)} column(s), and reads {reads}."
            raise InputError(problem, f"data.fields.{self.name}.column")
        column = code_points(columns[0])
        if self.is_pair:
            column.parts[SECOND] = code_points(columns[1])
        column.missing = np.array([not all(map(str.strip, row)) for row in zip(*columns, strict=True)], bool)
        return column

    def fit(self, column: Values, train: TrainingSplit) -> None:
        """Train a tokenizer, as no pretrained node has brought one."""
        runs = pairwise(column.offsets[0].tolist())
        texts = (" ".join(column.texts(slice(*run))) for run in runs) if self.of else texts_of(column)
        tokenizer = train_tokenizer(texts, self.size, bool(self.lower))
        entries = tokenizer.entries()
        self._adopt(tokenizer, Vocabulary(entries, entries.index(UNKNOWN)))

    def encode(self, column: Values) -> Values:
        if self.of:
            return self._from_words(column)
        if self.is_pair:
            return self.joined(self.tokenizer.encode_pairs(texts_of(column), texts_of(column.parts[SECOND])))
        return self.joined(self.tokenizer.encode(texts_of(column)))

    def joined(self, encodings: Iterable[Encoding]) -> Values:
        """Return encoded texts as a column."""
        ids, segments, lengths, cut = array("i"), array("b"), array("q"), array("b")
        for encoding in encodings:
            ids += encoding.ids
            segments.extend(encoding.segments or ())
            lengths.append(len(encoding.ids))
            cut.append(encoding.is_cut)
        encoded = Values(np.asarray(ids, id_type(self.tokenizer.size)), (to_offsets(np.asarray(lengths)),))
        if self.is_pair:
            encoded.parts[Segments.part] = encoded.with_array(np.asarray(segments))
        encoded.notes = self.notes_on_cuts(np.asarray(cut), self.most_tokens)
        return encoded

    def notes_on_cuts(self, cut: Array, limit: int | None) -> list[str | tuple[str, int]]:
        if not cut.any():
            return []
        texts = f"{np.count_nonzero(cut):,} of {len(cut):,} texts of {self.of or self.name!r}"
        return [(f"{texts} have more than {limit:,} tokens, and are cut there.", int(cut.argmax()))]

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
        return None if self.of else self.tokenizer.decode(column.array[rows].tolist(), with_ends=self.is_pair)

    def _adopt(self, tokenizer: Tokenizer, vocabulary: Vocabulary) -> None:
        self.definition = tokenizer.definition
        self.most_tokens = tokenizer.most_tokens
        self.settings = tokenizer.settings()
        self.set_shape(vocabulary=vocabulary)

    def _from_words(self, column: Values) -> Values:
        """Encode each sentence, and add the places of each word's pieces as a part."""
        words = [normalise(word, lower=False) for word in column.entries or ()]
        spelt = self.tokenizer.of_words(words)
        chosen = column.array.astype(np.int64)
        if ATTACHED in column.parts:
            spelt += map(list, self.tokenizer.ids(iter(words)))
            chosen += len(words) * column.parts[ATTACHED].array.astype(np.int64)
        spellings = spellings_of(spelt)
        counts = np.diff(spellings.offsets[0])[chosen]
        ids = spellings.array[ranges(spellings.offsets[0][chosen], counts)].astype(id_type(self.tokenizer.size))
        sentences = column.offsets[0]
        before = to_offsets(counts)
        own = [ids[start:stop] for start, stop in pairwise(before[sentences].tolist())]
        if self.shape.level.parent == EXAMPLE:
            # With no level for windows, as in a checkpoint of version 0.1, words past a limit have no pieces.
            first, last = (array("i", each) for each in self.tokenizer.ends)
            room = self.tokenizer.room() or len(ids)
            encoded = self.joined(Encoding(first + array("i", each[:room]) + last, len(each) > room) for each in own)
            starts = before[:-1] - np.repeat(before[sentences[:-1]], np.diff(sentences))
            counts = np.clip(room - starts, 0, counts)
            places = ranges(starts + len(first), counts)
        else:
            encoded, places = self._in_windows(own)
        encoded.parts[WordPieces.part] = Values(places.astype(np.int32), (sentences, to_offsets(counts)))
        return encoded

    def _in_windows(self, sentences: list[Array]) -> tuple[Values, Array]:
        divided = list(map(self.tokenizer.windows, sentences))
        none = np.zeros(0, id_type(self.tokenizer.size))
        shapes = np.array([windows.shape for windows, _ in divided], np.int64).reshape(-1, 2)
        offsets = to_offsets(shapes[:, 0]), to_offsets(shapes[:, 1].repeat(shapes[:, 0]))
        ids = np.concatenate([none, *(windows.ravel() for windows, _ in divided)])
        return Values(ids, offsets), np.concatenate([none, *(places for _, places in divided)])


@dataclass(kw_only=True)
class AddedPart(Part):
    """A field that comes with a pretrained node, beside the field of subwords that `of` names."""

    of: str | None = fixed("tokens")

    def check(self, fields: Fields) -> None:
        raise InputError(f"a pretrained node adds the field of {self.part} that it needs. Remove it.", "type")


@dataclass(kw_only=True)
class WordPieces(AddedPart, name="pieces"):
    """The subwords of each word, as their places among those of the whole sentence."""

    part = "pieces"


@dataclass(kw_only=True)
class Segments(AddedPart, name="segments"):
    """For each token of a pair, which of the two texts it belongs to."""

    part = "segments"


@dataclass(kw_only=True)
class ModelWords(Tokens, name="model_words"):
    """Words for a pretrained tagger. A text to predict on is split where that model's tokenizer splits it."""

    def parse(self, table: Table) -> Values:
        subwords = table.context.fields.get(f"{self.name}_tokens")
        cells = table.cells()
        if not (table.predicting and isinstance(subwords, Subwords) and not any(map(is_list, cells))):
            column = super().parse(table)
            attached = np.zeros(len(column.array), np.int8)
        else:
            rows = [subwords.tokenizer.words(text) for text in table.map(one_text)]
            column = from_tokens([[word for word, _ in row] for row in rows])
            attached = np.array([is_attached for row in rows for _, is_attached in row], np.int8)
        column.parts[ATTACHED] = column.with_array(attached)
        return column


def check_size(size: int | None) -> None:
    if size is not None and not 2 <= size <= 1_000_000:
        raise InputError(f"size must be from 2 to 1,000,000, not {size}.", "size")


def spellings_of(ids: Sequence[Sequence[int]]) -> Values:
    """Return lists of ids as the examples of a column."""
    offsets = to_offsets(np.array(list(map(len, ids)), np.int64))
    return Values(np.array([each for own in ids for each in own], np.int32), (offsets,))


def one_text(cell: Any) -> str:
    return unicodedata.normalize("NFC", " ".join(map(as_text, cell)) if is_list(cell) else as_text(cell))


def texts_of(column: Values) -> Iterator[str]:
    """Yield the texts of a column of code points."""
    points = np.array(list(map(ord, column.entries or ())), "<u4")
    for start, stop in pairwise(column.offsets[0].tolist()):
        yield points[column.array[start:stop]].tobytes().decode("utf-32-le", "replace")


def _at_tab(line: str) -> list[str]:
    texts = one_text(line).split("\t") if line.strip() else ["", ""]
    if len(texts) != 2:
        raise InputError("the model reads a pair of texts. Put a tab between them, or give their two columns.")
    return texts

"""A text as the ids of a tokenizer. A file is gathered as characters or words, which are cut up after fitting."""

from __future__ import annotations

import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level, Shape, ranges
from runner.fields.base import FIELD_TYPES, Collector, EmptyCellError, Field, Fitting, Specs
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples
from runner.fields.intake import Intake
from runner.fields.raw import Raw, id_type, to_offsets
from runner.fields.tokenizer import Tokenizer, train_tokenizer
from runner.fields.types.characters import CodePoints
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats.cells import as_text


@dataclass(frozen=True)
class Subwords(Field, name="subwords"):
    """Of a column, or with `of`, of each sentence of another field's words."""

    definition: str = ""  # of the tokenizer
    most_tokens: int | None = None
    words: str | None = None  # the field that it is made from

    options = ("size", "lower")
    follows = "words"
    offers = ("tokens",)
    made_from_of = is_sequence = True
    separator = ""

    @classmethod
    def of_tokenizer(cls, name: str, tokenizer: Tokenizer, words: str | None = None) -> Self:
        shape, vocabulary = Shape(Level(name, EXAMPLE), (), tokenizer.size), Vocabulary(tokenizer.entries())
        return cls(shape, vocabulary, definition=tokenizer.definition, most_tokens=tokenizer.most_tokens, words=words)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self.definition, self.shape.classes or 0, self.most_tokens)

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        return Level(name, EXAMPLE)

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector | None:
        return None if intake.specs[name].of else _Texts(name, intake)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        """Where no pretrained node brings a tokenizer, one is trained."""
        spec, train = fitting.specs[name], fitting.train
        if spec.of:
            texts: Iterable[str] = (" ".join(train.words(spec.of, *run)) for run in pairwise(train.offsets[spec.of]))
        else:
            texts = _texts(name, train)
        tokenizer = train_tokenizer(texts, spec.size, bool(spec.lower))
        vocabulary = Vocabulary(entries := tokenizer.entries(), entries.index(UNKNOWN))
        return replace(cls.of_tokenizer(name, tokenizer, spec.of), vocabulary=vocabulary)

    def redeclare(self, name: str, specs: Specs) -> Specs:
        if self.words:
            return {**specs, name: FieldConfig(self.type, of=self.words)} if self.words in specs else specs
        if name not in specs or specs[name].of or "tokens" not in FIELD_TYPES[specs[name].type].offers:
            return specs
        return {**specs, name: FieldConfig(self.type, specs[name].column)}

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        assert self.vocabulary is not None
        if raw.entries.get(name) is not self.vocabulary.entries:
            ids, lengths, cut = self._from_words(raw) if self.words else self._from_characters(name, raw)
            if len(long := np.flatnonzero(cut)):
                notes.append(
                    f"{raw.source}: {len(long):,} of {raw.count:,} texts of {self.words or name!r} have more than "
                    f"{self.most_tokens:,} tokens, and are cut there. The first is {raw.place(int(long[0]))}."
                )
            # The fields that follow it, and whoever shows its rows, read these.
            raw.values[name], raw.offsets[name] = self._with_ends(ids, lengths)
            raw.entries = raw.entries | {name: self.vocabulary.entries}  # the splits of a file share the old mapping
        examples.values[name], examples.offsets[name] = raw.values[name], raw.offsets[name]

    def spell(self, raw: Raw) -> tuple[Array, Array, Array, Array]:
        """The ids of all the words; and for each word, its place in its sentence, its ids, and those that fit."""
        words = str(self.words)
        spellings = self.tokenizer.of_words([normalise(word, lower=False) for word in raw.entries[words]])
        offsets = to_offsets(np.array([len(ids) for ids in spellings], np.int64))
        chosen, sentences = raw.values[words], raw.offsets[raw.field_levels[words]]
        counts = np.diff(offsets)[chosen]
        before = to_offsets(counts)
        places = before[:-1] - np.repeat(before[sentences[:-1]], np.diff(sentences))
        kept = counts if (room := self.tokenizer.room()) is None else np.clip(room - places, 0, counts)
        table = np.array([each for ids in spellings for each in ids], np.int32)
        return table[ranges(offsets[chosen], kept)], places, counts, kept

    def _from_words(self, raw: Raw) -> tuple[Array, Array, Array]:
        ids, _, counts, kept = self.spell(raw)
        sentences = raw.offsets[raw.field_levels[str(self.words)]]
        whole, lengths = (np.diff(to_offsets(each)[sentences]) for each in (counts, kept))
        return ids, lengths, whole > lengths

    def _from_characters(self, name: str, raw: Raw) -> tuple[Array, Array, Array]:
        room, ids = self.tokenizer.room(), array("i")
        lengths, cut = np.zeros(raw.count, np.int64), np.zeros(raw.count, bool)
        for index, own in enumerate(self.tokenizer.ids(_texts(name, raw), room and room + 1)):
            before = len(ids)
            ids.extend(own)
            if room is not None and len(ids) - before > room:
                cut[index] = True
                ids.pop()
            lengths[index] = len(ids) - before
        return np.asarray(ids), lengths, cut

    def _with_ends(self, ids: Array, lengths: Array) -> tuple[Array, Array]:
        first, last = self.tokenizer.ends
        offsets = to_offsets(lengths + len(first) + len(last))
        inner, whole = np.ones(offsets[-1], bool), np.empty(offsets[-1], id_type(self.tokenizer.size))
        for place, token in [*enumerate(first), *enumerate(last, -len(last))]:
            rows = (offsets[:-1] if place >= 0 else offsets[1:]) + place
            whole[rows], inner[rows] = token, False
        whole[inner] = ids
        return whole, offsets

    def split(self, text: str) -> list[str]:
        """As the start of a text, so with no closing token."""
        assert self.vocabulary is not None
        own = next(self.tokenizer.ids(iter([unicodedata.normalize("NFC", text)])))
        return self.vocabulary.decode([*self.tokenizer.ends[0], *own])

    def join(self, tokens: Iterable[str]) -> str:
        assert self.vocabulary is not None
        return self.tokenizer.decode([self.vocabulary.ids[token] for token in tokens])

    def continued(self, prompt: str, tokens: Sequence[str]) -> str:
        start = self.split(prompt)  # whether a token begins with a space can depend on what it follows
        return prompt + self.join([*start, *tokens])[len(self.join(start)) :]

    def show(self, name: str, raw: Raw, rows: slice) -> str | None:
        return None if self.words else self.tokenizer.decode(raw.values[name][rows].tolist(), with_ends=False)


class _Texts(CodePoints):
    def parse(self, cells: Sequence[Any]) -> str:
        cell = cells[0]
        text = super().parse([" ".join(map(as_text, cell)) if isinstance(cell, list | tuple) else cell])
        if text.isspace():
            raise EmptyCellError
        return text


def _texts(name: str, raw: Raw) -> Iterator[str]:
    points = np.array([ord(character) for character in raw.entries[name]], "<u4")
    for start, stop in pairwise(raw.offsets[name].tolist()):
        yield points[raw.values[name][start:stop]].tobytes().decode("utf-32-le", "replace")

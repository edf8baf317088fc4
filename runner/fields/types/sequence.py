"""A target of its own length, which a model writes a token at a time."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import UNSEEN, Shape, previous_of, ranges
from runner.fields.base import Collector, EmptyCellError, Field, Fitting, Specs
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples, Spelt
from runner.fields.ids import Ids
from runner.fields.raw import Raw, count_ids, id_type, to_offsets
from runner.fields.tokenizer import Tokenizer, train_tokenizer
from runner.fields.tokens import tokenise
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats import cells

# It stands before a sequence's first token and after its last. With the space, no text can spell it.
BOUNDARY = "<start or end>"


@dataclass(frozen=True)
class TargetSequence(Ids, name="sequence"):
    """It holds the tokens and then the boundary, which is its last class."""

    unit: str = "spaces"  # its option `split`
    longest: int = 0  # in training, in tokens
    definition: str = ""  # of the tokenizer of subwords

    options: ClassVar[tuple[str, ...]] = ("lower", "min_count", "split", "size")
    splits = ("spaces", "words", "characters", "subwords")
    is_sequence = is_label = True

    @classmethod
    def implied(cls, name: str, spec: FieldConfig) -> Specs:
        return {previous_of(name): FieldConfig(Previous.type, of=name)}

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        unit = collector.spec.split or "spaces"
        is_listed = isinstance(cell, list | tuple)
        tokens = cell if is_listed else _divided(cells.as_text(cell), unit)
        if not tokens:
            raise EmptyCellError
        return tokens

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        spec, train, level = fitting.specs[name], fitting.train, fitting.level(name)
        unit, lower, definition = spec.split or "spaces", bool(spec.lower), ""
        if unit == "subwords":
            if spec.min_count != 1:
                raise InputError("subwords take a `size`, not a min_count.", f"data.fields.{name}.min_count")
            words = np.array([normalise(entry, lower) for entry in train.entries[name]], object)
            counts = count_ids(train.values[name], len(words)).tolist()
            tokenizer = train_tokenizer((f"{word} " * count for word, count in zip(words, counts)), spec.size)
            entries, definition = tokenizer.entries(), tokenizer.definition
        elif spec.size is not None:
            raise InputError("size is the number of subwords. Add split: subwords.", f"data.fields.{name}.size")
        else:
            counted = cls(Shape(level))._counted([name], train, lower)
            entries = sorted(each for each, count in counted.items() if count >= spec.min_count and each != UNKNOWN)
            entries.append(UNKNOWN)
        vocabulary = Vocabulary([*entries, BOUNDARY], entries.index(UNKNOWN), lower)
        shape = Shape(level, (), len(vocabulary))
        own: dict[str, Any] = {"min_count": spec.min_count, "unit": unit, "definition": definition}
        offsets = cls(shape, vocabulary, **own)._ids(name, train)[1]
        return cls(shape, vocabulary, previous_of(name), longest=int(np.diff(offsets).max()) - 1, **own)

    def fixed_options(self, name: str, specs: Specs) -> dict[str, tuple[object, object]]:
        return super().fixed_options(name, specs) | {f"{name}.split": (self.unit, specs[name].split or "spaces")}

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        assert self.vocabulary is not None
        ids, examples.offsets[name] = self._ids(name, raw)
        examples.values[previous_of(name)], examples.values[name] = np.roll(ids, 1), ids
        examples.written[name] = Spelt(raw.entries[name], raw.values[name], raw.offsets[name])
        if self.min_count == 1 and UNKNOWN not in raw.entries[name]:  # then no target is unknown in training
            ids[unseen := ids == self.vocabulary.unknown] = UNSEEN
            if count := unseen.sum():
                notes.append(f"{raw.source}: {count:,} token(s) of {name!r} never occur in training, and add no loss.")

    @property
    def end(self) -> int:
        return len(self.vocabulary or ()) - 1

    def units(self, text: str) -> list[str]:
        """What an edit changes: characters, or else what stands between spaces."""
        return list(text) if self.unit == "characters" else list(cells.split(text))

    def reference(self, tokens: Iterable[str]) -> str:
        """A file's tokens, as a right output would spell them."""
        lower = self.vocabulary is not None and self.vocabulary.lower
        return self._gap.join(normalise(token, lower) for token in tokens)

    def split(self, text: str) -> list[str]:
        assert self.vocabulary is not None
        tokens = _divided(text, self.unit)
        if not self.definition:
            return tokens
        return self.vocabulary.decode(each for ids in self._spellings(tokens) for each in ids)

    def join(self, tokens: Iterable[str]) -> str:
        assert self.vocabulary is not None
        if self.definition:
            return self._tokenizer.decode([self.vocabulary.ids[token] for token in tokens]).strip()
        return self._gap.join(tokens)

    def continued(self, prompt: str, tokens: Sequence[str]) -> str:
        start = self.split(prompt)  # whether a subword begins with a space depends on what it follows
        kept = prompt if self.unit == "characters" else prompt.rstrip()
        return kept + self.join([*start, *tokens])[len(self.join(start)) :]

    @property
    def _gap(self) -> str:
        return "" if self.unit == "characters" else " "

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return Tokenizer(self.definition, self.end)

    def _spellings(self, entries: Sequence[str]) -> list[list[int]]:
        assert self.vocabulary is not None
        if self.definition:
            return self._tokenizer.of_words([normalise(entry, self.vocabulary.lower) for entry in entries])
        return [[each] for each in self.vocabulary.encode(entries).tolist()]

    def _ids(self, name: str, raw: Raw) -> tuple[Array, Array]:
        """With the boundary after each sequence, and their offsets. Each distinct entry is spelt once."""
        spellings, chosen = self._spellings(raw.entries[name]), raw.values[name]
        starts = to_offsets(np.array([len(ids) for ids in spellings], np.int64))
        table = np.array([each for ids in spellings for each in ids], id_type(self.end + 1))
        counts = np.diff(starts)[chosen]
        bounds = to_offsets(counts)[raw.offsets[name]]
        return np.insert(table[ranges(starts[chosen], counts)], bounds[1:], self.end), bounds + np.arange(len(bounds))


@dataclass(frozen=True)
class Previous(Field, name="previous"):
    """What a decoder reads in place of its target: the boundary, and then the tokens. A `sequence` brings it along."""

    needs_of = made_from_of = is_sequence = is_label = True

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        target = fitting.fitted[str(fitting.specs[name].of)]
        return cls(target.shape, target.vocabulary)

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        """Its target has done so."""


def _divided(text: str, unit: str) -> list[str]:
    if unit == "characters":
        return list(unicodedata.normalize("NFC", text))
    return tokenise(text) if unit == "words" else list(cells.split(text))

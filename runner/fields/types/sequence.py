"""A target of its own length, which a model writes a token at a time."""

from __future__ import annotations

import dataclasses
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import UNSEEN, previous_of
from runner.fields.base import Field, Fields, Generated, Part, TrainingSplit, fixed, learned
from runner.fields.examples import RawTokens
from runner.fields.table import Table
from runner.fields.tokenizer import Tokenizer, train_tokenizer
from runner.fields.tokens import tokenise
from runner.fields.types.subwords import check_size, spellings_of
from runner.fields.types.words import count_entries, is_list
from runner.fields.values import Values, from_tokens, id_type, spelt_out, to_offsets
from runner.fields.vocabulary import UNKNOWN, Vocabulary, normalise
from runner.formats import cells

# It stands before a sequence's first token and after its last. With the space, no text can spell it.
BOUNDARY = "<start or end>"


@dataclass(kw_only=True)
class TargetSequence(Generated, name="sequence"):
    """It holds the tokens and then the boundary, which is its last class."""

    lower: bool | None = fixed("lower")
    min_count: int = fixed("min_count", 1)
    unit: Literal["spaces", "words", "characters", "subwords"] | None = dataclasses.field(
        default=None, metadata={"key": "split", "stored": "split"}
    )
    size: int | None = None  # the most subwords
    definition: str = learned("definition", "")  # of the tokenizer of subwords

    is_sequence = is_label = takes_only_text = True

    def check(self, fields: Fields) -> None:
        check_size(self.size)
        if self.min_count < 1:
            raise InputError(f"min_count must be at least 1, not {self.min_count}.", "min_count")
        if self.unit == "subwords" and self.min_count != 1:
            raise InputError("subwords take a `size`, not a min_count.", "min_count")
        if self.unit != "subwords" and self.size is not None:
            raise InputError("size is the number of subwords. Add split: subwords.", "size")

    def implied(self) -> dict[str, Field]:
        return {previous_of(self.name): Previous(of=self.name)}

    def parse(self, table: Table) -> Values:
        return from_tokens(table.map(lambda cell: cell if is_list(cell) else self._divided(cells.as_text(cell))))

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.unit = self.unit or "spaces"
        self.lower = bool(self.lower)
        self.next_of = previous_of(self.name)
        counts = count_entries([column], self.lower)
        if self.unit == "subwords":
            tokenizer = train_tokenizer((f"{word} " * count for word, count in counts.items()), self.size)
            self.definition = tokenizer.definition
            entries = tokenizer.entries()
        else:
            entries = sorted(each for each, count in counts.items() if count >= self.min_count and each != UNKNOWN)
            entries.append(UNKNOWN)
        self.set_shape(vocabulary=Vocabulary([*entries, BOUNDARY], entries.index(UNKNOWN), self.lower))
        self.longest = int(np.diff(self._ids(column)[1]).max()) - 1

    def encode(self, column: Values) -> Values:
        assert self.vocabulary is not None
        entries = column.entries or []
        ids, offsets = self._ids(column)
        encoded = Values(ids, (offsets,), parts={Previous.part: Values(np.roll(ids, 1), (offsets,))})
        encoded.extras = {"written": RawTokens(entries, column.array, column.offsets[0])}
        if self.min_count == 1 and UNKNOWN not in entries:  # then no target is unknown in training
            unseen = ids == self.vocabulary.unknown
            ids[unseen] = UNSEEN
            if unseen.any():
                encoded.notes = [
                    f"{unseen.sum():,} token(s) of {self.name!r} never occur in training, and add no loss."
                ]
        return encoded

    def units(self, text: str) -> list[str]:
        """Return what an edit changes: characters, or else what stands between spaces."""
        return list(text) if self.unit == "characters" else list(cells.split(text))

    def reference(self, tokens: Iterable[str]) -> str:
        return self._gap.join(normalise(token, bool(self.lower)) for token in tokens)

    def split(self, text: str) -> list[str]:
        assert self.vocabulary is not None
        tokens = self._divided(text)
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

    def _divided(self, text: str) -> list[str]:
        if self.unit == "characters":
            return list(unicodedata.normalize("NFC", text))
        return tokenise(text) if self.unit == "words" else cells.split(text)

    def _spellings(self, entries: list[str]) -> list[list[int]]:
        assert self.vocabulary is not None
        if self.definition:
            return self._tokenizer.of_words([normalise(entry, self.vocabulary.lower) for entry in entries])
        return [[each] for each in self.vocabulary.lookup(entries)]

    def _ids(self, column: Values) -> tuple[Array, Array]:
        """Return the ids with the boundary after each sequence, and their offsets."""
        ids, counts = spelt_out(spellings_of(self._spellings(column.entries or [])), column.array)
        bounds = to_offsets(counts)[column.offsets[0]]
        return np.insert(ids.astype(id_type(self.end + 1)), bounds[1:], self.end), bounds + np.arange(len(bounds))


@dataclass(kw_only=True)
class Previous(Part, name="previous"):
    """What a decoder reads in place of its target: the boundary, and then the tokens. A `sequence` brings it along."""

    of: str = dataclasses.field()

    part = "previous"
    is_label = True

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.shape = train.fields[self.of].shape
        self.vocabulary = train.fields[self.of].vocabulary

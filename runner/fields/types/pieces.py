"""The subwords of each word, as their places among those of the whole sentence."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ops.base.errors import InputError
from ops.plan.structure import Level, ranges
from runner.fields.base import Field, Fitting, Specs
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples
from runner.fields.raw import Raw, to_offsets
from runner.fields.types.subwords import Subwords


@dataclass(frozen=True)
class WordPieces(Field, name="pieces"):
    words: str = ""
    tokens: str = ""  # the field of the sentence's subwords

    follows = "words"
    needs_of = made_from_of = is_sequence = True

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        return Level(name, earlier[str(specs[name].of)])

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        raise InputError("a pretrained node adds the field of pieces that it needs. Remove it.", f"data.fields.{name}")

    def redeclare(self, name: str, specs: Specs) -> Specs:
        return {**specs, name: FieldConfig(self.type, of=self.words)} if self.words in specs else specs

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        tokens = fields[self.tokens]
        assert isinstance(tokens, Subwords)
        _, places, _, kept = tokens.spell(raw)
        examples.values[name] = ranges(places + len(tokens.tokenizer.ends[0]), kept).astype(np.int32)
        examples.offsets[name] = to_offsets(kept)

"""The classes, words, calendar and ranges of a table's row, as a sequence of ids for an embedding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape, ranges
from runner.fields.base import Field, Fitting, Specs
from runner.fields.examples import Examples
from runner.fields.raw import Raw, id_type, to_offsets
from runner.fields.types.features import Features
from runner.fields.vocabulary import Vocabulary

_EVERY_ROW = "<row>"  # so that no sequence is empty


@dataclass(frozen=True)
class Codes(Field, name="codes"):
    table: str = ""  # the field of features that it is of

    follows = "table"
    needs_of = made_from_of = is_sequence = True

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        return Level(name, EXAMPLE)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        table = str(fitting.specs[name].of)
        features = fitting.fitted[table]
        assert isinstance(features, Features)
        if features.shape.level != EXAMPLE:
            message = "codes are for tables with an example on each row. For a long table, use +experiment=long_table."
            raise InputError(message, "data.series")
        columns = zip(features.columns or (), features.parts, strict=True)
        entries = [_EVERY_ROW, *(f"{column}={code}" for column, part in columns for code in part.code_names())]
        return cls(Shape(fitting.level(name), (), len(entries)), Vocabulary(entries), table=table)

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        features, kind = fields[self.table], id_type(self.shape.classes or 0)
        assert isinstance(features, Features)
        parts, first = [], 1
        for part, values, entries in features.inputs(self.table, raw):
            if count := len(part.code_names()):
                lengths, ids = part.codes(values, entries)
                parts.append((lengths.astype(np.int16), (ids + first).astype(kind)))
                first += count
        examples.offsets[name] = offsets = to_offsets(sum((each for each, _ in parts), np.ones(raw.count, np.int64)))
        examples.values[name] = codes = np.zeros(offsets[-1], kind)
        ends = offsets[:-1] + 1
        for lengths, ids in parts:
            codes[ranges(ends, lengths.astype(np.int64))] = ids
            ends += lengths

"""The classes, words, calendar and ranges of a table's row, as a sequence of ids for an embedding."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape, ranges
from runner.base import spill
from runner.fields.base import Field, Fitting, Specs
from runner.fields.columns import Column
from runner.fields.examples import Examples
from runner.fields.raw import Raw, id_type, to_offsets
from runner.fields.types.features import Features
from runner.fields.vocabulary import Vocabulary
from runner.formats.stacks import blocks_of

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
        features = fields[self.table]
        assert isinstance(features, Features)
        inputs, shelf, lengths = features.inputs(self.table, raw), spill.Shelf(), spill.zeros(raw.count, np.int64)
        for rows in blocks_of(raw.count):
            lengths[rows], codes = self._of_rows([(part, values[rows], entries) for part, values, entries in inputs])
            shelf.add(codes)
        examples.offsets[name], examples.values[name] = to_offsets(lengths), np.frombuffer(shelf.view(), codes.dtype)

    def _of_rows(self, inputs: list[tuple[Column, Array, list[str]]]) -> tuple[Array, Array]:
        """How many codes each row has, and all of them."""
        parts, first, kind = [], 1, id_type(self.shape.classes or 0)
        for part, values, entries in inputs:
            if count := len(part.code_names()):
                lengths, ids = part.codes(values, entries)
                parts.append((lengths.astype(np.int16), (ids + first).astype(kind)))
                first += count
        offsets = to_offsets(sum((each for each, _ in parts), np.ones(len(inputs[0][1]), np.int64)))
        codes, ends = np.zeros(offsets[-1], kind), offsets[:-1] + 1
        for lengths, ids in parts:
            codes[ranges(ends, lengths.astype(np.int64))] = ids
            ends += lengths
        return np.diff(offsets), codes

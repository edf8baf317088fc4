"""Encodes one plain example in Python, since for one row NumPy's calls cost more than the model.

Whatever deserves a note or an error, or is just unusual, gives None, and goes the way that files go.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.columns import FURTHEST, Column, NumberColumn
from runner.fields.intake import Intake
from runner.fields.types.features import Features
from runner.fields.vocabulary import Vocabulary, normalise
from runner.formats.dates import is_gap
from runner.formats.numerals import LARGEST

REMEMBERED = 4096  # cells of a column, or words
_NO_CELL = object()
Encoded = tuple[list[float], list[int]]  # dense numbers, and codes


class TableRow:
    """A record as a field of features and its codes."""

    def __init__(self, features: Features, intake: Callable[[], Intake]) -> None:
        self._intake, self._one_hot, self._columns, first = intake, features.one_hot, [], 1
        for name, part in zip(features.columns or (), features.parts, strict=True):
            count, known = len(part.code_names()), lru_cache(REMEMBERED, typed=True)(self._as_in_a_file(part, first))
            self._columns.append((name, _number(part, first, known) if isinstance(part, NumberColumn) else known))
            first += count

    def __call__(self, record: Mapping[str, Any]) -> tuple[Array, Array] | None:
        numbers: list[float] = []
        codes = [0]
        for name, encode in self._columns:
            cell = record.get(name, _NO_CELL)
            if cell is _NO_CELL or cell.__hash__ is None or (encoded := encode(cell if cell == cell else None)) is None:
                return None
            numbers += encoded[0]
            codes += encoded[1]
        return np.array([numbers or [0.0]], np.float32), np.array(codes)

    def _as_in_a_file(self, part: Column, first: int) -> Callable[[Any], Encoded | None]:
        def encode(cell: Any) -> Encoded | None:
            intake = self._intake()
            try:
                values, entries = part.read([cell], intake)
            except InputError:
                return None
            # Such a cell could settle how the row's other cells are read.
            settles = intake.dates.order is not None or (isinstance(part, NumberColumn) and isinstance(cell, str))
            if settles or (np.isnan(values[0]) and not is_gap(cell)):
                return None
            part.fill_in(
                numbers := np.zeros((1, part.width(self._one_hot)), np.float32), values, entries, self._one_hot
            )
            return numbers[0].tolist(), (part.codes(values, entries)[1] + first).tolist() if part.code_names() else []

        return encode


def _number(
    part: NumberColumn, first: int, otherwise: Callable[[Any], Encoded | None]
) -> Callable[[Any], Encoded | None]:
    centre, spread, mean, deviation, edges = part.centre, part.spread, part.mean, part.deviation, part.edges
    no_gap = [0.0] * part.has_gaps

    def encode(cell: Any) -> Encoded | None:
        if type(cell) not in (int, float) or not (deviation and -LARGEST < cell < LARGEST):
            return otherwise(cell)
        scaled = ((math.asinh((cell - centre) / spread) if spread else cell) - mean) / deviation
        held = scaled if -FURTHEST < scaled < FURTHEST else math.copysign(FURTHEST, scaled)
        return [held, *no_gap], [first + bisect_left(edges, cell)] if edges else []

    return encode


def word_ids(vocabulary: Vocabulary) -> Callable[[str], int]:
    return lambda word: vocabulary.ids.get(normalise(word, vocabulary.lower), vocabulary.unknown or 0)


def letter_ids(vocabulary: Vocabulary) -> Callable[[str], list[int]]:
    letter_id = word_ids(vocabulary)
    return lru_cache(REMEMBERED)(lambda word: list(map(letter_id, normalise(word, lower=False) or " ")))

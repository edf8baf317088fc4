"""The characters of a column, or of each word of another field."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level, ranges
from runner.fields.base import Collector, EmptyCellError, Fitting, Specs
from runner.fields.ids import Words
from runner.fields.intake import Intake
from runner.fields.raw import PIECE, Raw, id_type, to_offsets
from runner.fields.vocabulary import normalise
from runner.formats.cells import as_text


@dataclass(frozen=True)
class Characters(Words, name="characters"):
    as_jamo: bool = False

    options: ClassVar[tuple[str, ...]] = (*Words.options, "split")
    splits = ("characters", "jamo")
    follows = "words"
    offers = ("steps", "tokens")
    made_from_of = is_sequence = True
    separator = ""

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        return Level(name, earlier.get(specs[name].of or "", EXAMPLE))

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector | None:
        return None if intake.specs[name].of else CodePoints(name, intake)

    @classmethod
    def complete(cls, name: str, raw: Raw, intake: Intake) -> None:
        """Each distinct word is spelt once, and then copied."""
        if (words := intake.specs[name].of) is None:
            return
        spelling = CodePoints(name, intake)
        for word in raw.entries[words]:
            spelling.add(normalise(word, lower=False) or " ")
        spelling.finish(raw)
        letters, starts, ids = raw.values[name], raw.offsets[name], raw.values[words]
        lengths = np.diff(starts)
        raw.offsets[name] = to_offsets(lengths[ids])
        parts = np.array_split(ids, len(ids) // 50_000 + 1)
        raw.values[name] = np.concatenate([letters[ranges(starts[part], lengths[part])] for part in parts])

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        return replace(super().fit(name, fitting), as_jamo=fitting.specs[name].split == "jamo")

    def fixed_options(self, name: str, specs: Specs) -> dict[str, tuple[object, object]]:
        splits = (self.splits[self.as_jamo], specs[name].split or "characters")
        return super().fixed_options(name, specs) | {f"{name}.split": splits}

    def split(self, text: str) -> list[str]:
        return list(_in_jamo(unicodedata.normalize("NFC", text))) if self.as_jamo else super().split(text)


def _in_jamo(text: str) -> str:
    """Hangul has 11,172 syllables, too many to learn one by one, and they are made of a few dozen letters."""
    return re.sub("[\uac00-\ud7a3]+", lambda match: unicodedata.normalize("NFD", match[0]), text)


class CodePoints(Collector):
    def __init__(self, name: str, intake: Intake) -> None:
        super().__init__(name, intake)
        self.texts: list[str] = []
        self.waiting = 0
        self.parts: list[Array] = []
        self.entries: list[str] = []
        self.table = np.zeros(0x110000, np.int32)  # by code point, one more than the id

    def parse(self, cells: Sequence[Any]) -> str:
        if not (text := as_text(cells[0])):
            raise EmptyCellError
        return unicodedata.normalize("NFC", text)

    def add(self, value: str) -> None:
        value = _in_jamo(value) if self.spec.split == "jamo" else value
        self.lengths.append(len(value))
        self.texts.append(value)
        self.waiting += len(value)
        if self.waiting >= PIECE:
            self._encode()

    def _encode(self) -> None:
        text, self.texts, self.waiting = "".join(self.texts), [], 0
        for start in range(0, len(text), PIECE):
            points = np.frombuffer(text[start : start + PIECE].encode("utf-32-le", "surrogatepass"), "<u4")
            for point in np.flatnonzero(np.bincount(points[self.table[points] == 0])).tolist():
                self.entries.append(chr(point))
                self.table[point] = len(self.entries)
            self.parts.append((self.table[points] - 1).astype(id_type(len(self.entries))))

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        self._encode()
        raw.values[self.name] = np.concatenate([np.zeros(0, np.int8), *self.parts])
        raw.entries[self.name] = self.entries

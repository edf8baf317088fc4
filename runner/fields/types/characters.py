"""The characters of a column, or of each word of another field."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from ops.plan.structure import EXAMPLE, Level, ranges
from runner.base import spill
from runner.base.text import LongText, pieces_of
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
    made_from_of = is_sequence = takes_long_text = True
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
        raw.values[name] = spelt = spill.zeros(raw.offsets[name][-1], letters.dtype)
        for first in range(0, len(ids), 50_000):
            chosen = ranges(starts[part := ids[first : first + 50_000]], lengths[part])
            spelt[raw.offsets[name][first] :][: len(chosen)] = letters[chosen]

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
        self.shelf = spill.Shelf()
        self.parts: list[tuple[slice, np.dtype[Any]]] = []  # ids take more bytes as entries are found
        self.entries: list[str] = []
        self.table = np.zeros(0x110000, np.int32)  # by code point, one more than the id

    def parse(self, cells: Sequence[Any]) -> Any:
        if isinstance(cells[0], LongText):
            return LongText(lambda: _composed(cells[0]))
        if not (text := as_text(cells[0])):
            raise EmptyCellError
        return unicodedata.normalize("NFC", text)

    def add(self, value: Any) -> None:
        length = 0
        for text in pieces_of(value):
            self.texts.append(_in_jamo(text) if self.spec.split == "jamo" else text)
            length += len(self.texts[-1])
            self.waiting += len(self.texts[-1])
            if self.waiting >= PIECE:
                self._encode()
        self.lengths.append(length)

    def _encode(self) -> None:
        text, self.texts, self.waiting = "".join(self.texts), [], 0
        for start in range(0, len(text), PIECE):
            points = np.frombuffer(text[start : start + PIECE].encode("utf-32-le", "surrogatepass"), "<u4")
            if not (ids := self.table.take(points)).all():
                for point in np.flatnonzero(np.bincount(points[ids == 0])).tolist():
                    self.entries.append(chr(point))
                    self.table[point] = len(self.entries)
                ids = self.table.take(points)
            kind = id_type(len(self.entries))
            self.parts.append((self.shelf.add((ids - 1).astype(kind)), kind))

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        self._encode()
        kind, shelved = id_type(len(self.entries)), self.shelf.view()
        if all(own == kind for _, own in self.parts):
            raw.values[self.name] = np.frombuffer(shelved, kind)
        else:
            raw.values[self.name] = spill.joined([np.frombuffer(shelved[place], own) for place, own in self.parts])
        raw.entries[self.name] = self.entries


def _composed(text: LongText) -> Iterator[str]:
    """In NFC. Each piece ends before an ASCII or a Chinese character, which never joins the one before it."""
    held = ""
    for piece in text.pieces():
        places = (at for at in reversed(range(len(piece))) if piece[at].isascii() or "\u4e00" <= piece[at] <= "\u9fff")
        if (end := next(places, None)) is None:
            held += piece
        else:
            yield unicodedata.normalize("NFC", held + piece[:end])
            held = piece[end:]
    yield unicodedata.normalize("NFC", held)

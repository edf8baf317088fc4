"""What the ids of a field stand for."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import UNSEEN
from runner.formats.parsing import code_of

UNKNOWN = "<unk>"


def normalise(token: str, lower: bool) -> str:
    token = unicodedata.normalize("NFC", token)
    return token.lower() if lower else token


@dataclass(frozen=True)
class Vocabulary:
    entries: list[str]
    unknown: int | None = None  # labels have none
    lower: bool = False

    def __len__(self) -> int:
        return len(self.entries)

    def __contains__(self, token: object) -> bool:
        return isinstance(token, str) and normalise(token, self.lower) in self.ids

    @cached_property
    def ids(self) -> dict[str, int]:
        return {entry: index for index, entry in enumerate(self.entries)}

    def lookup(self, tokens: Iterable[str]) -> list[int]:
        """Return each token's id. One outside the vocabulary gets the unknown id, or UNSEEN where there is none."""
        absent = UNSEEN if self.unknown is None else self.unknown
        return [self.ids.get(normalise(token, self.lower), absent) for token in tokens]

    def lookup_codes(self, labels: list[str]) -> list[int]:
        """Do as `lookup` does, but take 2134 for `02134`, which is what a spreadsheet makes of it."""
        absent = UNSEEN if self.unknown is None else self.unknown
        found = zip(labels, self.lookup(labels), strict=True)
        return [self._by_number.get(code_of(label), absent) if index == absent else index for label, index in found]

    def encode(self, tokens: Iterable[str]) -> Array:
        return np.array(self.lookup(tokens), np.int64)

    def decode(self, ids: Iterable[int]) -> list[str]:
        entries = self.entries
        return [entries[index] if index >= 0 else UNKNOWN for index in ids]

    @cached_property
    def _by_number(self) -> dict[str, int]:
        return {code_of(entry): index for index, entry in enumerate(self.entries)}

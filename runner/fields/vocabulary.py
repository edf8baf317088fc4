"""What the ids of a field stand for."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import UNSEEN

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

    def encode(self, tokens: Iterable[str]) -> Array:
        """A token outside the vocabulary becomes the unknown id, or UNSEEN where there is none."""
        absent = UNSEEN if self.unknown is None else self.unknown
        return np.array([self.ids.get(normalise(token, self.lower), absent) for token in tokens], np.int64)

    def decode(self, ids: Iterable[int]) -> list[str]:
        return [self.entries[index] if index >= 0 else UNKNOWN for index in ids]

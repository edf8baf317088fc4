"""What training learnt about the data: each field's shape, vocabulary and scaling. A checkpoint stores it."""

from __future__ import annotations

import json
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, UNSEEN, Level, Shape

VERSION = 1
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


@dataclass(frozen=True)
class Field:
    shape: Shape
    vocabulary: Vocabulary | None = None
    next_of: str | None = None  # the field whose next token this one holds
    type: str = ""  # as in `data.fields`
    min_count: int = 1
    columns: list[str] | None = None  # the columns of a vector, in its order
    # A model sees `(value - mean) / deviation * scale`.
    mean: list[float] | None = None
    deviation: list[float] | None = None
    scale: float = 1.0

    def restore(self, values: Array) -> Array:
        """Numbers as a model sees them, back in the file's units."""
        values = np.asarray(values, np.float64) / self.scale
        return values if self.mean is None else values * np.array(self.deviation) + np.array(self.mean)


@dataclass(frozen=True)
class Schema:
    fields: dict[str, Field]

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: field.shape for name, field in self.fields.items()}

    @property
    def entries(self) -> dict[str, list[str]]:
        """What the ids of each field stand for."""
        return {name: field.vocabulary.entries for name, field in self.fields.items() if field.vocabulary}

    @property
    def levels(self) -> dict[str, Level]:
        """By name, each after its parent and its leaves."""
        levels = {EXAMPLE.name: EXAMPLE}
        for field in self.fields.values():
            level = field.shape.level
            levels.update({each.name: each for each in (level.parent, level.leaves, level) if each is not None})
        return levels

    def to_json(self) -> str:
        levels = {
            name: {"parent": level.parent.name, "tree": level.tree, "leaves": level.leaves and level.leaves.name}
            for name, level in self.levels.items()
            if level.parent is not None
        }
        fields = {name: _field_to_mapping(field) for name, field in self.fields.items()}
        return json.dumps({"version": VERSION, "levels": levels, "fields": fields})

    @staticmethod
    def from_json(text: str | bytes) -> Schema:
        try:
            stored = json.loads(text)
            version = stored["version"]
            if version == VERSION:
                levels = {EXAMPLE.name: EXAMPLE}
                for name, level in stored["levels"].items():
                    leaves = levels[level["leaves"]] if level["leaves"] else None
                    levels[name] = Level(name, levels[level["parent"]], level["tree"], leaves)
                return Schema({name: _field_from_mapping(field, levels) for name, field in stored["fields"].items()})
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"the stored description of the data is damaged ({error!r}).") from None
        raise InputError(f"the stored description of the data has version {version}, not {VERSION}. Upgrade Treadle.")


def _field_to_mapping(field: Field) -> dict[str, Any]:
    shape, words = field.shape, field.vocabulary
    return vars(field) | {
        "shape": {"level": shape.level.name, "dims": shape.dims, "classes": shape.classes},
        "vocabulary": words and {"entries": words.entries, "unknown": words.unknown, "lower": words.lower},
    }


def _field_from_mapping(stored: dict[str, Any], levels: dict[str, Level]) -> Field:
    shape = Shape(levels[stored["shape"]["level"]], tuple(stored["shape"]["dims"]), stored["shape"]["classes"])
    vocabulary = Vocabulary(**stored["vocabulary"]) if stored["vocabulary"] else None
    return replace(Field(**stored), shape=shape, vocabulary=vocabulary)

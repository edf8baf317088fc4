"""What training learnt about the data: how its file was read, and each field. A checkpoint stores it."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, fields
from typing import Any

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.fields.base import Field
from runner.fields.types import FIELD_TYPES
from runner.fields.vocabulary import Vocabulary
from runner.formats.options import Dialect

__all__ = ["Field", "Schema", "Vocabulary"]

VERSION = 2  # version 1 has no dialect, and its fields have only the attributes of `Field` itself


@dataclass(frozen=True)
class Schema:
    fields: dict[str, Field]
    dialect: Dialect | None = None
    split: str | None = None  # which rows of the training file were held out, as runner/data/splits.py packs it

    @property
    def shapes(self) -> dict[str, Shape]:
        return {name: field.shape for name, field in self.fields.items()}

    @property
    def entries(self) -> dict[str, list[str]]:
        """What the ids of each field stand for."""
        return {name: field.vocabulary.entries for name, field in self.fields.items() if field.vocabulary}

    @property
    def counts(self) -> dict[str, list[int]]:
        """How often training has each class of a field of labels."""
        return {name: field.counts for name, field in self.fields.items() if field.counts}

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
        stored = {name: _field_to_mapping(field) for name, field in self.fields.items()}
        dialect = self.dialect and asdict(self.dialect)
        parts = {"levels": levels, "fields": stored, "dialect": dialect, "split": self.split}
        return json.dumps({"version": VERSION, **parts})

    @staticmethod
    def from_json(text: str | bytes) -> Schema:
        try:
            stored = json.loads(text)
            version = stored["version"]
            if version in (1, VERSION):
                levels = {EXAMPLE.name: EXAMPLE}
                for name, level in stored["levels"].items():
                    leaves = levels[level["leaves"]] if level["leaves"] else None
                    levels[name] = Level(name, levels[level["parent"]], level["tree"], leaves)
                found = {name: _field_from_mapping(field, levels) for name, field in stored["fields"].items()}
                dialect = Dialect(**stored["dialect"]) if stored.get("dialect") else None
                return Schema(found, dialect, stored.get("split"))
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"the stored description of the data is damaged ({error!r}).") from None
        raise InputError(f"the stored description of the data has version {version}, not {VERSION}. Upgrade Treadle.")


def _field_to_mapping(field: Field) -> dict[str, Any]:
    shape, words = field.shape, field.vocabulary
    return {each.name: getattr(field, each.name) for each in fields(field)} | {
        "type": field.type,
        "shape": {"level": shape.level.name, "dims": shape.dims, "classes": shape.classes},
        "vocabulary": words and {"entries": words.entries, "unknown": words.unknown, "lower": words.lower},
    }


def _field_from_mapping(stored: dict[str, Any], levels: dict[str, Level]) -> Field:
    kind = FIELD_TYPES[name] if (name := stored.pop("type")) else Field
    shape = Shape(levels[stored["shape"]["level"]], tuple(stored["shape"]["dims"]), stored["shape"]["classes"])
    vocabulary = Vocabulary(**stored["vocabulary"]) if stored["vocabulary"] else None
    stored.update(shape=shape, vocabulary=vocabulary)
    return kind(**stored)

"""The fields of a data set together: declared in a config, fitted on the training split, and stored in a checkpoint."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import asdict, dataclass
from typing import Any

from ops.base.errors import InputError, suggest
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.base.options import options_of
from runner.fields.base import Field, Fields, TrainingSplit, types_that
from runner.fields.examples import Examples
from runner.fields.reading import Parsed
from runner.fields.types import FIELD_TYPES
from runner.fields.values import Values
from runner.fields.vocabulary import Vocabulary
from runner.formats.cells import CellError
from runner.formats.options import Dialect

__all__ = ["FIELD_TYPES", "Field", "Schema", "Vocabulary", "bind", "check_fields", "encode", "fit", "resolve"]

VERSION = 3


@dataclass(frozen=True, eq=False)
class Schema:
    """What training learnt about the data."""

    fields: dict[str, Field]
    dialect: Dialect | None = None  # how the training file was read. Version 1 doesn't say
    split: str | None = None  # which rows of the training file were held out, as runner/data/splits.py packs it
    trained_rows: tuple[str, ...] = ()  # hashes of examples that the model has trained on: see runner/data/overlap.py

    def __eq__(self, other: object) -> bool:
        """Schemas are equal if what is stored of them is. Their fields' other options belong to a config."""
        return isinstance(other, Schema) and self.to_json() == other.to_json()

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
            levels |= {level.name: level for level in (field.shape.level.leaves, *_lineage(field.shape.level)) if level}
        return levels

    def to_json(self) -> str:
        levels = {
            name: {"parent": level.parent.name, "tree": level.tree, "leaves": level.leaves and level.leaves.name}
            for name, level in self.levels.items()
            if level.parent is not None
        }
        fields = {name: stored_form(field) for name, field in self.fields.items()}
        dialect = self.dialect and asdict(self.dialect)
        parts = {
            "levels": levels,
            "fields": fields,
            "dialect": dialect,
            "split": self.split,
            "trained_rows": self.trained_rows,
        }
        return json.dumps({"version": VERSION, **parts})

    @staticmethod
    def from_json(text: str | bytes) -> Schema:
        try:
            stored = json.loads(text)
            version = stored["version"]
            if version in (1, 2, VERSION):
                levels = {EXAMPLE.name: EXAMPLE}
                for name, level in stored["levels"].items():
                    leaves = levels[level["leaves"]] if level["leaves"] else None
                    levels[name] = Level(name, levels[level["parent"]], level["tree"], leaves)
                forms = {name: _upgraded(each) if version < 3 else each for name, each in stored["fields"].items()}
                fields = {name: _from_stored_form(name, each, levels) for name, each in forms.items()}
                dialect = Dialect(**stored["dialect"]) if stored.get("dialect") else None
                return Schema(fields, dialect, stored.get("split"), tuple(stored.get("trained_rows", ())))
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise InputError(f"the stored description of the data is damaged ({error!r}).") from None
        raise InputError(f"the stored description of the data has version {version}, not {VERSION}. Upgrade Treadle.")


def check_fields(fields: Fields) -> None:
    """Refuse declared fields that don't fit together."""
    for name, field in fields.items():
        if name == "example" or "." in name or not name:
            raise InputError(f"a field can't be named {name!r}. Use no dots, and not 'example'.", "fields")
        try:
            _check_references(field, fields)
            field.check(fields)
        except InputError as error:
            raise InputError(error.message, f"fields.{name}.{error.key}") from None


def resolve(declared: Fields) -> dict[str, Field]:
    """Return copies with their names and columns filled in, and the implied fields, each after the field it is of."""
    fields = {}
    for name, field in declared.items():
        column = name if field.column is None else field.column
        fields[name] = field.fitted(name=name, column=None if field.is_derived else column)
    for field in list(fields.values()):
        fields |= {name: each.fitted(name=name) for name, each in field.implied().items()}
    return _in_order(fields)


def bind(declared: Fields, fitted: Fields) -> dict[str, Field]:
    """Return the resolved fields with what was learnt for them, and with the fields that came with the model."""
    fields = dict(declared)
    for name, field in fitted.items():
        if name in declared:
            fields[name] = _with_options(field, declared[name])
        elif field.is_derived and field.of in fields:
            fields[name] = field.fitted(name=name)
    return _in_order(fields)


def fit(fields: Fields, train: Parsed, ready: Fields, notes: list[str]) -> dict[str, Field]:
    """Return fitted copies of the fields that have values. Those in `ready` need no fitting."""
    fields = {name: field.fitted() for name, field in fields.items()}
    split = TrainingSplit(train.columns, fields, notes, train.source)
    fitted = {}
    for name, field in fields.items():
        if name not in ready:
            column = train.columns[name] if name in train.columns else train.columns.get(str(field.of))
            level = field.level(fields)
            if level == EXAMPLE and column is not None and column.offsets and not field.is_derived:  # a long table's
                level = Level(field.of or name, EXAMPLE)
            field.shape = Shape(level)
            field.fit(column, split)  # type: ignore[arg-type]
        if field.shape.classes != 0 and 0 not in field.shape.dims:
            fitted[name] = field
        elif not field.optional:
            notes.append(f"{train.source} has no labels for the field {name!r}, so a model can't use it.")
    return fitted


def encode(fields: Fields, parsed: Parsed, notes: list[str]) -> tuple[Examples, dict[str, Values]]:
    """Return what a model sees, and by field what a person should see: the file's own spelling, where rows agree."""
    examples = Examples(parsed.count, {EXAMPLE.name: EXAMPLE}, {}, {}, source=parsed.source, lines=parsed.lines)
    examples.has_lines = parsed.has_lines
    examples.files = parsed.files
    if "weight" in parsed.keys:
        examples.keys = {"weight": parsed.keys["weight"].array}
    encoded: dict[str, Values] = {}
    shown = {}
    for name, field in fields.items():
        given = parsed.columns.get(name)
        if given is None and field.of not in encoded:
            continue
        try:
            encoded[name] = column = field.encode(encoded[str(field.of)] if given is None else given)
        except CellError as error:
            raise InputError(f"{examples.place(error.index)}: {error.message}") from None
        except InputError as error:
            raise InputError(f"{parsed.source}: {error.message}", error.key) from None
        _add(examples, name, field.shape.level, column)
        for note in column.notes:
            text = note if isinstance(note, str) else f"{note[0]} The first is {examples.place(note[1])}."
            notes.append(f"{parsed.source}: {text}")
        if given is not None and given.offsets is column.offsets:
            shown[name] = given
        elif given is not None and field.vocabulary:
            shown[name] = column.with_array(column.array, field.vocabulary.entries)
    return examples, shown


def stored_form(field: Field) -> dict[str, Any]:
    """Return a fitted field as a checkpoint holds it."""
    shape, words = field.shape, field.vocabulary
    return {
        "type": field.type,
        "shape": {"level": shape.level.name, "dims": shape.dims, "classes": shape.classes},
        "vocabulary": words and {"entries": words.entries, "unknown": words.unknown, "lower": words.lower},
        **{key: getattr(field, attribute) for key, attribute in _stored_names(type(field)).items()},
    }


def _from_stored_form(name: str, stored: dict[str, Any], levels: dict[str, Level]) -> Field:
    kind = Field.choose({"type": stored["type"]})[0] if stored["type"] else Field
    shape = Shape(levels[stored["shape"]["level"]], tuple(stored["shape"]["dims"]), stored["shape"]["classes"])
    vocabulary = Vocabulary(**stored["vocabulary"]) if stored["vocabulary"] else None
    # Not through the constructor, which would ask for the options that only the config has.
    field = kind.__new__(kind)
    for each in dataclasses.fields(kind):
        default = each.default if each.default_factory is dataclasses.MISSING else each.default_factory()
        default = None if default is dataclasses.MISSING else default
        setattr(field, each.name, stored.get(each.metadata.get("stored") or "", default))
    return field.fitted(type=stored["type"], name=name, shape=shape, vocabulary=vocabulary)


def _upgraded(stored: dict[str, Any]) -> dict[str, Any]:
    """Add the fixed options that versions 1 and 2 showed only by their effects."""
    effects = {
        "lower": bool(stored["vocabulary"] and stored["vocabulary"]["lower"]),
        "standardize": stored.get("mean") is not None,
        "split": stored.get("unit") or ("jamo" if stored.get("as_jamo") else "characters"),
    }
    return effects | stored


def _stored_names(kind: type[Field]) -> dict[str, str]:
    """Return each stored attribute's name, by its name in a checkpoint."""
    return {each.metadata["stored"]: each.name for each in dataclasses.fields(kind) if each.metadata.get("stored")}


def _with_options(fitted: Field, declared: Field) -> Field:
    """Return a fitted field with the config's options, unless those would have fitted it in another way."""

    def refusal(key: str, value: Any) -> InputError:
        return InputError(
            f"the checkpoint was trained with {declared.name}.{key}={value}, and its vocabulary and scaling can't "
            "change. Keep that value, or train a new model.",
            f"data.fields.{declared.name}.{key}",
        )

    same = declared if type(declared) is type(fitted) else declared.converted(type(fitted))
    if same is None:
        raise refusal("type", fitted.type)
    options = {}
    for key, option in options_of(type(fitted)).items():
        asked = getattr(same, option.name)
        if not option.metadata.get("stored"):
            options[option.name] = asked
        elif asked != option.default and asked != getattr(fitted, option.name):
            raise refusal(key, getattr(fitted, option.name))
    return fitted.fitted(**options, name=declared.name)


def _check_references(field: Field, fields: Fields) -> None:
    if field.column == []:
        raise InputError("give one column or more.", "column")
    if field.of is None:
        return
    if field.follows is None:
        raise InputError(f"of is for fields of type {types_that(lambda kind: kind.follows)}, not {field.type}.", "of")
    if field.is_derived and field.column is not None:
        raise InputError(f"this field is made from {field.of!r}, so it takes no column.", "column")
    if field.of not in fields:
        raise InputError(f"there is no field {field.of!r}.{suggest(field.of, fields)}", "of")
    owner = fields[field.of]
    if field.follows not in owner.offers:
        raise InputError(
            f"`of` must name a field of type {types_that(lambda kind: field.follows in kind.offers)}.", "of"
        )
    if owner.of is not None and options_of(type(owner))["of"].default is None:
        raise InputError(f"`of` must name a field that has no `of` itself, unlike {field.of!r}.", "of")


def _in_order(fields: dict[str, Field]) -> dict[str, Field]:
    def depth(name: str) -> int:
        owner = fields[name].of
        return 1 + depth(owner) if owner in fields else 0  # type: ignore[arg-type]

    return {name: fields[name] for name in sorted(fields, key=depth)}


def _add(examples: Examples, name: str, level: Level, column: Values) -> None:
    examples.values[name] = column.array
    examples.field_levels[name] = level.name
    if level.parent is not None:
        if level.leaves is not None:
            examples.levels[level.leaves.name] = level.leaves
        for each, offsets in zip(_lineage(level), column.offsets, strict=True):
            examples.levels[each.name] = each
            examples.offsets.setdefault(each.name, offsets)
    if column.parents is not None:
        examples.parents.setdefault(level.name, column.parents)
    for attribute, value in (column.extras or {}).items():
        getattr(examples, attribute)[name] = value


def _lineage(level: Level) -> list[Level]:
    """Return the levels under the example down to this one."""
    return [] if level.parent is None else [*_lineage(level.parent), level]

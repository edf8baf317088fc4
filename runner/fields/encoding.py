"""Learns the schema from the training split, and applies it to any split."""

from collections.abc import Mapping

from ops.base.errors import InputError
from runner.fields.base import Field, Fitting, Specs
from runner.fields.declared import type_of
from runner.fields.examples import Examples
from runner.fields.raw import Raw
from runner.fields.schema import Schema
from runner.formats.options import Dialect


def fit(
    train: Raw, specs: Specs, dialect: Dialect, notes: list[str], ready: Mapping[str, Field] | None = None
) -> Schema:
    """The fields in `ready` need no fitting."""
    fitting = Fitting(train, specs, notes, {})
    for name, spec in specs.items():
        if (field := (ready or {}).get(name) or type_of(spec).fit(name, fitting)) is not None:
            fitting.fitted[name] = field
        elif not spec.optional:
            notes.append(f"{train.source} has no labels for the field {name!r}, so a model can't use it.")
    return Schema(fitting.fitted, dialect)


def check_fits(schema: Schema, specs: Specs) -> None:
    """Refuse options that would have given the stored schema another vocabulary or scale."""
    for name in schema.fields.keys() & specs.keys():
        field, wanted_type = schema.fields[name], specs[name].type
        pairs = {f"{name}.type": (field.type or wanted_type, wanted_type), **field.fixed_options(name, specs)}
        for option, (stored, wanted) in pairs.items():
            if stored != wanted:
                raise InputError(
                    f"the checkpoint was trained with {option}={stored}, and its vocabulary and scaling can't change. "
                    "Keep that value, or train a new model.",
                    f"data.fields.{option}",
                )


def encode(raw: Raw, schema: Schema, notes: list[str]) -> Examples:
    examples = Examples(raw.count, raw.levels, {}, {}, dict(raw.offsets), raw.parents)
    examples.source, examples.lines, examples.has_lines = raw.source, raw.lines, raw.has_lines
    examples.files = raw.files
    for name, field in schema.fields.items():
        if name in raw.field_levels:
            examples.field_levels[name] = raw.field_levels[name]
            field.encode(name, raw, examples, schema.fields, notes)
    return examples

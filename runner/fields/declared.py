"""The fields that a config declares, checked against their types and each other."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace

from ops.base.errors import InputError, suggest
from runner.fields.base import Field, Specs
from runner.fields.config import FieldConfig
from runner.fields.types import FIELD_TYPES


def type_of(spec: FieldConfig) -> type[Field]:
    return FIELD_TYPES[spec.type]


def is_derived(spec: FieldConfig) -> bool:
    """Whether it is made from another field rather than from a column."""
    return type_of(spec).is_derived(spec)


def check_fields(specs: Specs) -> None:
    for name, spec in specs.items():
        if name == "example" or "." in name or not name:
            raise InputError(f"a field can't be named {name!r}. Use no dots, and not 'example'.", "fields")
        if spec.type not in FIELD_TYPES:
            raise InputError(
                f"there is no field type {spec.type!r}.{suggest(spec.type, FIELD_TYPES)}", f"fields.{name}.type"
            )
    for name, spec in specs.items():
        try:
            _check_options(spec)
            _check_references(spec, specs)
        except InputError as error:
            raise InputError(error.message, f"fields.{name}.{error.key}") from None


def resolve(specs: Specs, columns: Mapping[str, str | int | None]) -> dict[str, FieldConfig]:
    """The fields with their columns filled in, each after the field that it follows."""
    implied = [type_of(spec).implied(name, spec) for name, spec in specs.items()]
    specs = {name: spec for each in (specs, *implied) for name, spec in each.items()}

    def depth(name: str) -> int:
        owner = specs[name].of
        return 0 if owner is None else 1 if specs[owner].of is None else 2

    resolved = {}
    for name in sorted(specs, key=depth):
        column = next(choice for choice in (columns.get(name), specs[name].column, name) if choice is not None)
        resolved[name] = specs[name] if is_derived(specs[name]) else replace(specs[name], column=column)
    return resolved


def settle(specs: Specs, fitted: Mapping[str, Field]) -> dict[str, FieldConfig]:
    """With what the training file decided, and with the fields that came with the model."""
    for name, field in fitted.items():
        specs = field.redeclare(name, specs)
    return {name: type_of(spec).settle(spec, fitted[name]) if name in fitted else spec for name, spec in specs.items()}


def types_that(holds: Callable[[type[Field]], bool]) -> str:
    return ", ".join(name for name, kind in FIELD_TYPES.items() if holds(kind))


def _check_options(spec: FieldConfig) -> None:
    def takes(kind: type[Field], option: str) -> bool:
        return option in ("type", "column", *kind.options) or (option == "of" and kind.follows is not None)

    kind = type_of(spec)
    for option in fields(spec):
        if not takes(kind, option.name) and getattr(spec, option.name) != option.default:
            types = ", ".join(name for name, each in FIELD_TYPES.items() if takes(each, option.name))
            raise InputError(f"{option.name} is for fields of type {types}, not {spec.type}.", option.name)
    if spec.split is not None and spec.split not in kind.splits:
        raise InputError(f"a field of type {spec.type} is split into {' or '.join(kind.splits)}.", "split")
    if spec.of is None and kind.needs_of:
        raise InputError(f"a field of type {spec.type} needs `of:`, the field that it belongs to.", "type")
    if is_derived(spec) and spec.column is not None:
        raise InputError(f"this field is made from {spec.of!r}, so it takes no column.", "column")
    if isinstance(spec.column, list) and not (kind.takes_columns and spec.column):
        types = types_that(lambda each: each.takes_columns)
        raise InputError(f"only fields of type {types} take a list, of one column or more.", "column")


def _check_references(spec: FieldConfig, specs: Specs) -> None:
    owners = [name for name, each in specs.items() if "vocabulary" in type_of(each).options and not each.vocabulary]
    if spec.vocabulary is not None and spec.vocabulary not in owners:
        message = f"{spec.vocabulary!r} is not a field with a vocabulary of its own words."
        raise InputError(message + suggest(spec.vocabulary, owners), "vocabulary")
    if spec.of is None:
        return
    if spec.of not in specs:
        raise InputError(f"there is no field {spec.of!r}.{suggest(spec.of, specs)}", "of")
    owner, needed = specs[spec.of], type_of(spec).follows
    if needed not in type_of(owner).offers:
        raise InputError(f"`of` must name a field of type {types_that(lambda each: needed in each.offers)}.", "of")
    if owner.of is not None and not type_of(owner).needs_of:
        raise InputError(f"`of` must name a field that has no `of` itself, unlike {spec.of!r}.", "of")

"""Plain data to typed dataclasses and back, with errors that name the key.

This is not pydantic, since importing that and building its validators would add a quarter of a second to every run.

An option's key is its name, unless its metadata has a `key`. A dataclass that stands for a family of subclasses has a
registry of them as `variants`, and a class method `choose(raw)` that returns one of them with the options to give it.
"""

import dataclasses
import functools
import math
import operator
import re
import reprlib
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar, overload

from ops.base.errors import InputError, suggest

T = TypeVar("T")
Converters = Mapping[Any, Callable[[Any], Any]]

_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text", Path: "a path"}
_LISTS = (list, tuple, Sequence)
_MAPPINGS = (dict, Mapping)
_UNIONS = (typing.Union, types.UnionType)


class _WrongType(InputError):
    """The value itself, not something inside it, has the wrong type: a union may try its next member."""


@overload
def parse(cls: type[T], raw: Any, key: str = "", converters: Converters | None = None) -> T: ...
@overload
def parse(cls: Any, raw: Any, key: str = "", converters: Converters | None = None) -> Any: ...
def parse(cls: Any, raw: Any, key: str = "", converters: Converters | None = None) -> Any:
    """Convert plain data to a `cls`, or raise an error that names the key.

    `converters` build the types that this module doesn't know, and may raise errors with relative keys.
    """
    origin, arguments = typing.get_origin(cls) or cls, typing.get_args(cls)
    if cls is Any or cls is object:
        return raw
    if converters and cls in converters:
        return _under(key, lambda: converters[cls](raw))
    if origin in _UNIONS:
        return _parse_union(cls, raw, key, converters)
    if origin is Literal:
        if any(type(raw) is type(choice) and raw == choice for choice in arguments):
            return raw
    elif isinstance(cls, type) and dataclasses.is_dataclass(cls):
        if isinstance(raw, cls):
            return raw
        if raw is None or isinstance(raw, Mapping):
            return _parse_dataclass(cls, raw or {}, key, converters)
    elif origin in _LISTS:
        if isinstance(raw, list | tuple):
            fixed = origin is tuple and arguments and arguments[-1] is not ...
            kinds = arguments if fixed else [arguments[0] if arguments else Any] * len(raw)
            if len(kinds) == len(raw):
                items = [parse(kinds[i], item, join(key, i), converters) for i, item in enumerate(raw)]
                return tuple(items) if origin is tuple else items
    elif origin in _MAPPINGS:
        if isinstance(raw, Mapping):
            names, values = arguments or (Any, Any)
            return {parse(names, k, key): parse(values, v, join(key, k), converters) for k, v in raw.items()}
    elif (value := _parse_scalar(cls, raw)) is not None:
        return value
    raise _wrong_type(cls, raw, key)


def to_plain(value: Any) -> Any:
    """Convert a value to mappings, lists and scalars. This is the inverse of `parse`."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {key: to_plain(getattr(value, field.name)) for key, field in options_of(type(value)).items()}
    if isinstance(value, Mapping):
        return {name: to_plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def defaults(cls: Any) -> dict[str, Any]:
    """Return the defaults of a dataclass, and of those nested in it, as plain data."""
    kinds = field_types(cls)
    inner = {name: defaults(kind) for name, kind in kinds.items() if dataclasses.is_dataclass(kind)}
    return {
        key: to_plain(f.default) for key, f in options_of(cls).items() if f.default is not dataclasses.MISSING
    } | inner


def options_of(cls: Any) -> dict[str, dataclasses.Field[Any]]:
    """Return the fields that a config can set, by their keys."""
    return {field.metadata.get("key", field.name): field for field in dataclasses.fields(cls) if field.init}


def members(cls: Any) -> tuple[Any, ...]:
    return typing.get_args(cls) if typing.get_origin(cls) in _UNIONS else (cls,)


def type_at(cls: Any, key: str) -> Any:
    """Return the declared type of a dotted key under `cls`, or Any where none is declared."""
    if not key:
        return cls
    name, _, rest = key.partition(".")
    for member in members(cls):
        if isinstance(member, type) and dataclasses.is_dataclass(member):
            return type_at(field_types(member).get(name, Any), rest)
        if typing.get_origin(member) in _MAPPINGS:
            return type_at(typing.get_args(member)[1], rest)
        if typing.get_origin(member) in _LISTS and name.isdecimal():
            return type_at(typing.get_args(member)[0], rest)
    return Any


def takes_text(cls: Any) -> bool:
    """Return whether the type reads a word such as 1.10 as text, rather than as a number."""
    return str in members(cls) and not {float, bool} & set(members(cls))


def as_written(value: Any, cls: Any, spellings: Mapping[str, str], key: str = "") -> Any:
    """Restore the spelling of each word that YAML read as a number, where `cls` declares text."""
    if cls is Any:
        return value
    if isinstance(value, dict):
        return {name: as_written(item, type_at(cls, name), spellings, join(key, name)) for name, item in value.items()}
    if isinstance(value, list):
        kind = type_at(cls, "0")
        items = (as_written(item, kind, spellings, join(key, number)) for number, item in enumerate(value))
        # Alone, `null` unsets a key. In a list of names it is one of them.
        return [
            spellings.get(join(key, number)) if item is None and takes_text(kind) else item
            for number, item in enumerate(items)
        ]
    is_same = value is None or isinstance(value, str) or (type(value) is int and str(value) == spellings.get(key))
    return value if is_same or not takes_text(cls) else spellings.get(key, value)


@functools.cache
def field_types(cls: Any) -> dict[str, Any]:
    """Return each option's type. A family of subclasses has the options of them all."""
    if variants := vars(cls).get("variants"):
        each = [field_types(variant) for variant in variants.values()]
        keys = dict.fromkeys(key for kinds in each for key in kinds)
        return {key: functools.reduce(operator.or_, (kinds[key] for kinds in each if key in kinds)) for key in keys}
    hints = typing.get_type_hints(cls)
    return {key: hints[field.name] for key, field in options_of(cls).items()}


def describe(cls: Any) -> str:
    origin, arguments = typing.get_origin(cls) or cls, typing.get_args(cls)
    if origin in _UNIONS:
        return " or ".join(dict.fromkeys(describe(member) for member in arguments))
    if origin is Literal:
        return " or ".join(repr(choice) for choice in arguments)
    if origin is tuple and arguments and arguments[-1] is not ...:
        return f"a list of {len(arguments)}"
    if origin in _LISTS:
        return "a list, as in [a, b]"
    return "null" if cls is type(None) else _NAMES.get(cls, "a mapping")


def join(key: str, name: object) -> str:
    return f"{key}.{name}" if key and name not in (None, "") else key or ("" if name is None else str(name))


def _parse_scalar(cls: Any, raw: Any) -> Any:
    """The value, or None when it isn't of that type."""
    if isinstance(raw, bool):
        return raw if cls is bool else None
    if cls is bool:
        return _BOOLEANS.get(raw.lower()) if isinstance(raw, str) else None
    if cls is int and isinstance(raw, str) and re.fullmatch(r"[0-9]{1,18}", raw):
        return int(raw)  # leading zeros keep a number text in YAML
    if cls in (int, float):
        if isinstance(raw, int) and abs(raw) < 2**63:
            return cls(raw)
        if isinstance(raw, float) and math.isfinite(raw) and (cls is float or (raw.is_integer() and abs(raw) < 2**63)):
            return cls(raw)
        return None
    if cls in (str, Path):
        return cls(str(raw)) if isinstance(raw, str | int | float | Path) else None
    return raw if isinstance(cls, type) and isinstance(raw, cls) else None


def _parse_union(cls: Any, raw: Any, key: str, converters: Converters | None) -> Any:
    if raw is None and type(None) in members(cls):
        return None
    # The value's own type goes first, so that `str | int` converts neither to the other.
    for member in sorted(members(cls), key=lambda member: (member is not type(raw), member is str)):
        try:
            return parse(member, raw, key, converters)
        except _WrongType as error:
            if error.key != key:
                raise
    raise _wrong_type(cls, raw, key)


def _parse_dataclass(cls: Any, raw: Mapping[str, Any], key: str, converters: Converters | None) -> Any:
    if "choose" in vars(cls):
        cls, raw = _under(key, functools.partial(cls.choose, raw))
    kinds = field_types(cls)
    options = options_of(cls)
    for name in raw:
        if name not in kinds:
            where = f" in {key}" if key else ""
            raise InputError(f"unknown key {name!r}{where}.{suggest(name, kinds)}", join(key, name))
    for name, field in options.items():
        required = field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING
        if required and name not in raw:
            raise InputError(f"{join(key, name)} is missing. Set it to {describe(kinds[name])}.", key)
    values = {options[name].name: parse(kinds[name], value, join(key, name), converters) for name, value in raw.items()}
    return _under(key, lambda: cls(**values))


def _under(key: str, build: Callable[[], T]) -> T:
    """Builds a value, completing the relative key of its error."""
    try:
        return build()
    except InputError as error:
        complete = bool(key) and f"{error.key}.".startswith(f"{key}.")
        raise InputError(error.message, error.key if complete else join(key, error.key)) from None


def _wrong_type(cls: Any, raw: Any, key: str) -> _WrongType:
    choices = [c for member in members(cls) if typing.get_origin(member) is Literal for c in typing.get_args(member)]
    hint = suggest(raw, map(str, choices)) if isinstance(raw, str) else ""
    if isinstance(raw, str) and float in members(cls) and re.fullmatch(r"-?\d+,\d+", raw):
        hint = " Write decimals with a point."
    given = "empty" if raw is None else reprlib.repr(raw)
    hint = "" if hint.startswith(" Choose") else hint
    return _WrongType(f"{key or 'the value'} must be {describe(cls)}, not {given}.{hint}", key)

"""The `data` section of a config: which files to read, and which fields to make of them."""

import codecs
from dataclasses import dataclass, field, replace
from typing import Literal

from ops.base.errors import InputError, suggest

FieldType = Literal[
    "class", "category", "number", "image",
    "text", "tokens", "tags", "numbers", "characters", "next",
    "tree", "leaves", "node_tokens", "node_labels", "root_label",
]  # fmt: skip

SEQUENCE_TYPES = ("text", "tokens", "characters", "leaves", "numbers")
TREE_PARTS = ("leaves", "node_tokens", "node_labels", "root_label")
LABEL_TYPES = ("class", "tags", "node_labels", "root_label")  # their vocabularies have no unknown entry
NUMBER_TYPES = ("number", "numbers", "image")

# For each type, the types that its `of` may name.
_FOLLOWS = {
    "tags": SEQUENCE_TYPES,
    "tokens": SEQUENCE_TYPES,
    "numbers": SEQUENCE_TYPES,
    "characters": ("text", "tokens", "leaves"),
    "next": ("text", "tokens", "characters", "leaves"),
    **dict.fromkeys(TREE_PARTS, ("tree",)),
}
_WORD_TYPES = ("category", "text", "tokens", "characters", "leaves", "node_tokens")
# For each option that only some types take, those types.
_APPLIES = {
    "of": tuple(_FOLLOWS),
    "lower": _WORD_TYPES + LABEL_TYPES,
    "vocabulary": _WORD_TYPES,
    "min_count": _WORD_TYPES,
    "word_dropout": _WORD_TYPES,
    "missing": (*LABEL_TYPES, "category", "number"),
    "optional": ("class", "root_label", "number"),
    "standardize": ("number", "numbers"),
    "scale": NUMBER_TYPES,
    "shape": ("image",),
    "heads": ("tokens",),
    "transitions": ("tree",),
}


@dataclass(frozen=True)
class FieldConfig:
    """One entry of `data.fields`. docs/data.md describes each option."""

    type: FieldType
    column: str | int | list[str | int] | None = None  # by default, the field's own name
    of: str | None = None
    vocabulary: str | None = None  # another field, whose vocabulary and its options this one shares
    lower: bool | None = None
    min_count: int = 1
    word_dropout: float = 0.0
    missing: list[str | int] | None = None
    optional: bool = False
    standardize: bool | None = None
    scale: float | None = None
    shape: list[int] | None = None
    heads: str | int | None = None
    transitions: str | int | None = None

    def __post_init__(self) -> None:
        for option, types in _APPLIES.items():
            if self.type not in types and getattr(self, option) != getattr(FieldConfig, option):
                raise InputError(f"{option} is for fields of type {', '.join(types)}, not {self.type}.", option)
        if self.of is None and self.type in ("tags", "next", *TREE_PARTS):
            raise InputError(f"a field of type {self.type} needs `of:`, the field that it belongs to.", "type")
        if self.derived and self.column is not None:
            raise InputError(f"this field is made from {self.of!r}, so it takes no column.", "column")
        if self.heads is not None and self.of is not None:
            raise InputError(f"put `heads:` on the field {self.of!r}, which this one follows.", "heads")
        if isinstance(self.column, list) and (self.type not in ("number", "image") or not self.column):
            raise InputError("only number and image fields take a list, of one column or more.", "column")
        if self.vocabulary is not None and (self.lower is not None or self.min_count != 1 or self.word_dropout):
            message = f"set lower, min_count and word_dropout on {self.vocabulary!r}, whose vocabulary this field uses."
            raise InputError(message, "vocabulary")
        if self.min_count < 1:
            raise InputError(f"min_count must be at least 1, not {self.min_count}.", "min_count")
        if not 0 <= self.word_dropout < 1:
            raise InputError(f"word_dropout must be at least 0 and below 1, not {self.word_dropout}.", "word_dropout")
        if self.shape is not None and (len(self.shape) != 3 or min(self.shape) < 1):
            raise InputError("shape must be [channels, height, width].", "shape")
        if self.scale is not None and not 0 < self.scale < float("inf"):
            raise InputError(f"scale must be above 0, not {self.scale}.", "scale")

    @property
    def derived(self) -> bool:
        """Whether it is made from another field rather than from a column."""
        return self.of is not None and self.type in ("characters", "next", *TREE_PARTS)

    @property
    def columns(self) -> list[str]:
        if self.column is None:
            return []
        return [str(name) for name in (self.column if isinstance(self.column, list) else [self.column])]


@dataclass(frozen=True)
class ListOpsConfig:
    """The sizes of the generated ListOps splits, and the limits of one expression."""

    train: int = 50_000
    valid: int = 2_000
    test: int = 2_000
    max_depth: int = 4
    max_arguments: int = 5
    max_length: int = 60

    def __post_init__(self) -> None:
        least = {"train": 1, "valid": 0, "test": 0, "max_depth": 1, "max_arguments": 2, "max_length": 4}
        for name, minimum in least.items():
            if not minimum <= getattr(self, name) <= 10_000_000:
                raise InputError(f"{name} must be from {minimum} to 10,000,000, not {getattr(self, name)}.", name)


@dataclass(frozen=True)
class DataConfig:
    name: str = "data"
    format: str = "auto"
    fields: dict[str, FieldConfig] = field(default_factory=dict)
    text: str | int | None = None  # short for fields.text.column
    label: str | int | None = None  # short for fields.label.column

    train: str | None = None
    valid: str | None = None
    test: str | None = None
    source: str | None = None  # the named set that supplies the splits while `train` is not given
    mirror: str | None = None
    listops: ListOpsConfig | None = None

    valid_fraction: float | None = None
    test_fraction: float | None = None
    folds: int | None = None
    fold: int = 0
    seed: int | None = 0  # None follows the run's seed

    unit: Literal["file", "line", "paragraph"] = "file"
    binarize: bool = False
    # These settle what is otherwise detected.
    encoding: str | None = None
    delimiter: str | None = None
    quoting: bool | None = None
    decimal: Literal["point", "comma"] | None = None
    labelled: bool | None = None
    header: bool = True

    def __post_init__(self) -> None:
        self._check_splits()
        self._check_fields()
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                message = f"{self.encoding!r} is not an encoding. Examples: utf-8, cp1252, cp1251, shift_jis, gbk."
                raise InputError(message, "encoding") from None
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            message = "delimiter must be one character, or one of: comma, semicolon, tab, space."
            raise InputError(message, "delimiter")

    def _check_splits(self) -> None:
        for name in ("valid_fraction", "test_fraction"):
            if not 0 <= (getattr(self, name) or 0) < 1:
                raise InputError(f"{name} must be at least 0 and below 1, not {getattr(self, name)}.", name)
        if (self.valid_fraction or 0) + (self.test_fraction or 0) >= 1:
            raise InputError("valid_fraction and test_fraction leave nothing to train on.", "valid_fraction")
        if self.seed is not None and self.seed < 0:
            raise InputError(f"seed must be at least 0, not {self.seed}.", "seed")
        if self.folds is None:
            if self.fold:
                raise InputError("fold needs the number of folds, such as data.folds=5.", "fold")
        elif self.folds < 2:
            raise InputError(f"folds must be at least 2, not {self.folds}.", "folds")
        elif not 0 <= self.fold < self.folds:
            raise InputError(f"fold must be from 0 to {self.folds - 1}, not {self.fold}.", "fold")
        elif self.valid is not None:
            raise InputError("with folds, one fold is the validation split. Leave out data.valid.", "folds")

    def _check_fields(self) -> None:
        for name in ("text", "label"):
            if getattr(self, name) is not None and (name not in self.fields or self.fields[name].derived):
                message = f"data.{name} sets the column of the field {name!r}, which data={self.name} doesn't read."
                raise InputError(f"{message} Use data=table, or data.fields.FIELD.column=.", name)
        for name, spec in self.fields.items():
            if name == "example" or "." in name or not name:
                raise InputError(f"a field can't be named {name!r}. Use no dots, and not 'example'.", "fields")
            owners = [other for other, each in self.fields.items() if each.type in _WORD_TYPES and not each.vocabulary]
            if spec.vocabulary is not None and spec.vocabulary not in owners:
                message = f"{spec.vocabulary!r} is not a field with a vocabulary of its own words."
                raise InputError(message + suggest(spec.vocabulary, owners), f"fields.{name}.vocabulary")
            if spec.of is None:
                continue
            key = f"fields.{name}.of"
            if spec.of not in self.fields:
                raise InputError(f"there is no field {spec.of!r}.{suggest(spec.of, self.fields)}", key)
            owner = self.fields[spec.of]
            if owner.type not in _FOLLOWS[spec.type]:
                raise InputError(f"`of` must name a field of type {', '.join(_FOLLOWS[spec.type])}.", key)
            if owner.of is not None and owner.type != "leaves":
                raise InputError(f"`of` must name a field that has no `of` itself, unlike {spec.of!r}.", key)

    @property
    def separator(self) -> str | None:
        names = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
        return names.get(self.delimiter or "", self.delimiter)

    def resolved_fields(self) -> dict[str, FieldConfig]:
        """The fields with their columns filled in, each after the field that it follows."""

        def depth(name: str) -> int:
            owner = self.fields[name].of
            return 0 if owner is None else 1 if self.fields[owner].of is None else 2

        resolved = {}
        for name in sorted(self.fields, key=depth):
            spec = self.fields[name]
            choices = ({"text": self.text, "label": self.label}.get(name), spec.column, name)
            column = next(choice for choice in choices if choice is not None)
            resolved[name] = spec if spec.derived else replace(spec, column=column)
        return resolved

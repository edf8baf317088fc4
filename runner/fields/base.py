"""The contract of a field type: how cells become arrays, what training fits, and how a prediction goes back."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ops.base.arrays import Array
from ops.base.registry import Registry
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.base.spill import Spool
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples
from runner.fields.intake import Intake
from runner.fields.raw import Raw, to_offsets
from runner.fields.vocabulary import Vocabulary
from runner.formats.cells import as_label, without_zero_fraction

FIELD_TYPES: Registry[Field] = Registry()
Specs = Mapping[str, FieldConfig]


class EmptyCellError(Exception):
    """The row lacks a value that it needs, and is skipped."""


class Collector:
    """Gathers one field of one file. All of a row's fields are parsed before any is added, so it is skipped whole."""

    def __init__(self, name: str, intake: Intake) -> None:
        self.name, self.spec, self.intake = name, intake.specs[name], intake
        self.lengths = Spool("q")
        self.missing = {"", *map(as_label, self.spec.missing or ())}

    def is_missing(self, label: str) -> bool:
        return label in self.missing or without_zero_fraction(label) in self.missing

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        """Look at the cells of the first rows, to settle what one row can't."""

    def parse(self, cells: Sequence[Any]) -> Any:
        """The cells are the field's columns, or what was parsed for the field that it is made from."""
        raise NotImplementedError

    def add(self, value: Any) -> None:
        raise NotImplementedError

    def put_away(self) -> None:
        """Between rows, every so often: what has been gathered may leave memory."""
        for each in vars(self).values():
            if isinstance(each, Spool):
                each.put_away()

    def finish(self, raw: Raw) -> None:
        if raw.field_levels[self.name] == self.name:
            raw.offsets[self.name] = to_offsets(np.asarray(self.lengths))

    def lacking(self, raw: Raw) -> Array | None:
        """After `finish`, the examples to skip for a reason that only the whole file showed."""
        return None


@dataclass(frozen=True)
class Fitting:
    """What a field is fitted on."""

    train: Raw
    specs: Specs
    notes: list[str]
    fitted: dict[str, Field]  # so far, which includes the field that it follows

    def level(self, name: str) -> Level:
        return self.train.levels[self.train.field_levels[name]]


@dataclass(frozen=True)
class Field:
    """A subclass with `name=` is a field type. An instance is a fitted field, and the schema stores its attributes."""

    shape: Shape
    vocabulary: Vocabulary | None = None
    next_of: str | None = None  # the field whose next token this one holds
    min_count: int = 1
    counts: list[int] | None = None  # of each class in training
    columns: list[str] | None = None  # the columns of a vector, in its order
    # A model sees `(value - mean) / deviation * scale`.
    mean: list[float] | None = None
    deviation: list[float] | None = None
    scale: float = 1.0

    type: ClassVar[str] = ""
    options: ClassVar[tuple[str, ...]] = ()  # those that it takes, beside `column` and `of`
    splits: ClassVar[tuple[str, ...]] = ("words", "spaces")  # what its option `split` may be
    follows: ClassVar[str | None] = None  # what the field that `of` names must offer
    offers: ClassVar[tuple[str, ...]] = ()
    needs_of: ClassVar[bool] = False
    made_from_of: ClassVar[bool] = False  # with `of`, it reads no column
    shapes_owner: ClassVar[bool] = False  # the field that it follows can't be batched without it
    is_sequence: ClassVar[bool] = False
    is_label: ClassVar[bool] = False  # never an input
    is_structure: ClassVar[bool] = False  # its rows are the nodes of a bracketed tree
    stratifies: ClassVar[bool] = False  # splits keep the share of each of its ids
    takes_columns: ClassVar[bool] = False  # a list of them, or a pattern
    takes_lists: ClassVar[bool] = False  # a cell may be a list as well as a text
    takes_types: ClassVar[bool] = False  # `data.types` decides what its columns are
    spans_series: ClassVar[bool] = False  # in a long table, it has a row for each time
    takes_long_text: ClassVar[bool] = False  # its collector can go through a `LongText`
    separator: ClassVar[str] = " "  # between its tokens

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.type = name
            FIELD_TYPES.add(name, cls)

    # Collecting

    @classmethod
    def is_derived(cls, spec: FieldConfig) -> bool:
        return cls.made_from_of and spec.of is not None

    @classmethod
    def implied(cls, name: str, spec: FieldConfig) -> Specs:
        """The fields that come with it, undeclared."""
        return {}

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        """A field that starts a level gives it its name."""
        spec = specs[name]
        if not cls.is_sequence:
            return EXAMPLE
        return Level(name, EXAMPLE, spec.heads is not None) if spec.of is None else earlier[spec.of]

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector | None:
        return None

    @classmethod
    def block(cls, spec: FieldConfig, arrays: Sequence[Array]) -> Array | None:
        """The field's rows, if whole arrays from a file can be kept without going through a collector."""
        return None

    @classmethod
    def complete(cls, name: str, raw: Raw, intake: Intake) -> None:
        """The last step, once every field is collected."""

    @classmethod
    def settle(cls, spec: FieldConfig, fitted: Field) -> FieldConfig:
        """The options for a later file, where the training file decided some."""
        return spec

    def redeclare(self, name: str, specs: Specs) -> Specs:
        """The declared fields as this one needs them, if it came with the model and not from the config."""
        return specs

    # Fitting and encoding

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Field | None:
        """None if the training split has no values for it."""
        raise NotImplementedError

    def fixed_options(self, name: str, specs: Specs) -> dict[str, tuple[object, object]]:
        """By `FIELD.OPTION`, the value that it was fitted with and the one that is asked for now."""
        return {}

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        """Put the field's values into `examples`."""
        examples.values[name] = raw.values[name]

    def for_training(self, name: str, train: Examples, specs: Specs) -> None:
        """Add what only the training split has."""

    # Predicting and writing back

    def to_predict(self, spec: FieldConfig, from_text: bool) -> FieldConfig:
        """The options to read an input with."""
        return spec

    def from_text(self, name: str, text: str, intake: Intake, levels_read: Collection[str]) -> Any:
        """A cell, from text that was typed."""
        return text

    def split(self, text: str) -> list[str]:
        """A typed text as this field's tokens."""
        return list(unicodedata.normalize("NFC", text))

    def join(self, tokens: Iterable[str]) -> str:
        return self.separator.join(tokens)

    def continued(self, prompt: str, tokens: Sequence[str]) -> str:
        start = prompt.rstrip() if self.separator else prompt
        return self.join([start, *tokens] if start else tokens)

    def restore(self, values: Array) -> Array:
        """Numbers as a model sees them, back in the file's units."""
        values = np.asarray(values, np.float64) / self.scale
        return values if self.mean is None else values * np.array(self.deviation) + np.array(self.mean)

    def write_back(self, values: Array, are_flags: bool = False) -> list[Any]:
        """Predicted rows, in the file's own units and spelling."""
        if self.vocabulary is not None:
            return self.vocabulary.decode(values.tolist())
        return plain_numbers(values if are_flags else self.restore(values))

    def show(self, name: str, raw: Raw, rows: slice) -> str | None:
        """Rows of an input, for a person to read."""
        return None

    def example(self, columns: int) -> list[Any]:
        """A made-up cell for each of its columns, of the type that a request would give."""
        return ["(an example)" if self.is_structure else "example"] * columns

    def picture(self, values: Array) -> Array | None:
        """One row as channels x height x width."""
        return None


def plain_numbers(numbers: Array) -> list[Any]:
    """Python numbers with the digits that float32 has. A vector of one number becomes that number."""
    numbers = np.asarray(numbers, np.float64)
    if numbers.ndim > 1:
        numbers = numbers.reshape(len(numbers), int(np.prod(numbers.shape[1:])))
        numbers = numbers[:, 0] if numbers.shape[1] == 1 else numbers
    short = [float(f"{number:.7g}") for number in numbers.ravel().tolist()]
    return list(np.reshape(short, numbers.shape).tolist())

"""The contract of a field type: how cells become arrays, what training learns, and how a prediction goes back."""

from __future__ import annotations

import copy
import dataclasses
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.base.registry import Registry
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.base.options import options_of
from runner.fields.examples import Examples
from runner.fields.table import Table
from runner.fields.tokenizer import Tokenizer
from runner.fields.values import Values
from runner.fields.vocabulary import Vocabulary
from runner.formats.columns import is_pattern
from runner.formats.table import Column

FIELD_TYPES: Registry[Field] = Registry()
Fields = Mapping[str, "Field"]
# What an option is when nobody has set it, beside null. A stored config of version 0.1 has these for every type.
_UNSET: dict[str, Any] = {"min_count": 1, "word_dropout": 0, "optional": False}
_UNSET |= {"prefer": "class"}  # as data=table has it, so that its label can be given any other type
_POWERS = 10.0 ** np.arange(-38, 46)
DIGITS = 7  # as float32 has


def learned(stored_as: str | None, default: Any = None) -> Any:
    """Declare an attribute that `fit` sets. A checkpoint keeps it as JSON, under the name `stored_as`."""
    return dataclasses.field(init=False, default_factory=lambda: copy.copy(default), metadata={"stored": stored_as})


def fixed(stored_as: str, default: Any = None) -> Any:
    """Declare an option that a checkpoint keeps under the name `stored_as`, and that can't change after training."""
    return dataclasses.field(default=default, metadata={"stored": stored_as})


@dataclass(frozen=True)
class TrainingSplit:
    """What a field may look at while it is fitted, beside its own column."""

    columns: Mapping[str, Values]
    fields: Fields  # those that come before it are fitted already
    notes: list[str]
    source: str = ""


@dataclass(kw_only=True)
class Field:
    """A subclass with `name=` is a field type, and its dataclass fields are its options.

    A file's rows go through `parse`, the training split through `fit`, and every split through `encode`.
    """

    type: str = ""
    column: str | int | list[str | int] | None = None  # by default, the field's own name
    of: str | None = None  # the field that this one belongs to

    name: str = learned(None, "")
    shape: Shape = learned(None, Shape(EXAMPLE))
    vocabulary: Vocabulary | None = learned(None)
    counts: list[int] | None = learned("counts")  # of each class in training
    next_of: str | None = learned("next_of")  # the field whose next token this one holds
    columns: list[str] | None = learned("columns")  # those that a pattern stood for in training

    variants: ClassVar[Registry[Field]] = FIELD_TYPES
    type_name: ClassVar[str] = ""
    is_label: ClassVar[bool] = False  # it is never an input
    is_sequence: ClassVar[bool] = False
    stratifies: ClassVar[bool] = False  # splits keep the share of each of its ids
    many_columns: ClassVar[bool] = False  # `column` may be a list or a pattern
    surveys: ClassVar[bool] = False  # `prepare` gets rows from all over the training file, and reads `data.types`
    offers: ClassVar[tuple[str, ...]] = ()  # to the fields that are `of` it: steps, tokens, words, table or tree
    follows: ClassVar[str | None] = None  # what the field that `of` names must offer
    made_from_of: ClassVar[bool] = False  # with `of`, it reads no column
    takes_only_text: ClassVar[bool] = False  # in a request to a served model
    replaces: ClassVar[str | None] = None  # when it comes with a model, it stands in for a field that offers this
    optional = False  # as an option, it keeps the rows that have no value

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.type_name = name
            FIELD_TYPES.add(name, cls)

    def __post_init__(self) -> None:
        self.type = self.type_name

    def prepare(self, sample: Table) -> Field:
        """Look at some of a file's rows, to decide what one row can't. Return the field that is to read the file."""
        return self

    def parse(self, table: Table) -> Values | None:
        """Turn a block of rows into arrays. With None, `encode` gets the encoded values of the field `of`."""
        if self.is_derived:
            return None
        ids, entries = table.labels()
        return Values(ids, entries=entries)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        """Learn from the training split, and call `set_shape`. A field with no classes or no width is left out."""
        first = self.encode(column.take(np.array([[0, 1]]))).array
        self.set_shape(first.shape[1:])

    def encode(self, column: Values) -> Values:
        """Return what a model sees: `[rows]` ids, or `[rows, *dims]` numbers."""
        return column

    def decode(self, array: Array) -> Column:
        """Return predicted rows in the file's own spelling and units."""
        return rounded(array) if self.vocabulary is None else self.vocabulary.decode(array.tolist())

    # A type seldom needs to change what follows.

    def reads(self) -> list[str]:
        """Return the names or patterns of its columns."""
        named = [str(name) for name in (self.column if isinstance(self.column, list) else [self.column])]
        if self.columns and any(map(is_pattern, named)):
            return self.columns
        return [] if self.column is None else named

    def optional_columns(self) -> Collection[str]:
        """Return those of its columns that a file may lack. Their cells are then None."""
        return ()

    def level(self, fields: Fields) -> Level:
        """Return the level of its rows. A field that starts a level gives it its name."""
        if not self.is_sequence:
            return EXAMPLE
        return Level(self.name, EXAMPLE) if self.of is None else fields[self.of].shape.level

    def implied(self) -> dict[str, Field]:
        """Return the fields that come with it, undeclared."""
        return {}

    def check(self, fields: Fields) -> None:
        """Refuse options that don't suit the other declared fields."""

    def converted(self, kind: type[Field]) -> Field | None:  # type: ignore[valid-type]
        """Return this declaration as one of the type that was fitted in its place, if that can be."""
        stands_in = kind.replaces in self.offers and self.of is None  # type: ignore[attr-defined]
        return kind(column=self.column) if stands_in else None  # type: ignore[misc]

    def prepare_training(self, train: Examples, fields: Fields) -> None:
        """Add what only the training split has."""

    def restore(self, array: Array) -> Array:
        """Return numbers as a model sees them in the file's units, without rounding."""
        return np.asarray(array, np.float64)

    def example(self) -> list[Any]:
        """Return a made-up cell for each of its columns."""
        return ["example"] * len(self.reads())

    def show(self, column: Values, rows: slice) -> str | None:
        """Return some rows of an input for a person to read."""
        return None

    def picture(self, row: Array) -> Array | None:
        """Return one row as channels x height x width."""
        return None

    def slots(self) -> dict[str, tuple[range, range]]:
        """Return, for each column that it encodes apart, its places in the vector and its ids among the codes."""
        return {}

    @property
    def tokenizer(self) -> Tokenizer | None:
        """The tokenizer that cuts its texts into subwords, if one does."""
        return None

    def split(self, text: str) -> list[str]:
        """Return a prompt as this field's tokens."""
        return list(unicodedata.normalize("NFC", text))

    def join(self, tokens: Iterable[str]) -> str:
        return " ".join(tokens)

    def continued(self, prompt: str, tokens: Sequence[str]) -> str:
        """Return a prompt with more tokens after it."""
        return self.join([prompt.rstrip(), *tokens] if prompt.strip() else tokens)

    # What follows is for Treadle's own use.

    @property
    def is_derived(self) -> bool:
        return self.made_from_of and self.of is not None

    @property
    def is_structure(self) -> bool:
        """Whether its rows are the nodes of a bracketed tree."""
        return "tree" in self.offers

    def set_shape(self, dims: Sequence[int] = (), vocabulary: Vocabulary | None = None) -> None:
        """Say what one row is: numbers with these dimensions, or with none, an id into the vocabulary."""
        classes = None if dims or vocabulary is None else len(vocabulary)
        self.shape = Shape(self.shape.level, tuple(dims), classes)
        self.vocabulary = vocabulary

    def fitted(self, **attributes: Any) -> Self:
        """Return a copy with other attributes, which may be learned ones."""
        field = copy.copy(self)
        vars(field).update(attributes)
        return field

    @classmethod
    def choose(cls, raw: Mapping[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Return the type that an entry of `data.fields` names, and its options."""
        name = raw.get("type")
        if not isinstance(name, str) or name not in FIELD_TYPES:
            problem = "a field needs a type." if name is None else f"there is no field type {name!r}."
            raise InputError(f"{problem}{suggest(name, FIELD_TYPES)} A plug-in's type needs plugins=[FILE].", "type")
        kind = FIELD_TYPES[name]
        own = options_of(kind)
        options = {key: value for key, value in raw.items() if key in own or value not in (None, _UNSET.get(key))}
        for key in options.keys() - own.keys():
            if others := [other for other, each in FIELD_TYPES.items() if key in options_of(each)]:
                raise InputError(f"{key} is for fields of type {', '.join(others)}, not {name}.", key)
        return kind, options


@dataclass(kw_only=True)
class Part(Field):
    """A field whose values another field encodes along with its own, as one of its `parts`."""

    part: ClassVar[str]
    made_from_of = is_sequence = True

    def encode(self, column: Values) -> Values:
        return column.parts[self.part]


@dataclass(kw_only=True)
class Generated(Field):
    """A target of its own length, which a model writes a token at a time. Its last class ends a sequence."""

    longest: int = learned("longest", 0)  # in training, in tokens

    @property
    def end(self) -> int:
        return len(self.vocabulary or ()) - 1

    def units(self, text: str) -> list[str]:
        """Return the parts of a text that an edit changes."""
        raise NotImplementedError

    def reference(self, tokens: Iterable[str]) -> str:
        """Return a file's tokens as a right output would spell them."""
        raise NotImplementedError


@dataclass(kw_only=True)
class WholeTable(Field):
    """A field that makes its own examples of a whole table, and whose predictions have rows of their own."""

    def load(
        self,
        tables: Mapping[str, Callable[[], Table]],
        config: Any,
        fields: Fields | None,
        splits: Collection[str] | None,
        notes: list[str],
    ) -> tuple[dict[str, Field], dict[str, Examples], dict[str, str]]:
        """Return the fitted fields, the splits and their fingerprints. `fields` are those of a checkpoint."""
        raise NotImplementedError

    def examples(self, table: Table) -> Examples:
        """Return the examples to predict on."""
        raise NotImplementedError

    def results(self, examples: Examples, outputs: Mapping[str, Any]) -> Mapping[str, Column]:
        """Return the table of predictions, given a `Prediction` for each output."""
        raise NotImplementedError

    @property
    def scaling_input(self) -> str | None:
        """The name of the input by which an ONNX export takes `scaling`, if each example has its own units."""
        return None

    def scaling(self, examples: Examples) -> Array:
        """Return `[examples, 3]` of a, b and c. In the file's units a prediction is `max(prediction * a + b, c)`."""
        raise NotImplementedError

    def example_rows(self, config: Any) -> list[dict[str, Any]]:
        """Return a made-up table to predict on."""
        raise NotImplementedError


def types_that(holds: Callable[[type[Field]], Any]) -> str:
    return ", ".join(name for name, kind in FIELD_TYPES.items() if holds(kind))


def rounded(numbers: Array, sizes: Array | None = None) -> Array:
    """Keep the digits that float32 has in each number, or in each of `sizes`. A vector of one becomes that number."""
    numbers = np.asarray(numbers, np.float64)
    decade = _POWERS.searchsorted(np.abs(numbers) if sizes is None else sizes, "right")
    numbers = np.rint(numbers * _UP.take(decade) / _DOWN.take(decade)) * _DOWN.take(decade) / _UP.take(decade)
    if numbers.ndim > 1:
        numbers = numbers.reshape(len(numbers), int(np.prod(numbers.shape[1:]))) if numbers.ndim > 2 else numbers
        return numbers[:, 0] if numbers.shape[1] == 1 else numbers
    return numbers


# By decade, what makes the last digit to keep a unit. Whole powers of ten are exact, and their inverses are not.
_SHIFTS = DIGITS + 38 - np.arange(len(_POWERS) + 1)
_UP = 10.0 ** _SHIFTS.clip(0)
_DOWN = 10.0 ** (-_SHIFTS).clip(0)

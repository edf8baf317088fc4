"""What a model predicts for some examples, as labels and plain numbers under the keys that records give them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Shape
from runner.data.unlabelled import Unlabelled
from runner.fields.base import Field, plain_numbers
from runner.formats import brackets
from runner.formats.results import Record, type_of

MOST_CLASSES, LIKELIEST = 1000, 10  # with more classes than the first, only that many are listed


@dataclass(frozen=True)
class Prediction:
    """One output, for all the rows of its level in the data's order."""

    field: str | None  # the target, or None for a node's own values
    values: Array  # `[rows]` ids, or `[rows, *dims]` numbers
    probabilities: Array | None = None  # `[rows, classes]`, or `[rows]` for the predicted class alone
    level: str | None = None  # where there is no target
    intervals: dict[str, Array] | None = None  # more numbers in the target's units, such as `q10`
    # In place of all these: a ready value for each example, by what follows the output's name in its key.
    columns: dict[str, list[Any]] | None = None


class Predicted:
    def __init__(self, key: str, prediction: Prediction, unlabelled: Unlabelled, first: int) -> None:
        """The prediction is for the examples from `first` on."""
        schema, values, chances = unlabelled.schema, np.asarray(prediction.values), prediction.probabilities
        target = None if prediction.columns else prediction.field
        field = schema.fields.get(target or "") or Field(Shape(schema.levels[prediction.level or EXAMPLE.name]))
        self.key, self.target, self.level, self.unlabelled = key, prediction.field, field.shape.level, unlabelled
        self.classes = field.vocabulary.entries if field.vocabulary else []
        # A bracketed tree's level has the name of its field. A dependency tree's rows are just words.
        self.on_nodes = self.level.name in schema.fields and schema.fields[self.level.name].is_structure
        self.on_tokens = self.level != EXAMPLE and not self.on_nodes
        self._base = unlabelled.examples.rows_of(self.level, first, first).start
        self._every = (
            chances if self.classes and chances is not None and chances.ndim > 1 and not self.on_tokens else None
        )
        self.lists = {key: field.write_back(values, are_flags=chances is not None)}
        self.types: dict[str, type] = {key: float if not self.classes and values[0:1].size <= 1 else str}
        if chances is not None and not (self.classes and values.ndim > 1):
            own = chances[np.arange(len(values)), values] if self.classes and chances.ndim > 1 else chances
            self.lists[f"{key}_probability"] = plain_numbers(own)
            self.types[f"{key}_probability"] = float if own[0:1].size <= 1 else str
        for name, bound in (prediction.intervals or {}).items():
            self.lists[f"{key}_{name}"], self.types[f"{key}_{name}"] = field.write_back(bound), self.types[key]
        # A parse with no labels has nothing but its brackets.
        self.tree_key = key if field.is_structure else f"{key}_tree"
        if field.is_structure:
            self.lists, self.types = {}, {}
        if prediction.columns:
            self.lists = {key + ending: column for ending, column in prediction.columns.items()}
            self.types = {name: type_of(column) for name, column in self.lists.items()}

    @property
    def class_columns(self) -> dict[str, list[str]]:
        """For the key that has every class's probability, if there is one, the columns that it becomes in a table."""
        key = f"{self.key}_root" if self.on_nodes else self.key
        if self._every is None or len(self.classes) > MOST_CLASSES:
            return {}
        return {f"{key}_probabilities": [f"{key}_probability_{label}" for label in self.classes]}

    def column_types(self) -> dict[str, type]:
        """Of the keys that hold one number in a row of a table."""
        types = (
            {name.replace(self.key, f"{self.key}_root", 1): kind for name, kind in self.types.items()}
            if self.on_nodes
            else self.types
        )
        return types | {column: float for columns in self.class_columns.values() for column in columns}

    def of_example(self, example: int | None) -> Record:
        """Without an example, the same keys with no values."""
        whole = slice(0, 0) if example is None else self.unlabelled.examples.rows_of(self.level, example, example + 1)
        rows = slice(0, 0) if example is None else slice(whole.start - self._base, whole.stop - self._base)
        last = None if example is None else rows.stop - 1
        if self.level == EXAMPLE:
            return self._of_row(self.key, last)
        entries: Record = {key: values[rows] for key, values in self.lists.items()}
        if self.on_nodes and self.target is not None:
            entries |= self._of_row(f"{self.key}_root", last)
            entries[self.tree_key] = None if example is None else self._tree(example, whole, entries.get(self.key))
        return entries

    def _of_row(self, key: str, row: int | None) -> Record:
        entries = {
            key + name.removeprefix(self.key): None if row is None else each[row] for name, each in self.lists.items()
        }
        if self._every is not None:
            entries[f"{key}_probabilities"] = None if row is None else self._by_class(self._every[row])
        return entries

    def _by_class(self, chances: Array) -> dict[str, Any]:
        if len(chances) <= MOST_CLASSES:
            return dict(zip(self.classes, plain_numbers(chances), strict=True))
        top = np.argpartition(-chances, LIKELIEST)[:LIKELIEST]
        top = top[np.argsort(-chances[top], kind="stable")]
        return dict(zip((self.classes[at] for at in top), plain_numbers(chances[top]), strict=True))

    def _tree(self, example: int, rows: slice, labels: list[Any] | None) -> str:
        parents = self.unlabelled.raw.parents[self.level.name][rows].tolist()
        inner, tokens = set(parents), tokens_of(self.unlabelled, (self.level.leaves or self.level).name, example)
        if self.level.leaves is not None:
            leaves = iter(tokens)
            tokens = ["" if node in inner else next(leaves) for node in range(len(parents))]
        words = [None if node in inner else word for node, word in enumerate(tokens)]
        return brackets.write(parents, [None] * len(parents) if labels is None else list(map(str, labels)), words)


def token_field(unlabelled: Unlabelled, level: str) -> str | None:
    names = (name for name in unlabelled.raw.entries if unlabelled.raw.field_levels[name] == level)
    return next((name for name in names if not unlabelled.schema.fields[name].is_label), None)


def tokens_of(unlabelled: Unlabelled, level: str, example: int) -> list[str]:
    """The tokens as the input spelt them."""
    raw, name = unlabelled.raw, token_field(unlabelled, level)
    rows = raw.rows_of(raw.levels[level], example, example + 1)
    return ["_"] * (rows.stop - rows.start) if name is None else raw.words(name, rows.start, rows.stop)

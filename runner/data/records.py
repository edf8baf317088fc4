"""Turns a model's outputs into one record for each row of its input."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level
from runner.data.config import LABEL_TYPES
from runner.data.unlabelled import Unlabelled
from runner.formats import brackets


@dataclass(frozen=True)
class Prediction:
    """One loss's output, for all the rows of its target's level in the data's order."""

    field: str
    values: Array  # `[rows]` ids, or `[rows, width]` numbers
    probabilities: Array | None = None


class Output:
    """A prediction as labels and plain numbers, under the key that records give it."""

    def __init__(self, key: str, prediction: Prediction, unlabelled: Unlabelled) -> None:
        field = unlabelled.schema.fields[prediction.field]
        self.key, self.field, self.level = key, prediction.field, field.shape.level
        self.classes = field.vocabulary.entries if field.vocabulary else []
        # A bracketed tree's level has the name of a field of type `tree`; a dependency tree's rows are just words.
        self.on_nodes = self.level != EXAMPLE and unlabelled.specs[self.level.name].type == "tree"
        values, self._all = np.asarray(prediction.values), prediction.probabilities
        self.chances: list[Any] | None = None
        if field.vocabulary is not None:
            self.values: list[Any] = field.vocabulary.decode(values.tolist())
            if self._all is not None:
                self.chances = _plain(self._all[np.arange(len(values)), values])
        else:
            self.values = _plain(field.restore(values) if self._all is None else values)
            self.chances = None if self._all is None else _plain(self._all)

    def of_row(self, key: str, row: int | None) -> dict[str, Any]:
        """The value, its probability, and every class's. Without a row, the same keys with no values."""
        entries = {key: None if row is None else self.values[row]}
        if self.chances is not None:
            entries[f"{key}_probability"] = None if row is None else self.chances[row]
        if self.classes and self._all is not None:
            every = None if row is None else dict(zip(self.classes, _plain(self._all[row]), strict=True))
            entries[f"{key}_probabilities"] = every
        return entries

    def of_example(self, unlabelled: Unlabelled, example: int | None) -> dict[str, Any]:
        if self.level == EXAMPLE:
            return self.of_row(self.key, example)
        rows = slice(0, 0) if example is None else span(unlabelled, self.level, example)
        entries: dict[str, Any] = {self.key: self.values[rows]}
        if self.chances is not None:
            entries[f"{self.key}_probability"] = self.chances[rows]
        if self.on_nodes:
            entries |= self.of_row(f"{self.key}_root", None if example is None else rows.stop - 1)
            entries[f"{self.key}_tree"] = None if example is None else self._tree(unlabelled, example, rows)
        return entries

    def _tree(self, unlabelled: Unlabelled, example: int, rows: slice) -> str:
        parents = unlabelled.raw.parents[self.level.name][rows].tolist()
        inner = set(parents)
        if self.level.leaves is not None:
            leaves = iter(tokens_of(unlabelled, self.level.leaves, example))
            words = [None if node in inner else next(leaves) for node in range(len(parents))]
        else:
            every = tokens_of(unlabelled, self.level, example)
            words = [None if node in inner else word for node, word in enumerate(every)]
        return brackets.write(parents, [str(value) for value in self.values[rows]], words)


def _plain(numbers: Array) -> list[Any]:
    """Python numbers with the digits that float32 has. A vector of one number becomes that number."""
    numbers = np.asarray(numbers, np.float64)
    if numbers.ndim > 1:
        numbers = numbers.reshape(len(numbers), math.prod(numbers.shape[1:]))
        numbers = numbers[:, 0] if numbers.shape[1] == 1 else numbers
    short = [float(f"{number:.7g}") for number in numbers.ravel().tolist()]
    return list(np.reshape(short, numbers.shape).tolist())


def span(unlabelled: Unlabelled, level: Level, example: int) -> slice:
    """The rows of a level that belong to an example."""
    start, stop = example, example + 1
    for each in (level.parent, level):
        if each is not None and each != EXAMPLE:
            start, stop = unlabelled.raw.offsets[each.name][[start, stop]].tolist()
    return slice(start, stop)


def token_field(unlabelled: Unlabelled, level: Level) -> str | None:
    raw = unlabelled.raw
    names = (name for name in raw.entries if raw.field_levels[name] == level.name)
    return next((name for name in names if unlabelled.specs[name].type not in LABEL_TYPES), None)


def tokens_of(unlabelled: Unlabelled, level: Level, example: int) -> list[str]:
    """The tokens as the input spelt them."""
    rows, name = span(unlabelled, level, example), token_field(unlabelled, level)
    return ["_"] * (rows.stop - rows.start) if name is None else unlabelled.raw.words(name, rows.start, rows.stop)


def named_outputs(unlabelled: Unlabelled, outputs: Mapping[str, Prediction]) -> list[Output]:
    """Each goes by its target's name, or by its loss's where two have one target."""
    fields = [prediction.field for prediction in outputs.values()]
    return [
        Output(each.field if fields.count(each.field) == 1 else path, each, unlabelled)
        for path, each in outputs.items()
    ]


def records(unlabelled: Unlabelled, outputs: Mapping[str, Prediction]) -> list[dict[str, Any]]:
    return to_records(unlabelled, named_outputs(unlabelled, outputs))


def to_records(unlabelled: Unlabelled, outputs: list[Output]) -> list[dict[str, Any]]:
    """A row that gave no example, such as an empty text, keeps its place and has no prediction."""
    positions = unlabelled.raw.positions
    examples = {position: example for example, position in enumerate([] if positions is None else positions.tolist())}
    levels = [each.level for each in outputs if each.level != EXAMPLE and not each.on_nodes]
    shown = {name: level for level in levels if (name := token_field(unlabelled, level))}
    result = []
    for position, (line, cells) in enumerate(unlabelled.rows):
        example = examples.get(position)
        added: dict[str, Any] = {
            name: [] if example is None else tokens_of(unlabelled, level, example) for name, level in shown.items()
        }
        for output in outputs:
            added |= output.of_example(unlabelled, example)
        record: dict[str, Any] = {"line": line}
        for name, cell in cells.items() if unlabelled.format not in ("conll", "conllu") else ():
            if name not in shown:
                record[f"input_{name}" if name in added or name == "line" else name] = cell
        result.append(record | added)
    return result

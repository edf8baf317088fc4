"""Turns a model's outputs into a table with a row for each row of its input."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.base.atomic import replacing
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level
from runner.data.inputs import Encoded
from runner.fields.base import Field, Fields, rounded
from runner.formats import brackets
from runner.formats.layout import Layout
from runner.formats.report import FILE_STEP
from runner.formats.table import Batch, Column, as_arrow, cells_of, take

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


class Results(NamedTuple):
    """A table of predictions, and how writers are to show it."""

    batch: Batch
    layout: Layout


def decode(fields: Fields, encoded: Encoded, outputs: Mapping[str, Prediction], as_arrays: bool = False) -> Results:
    """Return the input's own columns and then the predictions. A row that gave no example keeps its place.

    With `as_arrays`, nodes' values keep their dimensions and all their digits.
    """
    table = _Columns(fields, encoded)
    targets = [each.field for each in outputs.values()]
    for path, prediction in outputs.items():
        # Each goes by its target's name, or by its node's where two have one target.
        key = prediction.field if prediction.field and targets.count(prediction.field) == 1 else path
        table.add(key, prediction, as_arrays)
    return table.results()


def write_arrays(path: Path, batches: Iterable[Batch], keys: Sequence[str]) -> None:
    """Write nodes' values as NumPy arrays, with NaN for a row that gave no example.

    Sequences lie end to end, with their lengths as `NODE_lengths`.
    """
    parts: dict[str, list[Array]] = {}
    for batch in batches:
        for key in keys:
            column = batch.columns[key]
            if isinstance(column, list):
                parts.setdefault(key, []).extend(rows for rows in column if len(rows))
                parts.setdefault(f"{key}_lengths", []).append(np.array(list(map(len, column)), np.int64))
            else:
                parts.setdefault(key, []).append(column)
    arrays: dict[str, Any] = {key: np.concatenate(each or [np.zeros(0, np.float32)]) for key, each in parts.items()}
    is_alone = path.suffix.lower() == ".npy"
    if is_alone and len(arrays) > 1:
        raise InputError(f"a .npy file holds one array, and there are {', '.join(arrays)}. Use .npz.", "output")
    with replacing(path) as partial, partial.open("wb") as file:
        if is_alone:
            np.save(file, *arrays.values())
        else:
            np.savez(file, **arrays)


@dataclass(slots=True)
class _Columns:
    fields: Fields
    encoded: Encoded
    added: dict[str, Column] = field(default_factory=dict)  # with a row for each example
    tokens: dict[str, list[Any]] = field(default_factory=dict)  # the input's, where they have predictions
    lists: list[str] = field(default_factory=list)  # the keys that hold a list for each example
    summary_keys: list[str] = field(default_factory=list)
    token_keys: list[str] = field(default_factory=list)
    token_columns: dict[str, str] = field(default_factory=dict)
    class_columns: dict[str, dict[str, str]] = field(default_factory=dict)
    token_level: Level | None = None  # the first that has predictions, for which a flat table has a row each

    def add(self, key: str, prediction: Prediction, as_arrays: bool) -> None:
        if prediction.columns is not None:
            self._add({key + ending: column for ending, column in prediction.columns.items()})
            return
        target = self.fields[prediction.field] if prediction.field else None
        level = target.shape.level if target else self.encoded.examples.levels[prediction.level or EXAMPLE.name]
        probabilities = prediction.probabilities
        every = None  # each class's probability, if there are classes
        if target and target.vocabulary and probabilities is not None and probabilities.ndim > 1:
            every = probabilities = rounded(probabilities).reshape(probabilities.shape)
        elif probabilities is not None:
            probabilities = rounded(probabilities)
        columns = {} if target and target.is_structure else _by_row(target, prediction, probabilities, as_arrays)
        if level.parent is None:
            self._add({key + ending: column for ending, column in columns.items()})
            if target and every is not None:
                self._add_classes(key, target, every)
            return
        bounds = self._bounds(level)
        lists = {key + ending: _by_example(column, bounds, as_arrays) for ending, column in columns.items()}
        self.lists += lists
        # A bracketed tree's level has the name of its field. A dependency tree's rows are just words.
        if not (level.name in self.fields and self.fields[level.name].is_structure):
            self._add(lists)
            self._add_tokens(key, level, list(lists), target)
        elif target is None:
            self._add(lists)
        else:
            roots = np.array(bounds[1:], np.int64) - 1
            self.added |= lists
            for ending, column in columns.items():
                self.added[f"{key}_root{ending}"] = take(column, roots)
            if every is not None:
                self._add_classes(f"{key}_root", target, every[roots])
            # A parse with no labels has nothing but its brackets.
            self._add({key if target.is_structure else f"{key}_tree": self._trees(level, lists.get(key))})

    def results(self) -> Results:
        encoded, copied = self.encoded, self.encoded.copied
        token_cells = encoded.token_cells if self.token_level else {}
        added = token_cells | self.tokens | self.added
        if encoded.rows is not None:
            lists = {*self.lists, *self.tokens}
            added = {key: _spread(each, encoded.rows, len(copied), key in lists) for key, each in added.items()}
        taken = {"line", *added}
        for names in self.class_columns.values():
            taken.update(names.values())
        not_flat: list[str] = []
        if self.token_level:
            taken.add("position")
            not_flat = encoded.sources.get(self.token_keys[0], [])
        columns: dict[str, Column] = {"line": copied.lines}
        if encoded.examples.files:  # the input is a pattern
            parts, lines = np.divmod(copied.lines, FILE_STEP)
            columns = {"file": [encoded.examples.files[part] for part in parts.tolist()], "line": lines}
            taken.add("file")
        for name, column in copied.columns.items():
            if name not in self.tokens:
                columns[f"input_{name}" if name in taken else name] = column
        layout = Layout(self.summary_keys, self.token_keys, self.token_columns, self.class_columns, not_flat)
        return Results(Batch(columns | added, copied.lines), layout)

    def _add(self, columns: Mapping[str, Column]) -> None:
        self.added |= columns
        self.summary_keys += columns

    def _add_classes(self, key: str, target: Field, probabilities: Array) -> None:
        assert target.vocabulary is not None
        classes = target.vocabulary.entries
        if len(classes) <= MOST_CLASSES:
            self.added[f"{key}_probabilities"] = probabilities
            self.class_columns[f"{key}_probabilities"] = {label: f"{key}_probability_{label}" for label in classes}
            return
        likeliest = np.argpartition(-probabilities, LIKELIEST)[:, :LIKELIEST]
        shares = np.take_along_axis(probabilities, likeliest, 1)
        order = np.argsort(-shares, kind="stable")
        ids = np.take_along_axis(likeliest, order, 1).tolist()
        rows = zip(ids, np.take_along_axis(shares, order, 1).tolist(), strict=True)
        self.added[f"{key}_probabilities"] = [
            dict(zip(target.vocabulary.decode(own), p, strict=True)) for own, p in rows
        ]

    def _add_tokens(self, key: str, level: Level, keys: list[str], target: Field | None) -> None:
        name = self._token_field(level)
        if name is not None and name not in self.tokens:
            self.tokens[name] = _by_example(self.encoded.spelling[name].texts(), self._bounds(level))
        if self.token_level is None:
            self.token_level = level
            self.token_keys += [*([name] if name else ()), *self.encoded.token_cells]
        if level == self.token_level:
            self.token_keys += keys
            self.token_columns[key] = "".join(target.reads()).lower() if target else ""

    def _token_field(self, level: Level) -> str | None:
        for name, column in self.encoded.spelling.items():
            if column.entries is not None and self.fields[name].shape.level == level and not self.fields[name].is_label:
                return name
        return None

    def _bounds(self, level: Level) -> list[int]:
        """Return where each example's rows of a level start, and where the last one's stop."""
        offsets = self.encoded.examples.offsets
        bounds = offsets[level.name]
        while level.parent is not None and level.parent.parent is not None:
            level = level.parent
            bounds = bounds[offsets[level.name]]
        return list(bounds.tolist())

    def _trees(self, level: Level, labels: list[list[Any]] | None) -> list[str]:
        bounds = self._bounds(level.leaves or level)
        name = self._token_field(level.leaves or level)
        tokens = _by_example(self.encoded.spelling[name].texts() if name else ["_"] * bounds[-1], bounds)
        trees = []
        for example, parents in enumerate(_by_example(self.encoded.examples.parents[level.name], self._bounds(level))):
            inner = set(parents)
            own = iter(
                tokens[example]
                if level.leaves
                else (each for at, each in enumerate(tokens[example]) if at not in inner)
            )
            words = [None if node in inner else next(own) for node in range(len(parents))]
            named = [None] * len(parents) if labels is None else list(map(str, labels[example]))
            trees.append(brackets.write(parents, named, words))
        return trees


def _by_row(
    target: Field | None, prediction: Prediction, probabilities: Array | None, as_arrays: bool
) -> dict[str, Column]:
    """Return an output's columns, by what follows its key."""
    values = prediction.values
    if target is None:
        return {"": values if as_arrays else rounded(values)}
    has_classes = target.vocabulary is not None
    if has_classes and values.ndim == 1 and len(values) > max(MOST_CLASSES, target.shape.classes or 0):
        columns = {"": take(as_arrow(target.decode(np.arange(target.shape.classes or 0))), values)}
    else:
        columns = {"": target.decode(values) if has_classes or probabilities is None else rounded(values)}
    if probabilities is not None and not (has_classes and values.ndim > 1):
        is_every = has_classes and probabilities.ndim > 1
        columns["_probability"] = probabilities[np.arange(len(values)), values] if is_every else probabilities
    for name, bound in (prediction.intervals or {}).items():
        columns[f"_{name}"] = target.decode(bound)
    return columns


def _by_example(column: Column, bounds: list[int], as_arrays: bool = False) -> list[Any]:
    cells = column if as_arrays else cells_of(column)
    return [cells[start:stop] for start, stop in pairwise(bounds)]


def _spread(column: Column, rows: Array, count: int, holds_lists: bool) -> Column:
    """Return a column with gaps between its cells, which go to `rows`."""
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        numbers = np.full((count, *column.shape[1:]), np.nan, column.dtype)
        numbers[rows] = column
        return numbers
    cells: list[Any] = [[] if holds_lists else None for _ in range(count)]
    for row, cell in zip(rows.tolist(), cells_of(column), strict=True):
        cells[row] = cell
    return cells

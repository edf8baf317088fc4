"""Converts between a batch of packed rows and the arrays that users see.

The Python API has an array, or a list with an array for each example. An ONNX export has padded arrays.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.network.node import Node
from ops.network.onnx_graph import LENGTHS, fields_with_lengths
from ops.plan.structure import EXAMPLE, Batch, Layout, Level, Shape
from ops.plan.transfer import FEW
from runner.formats.trees import is_tree


@dataclass(frozen=True)
class Tree:
    """One example's tree. `parents` gives each node's parent, or -1 for the root. Children go in index order."""

    parents: Any
    values: Any = None  # one row for each node; zeros by default, for a field that is only structure


def to_batch(values: Mapping[str, Any], shapes: Mapping[str, Shape]) -> Batch:
    builder = _BatchBuilder()
    rows = {}
    for name, value in values.items():
        try:
            rows[name] = builder.rows(value, shapes[name])
        except InputError as error:
            raise InputError(f"input {name!r}: {error.message}") from None
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"input {name!r} must be {form(shapes[name])}.") from None
    return Batch(rows, builder.layouts())


@functools.lru_cache(maxsize=256)
def layout_of(lengths: tuple[int, ...]) -> Layout:
    """The same object each time, which spares the network its checks."""
    return Layout.packed(lengths)


@functools.lru_cache(maxsize=16)
def _even(runs: int, length: int) -> Layout:
    return layout_of((length,)) if runs == 1 else Layout.packed(np.full(runs, length))


def _ready_batch(values: Mapping[str, Any], shapes: Mapping[str, Shape]) -> Batch | None:
    """A short way for arrays that are just as the model wants them: one example, or sequences of one length."""
    rows = {}
    layouts = dict[str, Layout]()
    for name, value in values.items():
        shape = shapes[name]
        level = shape.level
        is_array = type(value) is np.ndarray and value.ndim > 0
        examples = _even(1, len(value) if is_array else 1)
        if layouts.setdefault(EXAMPLE.name, examples) is not examples:
            return None
        if is_array and level.parent is not None:
            if level.parent.parent is not None or value.ndim < 2 or not value.size:
                return None
            if layouts.setdefault(level.name, layout := _even(len(value), value.shape[1])) is not layout:
                return None
            value = value.reshape(-1, *value.shape[2:])
        elif level.parent is not None:
            value = _one_sequence(value, level, layouts)
        if type(value) is not np.ndarray or not value.ndim or value.shape[1:] != shape.dims:
            return None
        if len(value) != layouts[shape.level.name].rows or value.dtype.kind != ("i" if shape.classes else "f"):
            return None
        if not len(value) or (shape.classes and (min(value.tolist()) if len(value) <= FEW else value.min()) < 0):
            return None
        rows[name] = value
    return Batch(rows, layouts)


def _one_sequence(value: Any, level: Level, layouts: dict[str, Layout]) -> Any:
    """Its rows, after adding its layouts. None where they are at odds with those, or it isn't one example."""
    if type(value) is not list or len(value) != 1 or level.parent is None:
        return None
    rows = value[0]
    try:
        if level.parent.parent is None:
            layout = layout_of((len(rows),))
        else:
            above, layout = layout_of((len(rows),)), layout_of(tuple(map(len, rows)))
            rows = np.concatenate(rows) if layouts.setdefault(level.parent.name, above) is above else None
    except (TypeError, ValueError):
        return None
    return rows if layouts.setdefault(level.name, layout) is layout else None


def by_example(rows: Array, level: Level, layouts: Mapping[str, Layout]) -> Any:
    """The inverse of `to_batch`, for one value."""
    value: Any = rows
    while level.parent is not None:
        value = [value[run] for run in layouts[level.name].runs()]
        level = level.parent
    return value


def form(shape: Shape) -> str:
    chain = _chain(shape.level)
    kind = "whole numbers" if shape.classes is not None else "numbers"
    dims = ", ".join([shape.level.name if chain else "examples", *map(str, shape.dims)])
    lists = "".join(f"a list that holds, for each {_row(level.parent)}, " for level in chain if level.parent)
    return f"{lists}an array of {kind} of shape [{dims}]"


def _row(level: Level) -> str:
    return "example" if level.parent is None else f"of its {level.name}"


def _chain(level: Level) -> list[Level]:
    """The levels below `example`, outermost first."""
    return [] if level.parent is None else [*_chain(level.parent), level]


class _BatchBuilder:
    def __init__(self) -> None:
        self.lengths: dict[str, Array] = {}
        self.parents: dict[str, Array] = {}

    def rows(self, value: Any, shape: Shape) -> Array:
        if len(value) == 0:
            raise InputError("it holds no examples.")
        self._agree(EXAMPLE, [len(value)])
        runs = [value]
        for level in _chain(shape.level):
            runs = [run for outer in runs for run in outer]
            if Tree in set(map(type, runs)):
                runs = self._trees(runs, level, shape)
            self._agree(level, list(map(len, runs)))
        arrays = list(filter(len, runs))
        if not arrays:
            raise InputError("all its sequences are empty.")
        rows = np.concatenate(arrays) if len(arrays) > 1 else np.asarray(arrays[0])
        if rows.dtype.kind in "US" and shape.classes is not None:
            raise InputError("it takes ids, not text. Model.encode turns tokens into ids.")
        if rows.ndim == 1 and shape.dims == (1,):
            rows = rows[:, None]
        if rows.shape[1:] != shape.dims or rows.dtype.kind not in ("iu" if shape.classes is not None else "iufb"):
            raise InputError(
                f"it must be {form(shape)}, but its rows are {rows.dtype} of shape {list(rows.shape[1:])}."
            )
        return rows.astype(np.int64 if shape.classes is not None else np.float32, copy=False)

    def layouts(self) -> dict[str, Layout]:
        return {name: Layout.packed(lengths, self.parents.get(name)) for name, lengths in self.lengths.items()}

    def _agree(self, level: Level, lengths: list[int]) -> None:
        known = self.lengths.setdefault(level.name, np.array(lengths, np.int64))
        if not np.array_equal(known, lengths):
            raise InputError(
                f"it has {lengths[:8]} rows of {level.name!r}, but another input has {known[:8].tolist()}."
            )

    def _trees(self, trees: list[Any], level: Level, shape: Shape) -> list[Any]:
        if not level.tree or not all(isinstance(tree, Tree) for tree in trees):
            raise InputError(f"give a Tree for every example or for none. {level.name!r} must be a level of trees.")
        parents = [_checked_parents(tree.parents) for tree in trees]
        self._agree(level, [len(each) for each in parents])
        starts = np.cumsum([0, *map(len, parents)])
        rows = np.concatenate([np.where(each < 0, -1, each + start) for each, start in zip(parents, starts)])
        if not np.array_equal(self.parents.setdefault(level.name, rows), rows):
            raise InputError("its trees differ from those of another input.")
        if level.leaves is not None:
            self._agree(level.leaves, [len(each) - len(set(each.tolist()) - {-1}) for each in parents])
        return [
            np.zeros((len(each), *shape.dims), np.int64) if tree.values is None else tree.values
            for tree, each in zip(trees, parents)
        ]


def _checked_parents(given: Any) -> Array:
    parents = np.asarray(given)
    if parents.ndim != 1 or parents.dtype.kind != "i" or not ((parents >= -1) & (parents < len(parents))).all():
        raise InputError("a tree's parents are indices of its nodes, and -1 for the root.")
    if not is_tree(parents.tolist()):
        raise InputError("a tree has one root, whose parent is -1, and no cycle.")
    return parents.astype(np.int64)


def bind_inputs(
    values: Sequence[Any], named: Mapping[str, Any], shapes: Mapping[str, Shape], nodes: Iterable[Node]
) -> Batch:
    given = dict(zip(shapes, values))
    for name in named:
        if name not in shapes:
            raise InputError(f"there is no input {name!r}.{suggest(name, shapes)}")
    if len(values) + len(named) != len(shapes) or given.keys() & named.keys():
        expected = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise InputError(f"give each input once: {expected}.")
    given.update(named)
    if batch := _ready_batch(given, shapes):
        return batch
    batch = to_batch(given, shapes)
    # Kernels take a negative id for padding, or in a target for a missing label.
    targets = {node.target for node in nodes}
    for name, rows in batch.values.items():
        if shapes[name].classes is not None and name not in targets and rows.min() < 0:
            raise InputError(f"input {name!r} holds the id {rows.min()}, and ids start at 0.")
    return batch


def padded_inputs(batch: Batch, fields: Mapping[str, Shape]) -> dict[str, Array]:
    arrays = {}
    for name, shape in fields.items():
        level = shape.level
        rows = batch.values[name].astype(np.float32 if shape.classes is None else np.int64)
        arrays[name] = padded(rows, level, batch.layouts)
        while level.parent is not None:
            lengths = padded(batch.layouts[level.name].lengths, level.parent, batch.layouts)
            arrays |= {each + LENGTHS: lengths for each in fields_with_lengths(fields, level)}
            level = level.parent
    return arrays


def padded(rows: Array, level: Level, layouts: Mapping[str, Layout]) -> Array:
    """Return packed rows as a zero-padded array, with an axis of at least one step for each level below the example."""
    while level.parent is not None:
        layout = layouts[level.name]
        real = np.arange(layout.lengths.max(initial=1)) < layout.lengths[:, None]
        spread = np.zeros((*real.shape, *rows.shape[1:]), rows.dtype)
        spread[real] = rows[layout.real]
        rows, level = spread, level.parent
    return rows

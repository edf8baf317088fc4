"""An isolation config becomes a case. docs/isolation.md describes the format."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.cells.upgrade import upgraded_cell, upgraded_node
from ops.layers import OPS
from ops.layers.base import Loss
from ops.layers.equations import Equations
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.structure import UNSEEN, Level, Shape, add_strided
from runner.base.options import parse
from runner.base.paths import shown
from runner.base.yaml_files import line_of, load_yaml
from runner.graph.build import build_graph
from runner.isolation import rows
from runner.isolation.case import Case, Tolerance, generate, takes_only_binary_trees, weights_of
from runner.isolation.levels import LevelSpec, read_layouts, read_levels

VERSION = 2  # version 1 has the equations of language 1
MOST_VALUES = 50_000_000


@dataclass(frozen=True)
class InputSpec:
    level: str = "example"
    dims: list[int] | None = None
    classes: int | None = None
    values: Any = None  # nested lists, or the name of an array; else generated


@dataclass(frozen=True)
class Spec:
    node: str
    op: str
    inputs: dict[str, InputSpec]
    version: int = VERSION
    options: dict[str, Any] = field(default_factory=dict)
    cells: dict[str, Any] = field(default_factory=dict)
    ops: dict[str, Any] = field(default_factory=dict)
    requires: str | None = None  # the plug-in file, which only the user can load
    levels: dict[str, LevelSpec] = field(default_factory=dict)
    weights: dict[str, Any] = field(default_factory=dict)
    expected: Any = None
    output_gradient: Any = None
    tolerance: Tolerance = Tolerance()
    arrays: str | None = None


def load_case(path: Path, seed: int = 0) -> Case:
    raw = load_yaml(path)
    try:
        return read_case(raw, [path.parent], seed)
    except InputError as error:
        raise InputError(f"{shown(path)}:{line_of(path, error.key or '') or 1}: {error.message}") from None


def read_case(raw: Any, folders: Sequence[Path], seed: int = 0) -> Case:
    """`folders` are searched for the file of arrays."""
    if isinstance(raw, Mapping) and raw.get("version", VERSION) not in (1, VERSION):
        message = (
            f"this config has version {raw['version']!r}, but this Treadle reads up to {VERSION}. Upgrade Treadle."
        )
        raise InputError(message, "version")
    spec = parse(Spec, raw)
    if spec.version == 1:
        options = upgraded_node({**spec.options, "op": spec.op})
        spec = dataclasses.replace(
            spec, options=options, cells={name: upgraded_cell(each) for name, each in spec.cells.items()}
        )
    arrays = _Arrays(spec.arrays, folders)
    levels = read_levels(spec.levels)
    given = {
        name: arrays.get(entry.values, f"inputs.{name}.values")
        for name, entry in spec.inputs.items()
        if entry.values is not None
    }
    shapes = {name: _shape(name, entry, levels, given.get(name)) for name, entry in spec.inputs.items()}
    node = _node(spec, shapes)
    used = rows.levels_of(shapes.values())
    row_counts = {shapes[name].level.name: len(values) for name, values in given.items()}
    layouts = read_layouts(spec.levels, used, row_counts, takes_only_binary_trees(node), seed)
    add_strided(layouts, [node.shape.level])
    for name, shape in [*shapes.items(), (spec.node, node.shape)]:
        size = (layouts[shape.level.name].rows, *shape.dims)
        if math.prod(size) > MOST_VALUES:
            raise InputError(f"{name!r} would hold over {MOST_VALUES:,} values. Make it smaller.", f"inputs.{name}")
        if name in given:
            values = _fit(given[name], size, f"inputs.{name}.values")
            given[name] = _typed(values, shape, name, name == node.target)

    weights = weights_of(node, Weights.create([node], seed))
    for name, values in spec.weights.items():
        key = f"weights.{name}"
        if name not in weights:
            raise InputError(f"{spec.op} has no weight {name!r}.{suggest(name, weights)}", key)
        weights[name] = _float32(_fit(arrays.get(values, key), weights[name].shape, key))
    case = generate(node, weights, seed, layouts, given)
    expected, gradient = (
        None if values is None else _fit(arrays.get(values, key), case.output_size, key)
        for key, values in (("expected", spec.expected), ("output_gradient", spec.output_gradient))
    )
    gradient = None if gradient is None else _float32(gradient)
    return dataclasses.replace(case, expected=expected, output_gradient=gradient, tolerance=spec.tolerance)


class _Arrays:
    def __init__(self, name: str | None, folders: Sequence[Path]) -> None:
        self.stored: dict[str, Array] = {}
        if name is not None:
            path = next((folder / name for folder in folders if (folder / name).is_file()), None)
            if path is None or Path(name).name != name:
                raise InputError(f"the file {name!r} must lie beside this config. Copy the two together.", "arrays")
            try:
                self.stored = load_file(path)
            except (OSError, SafetensorError, TypeError, ValueError) as error:
                raise InputError(f"{name!r} is damaged, or not a safetensors file ({error}).", "arrays") from None

    def get(self, values: Any, key: str) -> Array:
        if isinstance(values, str):
            if values not in self.stored:
                raise InputError(f"{key}: `arrays` has no array {values!r}.{suggest(values, self.stored)}", key)
            return self.stored[values]
        try:
            if (array := np.array(values)).dtype.kind in "if":
                return array.astype(np.float64)
        except ValueError:
            pass
        raise InputError(f"{key} must be numbers, in lists of equal length, or the name of an array.", key)


def _shape(name: str, entry: InputSpec, levels: Mapping[str, Level], values: Array | None) -> Shape:
    key = f"inputs.{name}"
    if entry.level not in levels:
        raise InputError(f"there is no level {entry.level!r} under `levels`.{suggest(entry.level, levels)}", key)
    if values is not None and (values.ndim == 0 or len(values) == 0):
        raise InputError(f"the values of {name!r} must be a list, with an entry for each row.", key)
    if entry.classes is not None and entry.classes > 0 and entry.dims is None:
        return Shape(levels[entry.level], (), entry.classes)
    dims = entry.dims or (() if values is None else values.shape[1:] or (1,))
    if entry.classes is not None or len(dims) not in (1, 3) or min(dims) < 1:
        message = f"{name!r} needs `classes` for ids, or else `values` or `dims`: [width] or [channels, height, width]."
        raise InputError(message, key)
    return Shape(levels[entry.level], tuple(dims))


def _node(spec: Spec, shapes: Mapping[str, Shape]) -> Node:
    # The graph language keeps dots for blocks, but here a path is only a label.
    name, *inputs = (label.replace(".", "_") for label in (spec.node, *shapes))
    if len({name, *inputs}) <= len(inputs):
        name, *inputs = (f"{label}_{number}" for number, label in enumerate([name, *inputs]))
    if spec.node in shapes:
        raise InputError(f"the node and an input are both named {spec.node!r}. Rename one.", "node")
    settings = {**spec.options, "op": spec.op, "input": list(inputs)}
    op = OPS.get(spec.op, object)
    if inputs and issubclass(op, Loss) and not issubclass(op, Equations):  # equations name their own target
        settings["target"] = settings["input"].pop()
    model = {"nodes": {name: settings}, "cells": spec.cells, "ops": spec.ops, "requires": {spec.op: spec.requires}}
    try:
        node = build_graph(model, dict(zip(inputs, shapes.values(), strict=True))).nodes[name]
    except InputError as error:
        key = (error.key or "").removeprefix("model.")
        if not key.startswith(("cells", "ops")):
            option = key.removeprefix(f"nodes.{name}").lstrip(".")
            key = {"op": "op", "input": "inputs", "target": "inputs", "": "op"}.get(option, f"options.{option}")
        raise InputError(error.message, key) from None
    return dataclasses.replace(node, path=spec.node, inputs=tuple(shapes), frozen=False)


def _fit(array: Array, shape: tuple[int, ...], key: str) -> Array:
    """Give an array this shape. One number fills it, and a column may be written as a plain list."""
    if array.ndim == 0:
        return np.full(shape, array)
    if shape not in (array.shape, (*array.shape, 1)):
        raise InputError(f"{key} has the shape {list(array.shape)}, but needs {list(shape)}.", key)
    return array.reshape(shape)


def _float32(array: Array) -> Array:
    with np.errstate(over="ignore"):
        return array.astype(np.float32)


def _typed(values: Array, shape: Shape, name: str, is_target: bool) -> Array:
    if shape.classes is None:
        return _float32(values)
    lowest = UNSEEN if is_target else 0
    if not np.all((values == np.floor(values)) & (lowest <= values) & (values < shape.classes)):
        message = f"the ids of {name!r} must be whole numbers from 0 to {shape.classes - 1}."
        raise InputError(message, f"inputs.{name}.values")
    return values.astype(np.int64)

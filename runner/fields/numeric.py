"""What the types of numbers share: reading, standardising and gaps."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import Shape
from runner.base import spill
from runner.base.spill import Spool
from runner.fields.base import Collector, EmptyCellError, Field, Fitting, Specs
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples
from runner.fields.intake import Intake
from runner.fields.raw import Raw, pieces
from runner.formats.cells import as_label
from runner.formats.numerals import LARGEST


class NumberCollector(Collector):
    """A number, a vector or an image for each example, or a sequence of numbers or vectors."""

    def __init__(self, name: str, intake: Intake, kind: type[Numeric]) -> None:
        super().__init__(name, intake)
        self.kind, self.values = kind, Spool("d")
        self.dims: tuple[int, ...] | None = None
        self.remarks: dict[str, Any] = {}

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        self.intake.numerals.observe(() if self.kind.is_sequence else chain.from_iterable(sample))

    def parse(self, cells: Sequence[Any]) -> tuple[list[float], tuple[int, ...]] | None:
        numerals, items = self.intake.numerals, cells
        numerals.remarks = self.remarks
        if len(cells) == 1:
            if isinstance(cells[0], str) and (self.kind.cell_is_series or cells[0].lstrip().startswith("[")):
                items = numerals.series(cells[0])
            elif isinstance(cells[0], list | tuple):
                items = cells[0]
        dims = [len(items)]
        while items and isinstance(items[0], list | tuple):
            dims.append(len(items[0]))
            if len(dims) > 3 or not all(isinstance(item, list | tuple) and len(item) == dims[-1] for item in items):
                raise InputError("its lists differ in length, or nest too deep. Give lists of one length.")
            items = list(chain.from_iterable(items))
        if self.spec.missing:
            items = [None if self.is_missing(as_label(item)) else item for item in items]
        values = list(map(numerals.number, items))
        # A step of a sequence that follows another field is a target, which may be unlabelled.
        if not values or (math.isnan(sum(values)) and not (self.kind.is_sequence and self.spec.of and len(values) > 1)):
            if not self.spec.optional:
                raise EmptyCellError
            if all(map(math.isnan, values)):
                return None
        return values, tuple(dims)

    def add(self, value: tuple[list[float], tuple[int, ...]] | None) -> None:
        self.lengths.append(0 if value is None else value[1][0])
        if value is None:
            return
        dims = (value[1][1:] or (1,)) if self.kind.is_sequence else value[1]
        if self.dims not in (None, dims):
            raise InputError(
                f"it holds {list(dims)} numbers, and earlier rows {list(self.dims or ())}. Make them agree."
            )
        self.dims = dims
        self.values.extend(value[0])

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        values = np.asarray(self.values).reshape(-1, *(self.dims or (1,)))
        if self.spec.optional:
            present, values = values, spill.zeros((raw.count, *values.shape[1:]), np.float64)
            values[:] = np.nan
            values[np.asarray(self.lengths) > 0] = present
        raw.values[self.name] = values
        self.intake.numerals.remarks = self.remarks
        for remark in self.intake.numerals.take_remarks():
            self.intake.report.notes.append(f"{raw.source}: in {self.name!r}, {remark}.")


@dataclass(frozen=True)
class Numeric(Field):
    fill: list[float] | None = None  # the training mean, for a gap in an input

    cell_is_series: ClassVar[bool] = True  # whether a cell of text holds several numbers

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector | None:
        return NumberCollector(name, intake, cls)

    @classmethod
    def block(cls, spec: FieldConfig, arrays: Sequence[Array]) -> Array | None:
        if cls.is_sequence or spec.missing or not all(each.dtype.kind in "biuf" for each in arrays):
            return None
        return arrays[0] if len(arrays) == 1 else np.column_stack([each.reshape(len(each), -1) for each in arrays])

    @classmethod
    def complete(cls, name: str, raw: Raw, intake: Intake) -> None:
        values = raw.values[name]
        raw.values[name] = values.reshape(len(values), math.prod(values.shape[1:]))

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        values, spec, columns = fitting.train.values[name], fitting.specs[name], fitting.train.columns[name]
        if spec.optional and np.isnan(values).all():
            return None
        field = cls(Shape(fitting.level(name), values.shape[1:]), columns=columns, scale=spec.scale or 1.0)
        if "standardize" not in cls.options:
            return field
        count = np.maximum(1, sum((~np.isnan(values[piece])).sum(0) for piece in pieces(values)))
        mean = sum(np.nansum(values[piece], 0, np.float64) for piece in pieces(values)) / count
        field = replace(field, fill=mean.tolist())
        if not (len(columns) > 1 if spec.standardize is None else spec.standardize):
            return field
        deviation = np.sqrt(sum(np.nansum((values[piece] - mean) ** 2, 0) for piece in pieces(values)) / count)
        deviation[deviation <= 1e-12 * np.abs(mean)] = 1  # a constant column, give or take rounding
        return replace(field, mean=mean.tolist(), deviation=deviation.tolist())

    def fixed_options(self, name: str, specs: Specs) -> dict[str, tuple[object, object]]:
        spec = specs[name]
        pairs = {"standardize": (self.mean is not None, spec.standardize), "scale": (self.scale, spec.scale)}
        return {f"{name}.{option}": pair for option, pair in pairs.items() if pair[1] is not None}

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        values = raw.values[name]
        if values.shape[1:] != self.shape.dims:
            if not (values.dtype.kind == "f" and np.isnan(values).all()):
                found, wanted = (" x ".join(map(str, dims)) for dims in (values.shape[1:], self.shape.dims))
                raise InputError(f"{raw.source}: each {name!r} has {found} numbers, but in training it had {wanted}.")
            values = np.full((len(values), *self.shape.dims), np.nan, np.float32)
        if self.mean is None and values.dtype in (np.uint8, np.float32):
            examples.values[name] = values
            if self.scale != 1:
                examples.scaling[name] = (0.0, self.scale)
        else:
            examples.values[name] = spill.zeros(values.shape, np.float32)
            for piece in pieces(values):
                examples.values[name][piece] = self._checked(self._scaled(values[piece]), piece.start, name, raw)
        fill = self.fill or self.mean
        if fill and values.dtype.kind == "f" and any(np.isnan(values[piece]).any() for piece in pieces(values)):
            examples.fills[name] = self._scaled(np.array(fill)).astype(np.float32)

    def example(self, columns: int) -> list[Any]:
        if columns == np.prod(self.shape.dims) and not self.is_sequence:
            return [0.0] * columns
        return [np.zeros([2] * self.is_sequence + list(self.shape.dims)).tolist()] * columns

    def _scaled(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return (values - np.array(self.mean or 0.0)) / np.array(self.deviation or 1.0) * self.scale

    def _checked(self, scaled: Array, start: int, name: str, raw: Raw) -> Array:
        if len(wrong := np.argwhere(np.abs(scaled) > LARGEST)):
            row = start + int(wrong[0, 0])
            raise InputError(
                f"{raw.place(raw.example_of(self.shape.level, row))}: {name!r} holds "
                f"{raw.values[name][row][tuple(wrong[0, 1:])]:g}, which is too large for a 32-bit number once it is "
                "scaled as in training. Correct it, or empty the cell."
            )
        return scaled

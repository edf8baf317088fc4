"""Fields of numbers: a number, a vector or an image for each example, or a sequence of numbers or vectors."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base import spill
from runner.fields.base import Field, Fields, TrainingSplit, fixed, learned, rounded
from runner.fields.table import Table
from runner.fields.values import Values, pieces, to_offsets
from runner.formats.cells import CellError, as_label, without_zero_fraction
from runner.formats.parsing import LARGEST, not_a_number
from runner.formats.table import Column, kind_of

BYTE_SCALE = 1 / 255
_MOST_SHOWN = 50  # columns


@dataclass(kw_only=True)
class Numeric(Field):
    """A model sees `(value - mean) / deviation * scale`."""

    scale: float | None = fixed("scale")
    mean: list[float] | None = learned("mean")
    deviation: list[float] | None = learned("deviation")
    fill: list[float] | None = learned("fill")  # the training mean, for a gap in an input

    cell_is_series: ClassVar[bool] = True  # whether any cell of text may hold several numbers

    def check(self, fields: Fields) -> None:
        if self.scale is not None and not 0 < self.scale < math.inf:
            raise InputError(f"scale must be above 0, not {self.scale}.", "scale")

    def prepare(self, sample: Table) -> Field:
        if self.shape.dims:
            return self
        for name in () if self.cell_is_series and len(sample.names) == 1 else sample.names:
            with sample.located(name):
                sample.parser.observe_numbers(sample.column(name))
        return self.fitted(columns=sample.names)

    def parse(self, table: Table) -> Values:
        array = self._whole_columns(table)
        column = self._cell_by_cell(table) if array is None else Values(array)
        if column.array.dtype.kind == "f" and not self.is_sequence:
            column.missing = np.concatenate([_gaps(column.array, rows) for rows in pieces(column.array)])
        if not self.is_sequence or column.array.ndim != 2:
            column.array = self.arranged(column.array, table)
        return column

    def arranged(self, array: Array, table: Table) -> Array:
        """Give the parsed rows their dimensions."""
        return array.reshape(len(array), math.prod(array.shape[1:]))

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.scale = self.scale or 1.0
        is_empty = self.optional and np.isnan(column.array).all()
        self.set_shape([0] if is_empty else column.array.shape[1:])

    def fit_moments(self, array: Array, standardize: bool) -> None:
        count = np.maximum(1, sum((~np.isnan(array[rows])).sum(0) for rows in pieces(array)))
        mean = sum(np.nansum(array[rows], 0, np.float64) for rows in pieces(array)) / count
        self.fill = mean.tolist()
        if standardize:
            deviation = np.sqrt(sum(np.nansum((array[rows] - mean) ** 2, 0) for rows in pieces(array)) / count)
            deviation[deviation <= 1e-12 * np.abs(mean)] = 1  # a constant column, give or take rounding
            self.mean = mean.tolist()
            self.deviation = deviation.tolist()

    def encode(self, column: Values) -> Values:
        array = column.array
        if array.shape[1:] != self.shape.dims:
            if len(array) and not (array.dtype.kind == "f" and np.isnan(array).all()):
                found, expected = (" x ".join(map(str, dims)) for dims in (array.shape[1:], self.shape.dims))
                raise InputError(f"each {self.name!r} has {found} numbers, but in training it had {expected}.")
            array = np.full((len(array), *self.shape.dims), np.nan, np.float32)
        encoded = column.with_array(array)
        encoded.extras = {}
        if self.mean is not None or array.dtype not in (np.uint8, np.float32):
            encoded.array = spill.zeros(array.shape, np.float32)
            for rows in pieces(array):
                encoded.array[rows] = self._checked(self._scaled(array[rows]), rows.start, column)
        elif self.scale != 1:  # images stay bytes until they are batched
            encoded.extras["scaling"] = (0.0, self.scale)
        fill = self.fill or self.mean
        if fill and array.dtype.kind == "f" and any(np.isnan(array[rows]).any() for rows in pieces(array)):
            encoded.extras["fills"] = self._scaled(np.array(fill)).astype(np.float32)
        return encoded

    def restore(self, array: Array) -> Array:
        array = np.asarray(array, np.float64) / (self.scale or 1)
        return array if self.mean is None else array * np.array(self.deviation) + np.array(self.mean)

    def decode(self, array: Array) -> Column:
        """The digits that count are those of the distance from the mean, however large the mean is."""
        numbers = self.restore(array)
        if self.mean is None:
            return rounded(numbers)
        distances = np.maximum(np.abs(numbers - np.array(self.mean)), np.array(self.deviation))
        return rounded(numbers, np.minimum(distances, np.abs(numbers)))

    def example(self) -> list[Any]:
        count = len(self.reads())
        if count == math.prod(self.shape.dims) and not self.is_sequence:
            return [0.0] * count
        return [np.zeros([2] * self.is_sequence + list(self.shape.dims)).tolist()] * count

    def gap_labels(self) -> set[str]:
        """Return the cells that mean no value, beside the usual ones."""
        return set()

    def _whole_columns(self, table: Table) -> Array | None:
        """Read columns that hold one number a cell, and keep arrays from a file without a copy."""
        if self.is_sequence or self.gap_labels():
            return None
        columns = list(map(table.column, table.names))
        if all(isinstance(each, np.ndarray) and each.dtype.kind in "biuf" for each in columns):
            arrays: list[Any] = columns
            return arrays[0] if len(arrays) == 1 else np.column_stack([each.reshape(len(each), -1) for each in arrays])
        is_series = self.cell_is_series or (table.raw_text and self.shape.width > 1)
        if (is_series and len(columns) == 1) or "list" in map(kind_of, columns):
            return None
        parsed = []
        for name, each in zip(table.names, columns, strict=True):
            with table.located(name):
                parsed.append(table.parser.numbers(each, name))
        return (
            None if any(len(each.unreadable) for each in parsed) else np.column_stack([each.values for each in parsed])
        )

    def _cell_by_cell(self, table: Table) -> Values:
        """Read cells that hold lists, or texts of several numbers."""
        is_series = self.cell_is_series or (table.raw_text and self.shape.width > 1)
        rows = table.map(lambda *cells: _flat_items(cells, is_series, table), *table.names)
        counts = np.array([len(items) for items, _ in rows], np.int64)
        starts = to_offsets(counts)
        flat = self._numbers([item for items, _ in rows for item in items], starts, table)
        gaps = np.diff(to_offsets(np.isnan(flat))[starts])
        is_empty = gaps == counts
        if self.is_sequence:  # a step of a sequence that follows another field is a target, which may be unlabelled
            is_empty = (counts == 0) | ((gaps > 0) & ((counts == 1) | (self.of is None)))
        dims = table.context.decided.get(("dims", self.name))
        for row in np.flatnonzero(~is_empty).tolist():
            own = (rows[row][1][1:] or (1,)) if self.is_sequence else rows[row][1]
            if dims not in (None, own):
                raise CellError(
                    f"it holds {list(own)} numbers, and earlier rows {list(dims or ())}. Make them agree.", row
                )
            dims = table.context.decided["dims", self.name] = own
        filled = flat[np.repeat(~is_empty, counts)].reshape(-1, *(dims or (1,)))
        if self.is_sequence:
            lengths = np.array([shape[0] for _, shape in rows], np.int64) * ~is_empty
            return Values(filled, (to_offsets(lengths),), missing=is_empty)
        array = np.full((len(rows), *filled.shape[1:]), np.nan)
        array[~is_empty] = filled
        return Values(array)

    def _numbers(self, items: list[Any], starts: Array, table: Table) -> Array:
        def fault(index: int, message: str) -> InputError:
            row = int(starts.searchsorted(index, "right")) - 1
            is_by_column = starts[row + 1] - starts[row] == len(table.names)
            return table.error(row, message, table.names[index - starts[row]] if is_by_column else None)

        if gaps := self.gap_labels():
            items = [None if without_zero_fraction(as_label(item)) in gaps else item for item in items]
        try:
            numbers = table.parser.numbers(items, table.names[0])
        except CellError as error:
            raise fault(error.index, error.message) from None
        if len(numbers.unreadable):
            raise fault(numbers.unreadable[0], not_a_number(items[numbers.unreadable[0]]))
        return numbers.values

    def _scaled(self, array: Array) -> Array:
        with np.errstate(over="ignore"):
            return (array - np.array(self.mean or 0.0)) / np.array(self.deviation or 1.0) * (self.scale or 1.0)

    def _checked(self, scaled: Array, start: int, column: Values) -> Array:
        wrong = np.argwhere(np.abs(scaled) > LARGEST)
        if len(wrong):
            row = start + int(wrong[0, 0])
            raise CellError(
                f"{self.name!r} holds {column.array[row][tuple(wrong[0, 1:])]:g}, which is too large for a 32-bit "
                "number once it is scaled as in training. Correct it, or empty the cell.",
                column.example_of(row),
            )
        return scaled


@dataclass(kw_only=True)
class Number(Numeric, name="number"):
    """One number or one vector for each example."""

    standardize: bool | None = fixed("standardize")
    missing: list[str | int] | None = None
    optional: bool = False
    # The picture that the vector is of.
    shown_as: list[int] | None = dataclasses.field(default=None, metadata={"key": "shape", "stored": "shown_as"})
    standardizes_one: bool = learned(None, False)  # by default, only a vector of several columns is standardised

    follows = "table"
    many_columns = True
    cell_is_series = False

    def check(self, fields: Fields) -> None:
        super().check(fields)
        _check_picture(self.shown_as)

    def parse(self, table: Table) -> Values:
        column = super().parse(table)
        if table.predicting and (self.fill or self.mean) and column.missing is not None:
            if column.missing.any():
                table.remark(column.missing, f"a gap in {self.name!r} takes the training mean.")
            column.missing = None
        return column

    def fit(self, column: Values, train: TrainingSplit) -> None:
        super().fit(column, train)
        if self.shown_as and math.prod(self.shown_as) != self.shape.width:
            problem = f"{self.name!r} has {self.shape.width} numbers, not {self.shown_as}."
            raise InputError(problem, f"data.fields.{self.name}.shape")
        if self.standardize is None:
            self.standardize = self.standardizes_one or len(self.columns or ()) > 1
        self.fit_moments(column.array, self.standardize)

    def gap_labels(self) -> set[str]:
        return {without_zero_fraction(as_label(each)) for each in self.missing or ()}

    def show(self, column: Values, rows: slice) -> str | None:
        if self.shape.width > _MOST_SHOWN:
            return None
        names, row = self.columns or [self.name], column.array[rows.start].tolist()
        if len(names) != len(row):
            return f"{names[0]}={' '.join(f'{value:g}' for value in row)}"
        return ", ".join(f"{name}={value:.10g}" for name, value in zip(names, row, strict=True))

    def picture(self, row: Array) -> Array | None:
        return row.reshape(self.shown_as) if self.shown_as else None


@dataclass(kw_only=True)
class Numbers(Numeric, name="numbers"):
    """A sequence of numbers or of vectors."""

    standardize: bool | None = fixed("standardize")

    follows = "steps"
    offers = ("steps",)
    is_sequence = True

    def fit(self, column: Values, train: TrainingSplit) -> None:
        super().fit(column, train)
        self.standardize = bool(self.standardize)
        self.fit_moments(column.array, self.standardize)


@dataclass(kw_only=True)
class Image(Numeric, name="image"):
    """Channels x height x width for each example."""

    stored_shape: list[int] | None = dataclasses.field(default=None, metadata={"key": "shape"})

    many_columns = True

    def check(self, fields: Fields) -> None:
        super().check(fields)
        _check_picture(self.stored_shape)

    def arranged(self, array: Array, table: Table) -> Array:
        shape = list(self.shape.dims) if table.raw_text else self.stored_shape
        dims = array.shape[1:]
        if shape is not None and len(dims) == 1 and dims[0] == math.prod(shape):
            array = array.reshape(len(array), *shape)
        elif len(dims) == 2:
            array = array[:, None]
        elif len(dims) == 3 and list(dims) != shape and dims[2] in (1, 3, 4) and (shape or dims[0] > 4):
            array = np.ascontiguousarray(array.transpose(0, 3, 1, 2))
        is_empty = dims == (1,) and np.isnan(array).all()
        if not is_empty and (array.ndim != 4 or shape not in (None, list(array.shape[1:]))):
            raise InputError(
                f"{table.source}: each {self.name!r} holds {list(dims)} numbers. "
                f"Set data.fields.{self.name}.shape=[CHANNELS,HEIGHT,WIDTH] to a shape that fits them."
            )
        return array

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.scale = self.scale or (BYTE_SCALE if column.array.dtype == np.uint8 else 1.0)
        super().fit(column, train)

    def encode(self, column: Values) -> Values:
        encoded = super().encode(column)
        if self.scale == BYTE_SCALE and column.array.dtype.kind == "f" and 0 < column.array.max(initial=0) <= 1:
            raise InputError(f"{self.name!r} runs up to 1, but in training it ran up to 255. Multiply it by 255.")
        return encoded

    def picture(self, row: Array) -> Array:
        return row


def _check_picture(shape: list[int] | None) -> None:
    if shape is not None and (len(shape) != 3 or min(shape) < 1):
        raise InputError("shape must be [channels, height, width].", "shape")


def _gaps(array: Array, rows: slice) -> Array:
    """Return which of some rows hold a NaN."""
    flat = array[rows].reshape(len(array[rows]), -1)
    too_large = (np.abs(flat) > np.float64(LARGEST)).any(1)
    if too_large.any():
        raise CellError("it holds a number that is infinite or too large. Correct it.", rows.start + too_large.argmax())
    return np.asarray(np.isnan(flat).any(1))


def _flat_items(cells: tuple[Any, ...], is_series: bool, table: Table) -> tuple[list[Any], tuple[int, ...]]:
    """Return the items of a row's cells, and their dimensions."""
    items = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
    if len(items) == 1:
        cell = items[0]
        if isinstance(cell, str) and (is_series or cell.lstrip().startswith("[")):
            items = table.parser.series(cell)
        elif isinstance(cell, list | tuple):
            items = list(cell)
    dims = [len(items)]
    while items and isinstance(items[0], list | tuple):
        dims.append(len(items[0]))
        if len(dims) > 3 or not all(isinstance(item, list | tuple) and len(item) == dims[-1] for item in items):
            raise InputError("its lists differ in length, or nest too deep. Give lists of one length.")
        items = list(chain.from_iterable(items))
    return items, tuple(dims)

"""One number or one vector for each example."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.base import Fitting
from runner.fields.config import FieldConfig
from runner.fields.intake import Intake
from runner.fields.numeric import Numeric
from runner.fields.raw import Raw

_MOST_SHOWN = 50  # columns


@dataclass(frozen=True)
class Number(Numeric, name="number"):
    shown_as: list[int] | None = None  # the picture that the vector is of

    options = ("missing", "optional", "standardize", "scale", "shape")
    follows = "table"
    takes_columns = True
    cell_is_series = False

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        field, shape = super().fit(name, fitting), fitting.specs[name].shape
        if field and shape and prod(shape) != field.shape.width:
            raise InputError(f"{name!r} has {field.shape.width} numbers, not {shape}.", f"data.fields.{name}.shape")
        return field and replace(field, shown_as=shape)

    def to_predict(self, spec: FieldConfig, from_text: bool) -> FieldConfig:
        """A row with a gap gets a prediction too."""
        return replace(spec, optional=bool(self.fill or self.mean))

    def from_text(self, name: str, text: str, intake: Intake, levels_read: Collection[str]) -> Any:
        return intake.numerals.series(text) if self.shape.width > 1 else text

    def show(self, name: str, raw: Raw, rows: slice) -> str | None:
        if self.shape.width > _MOST_SHOWN:
            return None
        columns, row = self.columns or [name], raw.values[name][rows.start].tolist()
        if len(columns) != len(row):
            return f"{columns[0]}={' '.join(f'{value:g}' for value in row)}"
        return ", ".join(f"{column}={value:.10g}" for column, value in zip(columns, row, strict=True))

    def picture(self, values: Array) -> Array | None:
        return values.reshape(self.shown_as) if self.shown_as else None

"""Channels x height x width for each example."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.base import Field, Fitting
from runner.fields.config import FieldConfig
from runner.fields.examples import Examples
from runner.fields.intake import Intake
from runner.fields.numeric import Numeric
from runner.fields.raw import Raw

BYTE_SCALE = 1 / 255


@dataclass(frozen=True)
class Image(Numeric, name="image"):
    options = ("scale", "shape")
    takes_columns = True

    @classmethod
    def complete(cls, name: str, raw: Raw, intake: Intake) -> None:
        values, shape = raw.values[name], intake.specs[name].shape
        dims = values.shape[1:]
        if shape is not None and len(dims) == 1 and dims[0] == np.prod(shape, dtype=object):
            values = values.reshape(len(values), *shape)
        elif len(dims) == 2:
            values = values[:, None]
        elif len(dims) == 3 and list(dims) != shape and dims[2] in (1, 3, 4) and (shape or dims[0] > 4):
            values = np.ascontiguousarray(values.transpose(0, 3, 1, 2))
        if len(values) and (values.ndim != 4 or shape not in (None, list(values.shape[1:]))):
            raise InputError(
                f"{raw.source}: each {name!r} holds {list(dims)} numbers. "
                f"Set data.fields.{name}.shape=[CHANNELS,HEIGHT,WIDTH] to a shape that fits them."
            )
        raw.values[name] = values

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        field = super().fit(name, fitting)
        of_bytes = fitting.specs[name].scale is None and fitting.train.values[name].dtype == np.uint8
        return replace(field, scale=BYTE_SCALE) if field and of_bytes else field

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        super().encode(name, raw, examples, fields, notes)
        values = raw.values[name]
        if self.scale == BYTE_SCALE and values.dtype.kind == "f" and 0 < values.max(initial=0) <= 1:
            raise InputError(
                f"{raw.source}: {name!r} runs up to 1, but in training it ran up to 255. Multiply it by 255."
            )

    def to_predict(self, spec: FieldConfig, from_text: bool) -> FieldConfig:
        return replace(spec, shape=list(self.shape.dims)) if from_text else spec

    def picture(self, values: Array) -> Array:
        return values

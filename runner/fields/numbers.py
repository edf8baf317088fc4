"""Fields of numbers."""

import math
from array import array
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from ops.base.errors import InputError
from runner.fields import tokens
from runner.fields.base import Collector, EmptyCellError, Setting
from runner.fields.raw import Raw


class Numbers(Collector):
    """A number, a vector or an image for each example, or a sequence of numbers or vectors."""

    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(name, setting)
        self.values = array("d")
        self.dims: tuple[int, ...] | None = None

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        self.setting.numerals.observe(chain.from_iterable(sample) if self.spec.type != "numbers" else ())

    def parse(self, cells: Sequence[Any]) -> tuple[list[float], tuple[int, ...]] | None:
        numerals, sequence = self.setting.numerals, self.spec.type == "numbers"
        items = cells
        if len(cells) == 1:
            if isinstance(cells[0], str) and (self.spec.type != "number" or cells[0].lstrip().startswith("[")):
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
            items = [None if tokens.as_label(item) in self.missing else item for item in items]
        values = list(map(numerals.number, items))
        # A step of a sequence that follows another field is a target, which may be unlabelled.
        if not values or (math.isnan(sum(values)) and not (sequence and self.spec.of and len(values) > 1)):
            if not self.spec.optional:
                raise EmptyCellError
            return None
        return values, tuple(dims)

    def add(self, value: tuple[list[float], tuple[int, ...]] | None) -> None:
        self.lengths.append(0 if value is None else value[1][0])
        if value is None:
            return
        dims = (value[1][1:] or (1,)) if self.spec.type == "numbers" else value[1]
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
            present, values = values, np.full((raw.count, *values.shape[1:]), np.nan)
            values[np.asarray(self.lengths) > 0] = present
        raw.values[self.name] = values

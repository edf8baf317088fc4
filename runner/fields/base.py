"""The contract of a collector. It parses a row's cell, and then adds it to compact arrays.

Parsing comes first for all of a row's fields, so that a row can be skipped whole.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.data.config import DataConfig, FieldConfig
from runner.fields.raw import Raw, to_offsets
from runner.fields.schema import Schema
from runner.formats.numerals import Numerals
from runner.formats.report import Report


class EmptyCellError(Exception):
    """The row lacks a value that it needs, and is skipped."""


@dataclass(frozen=True)
class Setting:
    """What all the collectors of one file share."""

    config: DataConfig
    specs: dict[str, FieldConfig]
    numerals: Numerals
    report: Report
    schema: Schema | None = None
    predicting: bool = False


class Collector:
    def __init__(self, name: str, setting: Setting) -> None:
        self.name, self.spec, self.setting = name, setting.specs[name], setting
        self.lengths = array("q")
        self.missing = {"", *map(str, self.spec.missing or ())}

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        """Look at the cells of the first rows, to settle what one row can't."""

    def parse(self, cells: Sequence[Any]) -> Any:
        raise NotImplementedError

    def add(self, value: Any) -> None:
        raise NotImplementedError

    def finish(self, raw: Raw) -> None:
        if raw.field_levels[self.name] == self.name:
            raw.offsets[self.name] = to_offsets(np.asarray(self.lengths))

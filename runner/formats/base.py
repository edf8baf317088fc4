"""The contract of a reader: from a file to rows of named cells. Fields, vocabularies and splits are not its job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ops.base.arrays import Array
from ops.base.registry import Registry
from runner.base.text import read_text
from runner.data.config import DataConfig
from runner.formats.report import Report

Row = tuple[int, Mapping[str, Any]]  # an example's line, and its cells by column
Content = Iterable[Row] | Mapping[str, Array]

READERS: Registry[Reader] = Registry()


class Reader:
    """Subclass with `name=` to register a value of `data.format`."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()  # those that `format: auto` gives to this reader
    point_is_usual = True  # whether `1.234` may be taken to have a decimal point, with nothing else to go by

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            READERS.add(name, cls)

    def __init__(self, config: DataConfig, columns: Sequence[str], report: Report) -> None:
        self.config = config
        self.columns = columns  # those that the fields name
        self.report = report

    def read(self, path: Path) -> Content:
        """Yield `(line, {column: cell})` for each example, or return whole arrays by column.

        A cell is a text, a number, None, or a list of them. Raise `InputError` with the file and line for a fault.
        """
        raise NotImplementedError

    def text(self, path: Path) -> str:
        """The file's text, whatever its compression, encoding and line ends."""
        return read_text(path, self.config.encoding, self.report.notes)

    def skip(self, line: int, reason: str) -> None:
        """Count a row that is left out, to be reported."""
        self.report.skip(line, reason)

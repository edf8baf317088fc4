"""A whole table by its columns, for code that shapes the examples itself."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.choosing import find_column
from runner.fields.config import ColumnOptions
from runner.fields.gather import SAMPLE
from runner.fields.intake import Intake
from runner.fields.keys import in_column, read_names, read_times
from runner.formats.base import Content
from runner.formats.cells import CellError
from runner.formats.columns import cells_in
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes
from runner.formats.stacks import ColumnStacks, distinct


def read_table(
    origin: Path | Content,
    config: ColumnOptions,
    columns: list[str],
    report: ReadingNotes,
    dialect: Dialect | None = None,
) -> "Table":
    """`columns` help to find the header, and `*` among them keeps all the others. `dialect` is the training file's."""
    intake = Intake(config, report, dialect or Dialect())
    content = intake.open(origin, columns)
    if isinstance(content, Mapping):
        by_row = zip(*(values.tolist() for values in content.values()), strict=False)
        content = enumerate([dict(zip(content, cells, strict=True)) for cells in by_row], 1)
    rows = iter(content)
    if not (sample := list(islice(rows, SAMPLE))):
        raise report.no_examples()
    names, stacks, lines = list(dict.fromkeys(name for _, row in sample for name in row)), ColumnStacks(), []
    for line, row in chain(sample, rows):
        lines.append(line)
        stacks.add(cells_in(row, names))
    return Table(names, np.array(lines), stacks, intake)


class Table:
    def __init__(self, names: list[str], lines: Array, stacks: ColumnStacks, intake: Intake) -> None:
        self.names, self.lines, self._stacks, self._intake = names, lines, stacks, intake

    @property
    def dialect(self) -> Dialect:
        """With what the columns read so far have settled."""
        return self._intake.dialect()

    def find(self, name: str, key: str | None = None) -> str:
        """A column's name as the file spells it. `key` is the setting that asks for it."""
        return find_column(name, self.names, self._intake, key)

    @property
    def files(self) -> list[str]:
        """Those that a pattern named."""
        return self._intake.report.files

    def place(self, row: int) -> str:
        return self._intake.report.place(int(self.lines[row]))

    def cells(self, name: str) -> list[Any]:
        return self._stacks.cells(self.names.index(self.find(name)))

    def labels(self, name: str) -> tuple[Array, list[str]]:
        """Each row's id, and the label of each id."""
        with self._column(name) as (ids, cells):
            label_ids, entries = read_names(cells)
            return label_ids[ids], entries

    def numbers(self, name: str) -> Array:
        """With NaN for a gap."""
        numerals, report = self._intake.numerals, self._intake.report
        with self._column(name) as (ids, cells):
            values = numerals.read(cells)
        report.notes += [f"{report.source}: in {name!r}, {remark}." for remark in numerals.take_remarks()]
        return values[ids]

    def times(self, name: str) -> Array:
        """`datetime64[us]` with NaT for a gap, or float64 for a column of numbers."""
        with self._column(name) as (ids, cells):
            return read_times(cells, self._intake)[ids]

    @contextmanager
    def _column(self, name: str) -> Iterator[tuple[Array, list[Any]]]:
        ids, cells = distinct(self.cells(name))
        try:
            with in_column(name, ids):
                yield ids, cells
        except CellError as error:
            raise InputError(f"{self.place(error.index)}: {error.message}") from None

"""What CSV files and workbooks share: a header, and titles, totals and notes to pass over."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.formats import header as headers
from runner.formats.base import Reader
from runner.formats.cells import as_text
from runner.formats.columns import UNNAMED, fold, is_pattern, listing
from runner.formats.table import Batch, Column

HEADER_WITHIN = 50  # lines
ROWS_LOOKED_AT = 200  # to name the columns
_MAX_FOOTER = 5  # lines
_NEVER = 1 << 62  # the first line of a table that has no rows
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+0-9.,\s$€£%]*")
_BLANK = r"[\s\pZ]*"

Record = tuple[int, list[Any]]  # a row's line, and its cells


class GridReader(Reader):
    yields_to_suffix = True

    @property
    def known_names(self) -> list[str]:
        return [*self.columns, *(self.trained.columns or ())]

    def best_header(self, rows: Sequence[Sequence[str]]) -> tuple[tuple[int, ...], int]:
        return headers.best_header(rows, self.known_names, self.config.header)

    def grid(self, top: list[Record], path: Path) -> "Grid":
        """Work out the columns from the table's first rows, of which the first is its header if it has one."""
        line, first = top[0]
        if not self.config.header:
            numbers = [str(at + 1) for at in range(len(first))]
            return Grid(self, path, numbers, dict(enumerate(numbers)), line)
        header = [as_text(cell).strip() for cell in first]
        below = [(number, cells) for number, cells in top[1:] if not _is_blank(cells)]
        rows = [cells for _, cells in below]
        known = {fold(name) for name in self.known_names if not is_pattern(name)}
        if known.isdisjoint(map(fold, header)) and headers.is_data_row([first, *rows]):
            raise InputError(
                f"{path}:{line}: this row holds data ({listing(header)}) where the columns' names belong. Add a "
                "header, or set data.header=false, and then the columns are 1, 2, 3..."
            )
        count = headers.lower_header_rows(header, rows)
        names = headers.column_names(header, rows[:count], rows[count:], self.known_names)
        for name, repeats in Counter(names.values()).items():
            if repeats > 1 and any(is_pattern(each) or fold(each) == fold(name) for each in self.columns):
                raise InputError(f"{path}:{line}: {repeats} columns are named {name!r}. Rename all but one.")
        if names.get(0) == f"{UNNAMED}0" and "*" in self.columns and self.trained.format is None:
            self.report.notes.append(f"{path}: the first column has no name, so it is left out as a row index.")
        for number, _ in below[:count]:
            self.skip(number, "part of the header")
        last_line = below[count - 1][0] if count else line
        later = [number for number, _ in top if number > last_line]
        return Grid(self, path, first, names, later[0] if later else _NEVER)


class Grid:
    """The rows below a header. It keeps those of the table, and reports the others."""

    def __init__(self, reader: Reader, path: Path, header: list[Any], names: dict[int, str], first_line: int) -> None:
        self.path = path
        self.header = header
        self.first_line = first_line
        self._reader = reader
        self._names = names  # of the columns that are read, by place
        self._width = max(names, default=-1) + 1
        self._unread = [at for at in range(len(header)) if at not in names]
        self._repeats_header = self._width > 1 and reader.config.header
        self._first_alone = 0 in names and set(map(fold, reader.columns)) == {fold(names[0])}
        self._footer: list[Record] = []  # a lone cell or a total is a footer if no row follows it
        reader.dialect.columns = list(names.values())

    @property
    def has_footer(self) -> bool:
        return bool(self._footer)

    def batch(self, columns: Sequence[Column], lines: Array) -> Batch:
        own = {name: columns[at] for at, name in self._names.items()}
        return Batch({name: each.chunk(0) if hasattr(each, "chunks") else each for name, each in own.items()}, lines)

    def takes_all(self, table: pa.Table) -> bool:
        """Whether `batches` would keep every row of a table of texts, and report nothing."""
        if _is_total([column[-1].as_py() for column in table.columns]):
            return False
        if not all(pc.all(pc.match_substring_regex(table[at], f"^{_BLANK}$")).as_py() for at in self._unread):
            return False
        for at, name in enumerate(self.header):  # narrow down to the rows that are blank or the header again
            spelt = "".join(f"\\x{{{ord(character):x}}}" for character in name)
            table = table.filter(pc.match_substring_regex(table[at], f"^(?:{_BLANK}|{spelt})$"))
            if not len(table):
                return True
        return False

    def batches(self, records: Iterable[Record], convert: Callable[[Sequence[Any]], Column]) -> Iterator[Batch]:
        """Yield the records that are rows of the table as one batch, if there are any. `convert` makes a column."""
        if rows := list(self._rows(records)):
            columns = list(zip(*(cells for _, cells in rows), strict=False))
            lines = np.array([line for line, _ in rows], np.int64)
            yield Batch({name: convert(columns[at]) for at, name in self._names.items()}, lines)

    def finish(self) -> None:
        for line, _ in self._footer:
            self._reader.skip(line, "a total or a note below the table")

    def _rows(self, records: Iterable[Record]) -> Iterator[Record]:
        header, width, skip = self.header, self._width, self._reader.skip
        for line, cells in records:
            if not (cells and str(cells[0]).strip()) and _is_blank(cells):
                if len(cells) > 1:
                    skip(line, "empty")
            elif self._repeats_header and cells[0] == header[0] and cells[:width] == header[:width]:
                skip(line, "the header again")
            elif self._first_alone and len(cells) == 1:  # unlabelled rows under the training file's header
                yield line, cells + [""] * (width - 1)
            elif width > 1 and len(cells) == 1 and str(cells[0]).startswith("#"):
                skip(line, "a comment")
            elif width > 1 and len(self._footer) < _MAX_FOOTER and (len(cells) == 1 or _is_total(cells)):
                self._footer.append((line, cells))
            else:
                if self._footer:
                    yield from map(self._checked, self._footer)
                    self._footer.clear()
                yield (line, cells) if len(cells) == width and not self._unread else self._checked((line, cells))

    def _checked(self, record: Record) -> Record:
        line, cells = record
        if len(cells) < self._width or not _is_blank(cells[len(self.header) :]):
            raise InputError(
                f"{self.path}:{line}: this row has {len(cells)} cell(s) for {self._width} columns. "
                'Put "quotes" around a cell with the delimiter or a line break, or set data.delimiter.'
            )
        if not _is_blank([cells[at] for at in self._unread if at < len(cells)]):
            remark = "text in a column with no name, which is not read. Is a cell missing its quotes?"
            self._reader.report.remark(line, remark)
        return record


def _is_blank(cells: list[Any]) -> bool:
    return not "".join(map(str, cells)).strip()


def _is_total(cells: list[Any]) -> bool:
    is_named = len(cells) > 2 and _TOTAL.fullmatch(str(cells[0]).strip())
    return bool(is_named) and all(_NUMERIC.fullmatch(str(cell)) for cell in cells[1:])

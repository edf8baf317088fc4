"""What CSV files and workbooks share: a header to find, and titles, totals and notes to pass over."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.formats.base import Reader, Row
from runner.formats.cells import as_text
from runner.formats.columns import UNNAMED, fold, is_pattern

HEADER_WITHIN = 50  # lines
_MAX_FOOTER = 5  # lines
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+0-9.,\s$€£%]*")

Records = Iterator[tuple[int, list[Any]]]


class GridReader(Reader):
    yields_to_suffix = True

    def best_header(self, rows: Sequence[Sequence[str]]) -> tuple[tuple[int, ...], int]:
        """The row that shows the most known columns, or else that starts the most regular table, after its score."""
        names = [*self.columns, *(self.trained.columns or ())] if self.config.header else []
        known = {fold(name) for name in names if not is_pattern(name)}
        widths = Counter(len(row) for row in rows if any(row))
        scores = []
        for index, row in enumerate(rows):
            if any(row):
                found = len(known.intersection(map(fold, row)))
                # A title that a spreadsheet padded to the table's width has few cells filled.
                full = 2 * sum(map(bool, row)) > len(row) or not self.config.header
                scores.append(((found, -index if found else 0, len(row) > 1, full, widths[len(row)], -index), index))
        return max(scores, default=((-1,), 0))

    def rows(self, records: Records, path: Path) -> Iterator[Row]:
        if (first := next(records, None)) is None:
            return
        line, header = first
        if not self.config.header:
            header = [str(index + 1) for index in range(len(header))]
            yield line, dict(zip(header, first[1], strict=True))
        names = self.dialect.columns = self._names(header, f"{path}:{line}")
        width, spilt = len(names), []
        first_alone = bool(names) and set(map(fold, self.columns)) == {fold(names[0])}
        # A lone cell or a total is a footer if no row follows it.
        footer: list[tuple[int, list[Any]]] = []
        for line, cells in records:
            if not (cells and str(cells[0]).strip()) and _is_blank(cells):
                if len(cells) > 1:
                    self.skip(line, "empty")
            elif width > 1 and cells[0] == header[0] and cells[:width] == header[:width]:
                self.skip(line, "the header again")
            elif first_alone and len(cells) == 1:  # unlabelled rows under the training file's header
                yield line, {names[0]: cells[0]}
            elif width > 1 and len(footer) < _MAX_FOOTER and (len(cells) == 1 or _is_total(cells)):
                if len(cells) == 1 and str(cells[0]).startswith("#"):
                    self.skip(line, "a comment")
                else:
                    footer.append((line, cells))
            else:
                for number, row in (*footer, (line, cells)):
                    if len(row) != width:
                        if len(row) < width or not _is_blank(row[len(header) :]):
                            raise InputError(
                                f"{path}:{number}: this row has {len(row)} cell(s) for {width} columns. "
                                'Put "quotes" around a cell with the delimiter or a line break, or set data.delimiter.'
                            )
                        if not _is_blank(row[width:]):
                            spilt.append(number)
                    yield number, dict(zip(names, row, strict=False))
                footer.clear()
        for line, _ in footer:
            self.skip(line, "a total or a note below the table")
        for line in spilt:
            self.report.remark(line, "text in a column with no name, which is not read. Is a cell missing its quotes?")

    def _names(self, header: list[Any], place: str) -> list[str]:
        names = [as_text(name).strip() for name in header]
        while names and not names[-1]:
            names.pop()
        names = [name or f"{UNNAMED}{index}" for index, name in enumerate(names)]
        for name, count in Counter(names).items():
            if count > 1 and any(is_pattern(each) or fold(each) == fold(name) for each in self.columns):
                raise InputError(f"{place}: {count} columns are named {name!r}. Rename all but one.")
        return names


def _is_blank(cells: list[Any]) -> bool:
    return not "".join(map(str, cells)).strip()


def _is_total(cells: list[Any]) -> bool:
    is_named = len(cells) > 2 and _TOTAL.fullmatch(str(cells[0]).strip())
    return bool(is_named) and all(_NUMERIC.fullmatch(str(cell)) for cell in cells[1:])

"""Workbooks from Excel or LibreOffice. A row's number stands in for its line."""

import zipfile
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, suggest
from runner.base.files import check_unpacked, open_binary, starts_with
from runner.formats.cells import as_text
from runner.formats.columns import listing
from runner.formats.grid import HEADER_WITHIN, ROWS_LOOKED_AT, GridReader, Record
from runner.formats.table import Batch

Area = tuple[tuple[int, int], tuple[int, int]]  # its first and last cell, each as a row and a column from 0


class Workbook(GridReader, name="xlsx"):
    suffixes = (".xlsx", ".xlsm", ".xls", ".ods")
    stand_ins = ("csv", "jsonl", "trees")

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return starts_with(path, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

    def batches(self, path: Path) -> Iterator[Batch]:
        cells, merged = self._sheet(path)
        top = [_filled(list(map(as_text, row))) for row in cells[:HEADER_WITHIN]]
        start = self.best_header(top)[1] if self.config.header else 0
        for number, row in enumerate(top[:start], 1):
            if row:
                self.skip(number, "above the header")
        first_column = min((_first_filled(row) for row in cells[start:] if _filled(row)), default=0)
        if top_rows := list(islice(_records(cells, start, first_column), ROWS_LOOKED_AT)):
            grid = self.grid(top_rows, path)
            self._fill_merged(cells, [area for area in merged if area[0][0] + 1 >= grid.first_line])
            records = (record for record in _records(cells, start, first_column) if record[0] >= grid.first_line)
            yield from grid.batches(records, list)
            grid.finish()

    def _sheet(self, path: Path) -> tuple[list[list[Any]], list[Area]]:
        """Return the cells of the sheet that is read, and its merged areas."""
        from python_calamine import CalamineError, CalamineWorkbook

        with open_binary(path) as file:
            try:
                if zipfile.is_zipfile(file):
                    size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
                    check_unpacked(path, size, "Save the sheet as CSV.")
                file.seek(0)
                book = CalamineWorkbook.from_filelike(file)
                sheet = book.get_sheet_by_name(self._sheet_name(book, path), load_merged_cells=True)
                rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
            except (CalamineError, zipfile.BadZipFile) as error:
                raise InputError(f"{path}: this is not a workbook, or it is damaged or locked ({error}).") from None
        # An error becomes its text, as in the sheet's CSV file.
        return [[getattr(cell, "value", cell) for cell in row] for row in rows], sheet.merged_cell_ranges or []

    def _sheet_name(self, book: Any, path: Path) -> str:
        from python_calamine import SheetVisibleEnum

        names, requested = book.sheet_names, self.config.sheet
        if requested is not None:
            if requested not in names:
                raise InputError(f"{path} has no sheet {requested!r}.{suggest(requested, names)}", "data.sheet")
            return requested
        shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible] or names
        name = str(max(shown, key=lambda each: self._merit(book, each)) if len(shown) > 1 else shown[0])
        if len(names) > 1:
            hidden = [each for each in names if each not in shown]
            also = f" (hidden: {listing(hidden)})" if hidden else ""
            self.report.notes.append(
                f"{path}: read the sheet {name!r} of {listing(shown)}{also}. data.sheet= picks another."
            )
        return name

    def _merit(self, book: Any, name: str) -> tuple[int, bool, bool]:
        """Rank a sheet by the wanted columns that it shows. A table comes before a cover, and that before nothing."""
        sheet = book.get_sheet_by_name(name, load_merged_cells=False)
        top = [_filled(list(map(as_text, row))) for row in sheet.to_python(nrows=HEADER_WITHIN)]
        return self.best_header(top)[0][0], sum(map(_is_row, top)) > 1, sheet.height > 0

    def _fill_merged(self, cells: list[list[Any]], areas: list[Area]) -> None:
        """A merged area stores its value in its first cell, and shows it for all."""
        for (top, left), (bottom, right) in areas:
            if top >= len(cells) or left >= len(cells[top]) or cells[top][left] == "":
                continue
            if _is_row(cells[top]):  # else it is a note across the table
                for row in cells[top : bottom + 1]:
                    row[left : right + 1] = [cells[top][left]] * len(row[left : right + 1])
                self.report.remark(top + 1, "merged cells each take the value that they show.")


def _records(cells: list[list[Any]], start: int, first_column: int) -> Iterator[Record]:
    for number, row in enumerate(cells[start:], start + 1):
        if filled := _filled(row[first_column:]):
            # Text alone in the first column may be a footnote, as a line of one cell is in a CSV file.
            alone = len(filled) == 1 and isinstance(filled[0], str) and number > start + 1
            is_footnote = alone and not any(map(_is_row, cells[number : number + 6]))
            yield number, filled if is_footnote else row[first_column:]


def _first_filled(row: list[Any]) -> int:
    return next(at for at, cell in enumerate(row) if cell != "")


def _filled(row: list[Any]) -> list[Any]:
    """Return the row without its empty cells at the end."""
    return row[: max((at + 1 for at, cell in enumerate(row) if cell != ""), default=0)]


def _is_row(row: list[Any]) -> bool:
    return sum(cell != "" for cell in row) > 1

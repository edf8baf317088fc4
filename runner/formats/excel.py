"""Workbooks from Excel or LibreOffice. A row's number stands in for its line."""

import zipfile
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, suggest
from runner.base.files import check_unpacked, open_binary, starts_with
from runner.formats.base import Row
from runner.formats.cells import as_text
from runner.formats.columns import listing
from runner.formats.grid import HEADER_WITHIN, GridReader


class Workbook(GridReader, name="xlsx"):
    suffixes = (".xlsx", ".xlsm", ".xls", ".ods")
    stand_ins = ("csv", "jsonl", "trees")

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return starts_with(path, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")

    def read(self, path: Path) -> Iterator[Row]:
        grid = self._grid(path)
        top = [_filled(list(map(as_text, row))) for row in grid[:HEADER_WITHIN]]
        start = self.best_header(top)[1] if self.config.header else 0
        for number, row in enumerate(top[:start], 1):
            if row:
                self.skip(number, "above the header")
        return self.rows(self._records(grid, start), path)

    def _records(self, grid: list[list[Any]], start: int) -> Iterator[tuple[int, list[Any]]]:
        first = min(
            (next(at for at, cell in enumerate(row) if cell != "") for row in grid[start:] if _filled(row)), default=0
        )
        for number, row in enumerate(grid[start:], start + 1):
            if filled := _filled(row[first:]):
                # Text alone in the first column may be a footnote, as a line of one cell is in a CSV file.
                alone = len(filled) == 1 and isinstance(filled[0], str) and number > start + 1
                yield number, filled if alone and not any(map(_is_row, grid[number : number + 6])) else row[first:]

    def _grid(self, path: Path) -> list[list[Any]]:
        from python_calamine import CalamineError, CalamineWorkbook

        with open_binary(path) as file:
            try:
                if zipfile.is_zipfile(file):
                    size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
                    check_unpacked(path, size, "Save the sheet as CSV.")
                file.seek(0)
                book = CalamineWorkbook.from_filelike(file)
                names, wanted = book.sheet_names, self.config.sheet
                if wanted is not None and wanted not in names:
                    raise InputError(f"{path} has no sheet {wanted!r}.{suggest(wanted, names)}", "data.sheet")
                filled = (each for each in names if book.get_sheet_by_name(each, load_merged_cells=False).height)
                name = wanted or next(filled, names[0])
                if wanted is None and len(names) > 1:
                    self.report.notes.append(
                        f"{path}: read the sheet {name!r} of {listing(names)}. data.sheet= picks another."
                    )
                return list(book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False))
            except (CalamineError, zipfile.BadZipFile) as error:
                raise InputError(f"{path}: this is not a workbook, or it is damaged or locked ({error}).") from None


def _filled(row: list[Any]) -> list[Any]:
    """Without its empty cells at the end."""
    return row[: max((at + 1 for at, cell in enumerate(row) if cell != ""), default=0)]


def _is_row(row: list[Any]) -> bool:
    return sum(cell != "" for cell in row) > 1

"""CSV and TSV as spreadsheets and scripts save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import ClassVar

from ops.base.errors import InputError
from runner.base.text import lines
from runner.formats.base import Reader, Row
from runner.formats.columns import UNNAMED, fold, is_pattern

HEADER_WITHIN = 50  # lines
_MAX_FOOTER = 5  # lines
_DELIMITERS = "\t;,|"
_ONE_COLUMN = "\x1f"  # in a table of one column, commas are text
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_NUMERIC = re.compile(r"[-+0-9.,\s]*")

csv.field_size_limit(2**31 - 1)


class Delimited(Reader, name="csv"):
    suffixes: ClassVar[tuple[str, ...]] = (".csv",)

    def read(self, path: Path) -> Iterator[Row]:
        text = self.text(path)
        top = list(islice(lines(text), HEADER_WITHIN))
        hint = re.match(r'"?sep=(.)"?\s*$', top[0]) if top else None
        if hint:
            top[0] = ""
        given = self.config.separator or (hint[1] if hint and hint[1] != '"' else None)
        start, delimiter = self._find_header(top, given or _DELIMITERS)
        for number, line in enumerate(top[:start], 1):
            if line.strip(" " + _DELIMITERS):
                self.skip(number, "above the header")
        self.point_is_usual = delimiter != ";"
        quoting = self.config.quoting
        if quoting is None:
            quoting = delimiter not in ("\t", _ONE_COLUMN) or _is_quoted(text, start, delimiter, path)
        return self._rows(_records(text, start, delimiter, quoting, path), path)

    def _find_header(self, top: list[str], delimiters: str) -> tuple[int, str]:
        """The line and the delimiter that show the most wanted columns, or else that give the most regular table."""
        wanted = {fold(name) for name in self.columns if not is_pattern(name)} if self.config.header else set()
        best, choice = (-1, 0, False, 0, 0), (0, _ONE_COLUMN)
        for delimiter in delimiters:
            rows = [_split(line, delimiter) for line in top]
            widths = Counter(len(row) for row in rows if any(row))
            for index, row in enumerate(rows):
                if any(row):
                    found = len(wanted.intersection(map(fold, row)))
                    score = (found, -index if found else 0, len(row) > 1, widths[len(row)], -index)
                    if score > best:
                        best, choice = score, (index, delimiter if len(row) > 1 else _ONE_COLUMN)
        if not self.config.header:  # nothing tells a title from data, so nothing is passed over
            return next((index for index, line in enumerate(top) if line.strip()), 0), choice[1]
        return choice

    def _rows(self, records: Iterator[tuple[int, list[str]]], path: Path) -> Iterator[Row]:
        if (first := next(records, None)) is None:
            return
        line, header = first
        if not self.config.header:
            header = [str(index + 1) for index in range(len(header))]
            yield line, dict(zip(header, first[1], strict=True))
        while header and not header[-1].strip():
            header = header[:-1]
        names = [name.strip() or f"{UNNAMED}{index}" for index, name in enumerate(header)]
        for name, count in Counter(names).items():
            if count > 1 and any(is_pattern(each) or fold(each) == fold(name) for each in self.columns):
                raise InputError(f"{path}:{line}: {count} columns are named {name!r}. Rename all but one.")
        first_alone = bool(names) and set(map(fold, self.columns)) == {fold(names[0])}
        # A lone cell or a total is a footer if no row follows it.
        footer: list[tuple[int, list[str]]] = []
        for line, cells in records:
            if not "".join(cells).strip():
                if len(cells) > 1:
                    self.skip(line, "empty")
            elif cells[: len(header)] == header and len(header) > 1:
                self.skip(line, "the header again")
            elif first_alone and len(cells) == 1:  # unlabelled rows under the training file's header
                yield line, {names[0]: cells[0]}
            elif len(names) > 1 and len(footer) < _MAX_FOOTER and (len(cells) == 1 or _is_total(cells)):
                if len(cells) == 1 and cells[0].startswith("#"):
                    self.skip(line, "a comment")
                else:
                    footer.append((line, cells))
            else:
                for number, row in (*footer, (line, cells)):
                    if len(row) != len(names) and (len(row) < len(names) or "".join(row[len(names) :]).strip()):
                        raise InputError(
                            f"{path}:{number}: this row has {len(row)} cell(s) for {len(names)} columns. "
                            'Put "quotes" around a cell with the delimiter or a line break, or set data.delimiter.'
                        )
                    yield number, dict(zip(names, row, strict=False))
                footer.clear()
        for line, _ in footer:
            self.skip(line, "a total or a note below the table")


class TabSeparated(Delimited, name="tsv"):
    suffixes = (".tsv", ".tab")


def _is_total(cells: list[str]) -> bool:
    return len(cells) > 2 and bool(_TOTAL.fullmatch(cells[0].strip())) and all(map(_NUMERIC.fullmatch, cells[1:]))


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _records(text: str, start: int, delimiter: str, quoting: bool, path: Path) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(
        (line.rstrip(" ") + "\n" for line in islice(lines(text), start, None)),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    line = start + 1
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error:
        raise InputError(
            f'{path}:{line}: a cell in this row opens a quote and doesn\'t end with one. Inside quotes, write " as "". '
            "If quotes in this file are ordinary text, set data.quoting=false."
        ) from None


def _is_quoted(text: str, start: int, delimiter: str, path: Path) -> bool:
    """Spreadsheets quote cells in TSV files, but most scripts write a quote as ordinary text."""
    if '"' not in text:
        return False
    try:
        rows = [
            (line, len(cells), sum(cell.count("\n") for cell in cells))
            for line, cells in _records(text, start, delimiter, True, path)
            if any(cells)
        ]
    except InputError:
        return False
    plain = {len(cells) for _, cells in _records(text, start, delimiter, False, path) if any(cells)}
    if len(plain) == 1 and len({width for _, width, _ in rows}) > 1:
        return False
    if len(plain) == 1 and delimiter == "\t" and (joined := [line for line, _, breaks in rows if breaks]):
        raise InputError(
            f"{path}:{joined[0]}: a quote opens here and closes on a later line, but each line is also a whole row. "
            "Set data.quoting=false if quotes are ordinary text, or true if the cell goes on."
        )
    return True

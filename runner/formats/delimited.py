"""CSV and TSV as spreadsheets and scripts save them."""

import csv
import re
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.text import Text, blocks, lines
from runner.formats.columns import fold, is_pattern
from runner.formats.grid import HEADER_WITHIN, ROWS_LOOKED_AT, Grid, GridReader, Record
from runner.formats.table import Batch, text_array, to_numpy

BLOCK = 4 << 20  # characters that are parsed at once
_LONGEST_ROW = 64 << 20  # characters, past which a quote is taken never to close
_DELIMITERS = "\t;,|"
_ONE_COLUMN = "\x1f"  # in a table of one column, commas are text

csv.field_size_limit(2**31 - 1)


class Delimited(GridReader, name="csv"):
    suffixes: ClassVar[tuple[str, ...]] = (".csv",)
    stand_ins = ("jsonl", "trees")

    def fits(self, path: Path, labels: Container[str]) -> bool:
        top = self._top(self.long_text(path))[0]
        start, delimiter = self._layout(top, self.config.separator)
        rows = [_split(line, delimiter) for line in top[start:] if line.strip()]
        if not rows or top[start].lstrip().startswith('{"'):
            return False
        if not self.config.header:
            width = len(self.trained.columns or rows[0])
            as_trained = delimiter == (self.trained.delimiter or self.config.separator or "\t") != _ONE_COLUMN
            return as_trained and (delimiter == "\t" or 2 * sum(len(row) == width for row in rows) > len(rows))
        cells, names = set(map(fold, rows[0])), {fold(name) for name in self.columns if not is_pattern(name)}
        prefixes = tuple(fold(name[:-1]) for name in self.columns if is_pattern(name))
        if len(cells & (names | set(map(fold, self.trained.columns or ())))) > 1:
            return True
        if prefixes and self.trained.columns is None:
            return any(cell[:1].isalpha() and cell.startswith(prefixes) for cell in cells)
        # A raw sentence might hold one wanted name between commas, so the other lines must look like rows.
        return bool(cells & names) and not "".join(top[:start]).strip() and len({len(row) > 1 for row in rows[:3]}) == 1

    def batches(self, path: Path) -> Iterator[Batch]:
        text = self.long_text(path)
        top, hint = self._top(text)
        start, delimiter = self._layout(top, self.config.separator or hint)
        for number, line in enumerate(top[:start], 1):
            if line.strip(" " + _DELIMITERS):
                self.skip(number, "above the header" if self.config.header else "a title or a comment")
        quoting = self.config.quoting
        if quoting is None and delimiter == self.trained.delimiter:
            quoting = self.trained.quoting
        if quoting is None and delimiter not in ("\t", _ONE_COLUMN):
            quoting = True
        if quoting is None and '"' in text:
            quoting = _is_quoted(text, start, delimiter, path)
        self.dialect.delimiter, self.dialect.quoting = delimiter, quoting
        top_rows = list(islice(_records(text, start, delimiter, bool(quoting), path), ROWS_LOOKED_AT))
        if not top_rows:
            return iter(())
        return self._body(text, self.grid(top_rows, path), delimiter, bool(quoting))

    def _body(self, text: Text, grid: Grid, delimiter: str, quoting: bool) -> Iterator[Batch]:
        """Arrow parses each block of regular rows. Python takes a block that has anything to skip or to report."""
        line = 1
        unfinished = ""  # a row whose quoted cell goes on in the next block
        for block in blocks(text, BLOCK):
            while line < grid.first_line and block:
                block = block[block.index("\n") + 1 :]
                line += 1
            block, unfinished = unfinished + block, ""
            table = None if grid.has_footer else _regular_rows(block, len(grid.header), delimiter, quoting)
            if table is not None and grid.takes_all(table):
                heights = _heights(table, block)
                yield grid.batch(table.columns, line + np.cumsum(heights) - heights)
                line += int(heights.sum())
                continue
            records, unfinished = _whole_records(block, line, delimiter, quoting, grid.path)
            line += block.count("\n") - unfinished.count("\n")
            yield from grid.batches(records, text_array)
        if unfinished:
            raise _open_quote(grid.path, line)
        grid.finish()

    def _top(self, text: Text) -> tuple[list[str], str | None]:
        """Return the first lines, and the delimiter that Excel's `sep=` line names."""
        top = list(islice(lines(text), HEADER_WITHIN))
        hint = re.match(r'"?sep=([^"])"?\s*$', top[0]) if top else None
        return (["", *top[1:]], hint[1]) if hint else (top, None)

    def _layout(self, top: list[str], given: str | None) -> tuple[int, str]:
        """Find the table's first line and its delimiter. Training's stays, unless another shows more columns."""
        trained = self.trained.delimiter or ""
        rows = {each: [_split(line, each) for line in top] for each in given or trained + _DELIMITERS}
        found = {each: self.best_header(split) for each, split in rows.items()}

        def merit(each: str) -> tuple[Any, ...]:
            score, start = found[each]
            divides = bool(top) and (len(rows[each][start]) > 1 or each == _ONE_COLUMN)
            return score[0], divides and each == trained, score

        delimiter = max(found, key=merit)
        start, split = found[delimiter][1], rows[delimiter]
        if not top or len(split[start]) < 2:
            delimiter = _ONE_COLUMN
        if self.config.header:
            return start, delimiter
        # With no header, only a first line of another width is known not to be data.
        filled = [index for index, line in enumerate(top) if line.strip()]
        widths = Counter(len(split[index]) for index in filled[1:])
        lone = len(widths) == 1 and widths.total() > 1 and len(split[filled[0]]) < min(widths)
        lone = lone and sum(map(bool, split[filled[0]])) == 1 and '"' not in top[filled[0]]
        return (filled[lone] if filled else 0), delimiter


class TabSeparated(Delimited, name="tsv"):
    suffixes = (".tsv", ".tab")


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _csv_reader(text_lines: Iterable[str], delimiter: str, quoting: bool) -> Any:
    return csv.reader(
        (line.rstrip(" ") + "\n" for line in text_lines),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )


def _records(text: Text, start: int, delimiter: str, quoting: bool, path: Path) -> Iterator[Record]:
    """Yield each row from the line `start`, which is counted from 0."""
    reader = _csv_reader(islice(lines(text), start, None), delimiter, quoting)
    line = start + 1
    try:
        for cells in reader:
            yield line, cells
            line = start + reader.line_num + 1
    except csv.Error:
        raise _open_quote(path, line) from None


def _whole_records(block: str, first_line: int, delimiter: str, quoting: bool, path: Path) -> tuple[list[Record], str]:
    """Return a block's rows, and the text of a last row that doesn't end in it."""
    block_lines = block.split("\n")[:-1]
    reader = _csv_reader(block_lines, delimiter, quoting)
    records = []
    done = 0
    try:
        for cells in reader:
            records.append((first_line + done, cells))
            done = reader.line_num
    except csv.Error as error:
        unfinished = "\n".join(block_lines[done:]) + "\n"
        if "end of data" not in str(error) or len(unfinished) > _LONGEST_ROW:
            raise _open_quote(path, first_line + done) from None
        return records, unfinished
    return records, ""


def _open_quote(path: Path, line: int) -> InputError:
    return InputError(
        f'{path}:{line}: a cell in this row opens a quote and doesn\'t end with one. Inside quotes, write " as "". '
        "If quotes in this file are ordinary text, set data.quoting=false."
    )


def _regular_rows(block: str, width: int, delimiter: str, quoting: bool) -> pa.Table | None:
    """Parse a block with Arrow, or return None unless that gives just what Python's stricter parser would."""
    if not block or not delimiter.isascii() or delimiter == " " or block[0] == "\ufeff":
        return None
    data = block.encode()
    has_quotes = quoting and '"' in block
    if has_quotes and (" \n" in block or not _has_plain_quotes(data, delimiter)):
        return None
    names = [str(index) for index in range(width)]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(data),
            arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter, quote_char=has_quotes and '"', newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if has_quotes or " " not in block:
        return table
    columns = [pc.ascii_ltrim(column, " ") for column in table.columns]
    return pa.Table.from_arrays([*columns[:-1], pc.ascii_rtrim(columns[-1], " ")], names)


def _has_plain_quotes(data: bytes, delimiter: str) -> bool:
    """Whether no text follows a closing quote and no cell starts with a space, both of which Arrow would let pass."""
    mark = f"\\x{ord(delimiter):02x}"
    cell = rf'"(?:[^"]|"")*"|(?:[^" \n{mark}][^\n{mark}]*)?'
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
    return bool(pc.match_substring_regex(whole, rf"^(?:(?:{cell})[\n{mark}])*$")[0].as_py())


def _heights(table: pa.Table, block: str) -> Array:
    """Return how many lines each row takes."""
    heights = np.ones(len(table), np.int64)
    if '"' in block and block.count("\n") != len(table):
        for column in table.columns:
            heights += to_numpy(pc.count_substring(column, "\n"))
    return heights


def _is_quoted(text: Text, start: int, delimiter: str, path: Path) -> bool:
    """Whether quotes enclose cells. Spreadsheets quote cells in TSV files, but most scripts write quotes as text."""
    widths, joined = set(), None
    try:
        for line, cells in _records(text, start, delimiter, True, path):
            if any(cells):
                widths.add(len(cells))
                joined = joined or (line if "\n" in "".join(cells) else None)
    except InputError:
        return False
    plain = {len(cells) for _, cells in _records(text, start, delimiter, False, path) if any(cells)}
    if len(plain) == 1 and len(widths) > 1:
        return False
    if len(plain) == 1 and delimiter == "\t" and joined:
        raise InputError(
            f"{path}:{joined}: a quote opens here and closes on a later line, but each line is also a whole row. "
            "Set data.quoting=false if quotes are ordinary text, or true if the cell goes on."
        )
    return True

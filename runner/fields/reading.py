"""Runs a file's rows through the fields, a block at a time. Splits are cut from the result."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.text import LongText, pieces_of
from runner.fields import values
from runner.fields.base import Field, Fields
from runner.fields.table import ColumnOptions, Table
from runner.fields.values import Joiner, Values, runs_of, take_runs
from runner.formats import columns
from runner.formats.cells import CellError
from runner.formats.report import line_name
from runner.formats.table import Batch

# The last place where a text can be cut with no word and no composed character parted: before a space or a Chinese one.
_LAST_BREAK = re.compile(r".*(?=[ \t\n\u4e00-\u9fff])", re.DOTALL)


@dataclass(eq=False)
class Parsed:
    """A file's examples before any vocabulary or scaling applies."""

    columns: dict[str, Values]  # by field
    keys: dict[str, Values]  # by option: each example's group, time, series or weight
    lines: Array
    source: str
    files: list[str] = field(default_factory=list)  # if the source is a pattern, those that `lines` count in
    has_lines: bool = True  # false where `lines` only numbers the source's rows
    rows: Array | None = None  # of a block, the row that each example is, unless they all are examples

    @property
    def count(self) -> int:
        return len(self.lines)

    def take(self, keep: Array) -> Parsed:
        """Return the examples where `keep` is true."""
        return self if keep.all() else self.take_runs(runs_of(keep))

    def take_runs(self, runs: Array) -> Parsed:
        return replace(
            self,
            columns={name: each.take(runs) for name, each in self.columns.items()},
            keys={name: each.take(runs) for name, each in self.keys.items()},
            lines=take_runs(self.lines, runs),
        )


def named_columns(fields: Fields, options: ColumnOptions) -> list[str]:
    keys = (name for names in options.key_columns.values() for name in names)
    return [*(name for each in fields.values() for name in each.reads()), *keys]


class RowParser:
    """Parses tables that have the columns of a first one."""

    def __init__(self, fields: Fields, first: Table, keys: Iterable[str] = ()) -> None:
        """`keys` are the options, such as `group`, whose columns are read too."""
        self.fields = dict(fields)
        self.names = {name: _columns_of(each, first) for name, each in fields.items()}
        named = first.options.key_columns
        self.keys = {key: [first.find(name, f"data.{key}") for name in named[key]] for key in keys if key in named}

    def prepare(self, sample: Table) -> None:
        """Let each field look at a sample of a file, before its rows are parsed."""
        for name, declared in self.fields.items():
            prepared = declared.prepare(Table(sample.batch, sample.context, self.names[name]))
            if prepared is not declared:
                self.fields[name] = prepared
                self.names[name] = _columns_of(prepared, sample)

    def parse(self, table: Table) -> Parsed:
        """Parse one block. A row that lacks a value is skipped and reported."""
        context = table.context
        parsed: dict[str, Values] = {}
        skipped = None
        for name, each in self.fields.items():
            own = Table(table.batch, context, self.names[name], parsed)
            try:
                column = each.parse(own)
            except CellError as error:
                raise own.error(error.index, error.message) from None
            if column is None:
                continue
            parsed[name] = column
            # In a long table, a label may stand on just one row of its series.
            may_lack = (each.optional and not context.predicting) or (
                context.options.series and each.follows == "table"
            )
            if column.missing is not None and not may_lack and column.missing.any():
                skipped = np.zeros(len(table), bool) if skipped is None else skipped
                lines = table.lines[column.missing & ~skipped].tolist()
                if lines:
                    is_named = len(own.names) == 1 and not context.predicting  # a prediction's record has fields
                    shown = own.names[0] if is_named else name
                    context.report.skipped.setdefault(f"no value for {shown!r}", []).extend(lines)
                skipped |= column.missing
        for name, column in parsed.items():
            column.missing = None
            if column.parts:  # those that only the fields made from it need
                column.parts = {key: part for key, part in column.parts.items() if key[:1] != "\0"}
            if self.fields[name].of and self.names[name] and column.offsets:
                _check_lengths(self.fields[name], parsed, table, skipped)
        keys = {key: _key(key, names, table, skipped) for key, names in self.keys.items()}
        block = Parsed(parsed, keys, table.lines, context.report.source, context.report.files)
        return block if skipped is None else replace(block.take(~skipped), rows=np.flatnonzero(~skipped))

    def parse_all(self, tables: Iterable[Table]) -> Parsed:
        """Parse the blocks of a file, and join them."""
        tables = iter(tables)
        first = next(tables)
        text = _long_text(first)
        if text is None or not all(each.is_sequence for each in self.fields.values()):
            return _joined(self.parse(in_memory(first)), map(self.parse, tables))
        blocks = (self.parse(Table.of(Batch({first.names[0]: [piece]}, first.lines), first.context)) for piece in text)
        whole = _joined(next(blocks), blocks)
        first.context.report.skipped.clear()  # a piece that is all spaces has no words
        merged = {name: each.regrouped(lambda old: (old[0][[0, -1]], *old[1:])) for name, each in whole.columns.items()}
        return replace(whole, columns=merged, lines=whole.lines[:1])


def group_series(rows: Parsed, fields: Fields, table: Table) -> tuple[Parsed, Array]:
    """Make one example of the rows that share `data.series`, in the order of `data.time`.

    Also return which of the rows each step is. `table` is any block of the file.
    """
    spanning = [name for name, each in fields.items() if "table" in each.offers]
    if not spanning:
        raise InputError("data.series needs a field of type features. Use +experiment=long_table.", "data.series")
    order = np.lexsort([rows.keys[key].array for key in ("time", "series") if key in rows.keys])
    rows = rows.take_runs(np.column_stack([order, order + 1]))
    offsets = np.append(np.flatnonzero(np.diff(rows.keys["series"].array, prepend=-1)), rows.count)
    firsts = offsets[:-1]
    keep = np.ones(len(firsts), bool)
    grouped = {}
    for name, column in rows.columns.items():
        if column.offsets:
            raise InputError(f"in a long table, the field {name!r} can't be a sequence of its own.", "data.series")
        if name in spanning or fields[name].of in spanning:
            grouped[name] = column.regrouped(lambda _: (offsets,))
            continue
        chosen, known = _agreed_rows(column.array, offsets, rows, name, spanning[0])
        grouped[name] = column.with_array(column.array[chosen], column.entries)
        keep &= known | fields[name].optional | (column.array.ndim == 1 and not fields[name].is_label)
    for line in rows.lines[firsts][~keep].tolist():
        table.context.report.skip(line, "its series has no label")
    if not keep.any():
        raise table.context.report.no_examples()
    keys = {key: Values(each.array[firsts]) for key, each in rows.keys.items() if key in ("group", "weight")}
    return replace(rows, columns=grouped, keys=keys, lines=rows.lines[firsts], rows=None).take(keep), order


def _agreed_rows(array: Array, offsets: Array, rows: Parsed, name: str, steps: str) -> tuple[Array, Array]:
    """Return a row of each series with the value that its rows agree on, and whether it has such a value."""
    filled = ~np.isnan(array).any(1) if array.ndim > 1 else array >= 0
    chosen = np.maximum.reduceat(np.where(filled, np.arange(len(array)), -1), offsets[:-1])
    known = chosen >= 0
    chosen = np.maximum(chosen, offsets[:-1])
    others = chosen.repeat(np.diff(offsets))
    wrong = np.flatnonzero(filled & (array != array[others]).reshape(len(array), -1).any(1))
    if len(wrong):
        one, other = (line_name(rows.lines[row], rows.files) for row in (wrong[0], others[wrong[0]]))
        raise InputError(
            f"{rows.source}: lines {one} and {other} are of one series, but differ in {name!r}. Give a series one "
            f"value, or for one at each step set data.fields.{name}.of={steps} and use a model that doesn't pool."
        )
    return chosen, known


def _columns_of(reader: Field, table: Table) -> list[str]:
    """Return a field's columns as this file spells them."""
    if table.raw_text:
        return [] if reader.is_derived else [reader.name]
    if isinstance(reader.column, list) and not reader.many_columns:
        problem = f"a field of type {reader.type} reads one column. Only a pretrained node takes a pair of texts."
        raise InputError(problem, f"data.fields.{reader.name}.column")
    requested = reader.reads()
    chosen: list[str] = []
    for column in requested:
        found = [match] if (match := table.lookup(column)) is not None else []
        if not found and columns.is_pattern(column) and reader.many_columns:
            # The time is an input too, as calendar features. A group, a series or a weight is not.
            times = table.options.key_columns.get("time", ())
            taken = [name for name in named_columns(table.context.fields, table.options) if name not in times]
            taken = [name for name in taken if name not in (reader.columns or ())]
            found = columns.expand(column, table.names, taken + table.options.ignore)
        if not found and table.predicting and len(requested) == 1 and reader.name in table.names:
            found = [reader.name]
        if not found and column not in reader.optional_columns() and (table.predicting or not reader.optional):
            raise _no_column(column, reader, table)
        chosen += found or [column]
    return chosen


def _no_column(column: str, reader: Field, table: Table) -> InputError:
    name = reader.name
    key = f"data.{name}" if name in ("text", "label") else f"data.fields.{name}.column"
    fix = (
        f"Set {key}= to one of them. A table with no header row needs data.header=false, and then its columns are "
        "1, 2, 3..."
    )
    if column not in reader.fitted(columns=None).reads():
        fix = "The model was trained with that column. Add it, with empty cells if its values are not known."
    return InputError(
        f"{table.source}: there is no column {column!r} for the field {name!r}. It has "
        f"{columns.listing(table.names)}. {fix}"
    )


def _check_lengths(follower: Field, parsed: Mapping[str, Values], table: Table, skipped: Array | None) -> None:
    own, expected = (np.diff(parsed[str(name)].offsets[0]) for name in (follower.name, follower.of))
    wrong = np.flatnonzero((own != expected) & (True if skipped is None else ~skipped))
    if len(wrong):
        row = wrong[0]
        raise table.error(
            row, f"it has {own[row]} {follower.name} for {expected[row]} {follower.of}. Give one for each."
        )


def _key(key: str, names: list[str], table: Table, skipped: Array | None) -> Values:
    """Read numbers that sort as the times do, weights, or the ids of names."""
    problem = f"this row has no value, which data.{key} needs."
    if key == "time":
        column = Values(table.times(names))
        wrong = np.isnan(column.array)
    elif key == "weight":
        column = Values(table.numbers(names[0]).astype(np.float32))
        wrong = ~(column.array >= 0)
        problem = "data.weight needs a number of at least 0 in every row."
    else:
        ids, entries = table.labels(names, whole=True)
        column = Values(ids, entries=entries)
        wrong = np.array([not entry for entry in entries], bool)[ids]
    wrong = wrong if skipped is None else wrong & ~skipped
    if wrong.any():
        raise table.error(int(wrong.argmax()), problem, names[0])
    return column


def _joined(first: Parsed, others: Iterable[Parsed]) -> Parsed:
    def arrays(block: Parsed) -> Values:
        return Values(block.lines, parts=block.columns | {f".{key}": each for key, each in block.keys.items()})

    joiner = Joiner(arrays(first))
    for block in others:
        joiner.add(arrays(block))
    whole = joiner.whole()
    keys = {key: whole.parts[f".{key}"] for key in first.keys}
    return replace(first, columns={name: whole.parts[name] for name in first.columns}, keys=keys, lines=whole.array)


def _long_text(table: Table) -> Iterator[str] | None:
    """Return the pieces of a file that is one long text, which as one list of words would take ten times its size."""
    reader = table.context.source and table.context.source.reader
    if not (reader and reader.is_one_text and table.options.unit == "file"):
        return None
    text = table.cells()[0]
    return _pieces(text) if isinstance(text, LongText) or len(text) > values.PIECE else None


def _pieces(text: str | LongText) -> Iterator[str]:
    held = ""
    for chunk in pieces_of(text):
        for start in range(0, len(chunk), values.PIECE):
            piece = chunk[start : start + values.PIECE]
            match = _LAST_BREAK.match(piece)
            if match and (head := held + match[0]).strip():
                yield head
                held = piece[match.end() :]
            else:
                held += piece
    yield held


def in_memory(table: Table) -> Table:
    """Read a `LongText` whole."""
    column = table.column()
    if not (isinstance(column, list) and isinstance(column[0], LongText)):
        return table
    return Table.of(Batch({table.names[0]: [str(column[0])]}, table.lines), table.context)

"""Reads what a model is to predict on: the training format without labels, another table, or raw text."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path
from typing import Any, TypeGuard

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.files import suffix
from runner.base.text import lines
from runner.data.config import DataConfig
from runner.data.reading import dialect_of
from runner.fields.base import Field, Fields
from runner.fields.examples import Examples
from runner.fields.reading import RowParser, group_series, in_memory, named_columns
from runner.fields.schema import Schema, bind, encode
from runner.fields.table import ReadContext, Table
from runner.fields.values import Values
from runner.formats import format_of, open_reader, reader_named
from runner.formats.base import Reader
from runner.formats.bracketed import holds_only_trees
from runner.formats.layout import CONLLU_LINES
from runner.formats.many import matches
from runner.formats.parsing import CellParser
from runner.formats.plain import TextLines
from runner.formats.records import ROWS_AT_ONCE
from runner.formats.report import FILE_STEP, ReadingNotes
from runner.formats.source import open_source
from runner.formats.table import Batch, cells_of, concat_batches, take

_MOST_PARSERS = 64  # that are kept, each for one set of columns


@dataclass(eq=False, slots=True)
class Encoded:
    """The examples of a table, and what its predictions repeat of it."""

    examples: Examples
    spelling: dict[str, Values]  # by field, as the input has them
    copied: Batch  # a row for each prediction
    rows: Array | None  # the row of `copied` that each example is, unless they all are examples
    token_cells: dict[str, list[Any]]  # of a long table, each series' times
    sources: dict[str, list[str]]  # by field, its columns


class ModelInput:
    """The way from any source of rows to one model's examples."""

    def __init__(
        self,
        config: DataConfig,
        schema: Schema,
        inputs: Collection[str],
        targets: Collection[str],
        unparsed: Collection[str] = (),
    ) -> None:
        """`inputs` are the fields that the model reads. Of the trees in `unparsed`, only the words are read."""
        self.config = config
        self.fields = bind(config.resolved_fields(), schema.fields)
        for name in (*inputs, *targets):
            if name not in self.fields or name not in schema.fields:
                raise InputError(f"the model uses the field {name!r}, which data={config.name} lacks.", "data.fields")
        needed = set(inputs)
        for name, field in reversed(self.fields.items()):  # each field comes after the one that it is of
            if name in needed and field.of:
                needed.add(field.of)
        leaves = (self.fields[name].shape.level.leaves for name in needed)
        needed |= {level.name for level in leaves if level}  # a tree can't be batched without them
        self.needed = {name: field for name, field in self.fields.items() if name in needed}
        self.from_columns = [name for name, field in self.needed.items() if not field.is_derived]
        self._levels_read = {schema.fields[name].shape.level.name for name in (*inputs, *targets)}
        self._unparsed = unparsed
        self._trained = dialect_of(schema, config)
        self._cell_parser = CellParser(config, self._trained)
        self._row_parsers: dict[Any, RowParser] = {}

    @property
    def takes_text(self) -> bool:
        """Whether one text can hold a whole example."""
        return not (self.config.series or any("table" in field.offers for field in self.needed.values()))

    def tables(self, source: Any, blank_lines: bool = False) -> Iterator[Table]:
        """Yield the rows of a file, a pattern, a frame, a batch or a list of texts, a block at a time.

        With `blank_lines`, those of a file of raw text are rows too.
        """
        if type(source) is Batch:
            return iter([Table.of(source, self._context(ReadingNotes("input")))])
        if is_texts(source):
            return self._of_texts(enumerate(source, 1), ReadingNotes("input"))
        if not isinstance(source, Path):
            return self._of_source(source, ReadingNotes("input"), None)
        report = ReadingNotes(str(source))
        paths = matches(source) or [source]
        form = self._format(paths[0])
        if form != TextLines.name:
            return self._of_source(source, report, form)
        report.notes.append(f"{source}: read as raw text, with one example on each line.")
        report.files = list(map(str, paths)) if paths != [source] else []
        texts = (lines(self._reader(path, form, report).long_text(path)) for path in paths)
        numbered = (pair for part, text in enumerate(texts) for pair in enumerate(text, 1 + part * FILE_STEP))
        return self._of_texts((pair for pair in numbered if blank_lines or pair[1].strip()), report)

    def whole(self, source: Any, blank_lines: bool = False) -> Table:
        tables = list(self.tables(source, blank_lines))
        return Table.of(concat_batches(table.batch for table in tables), tables[0].context)

    def encode(self, table: Table) -> Encoded:
        context = table.context
        reader = context.source and context.source.reader
        key = (context.raw_text, reader and reader.name, *table.names)
        parser = self._row_parsers.get(key)
        if parser is None:
            parser = RowParser(
                self._needed_in(reader and reader.name), table, ["series", "time"] * bool(self.config.series)
            )
            if len(self._row_parsers) < _MOST_PARSERS:
                self._row_parsers[key] = parser
        if "prepared" not in context.decided:
            parser.prepare(table)
            context.decided["prepared"] = True
        parsed = parser.parse(table)
        copied, rows, token_cells = table.batch, parsed.rows, {}
        if self.config.series:
            parsed, order = group_series(parsed, self.needed, table)
            order = order if rows is None else rows[order]
            offsets = next(column.offsets[0] for column in parsed.columns.values() if column.offsets)
            copied = Batch({name: table.column(name) for name in parser.keys["series"]}, table.lines)
            copied, rows = copied.take(order[offsets[:-1]]), None
            for name in parser.keys.get("time", ()):
                cells = cells_of(take(table.column(name), order))
                token_cells[name] = [cells[start:stop] for start, stop in pairwise(offsets.tolist())]
        elif reader and (reader.token_column or all(isinstance(each, np.ndarray) for each in copied.columns.values())):
            copied = Batch({name: each for name, each in copied.columns.items() if name == CONLLU_LINES}, table.lines)
        examples, spelling = encode(self.needed, parsed, context.report.notes)
        return Encoded(examples, spelling, copied, rows, token_cells, parser.names)

    def _context(self, report: ReadingNotes, source: Any = None, raw_text: bool = False) -> ReadContext:
        parser = source.parser if source else self._cell_parser
        return ReadContext(
            self.config,
            report,
            parser,
            self._trained,
            self.fields,
            source,
            True,
            raw_text,
            self._unparsed,
            self._levels_read,
        )

    def _of_source(self, origin: Any, report: ReadingNotes, form: str | None) -> Iterator[Table]:
        columns = named_columns(self._needed_in(form), replace(self.config, weight=None, group=None))
        source = open_source(origin, self.config, columns, report, self._trained, form)
        context = self._context(report, source)
        is_empty = True
        for batch in [source.read_all()] if self.config.series else source:
            if is_empty and form and format_of(origin) != form:
                report.notes.insert(0, f"{origin}: read as {source.dialect}.")
            is_empty = False
            yield in_memory(Table.of(batch, context))
        if is_empty:
            raise report.no_examples()

    def _of_texts(self, texts: Iterator[tuple[int, str]], report: ReadingNotes) -> Iterator[Table]:
        """The parts of a pair are separated by a tab."""
        names = self.from_columns
        context = self._context(report, raw_text=True)
        rows = list(islice(texts, ROWS_AT_ONCE))
        if not rows:
            raise report.no_examples()
        while rows:
            cells = [text.split("\t") if len(names) > 1 and text.strip() else [text] * len(names) for _, text in rows]
            for (line, _), parts in zip(rows, cells, strict=True):
                if len(parts) != len(names):
                    raise InputError(
                        f"{report.place(line)}: the model reads {', '.join(names)}. "
                        "Put them on one line with a tab between them, or give a table with the training columns."
                    )
            columns = dict(zip(names, map(list, zip(*cells, strict=True)), strict=True))
            yield Table.of(Batch(columns, np.array([line for line, _ in rows])), context)
            rows = list(islice(texts, ROWS_AT_ONCE))

    def _format(self, path: Path) -> str:
        """A setting decides, or a suffix other than the training file's. Else it is as in training, or raw text."""
        trained = self._trained.format or "csv"
        named = format_of(path)
        if self.config.format not in ("auto", trained):
            return self.config.format
        reader = reader_named(trained)
        if reader.is_one_text:
            return trained if any(field.next_of for field in self.fields.values()) else TextLines.name
        if not reader.yields_to_suffix:
            return trained
        if named is not None and (named == trained or suffix(path) != self._trained.suffix):
            return named
        labels = {"_", *(label for label in _labels(self.fields.values()) if any(map(str.isalnum, label)))}
        takes_trees = sum(self.fields[name].is_structure for name in self.from_columns) == 1
        for form in (trained, *reader.stand_ins):
            candidate = self._reader(path, form, ReadingNotes(str(path)))
            if self._unparsed and candidate.holds_trees and not holds_only_trees(candidate.text(path)):
                continue  # a sentence may well start with a bracket
            if (takes_trees or not candidate.holds_trees) and candidate.fits(path, labels):
                return form
        return named or TextLines.name

    def _reader(self, path: Path, form: str, report: ReadingNotes) -> Reader:
        columns = named_columns(self._needed_in(form), self.config)
        return open_reader(path, replace(self.config, format=form), columns, report, self._trained)

    def _needed_in(self, form: str | None) -> Fields:
        """In another format of tokens than training's, the words are in that format's own column."""
        column = reader_named(form).token_column if form and form != self._trained.format else None
        if column is None:
            return self.needed
        return self.needed | {name: self.needed[name].fitted(column=column) for name in self.from_columns[:1]}


def is_texts(source: object) -> TypeGuard[list[str]]:
    return isinstance(source, list) and all(isinstance(text, str) for text in source)


def _labels(fields: Iterable[Field]) -> Iterator[str]:
    return (entry for field in fields if field.is_label and field.vocabulary for entry in field.vocabulary.entries)

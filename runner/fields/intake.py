"""What all the fields of one file share while it is read."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from runner.fields.config import ColumnOptions, FieldConfig
from runner.formats import open_reader
from runner.formats.base import Content, Reader
from runner.formats.dates import Dates
from runner.formats.many import ManyFiles, is_file_pattern
from runner.formats.numerals import Numerals
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes


@dataclass
class Intake:
    config: ColumnOptions
    report: ReadingNotes
    trained: Dialect = field(default_factory=Dialect)  # of the training file, if this is another
    specs: Mapping[str, FieldConfig] = field(default_factory=dict)  # the fields to read
    declared: Mapping[str, FieldConfig] = field(default_factory=dict)  # all of them, read or not
    fitted: Mapping[str, Any] = field(default_factory=dict)  # the fields of the schema, once there is one
    predicting: bool = False
    unparsed: Collection[str] = ()  # the trees that the model will parse for itself

    def __post_init__(self) -> None:
        self.numerals = Numerals(self.config.decimal, trained=self.trained.decimal)
        self.dates = Dates(self.config.date_order, self.trained.date_order)
        self.labelled: dict[str, bool] = {}
        self.reader: Reader | None = None

    def open(self, origin: Path | Content, columns: list[str], form: str | None = None) -> Content:
        """The content of a file or a pattern, in the format that is named or else in its own."""
        if not isinstance(origin, Path):
            return origin
        if is_file_pattern(origin) and not self.predicting:
            many = ManyFiles(origin, self.report, lambda path, own: self.reader_for(path, columns, form, own))
            self.reader, content = many.first, many.read()
        else:
            self.reader = self.reader_for(origin, columns, form)
            content = self.reader.read(origin)
        self.numerals.point_is_usual = self.reader.point_is_usual
        delimiters = {self.trained.delimiter, self.reader.dialect.delimiter} - {None}
        if len(delimiters) > 1:  # saved by another program, perhaps for another country
            self.numerals.point_is_usual &= self.trained.decimal != "comma"
            self.numerals.trained = None
        return content

    def reader_for(
        self, path: Path, columns: list[str], form: str | None = None, report: ReadingNotes | None = None
    ) -> Reader:
        config = self.config if form is None else replace(self.config, format=form)
        return open_reader(path, config, columns, report or self.report, self.trained)

    def dialect(self) -> Dialect:
        """How the file was read, once it has been."""
        found = self.reader.dialect if self.reader else Dialect()
        return replace(found, decimal=self.numerals.mark, date_order=self.dates.order, labelled=self.labelled or None)

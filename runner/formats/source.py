"""Any input as one stream of batches: a file, the files of a pattern, a data frame, arrays or rows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.errors import InputError
from runner.base.text import LongText, pieces_of
from runner.formats import open_reader
from runner.formats.base import Reader
from runner.formats.columns import fold, listing
from runner.formats.frames import frame_batches, is_table
from runner.formats.many import is_file_pattern, matches
from runner.formats.options import Dialect, ReadOptions
from runner.formats.parsing import CellParser
from runner.formats.records import batches_of, records_batch
from runner.formats.report import FILE_STEP, ReadingNotes
from runner.formats.table import Batch, Column, concat_batches

__all__ = ["Source", "is_table", "open_source", "records_batch"]


def open_source(
    origin: Any,
    options: ReadOptions,
    columns: Sequence[str],
    report: ReadingNotes,
    trained: Dialect | None = None,
    form: str | None = None,
) -> "Source":
    """Open an input. `columns` are those that the fields name, and `trained` is how the training file was read."""
    return Source(origin, options if form is None else replace(options, format=form), columns, report, trained)


class Source:
    """Iterate over it once for its batches. Each file has its own reader, and so its own header and encoding."""

    def __init__(
        self, origin: Any, options: ReadOptions, columns: Sequence[str], report: ReadingNotes, trained: Dialect | None
    ) -> None:
        self.report = report
        self.parser = CellParser(options, trained, remembers=True)
        self.periods: dict[str, str] = {}  # the frequency of each column of pandas periods
        origin = Path(origin) if isinstance(origin, str) else origin
        self._origin = origin
        self._readers: dict[Path, Reader] = {}
        self._is_pattern = isinstance(origin, Path) and is_file_pattern(origin)
        if self._is_pattern:
            self._open_each(origin, options, columns, trained)
        elif isinstance(origin, Path):
            self._readers[origin] = open_reader(origin, options, columns, report, trained)
        self.reader = next(iter(self._readers.values()), None)

    @property
    def dialect(self) -> Dialect:
        """How the input was read, with what the parser has decided so far."""
        return self.parser.decisions_in(self.reader.dialect if self.reader else Dialect())

    def __iter__(self) -> Iterator[Batch]:
        if self.reader is None:
            if is_table(self._origin):
                return frame_batches(self._origin, self.periods)
            return batches_of(self._origin, self.report.source)
        if not self._is_pattern:
            return self._read(self._origin, self.reader)
        count = len(self._readers)
        self.report.notes.append(f"{self.report.source} names {count:,} file{'s' * (count > 1)}.")
        return (
            self._as_one_text() if self.reader.is_one_text and self.reader.config.unit == "file" else self._read_all()
        )

    def read_all(self) -> Batch:
        whole = concat_batches(self)
        if not len(whole):
            raise self.report.no_examples()
        return whole

    def _open_each(self, pattern: Path, options: ReadOptions, columns: Sequence[str], trained: Dialect | None) -> None:
        partners: set[Path] = set()
        for path in matches(pattern):
            if path not in partners:
                reader = open_reader(path, options, columns, ReadingNotes(str(path)), trained)
                reader.part = len(self._readers)
                self._readers[path] = reader
                partners.update(reader.files(path))
        if not self._readers:
            where = "" if pattern.is_absolute() else f" A relative path starts from {Path.cwd()}."
            raise InputError(f"{pattern}: there is no such file, and none matches it as a pattern.{where}")
        self.report.files = list(map(str, self._readers))
        first = next(iter(self._readers.values()))
        for path, reader in self._readers.items():
            if reader.name != first.name:
                raise self._unlike(path, f"is {reader.name}", f"is {first.name}")

    def _read(self, path: Path, reader: Reader) -> Iterator[Batch]:
        for index, batch in enumerate(reader.batches(path)):
            if index == 0 and reader is self.reader:
                self.parser.use_delimiter(reader.dialect.delimiter)
                self.periods |= reader.periods
            self.parser.use_batch(batch)
            yield batch

    def _read_all(self) -> Iterator[Batch]:
        model: tuple[Path, Batch] | None = None  # the first file that has rows
        for path, reader in self._readers.items():
            assert self.reader is not None
            if model is None:
                self.reader = reader
            elif reader.trained.format is None:
                reader.trained = self.reader.dialect
            is_empty = True
            for batch in self._read(path, reader):
                model = model or (path, batch.slice(0, 0))
                if is_empty:
                    self._check_alike(path, batch, *model)
                is_empty = False
                yield Batch(_spelt_as(batch, model[1]), batch.lines + reader.part * FILE_STEP)
            self.report.take_in(reader.report, reader.part * FILE_STEP)
            if is_empty:
                self.report.notes.append(f"{path} holds no examples.")

    def _as_one_text(self) -> Iterator[Batch]:
        def pieces() -> Iterator[str]:
            for path, reader in self._readers.items():
                yield from filter(None, pieces_of(reader.long_text(path)))
                self.report.notes.extend(reader.report.notes)

        self.report.files = []  # lines are counted through all the files
        if sum(not piece.isspace() for piece in pieces()):  # through them all, which finds any fault now
            yield Batch({"text": [LongText(pieces)]}, np.ones(1, np.int64))

    def _check_alike(self, path: Path, batch: Batch, model: Path, model_batch: Batch) -> None:
        """A column that one file lacks would otherwise pass for gaps."""
        own, expected = self._readers[path].dialect, self._readers[model].dialect
        if _is_arrays(batch):
            own, expected = Dialect(columns=list(batch.columns)), Dialect(columns=list(model_batch.columns))
        for one, names, other, others in ((model, expected, path, own), (path, own, model, expected)):
            known = set(map(fold, others.columns or ()))
            if lacking := [name for name in names.columns or () if fold(name) not in known]:
                raise InputError(
                    f"{other} lacks the column(s) {listing(lacking)}, which {one} has. "
                    f"The files of {self.report.source} need the same columns."
                )
        if (own.delimiter == ";") != (expected.delimiter == ";") and not self._readers[path].config.decimal:
            raise InputError(
                f"{path} and {model} have different delimiters, so their numbers may have different decimal marks. "
                "Save them alike, or set data.decimal if the marks are the same."
            )
        for name, values in batch.columns.items():
            first = model_batch.columns.get(name)
            if _is_arrays(batch) and isinstance(first, np.ndarray) and _described(values) != _described(first):
                raise self._unlike(path, f"has {name!r} as {_described(values)}", f"has it as {_described(first)}")

    def _unlike(self, path: Path, own: str, first: str) -> InputError:
        return InputError(
            f"{path} {own}, but {next(iter(self._readers))} {first}. The files of {self.report.source} must be alike."
        )


def _spelt_as(batch: Batch, model: Batch) -> dict[str, Column]:
    spellings = {fold(name): name for name in model.columns if name not in batch.columns}
    return {spellings.get(fold(name), name): column for name, column in batch.columns.items()}


def _is_arrays(batch: Batch) -> bool:
    return all(isinstance(column, np.ndarray) for column in batch.columns.values())


def _described(values: Column) -> str:
    """Bytes are apart from other numbers, since an image of them is scaled."""
    kind = "texts" if values.dtype.kind in "SU" else "bytes" if values.dtype == "u1" else "numbers"
    return f"{kind} of the shape {['rows', *values.shape[1:]]}"

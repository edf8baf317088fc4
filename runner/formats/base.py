"""The contract of a format's reader, which turns a file into rows of named cells."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from ops.base.arrays import Array
from ops.base.registry import Registry
from runner.base.files import suffix
from runner.base.text import Text, open_text, read_text
from runner.formats.options import Dialect, ReadOptions
from runner.formats.records import Row as Row
from runner.formats.records import batches_of
from runner.formats.report import ReadingNotes
from runner.formats.table import Batch

Content = Iterable[Row] | Mapping[str, Array]

READERS: Registry[Reader] = Registry()


class Reader:
    """Reads one file format. Subclass it with `name=` to register a value of `data.format`."""

    name: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]] = ()  # those that `format: auto` gives to this reader
    # The formats that may hold the same examples as text, where a file to predict on is not in this one.
    stand_ins: ClassVar[tuple[str, ...]] = ()
    yields_to_suffix: ClassVar[bool] = False  # whether predicting follows a suffix that names another format
    token_column: ClassVar[str | None] = None  # in a format with a line for each token, the column of the words
    holds_trees: ClassVar[bool] = False  # and nothing else
    is_one_text: ClassVar[bool] = False  # whether the whole file is one example, unless `data.unit` divides it

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            READERS.add(name, cls)

    def __init__(self, config: ReadOptions, columns: Sequence[str], report: ReadingNotes) -> None:
        self.config = config
        self.columns = columns  # those that the fields name
        self.report = report
        self.trained = Dialect()  # of the training file, if this is another
        self.dialect = Dialect(self.name, encoding=config.encoding)  # of this file, filled in as it is read
        self.code_page: str | None = None  # an encoding that was named for another file, and so is only a candidate
        self.part = 0  # the file's place among those of a pattern
        self.periods: dict[str, str] = {}  # the frequency of each column of pandas periods

    @classmethod
    def claims(cls, path: Path) -> bool:
        return suffix(path) in cls.suffixes

    def read(self, path: Path) -> Content:
        """Yield `(line, {column: cell})` for each example, or return whole arrays by column.

        A cell is a text, a number, None, a list of them or a NumPy array. To stream, yield such arrays by column for
        a few rows at a time. Raise `InputError` with the file and line for a fault.
        """
        raise NotImplementedError

    def batches(self, path: Path) -> Iterator[Batch]:
        """Yield the file's rows in batches. A format that is read by column overrides this instead of `read`."""
        return batches_of(self.read(path), str(path))

    def files(self, path: Path) -> list[Path]:
        """List every file that `read` opens."""
        return [path]

    def fits(self, path: Path, labels: Container[str]) -> bool:
        """Whether a file to predict on has the training file's layout. `labels` are those that the model knows."""
        return True

    def text(self, path: Path) -> str:
        """Return the file's text, whatever its compression, encoding and line ends."""
        encoding = None if self.code_page else self.config.encoding
        return read_text(path, encoding, self.report.notes, self.code_page)

    def long_text(self, path: Path) -> Text:
        """Return the file's text for a reader that goes through it in order. A large file is never in memory."""
        encoding = None if self.code_page else self.config.encoding
        return open_text(path, encoding, self.report.notes, self.code_page)

    def skip(self, line: int, reason: str) -> None:
        """Count a row that is left out, to be reported."""
        self.report.skip(line, reason)

"""The files that a pattern names, read as one."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base import spill
from runner.base.text import LongText, pieces_of
from runner.formats.base import Content, Reader, Row
from runner.formats.columns import fold, listing, natural_order
from runner.formats.report import FILE_STEP, ReadingNotes


def is_file_pattern(path: Path | str) -> bool:
    """A file's own name wins, whatever characters it has."""
    return glob.has_magic(str(path)) and not os.path.exists(path)


def matches(path: Path | str) -> list[Path]:
    """The files that exist under a name or a pattern, with `part2` before `part10`."""
    if not is_file_pattern(path):
        return [Path(path)] if os.path.exists(path) else []
    names = filter(os.path.isfile, glob.glob(str(path), recursive=True))
    return list(map(Path, sorted(set(names), key=natural_order)))


class ManyFiles:
    """Each file has a reader of its own, and so its own header, encoding and compression."""

    def __init__(self, pattern: Path, report: ReadingNotes, reader_for: Callable[[Path, ReadingNotes], Reader]) -> None:
        self.report = report
        self.readers: dict[Path, Reader] = {}
        partners: set[Path] = set()
        for path in matches(pattern):
            if path not in partners:
                self.readers[path] = reader = reader_for(path, ReadingNotes(str(path)))
                partners.update(reader.files(path))
        if not self.readers:
            where = "" if pattern.is_absolute() else f" A relative path starts from {Path.cwd()}."
            raise InputError(f"{pattern}: there is no such file, and none matches it as a pattern.{where}")
        self.first = next(iter(self.readers.values()))
        report.files = list(map(str, self.readers))
        for path, reader in self.readers.items():
            if reader.name != self.first.name:
                raise self._unlike(path, f"is {reader.name}", f"is {self.first.name}")

    def read(self) -> Content:
        count = len(self.readers)
        self.report.notes.append(f"{self.report.source} names {count:,} file{'s' * (count > 1)}.")
        if self.first.is_one_text and self.first.config.unit == "file":
            return self._one_text()
        contents = self._contents()
        if isinstance(first := next(contents), Mapping):
            return self._arrays([first, *contents])  # type: ignore[list-item]
        return self._rows(chain([first], contents))

    def _contents(self) -> Iterator[Content]:
        """What a file's reader has to say is passed on when the next is asked for."""
        for index, (path, reader) in enumerate(self.readers.items()):
            if index and reader.trained.format is None:
                reader.trained = self.first.dialect
            yield reader.read(path)
            self.report.notes.extend(reader.report.notes)
            for own, whole in (
                (reader.report.skipped, self.report.skipped),
                (reader.report.remarks, self.report.remarks),
            ):
                for text, lines in own.items():
                    whole.setdefault(text, []).extend(line + index * FILE_STEP for line in lines)

    def _rows(self, contents: Iterator[Content]) -> Iterator[Row]:
        model: Path | None = None  # the first file that has rows
        for index, content in enumerate(contents):
            assert not isinstance(content, Mapping)
            path, rows = Path(self.report.files[index]), iter(content)
            if (top := next(rows, None)) is None:
                self.report.notes.append(f"{path} holds no examples.")
                continue
            model = model or path
            self._check_columns(path, self.readers[path].dialect.columns, model, self.readers[model].dialect.columns)
            if self.readers[path].point_is_usual != self.first.point_is_usual and not self.first.config.decimal:
                raise InputError(
                    f"{path} and {self.report.files[0]} have different delimiters, so their numbers may have different "
                    "decimal marks. Save them alike, or set data.decimal if the marks are the same."
                )
            self.first.dialect = self.readers[model].dialect
            yield from ((line + index * FILE_STEP, row) for line, row in chain([top], rows))

    def _arrays(self, contents: Sequence[Mapping[str, Array]]) -> Content:
        paths, first = list(self.readers), contents[0]
        for path, arrays in zip(paths, contents, strict=True):
            self._check_columns(path, list(arrays), paths[0], list(first), str)
            for name, values in arrays.items():
                if (own := _kind_of(values)) != (wanted := _kind_of(first[name])):
                    raise self._unlike(path, f"has {name!r} as {own}", f"has it as {wanted}")
            if len({len(values) if values.ndim else -1 for values in arrays.values()} - {-1}) > 1:
                raise InputError(f"{path}: its arrays differ in length. Each needs one row for each example.")
        self.report.files = []  # rows are counted through all the files
        return {name: spill.joined([each[name] for each in contents]) for name in first if first[name].ndim}

    def _one_text(self) -> Iterator[Row]:
        def pieces() -> Iterator[str]:
            for path, reader in self.readers.items():
                yield from filter(None, pieces_of(reader.long_text(path)))
                self.report.notes.extend(reader.report.notes)

        self.report.files = []  # lines are counted through all the files
        if sum(not piece.isspace() for piece in pieces()):  # through them all, which finds any fault now
            yield 1, {"text": LongText(pieces)}

    def _check_columns(
        self, path: Path, own: list[str] | None, model: Path, wanted: list[str] | None, key: Callable[[str], str] = fold
    ) -> None:
        """Else a column that one file lacks would pass for gaps."""
        for one, names, other, others in ((model, wanted, path, own), (path, own, model, wanted)):
            known = set(map(key, others or ()))
            if lacking := [name for name in names or () if key(name) not in known]:
                raise InputError(
                    f"{other} lacks the column(s) {listing(lacking)}, which {one} has. "
                    f"The files of {self.report.source} need the same columns."
                )

    def _unlike(self, path: Path, own: str, first: str) -> InputError:
        return InputError(
            f"{path} {own}, but {next(iter(self.readers))} {first}. The files of {self.report.source} must be alike."
        )


def _kind_of(values: Array) -> str:
    """Bytes are apart from other numbers, since an image of them is scaled."""
    kind = "texts" if values.dtype.kind in "SU" else "bytes" if values.dtype == "u1" else "numbers"
    return f"{kind} of the shape {['rows', *values.shape[1:]] if values.ndim else []}"

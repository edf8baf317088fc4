"""One file for each format's reader, and `writing` for all outputs. Importing the package registers them."""

from collections.abc import Sequence
from pathlib import Path

from ops.base.errors import InputError, suggest
from runner.base.files import suffix
from runner.formats import (  # noqa: F401
    bracketed,
    conll,
    conllu,
    delimited,
    excel,
    idx,
    json_lines,
    npz,
    parallel,
    parquet,
    plain,
    ts,
)
from runner.formats.base import READERS, Reader
from runner.formats.options import Dialect, ReadOptions
from runner.formats.report import ReadingNotes

__all__ = ["READERS", "Reader", "format_of", "open_reader", "reader_named"]


def format_of(path: Path) -> str | None:
    """Name the format that a file's name shows, or return None."""
    return next((name for name, reader in READERS.items() if reader.claims(path)), None)


def reader_named(name: str) -> type[Reader]:
    if name not in READERS:
        hint = suggest(name, ["auto", *READERS])
        raise InputError(f"there is no format {name!r}.{hint} A plug-in's format needs plugins=[FILE].", "data.format")
    return READERS[name]


def open_reader(
    path: Path, config: ReadOptions, columns: Sequence[str], report: ReadingNotes, trained: Dialect | None = None
) -> Reader:
    """Make the file's reader. `data.format` decides the format, or else the suffix, or else the training file."""
    trained = trained or Dialect()
    name = (format_of(path) or trained.format or "csv") if config.format == "auto" else config.format
    reader = reader_named(name)(config, columns, report)
    reader.trained, reader.dialect.suffix = trained, suffix(path)
    if config.encoding == trained.encoding:
        reader.code_page = trained.encoding
    return reader

"""One reader for each format. Importing the package registers them all."""

from collections.abc import Sequence
from pathlib import Path

from ops.base.errors import InputError, suggest
from runner.base.files import suffix
from runner.data.config import DataConfig
from runner.formats import bracketed, conll, delimited, idx, json_lines, npz, parquet, plain  # noqa: F401
from runner.formats.base import READERS, Reader
from runner.formats.report import Report

__all__ = ["READERS", "Reader", "format_of", "open_reader"]


def format_of(path: Path) -> str | None:
    """The format that a file's name shows, if it does."""
    if path.name.lower().removesuffix(".gz").endswith("ubyte"):
        return "idx"
    return next((name for name, reader in READERS.items() if suffix(path) in reader.suffixes), None)


def open_reader(path: Path, config: DataConfig, columns: Sequence[str], report: Report) -> Reader:
    name = (format_of(path) or "csv") if config.format == "auto" else config.format
    if name not in READERS:
        hint = suggest(name, ["auto", *READERS])
        raise InputError(f"there is no format {name!r}.{hint} A plug-in's format needs plugins=[FILE].", "data.format")
    return READERS[name](config, columns, report)

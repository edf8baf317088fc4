"""Reads one split's file into raw examples."""

from collections.abc import Mapping
from itertools import combinations
from pathlib import Path

from ops.base.errors import InputError
from runner.data.config import DataConfig
from runner.data.long_tables import gather_series
from runner.fields.base import Specs
from runner.fields.choosing import named_columns
from runner.fields.declared import settle
from runner.fields.gather import gather
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.fields.schema import Field, Schema
from runner.formats import format_of, open_reader
from runner.formats.base import Content
from runner.formats.many import is_file_pattern, matches
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes


def dialect_of(schema: Schema, config: DataConfig) -> Dialect:
    """How the training file was read. A schema of version 1 doesn't say, and its config tells what it can."""
    if schema.dialect is not None:
        return schema.dialect
    train = Path(config.train or "")
    form = format_of(train) if config.format == "auto" else config.format
    return Dialect(form, train.suffix.lower(), config.encoding)


def files_of(origin: Path, config: DataConfig, specs: Specs, trained: Dialect) -> list[Path]:
    """Every file that reading a name or a pattern opens."""
    columns, paths = named_columns(specs, config), matches(origin) or [origin]
    readers = (open_reader(path, config, columns, ReadingNotes(str(path)), trained) for path in paths)
    return list(dict.fromkeys(file for path, reader in zip(paths, readers, strict=True) for file in reader.files(path)))


def check_patterns(names: Mapping[str, str]) -> None:
    """A pattern that also takes in another split's file would train on it unnoticed."""
    given = {split: Path(name).expanduser() for split, name in names.items()}
    for (one, first), (other, second) in combinations(given.items(), 2):
        if first != second and (is_file_pattern(first) or is_file_pattern(second)):
            shared = {path.resolve() for path in matches(first)}.intersection(map(Path.resolve, matches(second)))
            if shared:
                message = f"both data.{one} and data.{other} name {min(shared)}. Narrow the pattern, or move the file."
                raise InputError(message, f"data.{one if is_file_pattern(first) else other}")


def read_split(
    origin: Path | Content,
    config: DataConfig,
    report: ReadingNotes,
    schema: Schema | None,
    ready: Mapping[str, Field],
    to_split: bool,
) -> tuple[Raw, Dialect]:
    fitted = schema.fields if schema else {}
    specs = settle(config.resolved_fields(), fitted or ready)
    intake = Intake(config, report, dialect_of(schema, config) if schema else Dialect(), specs, specs, fitted)
    content = intake.open(origin, named_columns(specs, config))
    if config.series is not None:
        raw = gather_series(content, intake, to_split)[0]
    else:
        raw = gather(content, intake, config.key_columns if to_split else {})
    return raw, intake.dialect()

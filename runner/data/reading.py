"""Reads one split's file into raw examples."""

from collections.abc import Mapping
from pathlib import Path

from runner.data.config import DataConfig
from runner.data.long_tables import gather_series
from runner.fields.choosing import named_columns
from runner.fields.declared import settle
from runner.fields.gather import gather
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.fields.schema import Field, Schema
from runner.formats import format_of
from runner.formats.base import Content
from runner.formats.options import Dialect
from runner.formats.report import Report


def dialect_of(schema: Schema, config: DataConfig) -> Dialect:
    """How the training file was read. A schema of version 1 doesn't say, and its config tells what it can."""
    if schema.dialect is not None:
        return schema.dialect
    train = Path(config.train or "")
    form = format_of(train) if config.format == "auto" else config.format
    return Dialect(form, train.suffix.lower(), config.encoding)


def read_split(
    origin: Path | Content,
    config: DataConfig,
    report: Report,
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

"""Reads one split's file into parsed examples."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, combinations
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.data.config import DataConfig
from runner.fields.base import Fields
from runner.fields.reading import Parsed, RowParser, group_series, named_columns
from runner.fields.schema import Schema
from runner.fields.table import ColumnOptions, ReadContext, Table
from runner.formats import format_of, open_reader
from runner.formats.many import is_file_pattern, matches
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes
from runner.formats.source import open_source
from runner.formats.table import Batch, concat_batches

SURVEYED = 100_000  # the most rows that decide the columns' types. A longer file gives at least about half as many
CELLS_HELD = 10_000_000  # in memory while a file is surveyed. A larger one is read twice


def dialect_of(schema: Schema, config: DataConfig) -> Dialect:
    """How the training file was read. A schema of version 1 doesn't say, and its config tells what it can."""
    if schema.dialect is not None:
        return schema.dialect
    train = Path(config.train or "")
    form = format_of(train) if config.format == "auto" else config.format
    return Dialect(form, train.suffix.lower(), config.encoding)


def files_of(origin: Path, config: DataConfig, fields: Fields, trained: Dialect) -> list[Path]:
    """Every file that reading a name or a pattern opens."""
    columns, paths = named_columns(fields, config), matches(origin) or [origin]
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
    origin: Any, config: DataConfig, report: ReadingNotes, fields: Fields, trained: Dialect | None, to_split: bool
) -> tuple[Parsed, Fields, Dialect]:
    """Return a file's examples, the fields as the file has decided them, and how it was read."""
    columns = named_columns(fields, config)
    source = open_source(origin, config, columns, report, trained)
    context = ReadContext(config, report, source.parser, trained, fields, source)
    batches: Iterator[Batch] = iter(source)
    first = next(batches, None)
    if first is None:
        raise report.no_examples()
    sample = Table.of(first, context)
    batches = chain([first], batches)
    if trained is None:
        for key, names in {"ignore": config.ignore, "types": config.types}.items():
            for name in names:
                sample.find(name, f"data.{key}")
        if any(field.surveys for field in fields.values()):
            is_file = isinstance(origin, Path) and all(path.is_file() for path in matches(origin))
            surveyed, context.decided["rows"], held = _survey(batches, may_let_go=is_file)
            sample = Table.of(surveyed, context)
            batches = (
                _drained(held) if held else iter(open_source(origin, config, columns, ReadingNotes(report.source)))
            )
    keys = ["series", "time"] * bool(config.series) + ["group", "time"] * to_split
    keys += ["weight"] if config.weight and (to_split or sample.lookup(config.weight)) else []
    parser = RowParser(fields, sample, keys)
    parser.prepare(sample)
    parsed = parser.parse_all(Table.of(batch, context) for batch in batches)
    if not parsed.count:
        raise report.no_examples()
    if config.series:
        parsed = group_series(parsed, parser.fields, sample)[0]
    sample.notes()
    has_lines = isinstance(origin, Path) and not all(isinstance(each, np.ndarray) for each in first.columns.values())
    return replace(parsed, has_lines=has_lines), parser.fields, sample.dialect


def read_table(
    origin: Any, options: ColumnOptions, columns: Sequence[str], report: ReadingNotes, trained: Dialect | None = None
) -> Table:
    """Read a whole table. `columns` help to find the header, and `*` among them keeps all the others."""
    if isinstance(origin, Table):
        return origin
    source = open_source(origin, options, columns, report, trained)
    return Table.of(source.read_all(), ReadContext(options, report, source.parser, trained, source=source))


def _survey(batches: Iterator[Batch], may_let_go: bool) -> tuple[Batch, int, list[Batch]]:
    """Return rows from all over a file, the number of all its rows, and its batches unless they were let go.

    The choice goes by a row's number alone, so that it is the same whatever the file's format.
    """
    held: list[Batch] = []
    chosen: list[tuple[Batch, Array]] = []
    rng = np.random.default_rng(0)
    count = 0
    share = 1.0
    for batch in batches:
        count += len(batch)
        held.append(batch)
        if may_let_go and count * len(batch.columns) > CELLS_HELD:
            held.clear()
        chosen.append((batch, rng.random(len(batch))))
        while share * count > SURVEYED:
            share /= 2
        if share < 1:
            chosen = [
                (rows, draws) if draws.max(initial=0) < share else (rows.take(draws < share), draws[draws < share])
                for rows, draws in chosen
            ]
    return concat_batches(rows for rows, _ in chosen), count, held


def _drained(batches: list[Batch]) -> Iterator[Batch]:
    """Yield the batches, and let each go once it is used."""
    batches.reverse()
    while batches:
        yield batches.pop()

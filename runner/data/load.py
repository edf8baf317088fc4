"""Loads a data set: finds its files, reads them, splits them and encodes them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.plugins import plugin_of
from runner.data.cache import cached
from runner.data.config import DataConfig
from runner.data.dataset import Dataset, fingerprint
from runner.data.named.sources import NamedSet, open_source
from runner.data.reading import check_patterns, dialect_of, files_of, read_split, read_table
from runner.data.splits import DEFAULT_VALID_FRACTION, cut, holds_out_the_end
from runner.fields.base import Fields, WholeTable
from runner.fields.reading import Parsed
from runner.fields.schema import Schema, bind, encode, fit
from runner.fields.table import Table
from runner.formats import READERS, format_of
from runner.formats.many import matches
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes

__all__ = ["SPLITS", "Dataset", "load"]

_MOST_SPELT = 32 << 20  # bytes of a training split whose own spelling is kept, to show an ensemble's errors on it
SPLITS = ("train", "valid", "test")
Origin = tuple[Any, list[str]]  # a path or rows, with the notes from finding it


def load(
    config: DataConfig,
    data_root: Path | str | None = None,
    seed: int = 0,
    schema: Schema | None = None,
    splits: Collection[str] | None = None,
    given: Mapping[str, Any] | None = None,
    ready: Fields | None = None,
) -> Dataset:
    """Given a schema, its vocabularies are kept, and only the files that `splits` needs are read.

    `given` has, by split, rows that take the place of a file. `ready` has the fields that come with the model.
    """
    given, ready = given or {}, ready or {}
    check_patterns({split: name for split in SPLITS if split not in given and (name := getattr(config, split))})
    fields = bind(config.resolved_fields(), schema.fields if schema else ready)
    if not fields:
        raise InputError("the data has no fields. Choose a set with data=NAME, or declare data.fields.", "data.fields")
    names: dict[str, Any] = {split: getattr(config, split) or f"the {split} rows" for split in given}
    config = replace(config, **names)
    seed = abs(seed) if config.seed is None else config.seed
    source = open_source(config, data_root, seed)
    for field in fields.values():
        if isinstance(field, WholeTable):
            return _load_whole_tables(field, config, source, schema, splits, given)
    fractions = _fractions(config, source)
    carved = {"train", *(name for name in fractions if fractions[name]), *(["valid"] if config.folds else [])}
    requested = set(SPLITS if splits is None else splits)
    to_read = ["train"] if schema is None or requested & carved else []
    to_read += [split for split in SPLITS[1:] if split in requested and split not in fractions]
    origins = {split: _origin(split, config, source, given) for split in to_read}
    request = _Request(config, seed, fractions, "valid" in carved, sorted(requested), origins)
    paths = [origin for origin, _ in origins.values() if isinstance(origin, Path)]
    if len(paths) < len(origins) or _has_plugins(config, fields, paths, schema):
        return request.load(fields, schema, ready)
    trained = dialect_of(schema, config) if schema else Dialect(format_of(paths[0]))
    files = [file for path in paths for file in files_of(path, config, fields, trained)]
    settings = request, schema and schema.to_json(), Schema(dict(ready)).to_json()
    dataset = cached(files, settings, lambda: request.load(fields, schema, ready))
    return replace(dataset, schema=schema) if schema and schema.split == dataset.schema.split else dataset


@dataclass(frozen=True)
class _Request:
    """What to make a data set of. Its `repr` is part of the cache's key."""

    config: DataConfig
    seed: int
    fractions: dict[str, float]
    carves_valid: bool
    splits: list[str]
    origins: dict[str, Origin]  # of the splits to read

    def load(self, fields: Fields, schema: Schema | None, ready: Fields) -> Dataset:
        notes: list[str] = []
        parts: dict[str, Parsed] = {}
        added_rows = 0
        if "train" in self.origins:
            whole, fields, dialect = self._read("train", fields, schema, notes)
            division = cut(
                whole, fields, self.config, self.fractions, self.seed, notes, schema.split if schema else None
            )
            del whole
            parts = division.splits
            added_rows = division.added_rows
            if self.carves_valid and "valid" not in parts:
                notes.append(f"{parts['train'].source} has too few examples to hold any out for validation.")
            if schema is None:
                schema = Schema(fit(fields, parts["train"], ready, notes), dialect)
                fields = {**fields, **schema.fields}
            schema = replace(schema, split=division.packed)
        assert schema is not None
        drawn = [each for each in self.splits if self.fractions.get(each) or (each == "valid" and self.carves_valid)]
        dataset = Dataset(schema, {}, {}, notes, {}, drawn, holds_out_the_end(self.config), added_rows)
        fitted = {name: field for name, field in fields.items() if name in schema.fields}
        for split in SPLITS:
            if split not in self.splits or (split in self.fractions and split not in parts):
                continue
            parsed = parts.pop(split) if split in parts else self._read(split, fitted, schema, notes)[0]
            examples, spelling = encode(fitted, parsed, notes)
            dataset.splits[split] = examples
            dataset.fingerprints[split] = fingerprint(examples, schema)
            if "group" in parsed.keys:
                dataset.groups[split] = parsed.keys["group"].array
            if split != "train" or sum(values.nbytes for values in examples.values.values()) <= _MOST_SPELT:
                dataset.spellings[split] = spelling
            for field in fitted.values() if split == "train" else ():
                field.prepare_training(examples, fitted)
        return dataset

    def _read(
        self, split: str, fields: Fields, schema: Schema | None, notes: list[str]
    ) -> tuple[Parsed, Fields, Dialect]:
        origin, found = self.origins[split]
        notes.extend(found)
        report = _report(split, origin, self.config)
        trained = dialect_of(schema, self.config) if schema else None
        parsed, fields, dialect = read_split(origin, self.config, report, fields, trained, to_split=split == "train")
        if schema is None and getattr(self.config, split) is not None and dialect.format:
            notes.append(f"{report.source}: read as {dialect}.")
        notes.extend(report.summary())
        return parsed, fields, dialect


def _load_whole_tables(
    field: WholeTable,
    config: DataConfig,
    source: NamedSet,
    schema: Schema | None,
    splits: Collection[str] | None,
    given: Mapping[str, Any],
) -> Dataset:
    """Let a field make the splits. Each table is read as the first one was."""
    notes: list[str] = []
    tables: list[Table] = []

    def read(split: str) -> Table:
        origin, found = _origin(split, config, source, given)
        notes.extend(found)
        trained = schema.dialect if schema else tables[0].dialect if tables else None
        tables.append(read_table(origin, config, [*field.reads(), "*"], _report(split, origin, config), trained))
        return tables[-1]

    filed = [split for split in SPLITS if getattr(config, split) or split in source.splits]
    if schema and splits == ["test"] and "test" in filed and "train" not in given and config.train:
        # A labelled file can be scored without the training file that it may continue.
        filed = filed if matches(Path(config.train).expanduser()) else ["test"]
    own_notes: list[str] = []
    openers = {split: partial(read, split) for split in filed}
    fields, examples, fingerprints = field.load(openers, config, schema.fields if schema else None, splits, own_notes)
    notes += [note for table in tables for note in table.notes()] + own_notes
    drawn = [split for split in examples if split not in filed]
    return Dataset(schema or Schema(fields, tables[0].dialect), examples, fingerprints, notes, {}, drawn, True)


def _origin(split: str, config: DataConfig, source: NamedSet, given: Mapping[str, Any]) -> Origin:
    notes: list[str] = []
    name = getattr(config, split)
    if split in given:
        return given[split], notes
    return (source.open(split, notes) if name is None else Path(name).expanduser()), notes


def _report(split: str, origin: Any, config: DataConfig) -> ReadingNotes:
    return ReadingNotes(
        str(origin) if isinstance(origin, Path) else getattr(config, split) or f"{config.source} ({split})"
    )


def _has_plugins(config: DataConfig, fields: Fields, paths: list[Path], schema: Schema | None) -> bool:
    """Return whether a plug-in reads the data. Nothing says what its code depends on, so such data is not cached."""
    forms = {config.format, *(format_of(each) for path in paths for each in matches(path))}
    forms |= {dialect_of(schema, config).format} if schema else set()
    readers = [READERS[form] for form in forms if form and form in READERS]
    return any(map(plugin_of, [*readers, *map(type, fields.values())]))


def _fractions(config: DataConfig, source: NamedSet) -> dict[str, float]:
    """For each held-out split that has no file of its own, its share of the training file."""
    fractions = {}
    for split, default in (("test", source.test_fraction), ("valid", DEFAULT_VALID_FRACTION)):
        given = getattr(config, f"{split}_fraction")
        if split == "valid" and config.folds is not None:
            fractions[split] = 0.0
        elif getattr(config, split) is None and (given is not None or split not in source.splits):
            fractions[split] = default if given is None else given
    if sum(fractions.values()) >= 1:
        raise InputError("the validation and test splits leave nothing to train on.", "data.test_fraction")
    return fractions

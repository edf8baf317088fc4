"""Loads a data set: finds its files, reads them, splits them and encodes them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.plugins import plugin_of
from runner.data.cache import cached
from runner.data.config import DataConfig
from runner.data.dataset import Dataset, fingerprint
from runner.data.reading import check_patterns, dialect_of, files_of, read_split
from runner.data.series.loading import load_series
from runner.data.sources import NamedSet, open_source
from runner.data.splits import DEFAULT_VALID_FRACTION, cut, holds_out_the_end
from runner.fields.base import Specs
from runner.fields.declared import settle, type_of
from runner.fields.encoding import check_fits, encode, fit
from runner.fields.raw import Raw
from runner.fields.schema import Field, Schema
from runner.formats import READERS, format_of
from runner.formats.base import Content
from runner.formats.many import matches
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes

__all__ = ["SPLITS", "Dataset", "load"]

SPLITS = ("train", "valid", "test")
Origin = tuple[Path | Content, list[str]]  # with the notes from finding it


def load(
    config: DataConfig,
    data_root: Path | str | None = None,
    seed: int = 0,
    schema: Schema | None = None,
    splits: Collection[str] | None = None,
    given: Mapping[str, Content] | None = None,
    ready: Mapping[str, Field] | None = None,
) -> Dataset:
    """Given a schema, its vocabularies are kept, and only the files that `splits` needs are read.

    `given` has, by split, rows that take the place of a file. `ready` has the fields that come with the model.
    """
    given, ready = given or {}, ready or {}
    check_patterns({split: name for split in SPLITS if split not in given and (name := getattr(config, split))})
    if config.horizon:
        dataset = load_series(config, data_root, schema, splits, given)
        drawn = [
            split for split in SPLITS[1:] if split in dataset.splits and not (getattr(config, split) or split in given)
        ]
        return replace(dataset, drawn=drawn, holds_out_the_end=True)
    specs = settle(config.resolved_fields(), ready)
    if not specs:
        raise InputError("the data has no fields. Choose a set with data=NAME, or declare data.fields.", "data.fields")
    if schema is not None:
        check_fits(schema, settle(specs, schema.fields))
    names: dict[str, Any] = {split: getattr(config, split) or f"the {split} rows" for split in given}
    config = replace(config, **names)
    seed = abs(seed) if config.seed is None else config.seed
    source = open_source(config, data_root, seed)
    fractions = _fractions(config, source)
    carved = {"train", *(name for name in fractions if fractions[name]), *(["valid"] if config.folds else [])}
    wanted = set(SPLITS if splits is None else splits)
    to_read = ["train"] if schema is None or wanted & carved else []
    to_read += [split for split in SPLITS[1:] if split in wanted and split not in fractions]
    origins: dict[str, Origin] = {}
    for split in to_read:
        own, notes = getattr(config, split), list[str]()
        found = given[split] if split in given else source.open(split, notes) if own is None else Path(own).expanduser()
        origins[split] = found, notes
    order = _Order(config, specs, seed, fractions, "valid" in carved, sorted(wanted), origins)
    paths = [origin for origin, _ in origins.values() if isinstance(origin, Path)]
    if len(paths) < len(origins) or _has_plugins(config, specs, paths, schema):
        return order.fill(schema, ready)
    trained = dialect_of(schema, config) if schema else Dialect(format_of(paths[0]))
    files = [file for path in paths for file in files_of(path, config, specs, trained)]
    settings = order, schema and schema.to_json(), Schema(dict(ready)).to_json()
    dataset = cached(files, settings, lambda: order.fill(schema, ready))
    return replace(dataset, schema=schema) if schema and schema.split == dataset.schema.split else dataset


@dataclass(frozen=True)
class _Order:
    """What to make a data set of. Its `repr` is part of the cache's key."""

    config: DataConfig
    specs: Specs
    seed: int
    fractions: dict[str, float]
    carves_valid: bool
    wanted: list[str]
    origins: dict[str, Origin]  # of the splits to read

    def fill(self, schema: Schema | None, ready: Mapping[str, Field]) -> Dataset:
        notes: list[str] = []
        raws: dict[str, Raw] = {}
        added_rows = 0
        if "train" in self.origins:
            whole, dialect = self._read("train", schema, ready, notes)
            if schema is not None:
                whole.settled = settle(self.specs, schema.fields)
            parts = cut(whole, self.config, self.fractions, self.seed, notes, schema.split if schema else None)
            raws, added_rows = parts.splits, parts.added_rows
            if self.carves_valid and "valid" not in raws:
                notes.append(f"{raws['train'].source} has too few examples to hold any out for validation.")
            specs = {**self.specs, **whole.settled}
            del whole
            schema = replace(schema or fit(raws["train"], specs, dialect, notes, ready), split=parts.packed)
        assert schema is not None
        drawn = [
            split for split in self.wanted if self.fractions.get(split) or (split == "valid" and self.carves_valid)
        ]
        dataset = Dataset(schema, {}, {}, notes, {}, drawn, holds_out_the_end(self.config), added_rows)
        for split in SPLITS:
            if split not in self.wanted or (split in self.fractions and split not in raws):
                continue
            raw = raws.pop(split) if split in raws else self._read(split, schema, ready, notes)[0]
            dataset.splits[split] = examples = encode(raw, schema, notes)
            dataset.fingerprints[split] = fingerprint(examples, schema)
            if "group" in raw.keys:
                dataset.groups[split] = raw.keys["group"]
            if split != "train":
                dataset.spellings[split] = raw
            for name in self.specs.keys() & schema.fields.keys() if split == "train" else ():
                schema.fields[name].for_training(name, examples, self.specs)
        return dataset

    def _read(
        self, split: str, schema: Schema | None, ready: Mapping[str, Field], notes: list[str]
    ) -> tuple[Raw, Dialect]:
        config, (origin, found), own = self.config, self.origins[split], getattr(self.config, split)
        notes.extend(found)
        report = ReadingNotes(str(origin) if isinstance(origin, Path) else own or f"{config.source} ({split})")
        raw, dialect = read_split(origin, config, report, schema, ready, to_split=split == "train")
        raw.has_lines &= isinstance(origin, Path)
        if schema is None and own is not None and dialect.format:
            notes.append(f"{report.source}: read as {dialect}.")
        notes.extend(report.summary())
        return raw, dialect


def _has_plugins(config: DataConfig, specs: Specs, paths: list[Path], schema: Schema | None) -> bool:
    """Nothing says what their code depends on, so their data is not cached."""
    forms = {config.format, *(format_of(each) for path in paths for each in matches(path))}
    forms |= {dialect_of(schema, config).format} if schema else set()
    return any(
        map(plugin_of, [*(READERS[form] for form in forms if form and form in READERS), *map(type_of, specs.values())])
    )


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

"""Loads a data set: finds its files, reads them, splits them and encodes them."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.data.config import DataConfig
from runner.data.dataset import Dataset, fingerprint
from runner.data.reading import read_split
from runner.data.series.loading import load_series
from runner.data.sources import NamedSet, open_source
from runner.data.splits import DEFAULT_VALID_FRACTION, cut
from runner.fields.declared import settle
from runner.fields.encoding import check_fits, encode, fit
from runner.fields.raw import Raw
from runner.fields.schema import Field, Schema
from runner.formats.base import Content
from runner.formats.options import Dialect
from runner.formats.report import Report

__all__ = ["SPLITS", "Dataset", "load"]

SPLITS = ("train", "valid", "test")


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
    if config.horizon:
        return load_series(config, data_root, schema, splits, given)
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
    notes: list[str] = []

    def read(split: str) -> tuple[Raw, Dialect]:
        own = getattr(config, split)
        origin = (
            given[split] if split in given else Path(own).expanduser() if own is not None else source.open(split, notes)
        )
        report = Report(str(origin) if isinstance(origin, Path) else own or f"{config.source} ({split})")
        raw, dialect = read_split(origin, config, report, schema, ready, to_split=split == "train")
        raw.has_lines &= isinstance(origin, Path)
        if schema is None and own is not None and dialect.format:
            notes.append(f"{report.source}: read as {dialect}.")
        notes.extend(report.summary())
        return raw, dialect

    raws: dict[str, Raw] = {}
    if schema is None or wanted & carved:
        whole, dialect = read("train")
        raws = cut(whole, config, fractions, seed, notes)
        if "valid" in carved - raws.keys():
            notes.append(f"{raws['train'].source} has too few examples to hold any out for validation.")
        schema = schema or fit(raws["train"], specs | whole.settled, dialect, notes, ready)
        del whole
    dataset = Dataset(schema, {}, notes=notes)
    for split in SPLITS:
        if split not in wanted or (split in fractions and split not in raws):
            continue
        raw = raws.pop(split) if split in raws else read(split)[0]
        dataset.splits[split] = examples = encode(raw, schema, notes)
        dataset.fingerprints[split] = fingerprint(examples, schema)
        if split != "train":
            dataset.spellings[split] = raw
        for name in specs.keys() & schema.fields.keys() if split == "train" else ():
            schema.fields[name].for_training(name, examples, specs)
    return dataset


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

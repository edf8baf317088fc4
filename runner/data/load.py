"""Loads a data set: finds its files, reads them, splits them and encodes them."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.data.config import LABEL_TYPES, DataConfig, FieldConfig
from runner.data.sources import Source, open_source
from runner.data.splits import DEFAULT_VALID_FRACTION, cut
from runner.fields import Setting
from runner.fields.encode import add_word_dropout, check_fits, encode, fit
from runner.fields.examples import Examples
from runner.fields.gather import gather, named_columns
from runner.fields.raw import Raw
from runner.fields.schema import Schema
from runner.formats import open_reader
from runner.formats.base import Content
from runner.formats.numerals import Numerals
from runner.formats.report import Report

SPLITS = ("train", "valid", "test")
_AROUND = 30  # tokens shown on each side of a row


@dataclass(eq=False)
class Dataset:
    schema: Schema
    splits: dict[str, Examples]
    fingerprints: dict[str, str] = field(default_factory=dict)  # by split
    notes: list[str] = field(default_factory=list)
    spellings: dict[str, Raw] = field(default_factory=dict)  # held-out splits, with the words that training lacks

    @property
    def fingerprint(self) -> str:
        """Changes when anything that a model would see does, and not when a file is moved or saved another way."""
        return hashlib.sha256(repr(sorted(self.fingerprints.items())).encode()).hexdigest()[:16]

    def describe(self, split: str, level: str, row: int) -> str:
        """The text that a row belongs to, with the row itself in brackets. Failing that, its file and line."""
        examples = self.splits[split]
        texts = [
            name
            for name, each in self.schema.fields.items()
            if each.vocabulary and each.type not in (*LABEL_TYPES, "next") and name in examples.values
        ]
        if level == EXAMPLE.name:
            parts = []
            for name in texts:
                own = examples.levels[examples.field_levels[name]]
                if own.parent in (None, EXAMPLE):
                    start, stop = examples.offsets[own.name][row : row + 2] if own.parent else (row, row + 1)
                    parts.append(self._text(split, name, start, min(stop, start + 4 * _AROUND)))
            return " | ".join(parts) or examples.place(row)
        owner = int(np.searchsorted(examples.offsets[level], row, "right")) - 1
        start, stop = examples.offsets[level][owner : owner + 2].tolist()
        first, last = row, row + 1
        if (leaves := examples.levels[level].leaves) is not None:
            first, last = _leaf_span(examples.parents[level][start:stop].tolist(), row - start)
            level = leaves.name
            start, stop = examples.offsets[level][owner : owner + 2].tolist()
            first, last = first + start, last + start
        name = next((name for name in texts if examples.field_levels[name] == level), "")
        if not name:
            return examples.place(owner)
        bounds = (max(start, first - _AROUND), first, last, min(stop, last + _AROUND))
        before, own_text, after = (self._text(split, name, *bounds[index : index + 2]) for index in range(3))
        return self._separator(name).join(filter(None, [before, f"[{own_text}]", after]))

    def _separator(self, name: str) -> str:
        return "" if self.schema.fields[name].type == "characters" else " "

    def _text(self, split: str, name: str, start: int, stop: int) -> str:
        vocabulary = self.schema.fields[name].vocabulary
        if split in self.spellings or vocabulary is None:
            return self._separator(name).join(self.spellings[split].words(name, start, stop))
        return self._separator(name).join(vocabulary.decode(self.splits[split].values[name][start:stop].tolist()))


def _leaf_span(parents: list[int], node: int) -> tuple[int, int]:
    """In post-order, a subtree is the run of nodes from its first leaf to its root."""
    first = node
    while first > 0 and first <= parents[first - 1] <= node:
        first -= 1
    inner = set(parents)
    return sum(each not in inner for each in range(first)), sum(each not in inner for each in range(node + 1))


def load(
    config: DataConfig,
    data_root: Path | str | None = None,
    seed: int = 0,
    schema: Schema | None = None,
    splits: Collection[str] | None = None,
) -> Dataset:
    """Given a schema, its vocabularies are kept, and only the files that `splits` needs are read."""
    specs = config.resolved_fields()
    if not specs:
        raise InputError("the data has no fields. Choose a set with data=NAME, or declare data.fields.", "data.fields")
    if schema is not None:
        check_fits(schema, specs)
    seed = abs(seed) if config.seed is None else config.seed
    source = open_source(config, data_root, seed)
    fractions = _fractions(config, source)
    carved = {"train", *(name for name in fractions if fractions[name]), *(["valid"] if config.folds else [])}
    wanted = set(SPLITS if splits is None else splits)
    notes: list[str] = []

    def read(split: str) -> Raw:
        own = getattr(config, split)
        origin = Path(own).expanduser() if own is not None else source.open(split, notes)
        report = Report(str(origin) if isinstance(origin, Path) else f"{config.source} ({split})")
        raw = _read(origin, config, specs, report, schema)
        notes.extend(report.summary())
        return raw

    raws: dict[str, Raw] = {}
    if schema is None or wanted & carved:
        raws = cut(read("train"), config, fractions, seed)
        if "valid" in carved - raws.keys():
            notes.append(f"{raws['train'].source} has too few examples to hold any out for validation.")
    schema = schema or fit(raws["train"], specs, notes)
    dataset = Dataset(schema, {}, notes=notes)
    for split in SPLITS:
        if split not in wanted or (split in fractions and split not in raws):
            continue
        raw = raws.pop(split) if split in raws else read(split)
        dataset.splits[split] = examples = encode(raw, schema, notes)
        dataset.fingerprints[split] = _fingerprint(examples, schema)
        if split == "train":
            add_word_dropout(examples, schema, specs)
        else:
            dataset.spellings[split] = raw
    return dataset


def _fractions(config: DataConfig, source: Source) -> dict[str, float]:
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


def _read(
    origin: Path | Content, config: DataConfig, specs: dict[str, FieldConfig], report: Report, schema: Schema | None
) -> Raw:
    point_is_usual = True
    if isinstance(origin, Path):
        reader = open_reader(origin, config, named_columns(specs), report)
        origin, point_is_usual = reader.read(origin), reader.point_is_usual
    return gather(origin, Setting(config, specs, Numerals(config.decimal, point_is_usual), report, schema))


def _fingerprint(examples: Examples, schema: Schema) -> str:
    digest = hashlib.sha256()
    for arrays in (examples.values, examples.offsets, examples.parents):
        for name in sorted(arrays):
            digest.update(f"{name}{arrays[name].shape}".encode())
            digest.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    for name, each in sorted(schema.fields.items()):
        digest.update(ascii((name, each.vocabulary and each.vocabulary.entries, each.mean)).encode())
    return digest.hexdigest()[:16]

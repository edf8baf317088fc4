"""A loaded data set, and its examples as a person would want to see them."""

import hashlib
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level
from runner.fields.examples import Examples
from runner.fields.raw import Raw
from runner.fields.schema import Schema

_MOST_SHOWN = 2000  # rows of one example
_AROUND = 100  # rows shown on each side of one in a longer example


@dataclass(eq=False)
class Dataset:
    schema: Schema
    splits: dict[str, Examples]
    fingerprints: dict[str, str] = field(default_factory=dict)  # by split
    notes: list[str] = field(default_factory=list)
    spellings: dict[str, Raw] = field(default_factory=dict)  # held-out splits, with the words that training lacks
    drawn: list[str] = field(default_factory=list)  # the requested splits that are cut from the training file
    holds_out_the_end: bool = False  # whether those are its latest rows, rather than random ones
    added_rows: int = 0  # that the training file has gained since the schema's split was stored
    groups: dict[str, Array] = field(default_factory=dict)  # by split: each example's group, under `data.group`

    @property
    def fingerprint(self) -> str:
        """Changes when anything that a model would see does, and not when a file is moved or saved another way."""
        return hashlib.sha256(repr(sorted(self.fingerprints.items())).encode()).hexdigest()[:16]

    def describe(self, split: str, level: str, row: int) -> str:
        """The inputs of the example that a row belongs to, with a token's or a node's own in brackets."""
        raw = self.spellings.get(split) or self._decoded(split)
        inputs = [name for name in self.schema.fields if name in raw.values and name != "label"]
        if level == EXAMPLE.name:
            levels = {name: raw.levels[raw.field_levels[name]] for name in inputs}
            spans = {
                name: raw.rows_of(own, row, row + 1) for name, own in levels.items() if own.parent in (None, EXAMPLE)
            }
            shown = (
                self._show(raw, name, rows.start, min(rows.stop, rows.start + _MOST_SHOWN))
                for name, rows in spans.items()
            )
            return " | ".join(filter(None, shown))
        own, (start, first, last, stop) = _bounds(raw, raw.levels[level], row)
        for name in inputs:
            if raw.field_levels[name] == own.name and (text := self._show(raw, name, first, last)):
                parts = [self._show(raw, name, start, first), f"[{text}]", self._show(raw, name, last, stop)]
                return self.schema.fields[name].join(filter(None, parts))
        return ""

    def words(self, split: str, level: str, example: int) -> list[str]:
        """An example's tokens on a level."""
        raw = self.spellings.get(split) or self._decoded(split)
        rows = raw.rows_of(raw.levels[level], example, example + 1)
        name = next(name for name in raw.entries if raw.field_levels.get(name) == level)
        return raw.words(name, rows.start, rows.stop)

    def place(self, split: str, level: str, row: int) -> str:
        """The file and line of the example that a row belongs to."""
        examples = self.splits[split]
        return examples.place(examples.example_of(examples.levels[level], row))

    def image(self, split: str, level: str, row: int) -> Array | None:
        """Channels x height x width, if the example has a picture."""
        examples = self.spellings.get(split, self.splits[split])
        example = examples.example_of(examples.levels[level], row)
        names = [
            name
            for name in self.schema.fields
            if name in examples.values and examples.field_levels[name] == EXAMPLE.name
        ]
        pictures = (self.schema.fields[name].picture(examples.values[name][example]) for name in names)
        return next((each for each in pictures if each is not None), None)

    def _decoded(self, split: str) -> Raw:
        """The words of a split whose own spelling wasn't kept."""
        examples, entries = self.splits[split], self.schema.entries
        values = {name: ids for name, ids in examples.values.items() if name in entries}
        return replace(Raw(**vars(examples)), values=values, entries=entries)

    def _show(self, raw: Raw, name: str, start: int, stop: int) -> str | None:
        return self.schema.fields[name].show(name, raw, slice(start, stop))


def fingerprint(examples: Examples, schema: Schema) -> str:
    digest = hashlib.sha256()
    for arrays in (examples.values, examples.offsets, examples.parents):
        for name in sorted(arrays):
            digest.update(f"{name}{arrays[name].shape}".encode())
            digest.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    for name, each in sorted(schema.fields.items()):
        digest.update(ascii((name, each.vocabulary and each.vocabulary.entries, each.mean)).encode())
    return digest.hexdigest()[:16]


def _bounds(raw: Raw, level: Level, row: int) -> tuple[Level, tuple[int, int, int, int]]:
    """The level of the words, where their run starts, where the row's own start and stop, and where the run stops."""
    owner = int(np.searchsorted(raw.offsets[level.name], row, "right")) - 1
    start, stop = raw.offsets[level.name][owner : owner + 2].tolist()
    first, last = row, row + 1
    if level.leaves is not None:
        first, last = _leaf_span(raw.parents[level.name][start:stop].tolist(), row - start)
        level = level.leaves
        start, stop = raw.offsets[level.name][owner : owner + 2].tolist()
        first, last = first + start, last + start
    if stop - start > _MOST_SHOWN:
        start, stop = max(start, first - _AROUND), min(stop, last + _AROUND)
    return level, (start, first, last, stop)


def _leaf_span(parents: list[int], node: int) -> tuple[int, int]:
    """In post-order, a subtree is the run of nodes from its first leaf to its root."""
    first = node
    while first > 0 and first <= parents[first - 1] <= node:
        first -= 1
    inner = set(parents)
    return sum(each not in inner for each in range(first)), sum(each not in inner for each in range(node + 1))

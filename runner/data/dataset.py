"""A loaded data set, and its examples as a person would want to see them."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level
from runner.fields.examples import Examples
from runner.fields.schema import Schema, stored_form
from runner.fields.values import Values

_MOST_SHOWN = 2000  # rows of one example
_AROUND = 100  # rows shown on each side of one in a longer example


@dataclass(eq=False)
class Dataset:
    schema: Schema
    splits: dict[str, Examples]
    fingerprints: dict[str, str] = field(default_factory=dict)  # by split
    notes: list[str] = field(default_factory=list)
    spellings: dict[str, dict[str, Values]] = field(default_factory=dict)  # splits as their file has them
    drawn: list[str] = field(default_factory=list)  # the requested splits that are cut from the training file
    holds_out_the_end: bool = False  # whether those are its latest rows, rather than random ones
    added_rows: int = 0  # that the training file has gained since the schema's split was stored
    groups: dict[str, Array] = field(default_factory=dict)  # by split: each example's group, under `data.group`
    unpooled: "Dataset | None" = None  # the data as it was, where `valid` is now the training and validation rows

    @property
    def fingerprint(self) -> str:
        """Changes when anything that a model would see does, and not when a file is moved or saved another way."""
        return hashlib.sha256(repr(sorted(self.fingerprints.items())).encode()).hexdigest()[:16]

    def describe(self, split: str, level: str, row: int) -> str:
        """Return the inputs of the example that a row belongs to, with a token's or a node's own in brackets."""
        if self.unpooled and split == "valid":
            return self.unpooled.describe(*self._before_pooling(level, row))
        examples, fields = self.splits[split], self.schema.fields
        inputs = {name: column for name, column in self._spelling(split).items() if name != "label"}

        def show(name: str, start: int, stop: int) -> str | None:
            return fields[name].show(inputs[name], slice(start, stop))

        if level == EXAMPLE.name:
            outer = (name for name, column in inputs.items() if len(column.offsets) < 2)
            spans = {name: examples.rows_of(fields[name].shape.level, row, row + 1) for name in outer}
            shown = (show(name, rows.start, min(rows.stop, rows.start + _MOST_SHOWN)) for name, rows in spans.items())
            return " | ".join(filter(None, shown))
        own, (start, first, last, stop) = _bounds(examples, examples.levels[level], row)
        for name in inputs:
            if examples.field_levels[name] == own.name and (text := show(name, first, last)):
                return fields[name].join(filter(None, [show(name, start, first), f"[{text}]", show(name, last, stop)]))
        return ""

    def words(self, split: str, level: str, example: int) -> list[str]:
        """Return an example's tokens on a level."""
        if self.unpooled and split == "valid":
            split, _, example = self._before_pooling(EXAMPLE.name, example)
            return self.unpooled.words(split, level, example)
        examples = self.splits[split]
        columns = (each for name, each in self._spelling(split).items() if examples.field_levels[name] == level)
        column = next(each for each in columns if each.entries is not None)
        return column.texts(examples.rows_of(examples.levels[level], example, example + 1))

    def place(self, split: str, level: str, row: int) -> str:
        """The file and line of the example that a row belongs to."""
        examples = self.splits[split]
        return examples.place(examples.example_of(examples.levels[level], row))

    def image(self, split: str, level: str, row: int) -> Array | None:
        """Channels x height x width, if the example has a picture."""
        if self.unpooled and split == "valid":
            return self.unpooled.image(*self._before_pooling(level, row))
        examples = self.splits[split]
        example = examples.example_of(examples.levels[level], row)
        spelt = self.spellings.get(split, {})
        for name, values in examples.values.items():
            if examples.field_levels[name] == EXAMPLE.name and isinstance(values, np.ndarray):
                picture = self.schema.fields[name].picture((spelt[name].array if name in spelt else values)[example])
                if picture is not None:
                    return picture
        return None

    def _before_pooling(self, level: str, row: int) -> tuple[str, str, int]:
        """Return the split, the level and the row that a pooled row came from."""
        assert self.unpooled is not None
        train = self.unpooled.splits["train"]
        rows = train.rows_of(train.levels[level], 0, train.count).stop
        return ("train", level, row) if row < rows else ("valid", level, row - rows)

    def _spelling(self, split: str) -> dict[str, Values]:
        """Where a split's own spelling wasn't kept, the vocabularies give its words."""
        if split in self.spellings:
            return self.spellings[split]
        examples, fields = self.splits[split], self.schema.fields
        return {
            name: Values(
                examples.values[name], (examples.offsets[level],) if level in examples.offsets else (), entries
            )
            for name, entries in self.schema.entries.items()
            if name in examples.values and fields[name].shape.level.parent in (None, EXAMPLE)
            for level in [examples.field_levels[name]]
        }


def fingerprint(examples: Examples, schema: Schema) -> str:
    digest = hashlib.sha256()
    for arrays in (examples.values, examples.offsets, examples.parents):
        for name in sorted(arrays):
            digest.update(f"{name}{arrays[name].shape}".encode())
            digest.update(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)
    for name, each in sorted(schema.fields.items()):
        digest.update(
            ascii((name, each.vocabulary and each.vocabulary.entries, stored_form(each).get("mean"))).encode()
        )
    return digest.hexdigest()[:16]


def _bounds(examples: Examples, level: Level, row: int) -> tuple[Level, tuple[int, int, int, int]]:
    """The level of the words, where their run starts, where the row's own start and stop, and where the run stops."""
    owner = int(np.searchsorted(examples.offsets[level.name], row, "right")) - 1
    start, stop = examples.offsets[level.name][owner : owner + 2].tolist()
    first, last = row, row + 1
    if level.leaves is not None:
        first, last = _leaf_span(examples.parents[level.name][start:stop].tolist(), row - start)
        level = level.leaves
        start, stop = examples.offsets[level.name][owner : owner + 2].tolist()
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

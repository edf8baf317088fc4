"""A data set as compact arrays, in memory or mapped from a file, whatever format it came from."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Level
from runner.base import spill
from runner.formats.report import place


class RawTokens(NamedTuple):
    """Sequences as their file spells them, whatever the vocabulary lacks."""

    entries: list[str]
    ids: Array
    offsets: Array

    def tokens(self, example: int) -> list[str]:
        return [self.entries[each] for each in self.ids[self.offsets[example] : self.offsets[example + 1]].tolist()]


@dataclass(eq=False)
class Examples:
    """One split. Rows of every level are in the file's order, with no padding."""

    refits_on: ClassVar[tuple[str, ...]] = ("valid",)  # the held-out splits that `trainer.refit` adds to this one

    count: int
    levels: dict[str, Level]  # by name, parents before their children, `example` first
    field_levels: dict[str, str]
    # By field: `[rows]` ids of any integer type, or `[rows, *dims]` numbers of any type.
    values: dict[str, Array]
    # By level but `example`: row `i` of the parent level owns the rows `offsets[i]:offsets[i + 1]`. int64.
    offsets: dict[str, Array] = field(default_factory=dict)
    # By tree level: each node's parent, counted from the start of its own tree; -1 for the root. int32.
    # Children, and the rows of the `leaves` level, follow the order of the nodes.
    parents: dict[str, Array] = field(default_factory=dict)
    # By field of numbers: `(value - shift) * scale` is what a model sees. Images stay bytes until they are batched.
    scaling: dict[str, tuple[float, float]] = field(default_factory=dict)
    # By field of numbers that has gaps: what takes their place where the field is an input. In a target they stay.
    fills: dict[str, Array] = field(default_factory=dict)
    # By field of ids: the unknown id, and for each id the chance that a training batch replaces it with that.
    word_dropout: dict[str, tuple[int, Array]] = field(default_factory=dict)
    # By field of labels: the text of each UNSEEN row, in row order.
    unseen: dict[str, list[str]] = field(default_factory=dict)
    # Where the examples came from: the file, and each one's line in it.
    source: str | None = None
    lines: Array | None = None
    has_lines: bool = True  # false where `lines` only numbers the source's examples
    # By field of targets that have their own length: what outputs are compared with.
    written: dict[str, RawTokens] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)  # if `source` is a pattern, those that `lines` count in
    keys: dict[str, Array] = field(default_factory=dict)  # by option of `data`: each example's weight, group or time

    has_one_scale: ClassVar[bool] = True  # so targets of different examples can be compared
    review: ClassVar[str | None] = None  # names the plots of predictions, where the target's kind doesn't

    def in_file_units(self, field: Any, places: Array, values: Array) -> Array:
        """Return what a model sees at these rows of a field of numbers, in the file's units."""
        return field.restore(values)

    def bounded(self, places: Array, values: Array) -> Array:
        """Return predictions for these rows, within any range that their targets keep to."""
        return values

    def baselines(self) -> Iterator[tuple[str, Array, Array]]:
        """Yield any predictions that the examples make with no model, in pieces: a name, the rows and the values."""
        return iter(())

    def only(self, fields: Collection[str]) -> Examples:
        return replace(self, values={name: self.values[name] for name in fields}, written={})

    def place(self, index: int) -> str:
        """An example's file and line, for messages."""
        number = index + 1 if self.lines is None else self.lines[index]
        if self.source is not None and self.lines is not None and self.has_lines:
            return place(self.source, int(number), self.files)
        return f"example {number}" + (f" of {self.source}" if self.source else "")

    def rows_of(self, level: Level, start: int, stop: int) -> slice:
        """The rows of a level that belong to these examples."""
        if level.parent is None:
            return slice(start, stop)
        above, offsets = self.rows_of(level.parent, start, stop), self.offsets[level.name]
        return slice(int(offsets[above.start]), int(offsets[above.stop]))

    def example_of(self, level: Level, row: int) -> int:
        if level.parent is None:
            return row
        return self.example_of(level.parent, int(self.offsets[level.name].searchsorted(row, "right")) - 1)

    def between(self, start: int, stop: int) -> Examples:
        """A run of the examples, to predict on. Its values are views."""
        rows = {name: self.rows_of(self.levels[name], start, stop) for name in (EXAMPLE.name, *self.offsets)}
        offsets = {}
        for name, whole in self.offsets.items():
            above = rows[(self.levels[name].parent or EXAMPLE).name]
            offsets[name] = whole[above.start : above.stop + 1] - whole[above.start]
        return replace(
            self,
            count=stop - start,
            values={name: values[rows[self.field_levels[name]]] for name, values in self.values.items()},
            offsets=offsets,
            parents={name: parents[rows[name]] for name, parents in self.parents.items()},
            lines=None if self.lines is None else self.lines[start:stop],
            keys={option: values[start:stop] for option, values in self.keys.items()},
        )

    def reaching_into(self, held_out: Sequence[Examples]) -> Array | None:
        """Return which examples hold part of these splits, where that takes more than finding copies."""
        return None

    def joined(self, others: Sequence[Examples]) -> Examples:
        """Return these examples and then those of other splits, which the same schema has encoded."""
        parts = [self, *others]
        one_file = all(part.source == self.source and part.lines is not None for part in parts)
        unseen = {name for part in parts for name in part.unseen}
        return replace(
            self,
            count=sum(part.count for part in parts),
            values={name: spill.joined([part.values[name] for part in parts]) for name in self.values},
            offsets={name: _joined_offsets([part.offsets[name] for part in parts]) for name in self.offsets},
            parents={name: spill.joined([part.parents[name] for part in parts]) for name in self.parents},
            unseen={name: [text for part in parts for text in part.unseen.get(name, [])] for name in unseen},
            lines=np.concatenate([part.lines for part in parts if part.lines is not None]) if one_file else None,
            written={name: _joined_tokens([part.written[name] for part in parts]) for name in self.written},
            keys={
                option: np.concatenate([part.keys[option] for part in parts])
                for option in self.keys
                if all(option in part.keys for part in parts)
            },
        )


def _joined_offsets(parts: Sequence[Array]) -> Array:
    return np.cumsum(np.concatenate([[0], *map(np.diff, parts)]))


def _joined_tokens(parts: Sequence[RawTokens]) -> RawTokens:
    firsts = np.cumsum([0, *(len(part.entries) for part in parts)])
    ids = np.concatenate([part.ids.astype(np.int64) + first for part, first in zip(parts, firsts, strict=False)])
    entries = [entry for part in parts for entry in part.entries]
    return RawTokens(entries, ids, _joined_offsets([part.offsets for part in parts]))

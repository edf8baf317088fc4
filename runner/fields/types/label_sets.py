"""Any number of labels in one cell, as a flag for each."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import Shape
from runner.fields.base import Collector, Field, Fitting
from runner.fields.examples import Examples
from runner.fields.ids import Ids
from runner.fields.raw import Raw, count_ids
from runner.fields.vocabulary import Vocabulary, normalise
from runner.formats.cells import as_label, as_tokens, without_zero_fraction
from runner.formats.columns import listing, natural_order

MARKS = "|;,"
_IN_LIST = "\a"  # starts each label of a cell that was a list


def as_one_text(cell: Any) -> str:
    if isinstance(cell, list | tuple) or as_label(cell)[:1] + as_label(cell)[-1:] == "[]":
        return "".join(_IN_LIST + as_label(label) for label in as_tokens(cell)) or _IN_LIST
    return as_label(cell)


def mark_between(texts: Sequence[str]) -> str | None:
    """What separates the labels in these cells, if anything does."""
    return next((mark for mark in _IN_LIST + MARKS if any(mark in text for text in texts)), None)


def labels_in(text: str, mark: str | None) -> list[str]:
    parts = text.split(_IN_LIST if _IN_LIST in text else mark or mark_between([text]) or _IN_LIST)
    return [without_zero_fraction(label) for part in parts if (label := as_label(part))]


@dataclass(frozen=True)
class LabelSet(Ids, name="labels"):
    mark: str | None = None  # between labels, in the training file

    options = ("lower",)
    follows = "table"
    is_label = True

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        return [as_one_text(cell)]

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        texts, lower = fitting.train.entries[name], bool(fitting.specs[name].lower)
        mark, counts = mark_between(texts), Counter[str]()
        for text, count in zip(texts, count_ids(fitting.train.values[name], len(texts)).tolist(), strict=True):
            counts.update({normalise(label, lower): count for label in labels_in(text, mark)})
        entries = sorted(+counts, key=natural_order)
        return (
            cls(Shape(fitting.level(name), (len(entries),)), Vocabulary(entries, None, lower), mark=mark)
            if entries
            else None
        )

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        assert self.vocabulary is not None
        table, unseen = np.zeros((len(raw.entries[name]), len(self.vocabulary)), np.uint8), dict[str, None]()
        for index in np.unique(raw.values[name]).tolist():
            labels = labels_in(raw.entries[name][index], self.mark if self.mark != _IN_LIST else None)
            ids = self.vocabulary.encode(labels)
            table[index, ids[ids >= 0]] = 1
            unseen |= {label: None for label in labels if label not in self.vocabulary}
        examples.values[name] = table[raw.values[name]]
        if unseen:
            notes.append(f"{raw.source}: labels of {name!r} that training lacks are not scored: {listing(unseen)}.")

    def write_back(self, values: Array, are_flags: bool = False) -> list[Any]:
        assert self.vocabulary is not None
        sets = [self.vocabulary.decode(np.flatnonzero(row >= 0.5).tolist()) for row in values]
        return list(sets) if self.mark == _IN_LIST else [(self.mark or MARKS[0]).join(labels) for labels in sets]

"""A label as an input."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from runner.fields.base import Collector
from runner.fields.ids import Words
from runner.formats.cells import as_label, without_zero_fraction


@dataclass(frozen=True)
class Category(Words, name="category"):
    options = (*Words.options, "missing")
    follows = "table"

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        return [without_zero_fraction(as_label(cell))]

"""Predictions on their way to a file, in the views that writers need."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from runner.formats.cells import to_cell, to_json

__all__ = ["Record", "Results", "one_line", "to_cell", "to_json", "type_of"]

Record = dict[str, Any]


@dataclass(frozen=True)
class Results:
    records: Iterable[Record]  # made as they are read, so a writer reads them once and keeps few
    columns: Mapping[str, type]  # of the flat table, each with its type: bool, int, float or str
    flatten: Callable[[Record], Iterable[Record]] = lambda record: [record]
    summary_keys: Sequence[str] = ()  # what one line of text shows of a record
    token_keys: Sequence[str] = ()  # the keys with an item for each token, the tokens first
    token_columns: Mapping[str, str] = field(default_factory=dict)  # for each predicted tag, its training column
    inputs: Sequence[Mapping[str, Any]] = ()  # the reader's row for each record

    @staticmethod
    def of_table(columns: Mapping[str, Sequence[Any]]) -> Results:
        records = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return Results(records, {name: type_of(cells) for name, cells in columns.items()}, summary_keys=list(columns))

    def rows(self) -> Iterator[Record]:
        return (row for record in self.records for row in self.flatten(record))


def type_of(cells: Iterable[Any]) -> type:
    """A whole number past 64 bits counts as text."""
    types = {str if isinstance(cell, int) and abs(cell) >= 2**63 else type(cell) for cell in cells} - {type(None)}
    return next(
        (kind for kind, held in ((bool, {bool}), (int, {int}), (float, {int, float})) if set() < types <= held), str
    )


def one_line(value: Any) -> str:
    return "" if value is None else re.sub(r"[\t\r\n]", lambda match: repr(match[0])[1:-1], str(value))

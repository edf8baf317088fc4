"""The next token of another field, as a language model's target."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from ops.plan.structure import UNLABELLED, UNSEEN
from runner.fields.base import Field, Fitting, Specs
from runner.fields.examples import Examples
from runner.fields.ids import Ids
from runner.fields.intake import Intake
from runner.fields.raw import Raw, translate
from runner.fields.vocabulary import UNKNOWN


@dataclass(frozen=True)
class NextToken(Ids, name="next"):
    follows = "tokens"
    needs_of = made_from_of = is_sequence = is_label = True

    @classmethod
    def collector(cls, name: str, intake: Intake) -> None:
        return None

    @classmethod
    def owner(cls, name: str, specs: Specs) -> str:
        return super().owner(specs[name].of or name, specs)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        source = str(fitting.specs[name].of)
        field = fitting.fitted[source]
        return cls(field.shape, field.vocabulary, source, field.min_count)

    def encode(self, name: str, raw: Raw, examples: Examples, fields: Mapping[str, Field], notes: list[str]) -> None:
        entries, ids = raw.entries[str(self.next_of)], raw.values[str(self.next_of)]
        table = self._table(entries)
        if self.min_count == 1:  # then training never has the unknown entry as a target
            table[:-1][(table[:-1] == table[-1]) & np.array([entry != UNKNOWN for entry in entries], bool)] = UNSEEN
        examples.values[name] = targets = translate(table, ids)
        targets[:-1] = targets[1:]
        targets[raw.offsets[raw.field_levels[name]][1:] - 1] = UNLABELLED
        if UNSEEN in table:
            self._report_unseen(name, entries, ids[1:], examples, notes)

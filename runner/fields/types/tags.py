"""A label for each token of another field."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from runner.fields.base import Collector, EmptyCellError
from runner.fields.ids import Labels
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.formats.cells import as_tokens


@dataclass(frozen=True)
class Tags(Labels, name="tags"):
    follows = "steps"
    needs_of = is_sequence = True
    unlabelled = ("_",)

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        if not (tags := as_tokens(cell)):
            raise EmptyCellError
        return tags

    @classmethod
    def complete(cls, name: str, raw: Raw, intake: Intake) -> None:
        unlabelled, count = np.count_nonzero(raw.values[name] < 0), len(raw.values[name])
        if 0 < unlabelled < count and "_" in raw.entries[name] and intake.specs[name].missing is None:
            intake.report.notes.append(
                f'{raw.source}: {unlabelled:,} of {count:,} {name} are "_", which means unlabelled: they count in no '
                f'loss and no score. If "_" is a tag, such as "outside", set data.fields.{name}.missing=[].'
            )

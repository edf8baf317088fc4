"""A label for each token of another field."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

from runner.fields.base import Collector, EmptyCellError, Fitting
from runner.fields.ids import Labels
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
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        train, field = fitting.train, super().fit(name, fitting)
        if field and "_" in train.entries[name] and fitting.specs[name].missing is None:
            fitting.notes.append(
                f"{train.source}: {(train.values[name] < 0).sum():,} of {len(train.values[name]):,} {name} in the "
                'training split are "_", which means unlabelled: they count in no loss and no score. '
                f'If "_" is a tag, such as "outside", set data.fields.{name}.missing=[].'
            )
        return field

"""One label to predict for each example."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from ops.base.errors import InputError
from runner.fields.base import Collector, EmptyCellError, Fitting
from runner.fields.ids import Labels, lookalikes
from runner.formats.cells import as_label


@dataclass(frozen=True)
class Class(Labels, name="class"):
    options = (*Labels.options, "optional")
    follows: ClassVar[str | None] = "table"
    stratifies = True

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        label = as_label(cell)
        if collector.is_missing(label) and not collector.spec.optional:
            raise EmptyCellError
        return (label,)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self | None:
        source, spellings = fitting.train.source, dict[str, str]()
        if (field := super().fit(name, fitting)) is None or field.vocabulary is None:
            return None
        for entry in fitting.train.entries[name] if fitting.specs[name].lower is None else ():
            if (other := spellings.setdefault(entry.lower(), entry)) != entry and {
                entry,
                other,
            } & field.vocabulary.ids.keys():
                raise InputError(
                    f"{source}: the labels {other!r} and {entry!r} differ only in letter case. "
                    f"Set data.fields.{name}.lower=true to make them one class, or false to keep both."
                )
        fitting.notes.extend(lookalikes(field.vocabulary.entries, f"{source}: in {name!r}"))
        return field

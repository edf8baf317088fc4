"""Ready-made tokens, which with heads form a dependency tree."""

import re
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from ops.base.errors import InputError
from runner.fields.base import Collector, EmptyCellError, Fitting
from runner.fields.ids import IdCollector, Words, book_lines
from runner.fields.intake import Intake
from runner.fields.raw import Raw, count_ids
from runner.fields.tokens import tokenise_like
from runner.formats import cells, trees

_PUNCTUATED = re.compile(r".*[^\W\d]{3}[,.!?;]")
_PUNCTUATION = re.compile(r"[,.!?;]+")


@dataclass(frozen=True)
class Tokens(Words, name="tokens"):
    takes_lists = True
    splits_at_spaces: bool = False  # whether training keeps punctuation on its words

    options: ClassVar[tuple[str, ...]] = (*Words.options, "heads", "split")
    follows: ClassVar[str | None] = "steps"
    offers = ("steps", "tokens", "words")
    is_sequence = takes_long_text = True

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        if (lines := book_lines(cell)) is not None:
            return chain.from_iterable(map(cells.split, lines))
        if not (tokens := cells.as_tokens(cell)):
            raise EmptyCellError
        return tokens

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector:
        return (IdCollector if intake.specs[name].heads is None else _Dependents)(name, intake, cls)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        entries = fitting.train.entries[name]
        counts = count_ids(fitting.train.values[name], len(entries))
        attached, apart = (
            counts[np.array([bool(form.fullmatch(entry[-20:])) for entry in entries], bool)].sum()
            for form in (_PUNCTUATED, _PUNCTUATION)
        )
        if attached > apart and fitting.specs[name].split is None:
            fitting.notes.append(f"{name!r} keeps punctuation on its words, so typed text is split at spaces alone.")
        return replace(super().fit(name, fitting), splits_at_spaces=bool(attached > apart))

    def from_text(self, name: str, text: str, intake: Intake, levels_read: Collection[str]) -> Any:
        asked = intake.declared[name].split
        if asked == "spaces" or (asked is None and self.splits_at_spaces):
            return cells.split(text)
        return tokenise_like(text, self.vocabulary or ())

    def split(self, text: str) -> list[str]:
        return cells.split(text)


class _Dependents(IdCollector):
    """Tokens whose second column holds their heads."""

    def __init__(self, name: str, intake: Intake, kind: type[Tokens]) -> None:
        super().__init__(name, intake, kind)
        self.parents = array("i")
        self.unparsed = 0

    def parse(self, row: Sequence[Any]) -> Any:
        words, heads = list(super().parse(row)), cells.as_tokens(row[1])
        if heads.count("_") == len(heads):
            return words, None
        if len(heads) != len(words):
            raise InputError(f"it has {len(words)} tokens and {len(heads)} heads. Give one head for each token.")
        return words, trees.from_heads(heads)

    def add(self, value: Any) -> None:
        super().add(value[0])
        self.parents.extend(value[1] or ())
        self.unparsed += value[1] is None

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        if not self.unparsed:
            raw.parents[self.name] = np.asarray(self.parents, np.int32)
        elif self.parents:
            note = f"{raw.source}: {self.unparsed:,} sentences have no heads, so the file gives no dependency trees."
            self.intake.report.notes.append(note)

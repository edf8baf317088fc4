"""Raw text, split into words."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

from runner.fields.base import Collector, EmptyCellError
from runner.fields.ids import Words, book_lines
from runner.fields.tokens import tokenise
from runner.formats.cells import as_text


@dataclass(frozen=True)
class Text(Words, name="text"):
    offers = ("steps", "tokens", "words")
    is_sequence = takes_long_text = True

    @classmethod
    def tokens_in(cls, cell: Any, collector: Collector) -> Iterable[Any]:
        if (lines := book_lines(cell)) is not None:
            return chain.from_iterable(map(tokenise, lines))
        if not (words := cell if isinstance(cell, list | tuple) else tokenise(as_text(cell))):
            raise EmptyCellError
        return words

    def split(self, text: str) -> list[str]:
        return tokenise(text)

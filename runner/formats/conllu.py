"""CoNLL-U: ten columns for each numbered word, with a blank line between sentences."""

import re
from collections.abc import Container, Iterator
from pathlib import Path

from ops.base.errors import InputError
from runner.formats.base import Reader, Row
from runner.formats.layout import CONLLU_LINES
from runner.formats.report import quote
from runner.formats.sentences import cells_of, first_sentences, is_numbered, sentences

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # multiword ranges and empty nodes are outside the basic tree


class ConllU(Reader, name="conllu"):
    suffixes = (".conllu",)
    stand_ins = ("conll",)
    yields_to_suffix = True
    token_column = "form"

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return is_numbered(first_sentences(self.long_text(path)))

    def read(self, path: Path) -> Iterator[Row]:
        width = 0
        for first, block in sentences(self.long_text(path)):
            rows: list[list[str]] = []
            start = first
            for number, line in enumerate(block, first):
                if line[0] == "#":
                    continue
                cells = cells_of(line)
                if cells[0] != str(len(rows) + 1):
                    if _NOT_A_WORD.fullmatch(cells[0]):
                        continue
                    raise InputError(
                        f"{path}:{number}: this line starts with {quote(cells[0])}, not word number {len(rows) + 1}"
                        ". Number each sentence's words from 1, with a blank line between sentences. "
                        "For columns that are not CoNLL-U, set data.format=conll."
                    )
                width = width or (len(cells) if len(cells) in (2, 10) else 10)  # numbers and words alone: unlabelled
                if len(cells) != width:
                    raise InputError(
                        f"{path}:{number}: this line has {len(cells)} columns, not {width}. "
                        "Put a tab between columns, and _ in an empty one."
                    )
                start = start if rows else number
                rows.append(cells)
            if rows:
                yield start, dict(zip(COLUMNS, zip(*rows, strict=True), strict=False), **{CONLLU_LINES: block})

"""One token a line, with a blank line between sentences: CoNLL-U, and plain CoNLL columns."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.text import lines
from runner.formats.base import Reader, Row
from runner.formats.report import quote

CONLLU_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_NOT_A_WORD = re.compile(r"[0-9]+[-.][0-9]+")  # multiword ranges and empty nodes are outside the basic tree
_COMMENT = re.compile(r"#\s*[\w.]+\s*=")
_HEADER = re.compile(r"(word|token|form)s?\s(.*\s)?(tag|label|ner|pos|slot)s?", re.IGNORECASE)


def _blocks(text: str) -> Iterator[tuple[int, list[str]]]:
    """Each run of lines between blank ones, with the number of its first line."""
    block: list[str] = []
    number = 0
    for number, line in enumerate(lines(text), 1):
        if line := line.strip(" \t"):
            block.append(line)
        elif block:
            yield number - len(block), block
            block = []
    if block:
        yield number + 1 - len(block), block


def _cells(line: str) -> list[str]:
    """Tabs where there are any, since a word may then hold a space."""
    cells = line.split("\t" if "\t" in line else " ")
    if " " in line or "" in cells:
        return [stripped for cell in cells if (stripped := cell.strip(" "))]
    return cells


class ConllU(Reader, name="conllu"):
    suffixes = (".conllu",)

    def read(self, path: Path) -> Iterator[Row]:
        width = 0
        for first, block in _blocks(self.text(path)):
            rows: list[list[str]] = []
            start = first
            for number, line in enumerate(block, first):
                if line[0] == "#":
                    continue
                cells = _cells(line)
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
                yield start, dict(zip(CONLLU_COLUMNS, zip(*rows, strict=True), strict=False), lines=block)


class ConllColumns(Reader, name="conll"):
    suffixes = (".conll", ".bio", ".iob")

    def read(self, path: Path) -> Iterator[Row]:
        text = self.text(path)
        example = next(
            (line for _, block in _blocks(text) for line in block if line[0] != "#" and line[:3] != "-DO"), ""
        )
        width, tabs = len(_cells(example)), "\t" in example
        for first, block in _blocks(text):
            rows: list[list[str]] = []
            start = first
            for number, line in enumerate(block, first):
                cells = _cells(line)
                fits = len(cells) == width
                if cells[0] == "-DOCSTART-":
                    self.skip(number, "a document marker")
                elif not rows and (_COMMENT.match(line) or (line[:2] == "# " and (tabs or not fits))):
                    self.skip(number, "a comment")
                elif number == 1 and _HEADER.fullmatch(line):
                    self.skip(number, "column names")
                elif not fits:
                    raise InputError(
                        f"{path}:{number}: this line has {len(cells)} column(s), and the first has {width}. "
                        "Give every token the same columns, with tabs between them if a word holds a space."
                    )
                else:
                    start = start if rows else number
                    rows.append(cells)
            if rows:
                columns = list(zip(*rows, strict=True))
                if width > 2 and columns[0][:3] == ("1", "2", "3") and "1" in self.columns and first <= 100:
                    raise InputError(
                        f"{path}:{start}: column 1 numbers the tokens, so it doesn't hold the words. For CoNLL-U use "
                        "data=ud_ewt data.train=FILE; otherwise set data.fields.FIELD.column=2."
                    )
                row: dict[str, Any] = {str(index): cells for index, cells in enumerate(columns, 1)}
                # Counting from the end never reaches the first column, so words alone are not their own tags.
                yield start, row | {str(index): columns[index] for index in range(-1, -width, -1)}

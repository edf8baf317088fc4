"""What the CoNLL formats share: one token a line, and a blank line between sentences."""

import re
from collections.abc import Iterator
from itertools import islice

from runner.base.text import Text, lines

DOCUMENT_MARKER = "-DOCSTART-"
_LOOKED_AT = 200  # sentences, and lines of each


def sentences(text: Text) -> Iterator[tuple[int, list[str]]]:
    """Yield each run of lines between blank ones, with the number of its first line."""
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


def cells_of(line: str) -> list[str]:
    """Split a line at its tabs, since a word may then hold a space, or else at its spaces."""
    cells = line.split("\t" if "\t" in line else " ")
    if " " in line or "" in cells:
        return [stripped for cell in cells if (stripped := cell.strip(" "))]
    return cells


def first_sentences(text: Text) -> list[list[str]]:
    """Return the lines of the first sentences, without any that may be a comment or a marker."""
    blocks = (block[:_LOOKED_AT] for _, block in islice(sentences(text), _LOOKED_AT))
    return list(
        filter(None, ([line for line in each if not line.startswith(("#", DOCUMENT_MARKER))] for each in blocks))
    )


def is_numbered(blocks: list[list[str]]) -> bool:
    """Whether each line starts with its word's number, as in CoNLL-U."""
    numbers = [[re.match(r"([0-9]+)([-.][0-9]+)?\t", line) for line in block] for block in blocks]
    if not numbers or not all(map(all, numbers)):
        return False
    words = [[int(match[1][:9]) for match in block if match and not match[2]] for block in numbers]
    return all(each[:3] == [1, 2, 3][: len(each)] for each in words)

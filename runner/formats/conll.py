"""Plain CoNLL: a token and its tags in columns on each line, with a blank line between sentences."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.formats.base import Reader, Row
from runner.formats.sentences import DOCUMENT_MARKER, cells_of, first_sentences, is_numbered, sentences

_SPACED_COMMENT = re.compile(r"#\s*[\w.]+ =( |$)")
_HEADER = re.compile(r"(word|token|form)s?\s(.*\s)?(tag|label|ner|pos|slot)s?", re.IGNORECASE)


class ConllColumns(Reader, name="conll"):
    suffixes = (".conll", ".bio", ".iob")
    stand_ins = ("conllu",)
    yields_to_suffix = True
    token_column = "1"

    def fits(self, path: Path, labels: Container[str]) -> bool:
        blocks = first_sentences(self.long_text(path))
        filled = [line for block in blocks for line in block]
        rows = list(map(cells_of, filled))
        widths = Counter(map(len, rows))
        width = max(widths, key=widths.__getitem__, default=0)
        regular = [row for row in rows if len(row) == width]
        known = max((sum(row[at] in labels for row in regular) for at in range(1, width)), default=0)
        tagged = 2 * known > len(rows) and (len(rows) > 1 or width == len(self.trained.columns or ()))
        if "1" in self.columns and is_numbered(blocks) and not (tagged and width < 10):
            return False  # those numbers are not the words
        if tagged or 2 * sum("\t" in line for line in filled) > len(filled) or all(len(row) == 1 for row in rows):
            return True
        # Columns between spaces with no known tag differ from raw text only in keeping to one width, in blocks.
        as_trained = len(widths) == 1 and len(self.trained.columns or rows[0]) in widths
        return as_trained and (1 < len(blocks) < len(rows) or len({row[-1] for row in rows}) == 1 < len(rows))

    def read(self, path: Path) -> Iterator[Row]:
        text = self.long_text(path)
        example = next((block[0] for block in first_sentences(text)), "")
        width, tabs = len(cells_of(example)), "\t" in example
        self.dialect.delimiter, self.dialect.columns = "\t" if tabs else " ", [str(at + 1) for at in range(width)]
        for first, block in sentences(text):
            rows: list[list[str]] = []
            start = first
            for number, line in enumerate(block, first):
                cells = cells_of(line)
                fits = len(cells) == width
                if cells[0] == DOCUMENT_MARKER:
                    self.skip(number, "a document marker")
                elif not rows and line[0] == "#" and _is_comment(line, fits, tabs, width):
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


def _is_comment(line: str, fits: bool, tabs: bool, width: int) -> bool:
    """Whether a line that opens a sentence with `#` is a comment. It is a token if it is laid out as one."""
    if not fits:
        return len(cells_of(line)) > 1 or line == "#" or "=" in line  # a lone `#word` has lost its tag
    if tabs:
        return "\t" not in line
    return bool(_SPACED_COMMENT.match(line)) or (width > 1 and line[:2] == "# " and "=" in cells_of(line)[1])

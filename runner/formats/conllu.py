"""CoNLL-U: ten columns for each numbered word, with a blank line between sentences."""

import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO

from ops.base.errors import InputError
from runner.formats.base import Reader, Row, Writer, utf8
from runner.formats.report import quote
from runner.formats.results import Results, one_line
from runner.formats.sentences import cells_of, first_sentences, is_numbered, sentences

COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_LINES = "conllu_lines"  # the column that keeps a sentence's own lines, for the writer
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
                yield start, dict(zip(COLUMNS, zip(*rows, strict=True), strict=False), **{_LINES: block})


class ConllUWriter(Writer, suffixes=[".conllu"]):
    """The input's own lines where it was CoNLL-U. A label goes to its training column, and probabilities to MISC."""

    def write(self, results: Results, file: IO[bytes]) -> None:
        if not results.token_keys:
            raise InputError(
                "CoNLL-U is for predictions on words. Name an output that ends in .csv or .jsonl.", "output"
            )
        for record, cells in zip(results.records, results.inputs, strict=True):
            numbered = (f"{number}\t{one_line(word)}" for number, word in enumerate(record[results.token_keys[0]], 1))
            for line in cells.get(_LINES, numbered):
                row = line.split("\t") if "\t" in line else line.split()
                if not (row[0].isascii() and row[0].isdigit()):
                    file.write(utf8(line + "\n"))
                    continue
                word, row = int(row[0]) - 1, (row + ["_"] * 10)[:10]
                misc = [] if row[9] == "_" else [row[9]]
                for key, column in results.token_columns.items():
                    if column in COLUMNS[2:9]:
                        row[COLUMNS.index(column)] = one_line(record[key][word])
                    else:
                        misc.append(f"{key}={one_line(record[key][word])}")
                    if chances := record.get(f"{key}_probability"):
                        misc.append(f"{key}_probability={chances[word]}")
                file.write(utf8("\t".join([*row[:9], "|".join(misc) or "_"]) + "\n"))
            file.write(b"\n")

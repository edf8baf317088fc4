"""Plain text: one long sequence, or one for each line or paragraph."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from runner.base.text import lines
from runner.formats.base import Content, Reader, Row


class PlainText(Reader, name="text"):
    def read(self, path: Path) -> Content:
        return text_rows(self.text(path), self.config.unit)


def text_rows(text: str, unit: str) -> Iterator[Row]:
    """A line or a paragraph is put between line ends, so that a model learns how one starts and when it stops."""
    if unit == "file":
        if text and not text.isspace():
            yield 1, {"text": text}
        return
    for filled, run in groupby(enumerate(lines(text), 1), lambda numbered: bool(numbered[1].strip())):
        if filled and unit == "line":
            yield from ((number, {"text": f"\n{line}\n"}) for number, line in run)
        elif filled:
            numbers, paragraph = zip(*run, strict=True)
            yield numbers[0], {"text": "\n" + "\n".join(paragraph) + "\n\n"}

"""Plain text: one long sequence, or one for each line or paragraph."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from runner.base.text import Text, lines, pieces_of
from runner.formats.base import Content, Reader, Row


class PlainText(Reader, name="text"):
    is_one_text = True

    def read(self, path: Path) -> Content:
        text = self.long_text(path)
        if self.config.unit == "file":
            for _ in pieces_of(text):  # so that a fault in the file is not taken for one in a field
                pass
        return text_rows(text, self.config.unit)


class TextLines(Reader, name="lines"):
    """Reads one example from each line. To predict on, the line is raw text for whatever the model reads."""

    def read(self, path: Path) -> Iterator[Row]:
        return ((number, {"text": line}) for number, line in self.numbered(self.long_text(path)))

    @staticmethod
    def numbered(text: Text) -> Iterator[tuple[int, str]]:
        return ((number, line) for number, line in enumerate(lines(text), 1) if line.strip())


def text_rows(text: Text, unit: str) -> Iterator[Row]:
    """Divide a text into examples. Each has line ends around it, so that a model learns to start and to stop."""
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

"""Labelled trees, read as a table of sentences."""

from collections.abc import Container, Iterator
from pathlib import Path

from ops.base.errors import InputError
from runner.formats import brackets
from runner.formats.base import Row
from runner.formats.bracketed import BracketedTrees


class TreeSentences(BracketedTrees, name="tree_sentences"):
    """The column `text` holds a tree's words with spaces between them, and `label` the label of its root."""

    suffixes = ()  # type: ignore[assignment]
    holds_trees = False

    def fits(self, path: Path, labels: Container[str]) -> bool:
        first = self.text(path).lstrip()[:100].split()
        return bool(first) and first[0].startswith("(") and first[0][1:] in labels

    def read(self, path: Path) -> Iterator[Row]:
        for line, row in super().read(path):
            try:
                tree = brackets.parse(next(iter(row.values())), labelled=True)
            except InputError as error:
                raise InputError(f"{path}:{line}: {error.message}") from None
            yield line, {"text": " ".join(word for word in tree.words if word is not None), "label": tree.labels[-1]}

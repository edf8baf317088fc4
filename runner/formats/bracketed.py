"""Files of bracketed trees, on one line or many."""

import re
from collections.abc import Container, Iterator
from pathlib import Path

import numpy as np

from ops.base.errors import InputError
from runner.formats import brackets
from runner.formats.base import Reader, Row
from runner.formats.report import quote

# The Penn Treebank's copyright header is lines that start with `*x*`. Lisp's comments occur too.
_COMMENT = re.compile(r"^(#[ #]|\*x\*|\*{3}|;;|// |%[ %]|(Copyright|COPYRIGHT|©) ).*", re.MULTILINE)
_NESTED = re.compile(r"\s*\([^()\s]*\s*\(")
_OPENING = re.compile(r"^[ \t]*\(", re.MULTILINE)


class BracketedTrees(Reader, name="trees"):
    suffixes = (".trees", ".tree", ".ptb", ".mrg")
    yields_to_suffix = holds_trees = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return len(self.columns) == 1 and _OPENING.search(self.text(path), 0, 100_000) is not None

    def read(self, path: Path) -> Iterator[Row]:
        data = _COMMENT.sub("", self.text(path)).encode("utf-8", "replace")
        column = self.columns[0] if len(self.columns) == 1 else "tree"
        line, position = 1, 0
        for start, end in [*_spans(data, path), (len(data), len(data))]:
            gap = data[position:start].decode().split("\n")
            for index, text in enumerate(gap):
                if not text.strip():
                    continue
                # A word alone on its line is a tree of one leaf.
                if (index == 0 and position) or (index == len(gap) - 1 and start < end):
                    raise InputError(
                        f"{path}:{line + index}: {quote(text.strip())} is outside the tree's brackets. Check that they "
                        "balance. For a table with a column of trees, set data.format=tsv."
                    )
                if not position and start < end and len(text.split(" ")) > 2:
                    self.skip(line + index, "text above the first tree")
                else:
                    yield line + index, {column: text}
            line += len(gap) - 1
            if start < end:
                yield line, {column: data[start:end].decode()}
            line, position = line + data.count(b"\n", start, end), end


class TreeSentences(BracketedTrees, name="tree_sentences"):
    """Reads labelled trees as sentences: `text` is a tree's words, and `label` the label of its root."""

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


def holds_only_trees(text: str) -> bool:
    """Whether a text is all trees, or at least starts as only a tree does, so that its fault is reported."""
    text, depth = _COMMENT.sub("", text), 0
    for token in re.finditer(r"[()]|[^()\s]+", text):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth <= 0 and token[0] != ")" or depth < 0:
            return _NESTED.match(text) is not None
    return depth == 0 or _NESTED.match(text) is not None


def _spans(data: bytes, path: Path) -> Iterator[tuple[int, int]]:
    """Return where each outermost pair of brackets starts and ends."""
    codes = np.frombuffer(data, np.uint8)
    places = np.flatnonzero((codes | 1) == ord(")"))  # "(" is the code before ")"
    opens = codes[places] == ord("(")
    depths = np.cumsum(np.where(opens, np.int8(1), np.int8(-1)), dtype=np.int32)
    starts, ends = places[opens & (depths == 1)], places[depths == 0] + 1
    if len(places) and (depths.min() < 0 or depths[-1]):
        extra = depths.min() < 0
        line = data.count(b"\n", 0, places[np.argmax(depths < 0)] if extra else starts[-1]) + 1
        fault = "a ')' closes nothing. Remove it" if extra else "the tree that starts here never closes. Add a ')'"
        raise InputError(f"{path}:{line}: unbalanced brackets: {fault}. In a word, write brackets -LRB- and -RRB-.")
    return zip(starts.tolist(), ends.tolist(), strict=True)

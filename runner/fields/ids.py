"""Fields of labels, words and characters."""

import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.text import lines
from runner.data.config import LABEL_TYPES
from runner.fields import tokens
from runner.fields.base import Collector, EmptyCellError, Setting
from runner.fields.raw import PIECE, Raw, id_type, translate
from runner.formats import trees
from runner.formats.trees import Tree


class Ids(Collector):
    """Tokens as ids in the order that they first appear."""

    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(name, setting)
        self.ids = array("i")
        self.index: defaultdict[Any, int] = defaultdict()
        self.index.default_factory = self.index.__len__
        if self.spec.type in ("tags", "node_labels") and self.spec.missing is None:
            self.missing.add("_")

    def add(self, value: Iterable[Any]) -> None:
        before = len(self.ids)
        try:
            self.ids.extend(map(self.index.__getitem__, value))
        except TypeError:
            raise InputError("its list holds a list or a mapping. Give a flat list of tokens.") from None
        self.lengths.append(len(self.ids) - before)

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        labels = self.spec.type in (*LABEL_TYPES, "category")
        entries = [tokens.as_label(entry) if labels else tokens.as_text(entry) for entry in self.index]
        table = np.arange(len(entries), dtype=id_type(len(entries)))
        if labels:
            table[[entry in self.missing for entry in entries]] = -1
        raw.values[self.name], raw.entries[self.name] = translate(table, np.asarray(self.ids)), entries


class Label(Ids):
    def parse(self, cells: Sequence[Any]) -> Sequence[str]:
        label = tokens.as_label(cells[0].labels[-1] if self.spec.type == "root_label" else cells[0])
        if label in self.missing and not (self.spec.optional or self.spec.type == "category"):
            raise EmptyCellError
        return (label,)


class Text(Ids):
    def parse(self, cells: Sequence[Any]) -> Iterable[Any]:
        cell = cells[0]
        if isinstance(cell, str) and len(cell) > PIECE and not cell.startswith("[") and not cell.isspace():
            # A whole book as a list of strings would take ten times its size.
            return chain.from_iterable(map(tokens.tokenise if self.spec.type == "text" else tokens.split, lines(cell)))
        if self.spec.type == "text" and not isinstance(cell, list | tuple):
            words: Sequence[Any] = tokens.tokenise(tokens.as_text(cell))
        else:
            words = tokens.as_tokens(cell)
        if not words:
            raise EmptyCellError
        return words


class Dependents(Text):
    """Tokens whose second column holds their heads."""

    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(name, setting)
        self.parents = array("i")
        self.unparsed = 0

    def parse(self, cells: Sequence[Any]) -> Any:
        words, heads = list(super().parse(cells)), tokens.as_tokens(cells[1])
        if heads.count("_") == len(heads):
            return words, None
        if len(heads) != len(words):
            raise InputError(f"it has {len(words)} tokens and {len(heads)} heads. Give one head for each token.")
        return words, trees.from_heads(heads)

    def add(self, value: Any) -> None:
        super().add(value[0])
        self.parents.extend(value[1] or ())
        self.unparsed += value[1] is None

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        if not self.unparsed:
            raw.parents[self.name] = np.asarray(self.parents, np.int32)
        elif self.parents:
            note = f"{raw.source}: {self.unparsed:,} sentences have no heads, so the file gives no dependency trees."
            self.setting.report.notes.append(note)


class TreePart(Ids):
    def parse(self, cells: Sequence[Any]) -> Iterable[Any]:
        tree: Tree = cells[0]
        if self.spec.type == "node_labels":
            return tree.labels
        if self.spec.type == "leaves":
            return [word for word in tree.words if word is not None]
        return [label if word is None else word for label, word in zip(tree.labels, tree.words, strict=True)]


class Characters(Collector):
    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(name, setting)
        self.texts: list[str] = []
        self.waiting = 0
        self.parts: list[Array] = []
        self.entries: list[str] = []
        self.table = np.zeros(0x110000, np.int32)  # by code point, one more than the id

    def parse(self, cells: Sequence[Any]) -> str:
        if not (text := tokens.as_text(cells[0])):
            raise EmptyCellError
        return unicodedata.normalize("NFC", text)

    def add(self, value: str) -> None:
        self.lengths.append(len(value))
        self.texts.append(value)
        self.waiting += len(value)
        if self.waiting >= PIECE:
            self._encode()

    def _encode(self) -> None:
        text, self.texts, self.waiting = "".join(self.texts), [], 0
        for start in range(0, len(text), PIECE):
            points = np.frombuffer(text[start : start + PIECE].encode("utf-32-le", "surrogatepass"), "<u4")
            for point in np.flatnonzero(np.bincount(points[self.table[points] == 0])).tolist():
                self.entries.append(chr(point))
                self.table[point] = len(self.entries)
            self.parts.append((self.table[points] - 1).astype(id_type(len(self.entries))))

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        self._encode()
        raw.values[self.name] = np.concatenate([np.zeros(0, np.int8), *self.parts])
        raw.entries[self.name] = self.entries

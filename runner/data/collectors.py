"""One collector for each type of field. It parses a row's cell, and then adds it to compact arrays.

Parsing comes first for all of a row's fields, so that a row can be skipped whole.
"""

import math
import unicodedata
from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from ops.errors import InputError
from ops.structure import Array
from runner.data import brackets, tokens, trees
from runner.data.config import LABEL_TYPES, DataConfig, FieldConfig
from runner.data.numerals import Numerals
from runner.data.raw import PIECE, Raw, id_type, to_offsets, translate
from runner.data.report import Report
from runner.data.schema import Schema
from runner.data.text import lines
from runner.data.trees import Tree


class EmptyCellError(Exception):
    """The row lacks a value that it needs, and is skipped."""


@dataclass(frozen=True)
class Setting:
    """What all the collectors of one file share."""

    config: DataConfig
    specs: dict[str, FieldConfig]
    numerals: Numerals
    report: Report
    schema: Schema | None = None
    predicting: bool = False


class Collector:
    def __init__(self, name: str, setting: Setting) -> None:
        self.name, self.spec, self.setting = name, setting.specs[name], setting
        self.lengths = array("q")
        self.missing = {"", *map(str, self.spec.missing or ())}

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        """Look at the cells of the first rows, to settle what one row can't."""

    def parse(self, cells: Sequence[Any]) -> Any:
        raise NotImplementedError

    def add(self, value: Any) -> None:
        raise NotImplementedError

    def finish(self, raw: Raw) -> None:
        if raw.field_levels[self.name] == self.name:
            raw.offsets[self.name] = to_offsets(np.asarray(self.lengths))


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


class Structure(Collector):
    """A tree, from brackets or from tokens and transitions. Its own field is all zeros."""

    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(name, setting)
        self.parents = array("i")
        self.parts = {spec.type: other for other, spec in setting.config.fields.items() if spec.of == name}
        self.labelled = bool(setting.config.labelled)

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        texts = [cells[0] for cells in sample if isinstance(cells[0], str)]
        setting, named = self.setting, [name for kind, name in self.parts.items() if kind != "leaves"]
        # A model that learnt from labelled trees also takes bare ones.
        relabelling = setting.predicting and bool(named) and "node_tokens" not in self.parts
        if self.spec.transitions is not None or not (setting.config.labelled is None or relabelling):
            return
        fields = setting.schema.fields if setting.schema else {}
        known = next((fields[name].vocabulary for name in named if name in fields), None)
        self.labelled = brackets.detect_labels(texts, known, bool(named))
        if named and not self.labelled and not setting.predicting and texts:
            raise InputError(
                f"these trees seem to have no labels, which the field {named[0]!r} needs. "
                "Write them as (LABEL (LABEL word) (LABEL word)). If they are so, set data.labelled=true."
            )

    def parse(self, cells: Sequence[Any]) -> Tree:
        tree = cells[0]
        if self.spec.transitions is not None:
            words, steps = ([tokens.as_text(item) for item in tokens.as_tokens(cell)] for cell in cells)
            if not words and not steps:
                raise EmptyCellError
            tree = trees.from_transitions(words, steps)
        elif not isinstance(tree, Tree):
            if not (text := tokens.as_text(tree).strip()):
                raise EmptyCellError
            tree = brackets.parse(text, self.labelled, tagged_words="node_tokens" not in self.parts)
        return trees.binarise(tree) if self.setting.config.binarize else tree

    def add(self, value: Tree) -> None:
        self.parents.extend(value.parents)
        self.lengths.append(len(value.parents))

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        raw.parents[self.name] = np.asarray(self.parents, np.int32)
        raw.values[self.name] = np.zeros(len(self.parents), np.int8)


class Numbers(Collector):
    """A number, a vector or an image for each example, or a sequence of numbers or vectors."""

    def __init__(self, name: str, setting: Setting) -> None:
        super().__init__(name, setting)
        self.values = array("d")
        self.dims: tuple[int, ...] | None = None

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        self.setting.numerals.observe(chain.from_iterable(sample) if self.spec.type != "numbers" else ())

    def parse(self, cells: Sequence[Any]) -> tuple[list[float], tuple[int, ...]] | None:
        numerals, sequence = self.setting.numerals, self.spec.type == "numbers"
        items = cells
        if len(cells) == 1:
            if isinstance(cells[0], str) and (self.spec.type != "number" or cells[0].lstrip().startswith("[")):
                items = numerals.series(cells[0])
            elif isinstance(cells[0], list | tuple):
                items = cells[0]
        dims = [len(items)]
        while items and isinstance(items[0], list | tuple):
            dims.append(len(items[0]))
            if len(dims) > 3 or not all(isinstance(item, list | tuple) and len(item) == dims[-1] for item in items):
                raise InputError("its lists differ in length, or nest too deep. Give lists of one length.")
            items = list(chain.from_iterable(items))
        if self.spec.missing:
            items = [None if tokens.as_label(item) in self.missing else item for item in items]
        values = list(map(numerals.number, items))
        # A step of a sequence that follows another field is a target, which may be unlabelled.
        if not values or (math.isnan(sum(values)) and not (sequence and self.spec.of and len(values) > 1)):
            if not self.spec.optional:
                raise EmptyCellError
            return None
        return values, tuple(dims)

    def add(self, value: tuple[list[float], tuple[int, ...]] | None) -> None:
        self.lengths.append(0 if value is None else value[1][0])
        if value is None:
            return
        dims = (value[1][1:] or (1,)) if self.spec.type == "numbers" else value[1]
        if self.dims not in (None, dims):
            raise InputError(
                f"it holds {list(dims)} numbers, and earlier rows {list(self.dims or ())}. Make them agree."
            )
        self.dims = dims
        self.values.extend(value[0])

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        values = np.asarray(self.values).reshape(-1, *(self.dims or (1,)))
        if self.spec.optional:
            present, values = values, np.full((raw.count, *values.shape[1:]), np.nan)
            values[np.asarray(self.lengths) > 0] = present
        raw.values[self.name] = values


COLLECTORS: dict[str, type[Collector]] = {
    **dict.fromkeys(("class", "category", "root_label"), Label),
    **dict.fromkeys(("text", "tokens", "tags"), Text),
    **dict.fromkeys(("leaves", "node_tokens", "node_labels"), TreePart),
    **dict.fromkeys(("number", "numbers", "image"), Numbers),
    "characters": Characters,
    "tree": Structure,
}

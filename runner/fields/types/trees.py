"""A bracketed tree's shape, and the fields that hold its words and its labels."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.fields.base import Field, Fields, TrainingSplit
from runner.fields.table import Table
from runner.fields.tokens import tokenise_as_treebank, tokenise_like
from runner.fields.types.labels import Class, Labels
from runner.fields.types.words import Words, without_gaps
from runner.fields.values import Values, from_tokens, to_offsets
from runner.formats import brackets, trees
from runner.formats.cells import as_label, as_text, as_tokens, split
from runner.formats.trees import ParsedTree

_LOOKED_AT = 500  # trees, to see whether they have labels
_WORDS, _LABELS = "\0words", "\0labels"  # of each node, for the fields that are made from the tree


@dataclass(kw_only=True)
class Tree(Field, name="tree"):
    """A tree from brackets, or from tokens and transitions. The field's own values are all zeros."""

    transitions: str | int | None = None

    offers = ("tree",)

    def reads(self) -> list[str]:
        return super().reads() + ([] if self.transitions is None else [str(self.transitions)])

    def level(self, fields: Fields) -> Level:
        leaves = [Level(name, EXAMPLE) for name, each in self._parts(fields).items() if isinstance(each, Leaves)]
        return Level(self.name, EXAMPLE, True, leaves[0] if leaves else None)

    def prepare(self, sample: Table) -> Field:
        """Decide whether the trees have labels."""
        if len(sample.names) > 1:
            return self
        context, asked = sample.context, sample.options.labelled
        texts = [cell for cell in sample.cells()[:_LOOKED_AT] if isinstance(cell, str)]
        if self.name in context.unparsed:
            texts = list(filter(brackets.is_one_tree, texts))
        elif sample.raw_text and self.name not in context.levels_read:
            texts = [text for text in texts if "(" in text]
        readers = [each for each in self._parts(context.fields).values() if not isinstance(each, Leaves)]
        are_input = self._labels_are_input(context.fields)
        trained = (context.trained and context.trained.labelled or {}).get(self.name)
        labelled = bool(asked)
        if asked is None and trained is not None and are_input:
            labelled = trained
        elif asked is None or (sample.predicting and readers and not are_input):  # such a model also takes bare trees
            known = next((each.vocabulary for each in readers if each.vocabulary), None)
            try:
                labelled = brackets.detect_labels(texts, known, bool(readers), trained)
            except InputError as error:
                raise sample.error(0, error.message) from None
            if readers and not labelled and not sample.predicting and texts:
                raise sample.error(
                    0,
                    f"these trees seem to have no labels, which the field {readers[0].name!r} needs. "
                    "Write them as (LABEL (LABEL word) (LABEL word)). If they are so, set data.labelled=true.",
                )
        context.labelled[self.name] = labelled
        return self

    def parse(self, table: Table) -> Values:
        tagged_words = not self._labels_are_input(table.context.fields)
        forest = table.map(lambda *cells: self._tree(cells, table, tagged_words), *table.names)
        words = from_tokens([tree.words for tree in forest])
        is_inner = np.array([word is None for tree in forest for word in tree.words], bool)
        words.array[is_inner] = -1
        parents = np.array([parent for tree in forest for parent in tree.parents], np.int32)
        parts = {_WORDS: words, _LABELS: from_tokens([tree.labels for tree in forest])}
        return Values(np.zeros(len(parents), np.int8), words.offsets, None, parents, parts, words.missing)

    def fit(self, column: Values, train: TrainingSplit) -> None:
        self.shape = Shape(self.shape.level, (), 1)

    def example(self) -> list[Any]:
        return ["(an example)"] if self.transitions is None else ["an example", "S S R"]

    def _parts(self, fields: Fields) -> dict[str, Field]:
        return {name: each for name, each in fields.items() if each.of == self.name}

    def _labels_are_input(self, fields: Fields) -> bool:
        return any(isinstance(each, NodeTokens) for each in self._parts(fields).values())

    def _tree(self, cells: tuple[Any, ...], table: Table, tagged_words: bool) -> ParsedTree:
        tree = cells[0]
        if len(cells) > 1:
            words, steps = ([as_text(item) for item in as_tokens(cell)] for cell in cells)
            tree = trees.from_transitions(words, steps) if words or steps else ParsedTree([], [], [])
        elif not isinstance(tree, ParsedTree):
            tree = self._from_text(as_text(tree).strip(), table, tagged_words)
        if not tree.parents:
            return tree
        if self.name in table.context.unparsed:  # any binary tree will hold the place of the model's own
            return trees.left_branching([word for word in tree.words if word is not None])
        tree = trees.collapse(tree) if table.options.collapse else tree
        return trees.binarise(tree) if table.options.binarize else tree

    def _from_text(self, text: str, table: Table, tagged_words: bool) -> ParsedTree:
        context, tree = table.context, ParsedTree([], [], [])
        if not text:
            return tree
        leaves = self.shape.level.leaves
        known = (context.fields[leaves.name].vocabulary or ()) if leaves else ()
        if self.name in context.unparsed:
            is_aside = table.raw_text and text.count("(") <= 1  # a sentence in one pair of brackets
            if is_aside or not brackets.is_one_tree(text):
                return trees.left_branching(tokenise_as_treebank(text, known))
        elif table.raw_text and self.name not in context.levels_read and "(" not in text:
            # A model that reads only the leaves doesn't need a parse.
            tree.add(None, None, [tree.add(None, word) for word in tokenise_like(text, known)])
            return tree
        return brackets.parse(text, context.labelled[self.name], tagged_words=tagged_words)


@dataclass(kw_only=True)
class Leaves(Words, name="leaves"):
    """The words of a tree."""

    of: str = dataclasses.field()

    follows = "tree"
    offers = ("steps", "tokens", "words")
    made_from_of = is_sequence = True

    def level(self, fields: Fields) -> Level:
        return fields[self.of].shape.level.leaves or EXAMPLE

    def parse(self, table: Table) -> Values:
        words = table.parsed[self.of].parts[_WORDS]
        is_leaf = words.array >= 0
        return Values(words.array[is_leaf], (to_offsets(is_leaf)[words.offsets[0]],), words.entries)

    def split(self, text: str) -> list[str]:
        return split(text)


@dataclass(kw_only=True)
class NodeTokens(Words, name="node_tokens"):
    """As an input, each leaf's word and each inner node's label."""

    of: str = dataclasses.field()

    follows = "tree"
    made_from_of = is_sequence = True

    def parse(self, table: Table) -> Values:
        words, labels = (table.parsed[self.of].parts[name] for name in (_WORDS, _LABELS))
        entries = words.entries or []
        ids = np.where(words.array >= 0, words.array, labels.array + len(entries))
        return words.with_array(ids, [*entries, *(labels.entries or ())])


@dataclass(kw_only=True)
class NodeLabels(Labels, name="node_labels"):
    """A label to predict for each node."""

    of: str = dataclasses.field()

    follows = "tree"
    made_from_of = is_sequence = True

    def parse(self, table: Table) -> Values:
        labels = table.parsed[self.of].parts[_LABELS]
        column = labels.with_array(labels.array, list(map(as_label, labels.entries or ())))
        return without_gaps(column, ["_"] if self.missing is None else self.missing)


@dataclass(kw_only=True)
class RootLabel(Class, name="root_label"):
    """The root's label, to predict for the whole example."""

    of: str = dataclasses.field()

    follows = "tree"
    made_from_of = True

    def parse(self, table: Table) -> Values:
        labels = table.parsed[self.of].parts[_LABELS]
        offsets = labels.offsets[0]
        ids = np.append(labels.array, -1)[np.where(np.diff(offsets) > 0, offsets[1:] - 1, -1)]
        return self.labelled(Values(ids, entries=list(map(as_label, labels.entries or ()))))

    def fit(self, column: Values, train: TrainingSplit) -> None:
        Labels.fit(self, column, train)  # a treebank's labels may well differ only in case

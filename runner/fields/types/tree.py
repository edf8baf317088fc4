"""A tree's shape, from brackets or from tokens and transitions. The field's own values are all zeros."""

from array import array
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.fields.base import Collector, EmptyCellError, Field, Fitting, Specs
from runner.fields.config import FieldConfig
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.fields.tokens import tokenise_as_treebank, tokenise_like
from runner.fields.types.tree_parts import Leaves, NodeTokens, parts_of
from runner.formats import brackets, trees
from runner.formats.cells import as_text, as_tokens
from runner.formats.trees import ParsedTree


@dataclass(frozen=True)
class Structure(Field, name="tree"):
    options = ("transitions",)
    offers = ("tree",)
    is_structure = True

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        leaves = [Level(part, EXAMPLE) for part, kind in parts_of(name, specs).items() if kind is Leaves]
        return Level(name, EXAMPLE, True, leaves[0] if leaves else None)

    @classmethod
    def collector(cls, name: str, intake: Intake) -> Collector:
        return _Parents(name, intake)

    @classmethod
    def fit(cls, name: str, fitting: Fitting) -> Self:
        return cls(Shape(fitting.level(name), (), 1))

    def to_predict(self, spec: FieldConfig, from_text: bool) -> FieldConfig:
        return replace(spec, transitions=None) if from_text else spec

    def from_text(self, name: str, text: str, intake: Intake, levels_read: Collection[str]) -> Any:
        """A model that reads only the leaves doesn't need a parse."""
        if name in intake.unparsed and text.strip():  # in one pair of brackets, it is an aside
            return text if text.count("(") > 1 else _sentence(name, text, intake)
        if name in levels_read or "(" in text or not text.strip():
            return text
        leaves, tree = self.shape.level.leaves, ParsedTree([], [], [])
        words = tokenise_like(text, intake.fitted[leaves.name].vocabulary if leaves else ())
        tree.add(None, None, [tree.add(None, word) for word in words])
        return tree


def _sentence(name: str, text: str, intake: Intake) -> ParsedTree:
    known = intake.fitted[intake.fitted[name].shape.level.leaves.name].vocabulary
    return trees.left_branching(tokenise_as_treebank(text, known))


class _Parents(Collector):
    def __init__(self, name: str, intake: Intake) -> None:
        super().__init__(name, intake)
        self.parents = array("i")
        parts = parts_of(name, intake.declared)
        self.label_readers = [part for part, kind in parts.items() if kind is not Leaves]
        self.labels_are_input = NodeTokens in parts.values()
        self.labelled = bool(intake.config.labelled)

    def prepare(self, sample: Sequence[Sequence[Any]]) -> None:
        if self.spec.transitions is not None:
            return
        texts = [cells[0] for cells in sample if isinstance(cells[0], str)]
        if self.name in self.intake.unparsed:
            texts = list(filter(brackets.is_one_tree, texts))
        intake, named = self.intake, self.label_readers
        trained = (intake.trained.labelled or {}).get(self.name)
        if intake.config.labelled is None and trained is not None and self.labels_are_input:
            self.labelled = trained
        # A model that learnt from labelled trees also takes bare ones.
        elif intake.config.labelled is None or (intake.predicting and named and not self.labels_are_input):
            known = next((intake.fitted[name].vocabulary for name in named if name in intake.fitted), None)
            self.labelled = brackets.detect_labels(texts, known, bool(named), trained)
            if named and not self.labelled and not intake.predicting and texts:
                raise InputError(
                    f"these trees seem to have no labels, which the field {named[0]!r} needs. "
                    "Write them as (LABEL (LABEL word) (LABEL word)). If they are so, set data.labelled=true."
                )
        intake.labelled[self.name] = self.labelled

    def parse(self, cells: Sequence[Any]) -> ParsedTree:
        tree = cells[0]
        if self.spec.transitions is not None:
            words, steps = ([as_text(item) for item in as_tokens(cell)] for cell in cells)
            if not words and not steps:
                raise EmptyCellError
            tree = trees.from_transitions(words, steps)
        elif not isinstance(tree, ParsedTree):
            if not (text := as_text(tree).strip()):
                raise EmptyCellError
            if self.name in self.intake.unparsed and not brackets.is_one_tree(text):
                return _sentence(self.name, text, self.intake)
            tree = brackets.parse(text, self.labelled, tagged_words=not self.labels_are_input)
        if self.name in self.intake.unparsed:  # any binary tree will hold the place of the model's own
            return trees.left_branching([word for word in tree.words if word is not None])
        tree = trees.collapse(tree) if self.intake.config.collapse else tree
        return trees.binarise(tree) if self.intake.config.binarize else tree

    def add(self, value: ParsedTree) -> None:
        self.parents.extend(value.parents)
        self.lengths.append(len(value.parents))

    def finish(self, raw: Raw) -> None:
        super().finish(raw)
        raw.parents[self.name] = np.asarray(self.parents, np.int32)
        raw.values[self.name] = np.zeros(len(self.parents), np.int8)

"""The field that holds a tree's shape."""

from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from ops.base.errors import InputError
from runner.fields import tokens
from runner.fields.base import Collector, EmptyCellError, Setting
from runner.fields.raw import Raw
from runner.formats import brackets, trees
from runner.formats.trees import Tree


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

"""The words and the labels of a tree."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ops.plan.structure import EXAMPLE, Level
from runner.fields.base import FIELD_TYPES, Collector, Field, Specs
from runner.fields.ids import Labels, Words
from runner.fields.types.classes import Class
from runner.formats.cells import split
from runner.formats.trees import ParsedTree


def parts_of(tree: str, specs: Specs) -> dict[str, type[Field]]:
    return {name: FIELD_TYPES[spec.type] for name, spec in specs.items() if spec.of == tree}


@dataclass(frozen=True)
class Leaves(Words, name="leaves"):
    follows = "tree"
    offers = ("steps", "tokens", "words")
    needs_of = made_from_of = is_sequence = shapes_owner = True

    @classmethod
    def level_of(cls, name: str, specs: Specs, earlier: Mapping[str, Level]) -> Level:
        return earlier[str(specs[name].of)].leaves or EXAMPLE

    @classmethod
    def tokens_in(cls, tree: ParsedTree, collector: Collector) -> Iterable[Any]:
        return [word for word in tree.words if word is not None]

    def split(self, text: str) -> list[str]:
        return split(text)


@dataclass(frozen=True)
class NodeTokens(Words, name="node_tokens"):
    follows = "tree"
    needs_of = made_from_of = is_sequence = True

    @classmethod
    def tokens_in(cls, tree: ParsedTree, collector: Collector) -> Iterable[Any]:
        return [label if word is None else word for label, word in zip(tree.labels, tree.words, strict=True)]


@dataclass(frozen=True)
class NodeLabels(Labels, name="node_labels"):
    follows = "tree"
    needs_of = made_from_of = is_sequence = True
    unlabelled = ("_",)

    @classmethod
    def tokens_in(cls, tree: ParsedTree, collector: Collector) -> Iterable[Any]:
        return tree.labels


@dataclass(frozen=True)
class RootLabel(Labels, name="root_label"):
    options = Class.options
    follows = "tree"
    needs_of = made_from_of = stratifies = True

    @classmethod
    def tokens_in(cls, tree: ParsedTree, collector: Collector) -> Iterable[Any]:
        return Class.tokens_in(tree.labels[-1], collector)

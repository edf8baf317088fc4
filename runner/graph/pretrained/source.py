"""A pretrained model as it was published, and the uses that a graph makes of it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ops.base.errors import InputError, suggest
from runner.data.pretrained.hub import CONFIG, ModelFiles
from runner.graph.graph import BlockUse
from runner.graph.library import Definitions
from runner.graph.pretrained.family import Family, TaskHead, read_family

EMBEDDING = "embedding"  # the head that sentence-transformers' files define, whatever the family
LANGUAGE = "language"
# A family that describes no such head can still be fine-tuned with these, but not exported with them.
PLAIN_HEADS = {
    LANGUAGE: TaskHead(tied="embed", nodes={"scores": {"op": "dense", "input": "x", "size": "$size", "bias": False}}),
}


@dataclass(frozen=True)
class Source:
    files: ModelFiles
    config: Mapping[str, Any]
    family_name: str
    family: Family

    @staticmethod
    def open(files: ModelFiles, family_name: str | None, library: Definitions) -> Source:
        config = files.settings(CONFIG, required=True)
        family_name = family_name or config.get("model_type")
        if not isinstance(family_name, str):
            raise InputError(f"its {CONFIG} has no model_type. Name its `family` on the node.")
        family = read_family(family_name, library)
        family.check(config)
        return Source(files, family.defaults | config, family_name, family)

    @staticmethod
    def of(args: Mapping[str, Any]) -> Source:
        """Open the model that a use's arguments record."""
        return Source.open(ModelFiles(str(args["pretrained"]), args["commit"]), args["family"], Definitions())

    def head(self, name: str) -> TaskHead:
        heads = PLAIN_HEADS | self.family.heads
        if name not in heads:
            raise InputError(f"its family has no head {name!r}.{suggest(name, [*heads, EMBEDDING])}")
        return heads[name]

    @property
    def published_head(self) -> str | None:
        """The name of the head that the model was saved with."""
        classes = [str(name) for name in self.config.get("architectures") or ()]
        for name, head in self.family.heads.items():
            if head.architecture and any(each.endswith(head.architecture) for each in classes):
                return name
        return None

    @property
    def labels(self) -> list[str]:
        """The classes that its head scores, in order."""
        names = self.config.get("id2label")
        if not isinstance(names, dict):
            return [f"LABEL_{index}" for index in range(self.config.get("num_labels", 2))]
        labels = [names.get(str(index)) for index in range(len(names))]
        if None in labels or len(set(map(str, labels))) < len(labels):
            raise InputError(f"the id2label of its {CONFIG} must give each id from 0 up a label of its own.")
        return list(map(str, labels))

    @property
    def is_tied(self) -> bool:
        return bool(self.config.get("tie_word_embeddings", True))


def pretrained_uses(blocks: Mapping[str, BlockUse]) -> dict[str, Mapping[str, Any]]:
    """Return the arguments of each pretrained node, by its path."""
    return {path: block.args for path, block in blocks.items() if {"pretrained", "commit"} <= block.args.keys()}


def head_uses(blocks: Mapping[str, BlockUse]) -> dict[str, Mapping[str, Any]]:
    """Return the arguments of each head, by its path. Its `pretrained` is the path of its model's node."""
    return {path: block.args for path, block in blocks.items() if {"pretrained", "head"} <= block.args.keys()}


def head_names(blocks: Mapping[str, BlockUse]) -> dict[str, str]:
    """Return each head's path by that of its last node. Results take the first, as the second varies with the model."""
    return {blocks[path].output: path for path in head_uses(blocks)}


def published_length(blocks: Mapping[str, BlockUse]) -> int | None:
    """Return the most tokens that a graph's pretrained models were made for."""
    return min((args["length"] for args in pretrained_uses(blocks).values() if args.get("length")), default=None)

"""Turns a node with `pretrained` into a block: the model's own, or with `head`, one of its task heads."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ops.base.errors import InputError, suggest
from runner.base.options import parse
from runner.data.pretrained.hub import ModelFiles
from runner.fields.adopting import piece_fields, segments_field
from runner.graph.blocks import Definition, read_definition
from runner.graph.library import Definitions
from runner.graph.pretrained.family import Part
from runner.graph.pretrained.sentences import read_sentence_head
from runner.graph.pretrained.source import EMBEDDING, Source
from runner.graph.specs import ARGUMENT, Scope, Written, given

PIECES = "pieces"  # the node that puts a sentence's tokens under its words
Settings = Mapping[str, Written]


def pretrained_block(
    path: str, settings: Settings, library: Definitions, fields: Collection[str], model: Mapping[str, Any]
) -> Definition:
    """Return the block. The node's own keys become arguments, so that the graph records where its weights come from."""
    if given(settings, "head"):
        return _head_block(path, settings, library, model)
    setting = settings["pretrained"]
    source = open_source(path, settings, library)
    with _blaming(path, setting):
        block = _family_block(source, library, setting.key)

    length = block.args["length"].value if "length" in block.args else None
    most = given(settings, "max_tokens")
    if most and not 0 < parse(int, most.value, most.key) <= (length or most.value):
        limit = f"from 1 to {length or 'any number'}, the positions of {source.files.name}"
        raise most.error(f"node {path!r}: max_tokens must be {limit}.")
    recorded = {"pretrained": source.files.name, "commit": source.files.commit, "family": source.family_name}
    block = _with_args(block, recorded | dict.fromkeys(("revision", "max_tokens", "prompt")), setting.key)

    reads = given(settings, "input")
    field = reads.names("its input")[0].outermost().value if reads and reads.value else ""
    tokens, places = piece_fields(field)
    if {tokens, places} <= set(fields):
        return _under_words(block, tokens, places, setting.key)
    if source.family.pair and segments_field(field) in fields:
        return _for_pairs(block, source.family.pair, segments_field(field), setting.key)
    return block


def model_settings(path: str, setting: Written, model: Mapping[str, Any]) -> Settings:
    """Return the keys of the pretrained node that a head's `pretrained` names."""
    nodes = Written(model["nodes"], "model.nodes", Scope()).entries("nodes")
    owners = {
        name: node.entries(name)
        for name, node in nodes.items()
        if isinstance(node.value, dict) and node.value.get("pretrained") and not node.value.keys() & {"op", "head"}
    }
    owner = setting.name(f"the model of {path!r}")
    if owner not in owners:
        message = f"node {path!r} is a head, so its `pretrained` must name the node of its model, and not {owner!r}."
        raise setting.error(message + suggest(owner, owners))
    return owners[owner]


@contextmanager
def _blaming(path: str, setting: Written, model: str | None = None) -> Iterator[None]:
    name = model or setting.name(f"the model of {path!r}")
    try:
        yield
    except InputError as error:
        key = error.key if str(error.key).startswith("conf/") else setting.key
        raise InputError(f"node {path!r}, from {name}: {error.message}", key) from None


def open_source(path: str, settings: Settings, library: Definitions) -> Source:
    names = {key: by.name(key) for key in ("pretrained", "revision", "family") if (by := given(settings, key))}
    with _blaming(path, settings["pretrained"]):
        return Source.open(ModelFiles.find(names["pretrained"], names.get("revision")), names.get("family"), library)


def _family_block(source: Source, library: Definitions, key: str) -> Definition:
    family = source.family
    if (written := library.open("block", family.block)) is None:
        raise InputError(f"its family uses the block {family.block!r}, which is not in conf/block/.")
    block = read_definition(family.block, written)
    if unknown := family.args.keys() - block.args.keys():
        raise InputError(f"its family sets {min(unknown)!r}, which is no argument of the block {block.name!r}.")
    if len(block.inputs) != 1:
        raise InputError(f"the block {block.name!r} must have one input, the ids of the tokens.")
    return _with_args(block, family.arguments(source.config), key)


def _with_args(block: Definition, values: Mapping[str, Any], key: str) -> Definition:
    args = {name: Written(value, key, Scope()) for name, value in values.items()}
    return dataclasses.replace(block, args=block.args | args)


def _head_block(path: str, settings: Settings, library: Definitions, model: Mapping[str, Any]) -> Definition:
    setting = settings["head"]
    name = setting.name(f"the head of {path!r}")
    owner = settings["pretrained"].value
    owners_keys = model_settings(path, settings["pretrained"], model)
    source = open_source(owner, owners_keys, library)
    with _blaming(path, setting, source.files.name):
        if name == EMBEDDING:
            mode = given(settings, "mode")
            nodes = read_sentence_head(source.files, mode.name("mode") if mode else None).nodes
            args: dict[str, Any] = {"mode": None}
        else:
            nodes, args = _task_head(source, name, owner, _family_block(source, library, setting.key))
            fixes_embeddings = any(by.value for key in ("adapter", "frozen") if (by := given(owners_keys, key)))
            if source.head(name).tied and not source.is_tied and fixes_embeddings and not given(settings, "frozen"):
                last = next(reversed(nodes))  # as large as the embeddings, so it stays fixed when they do
                nodes[last] = nodes[last] | {"frozen": True}
            args["new"] = given(settings, "size") is not None
        block = read_definition(name, Written({"inputs": ["x"], "nodes": nodes}, setting.key, Scope()))
    return _with_args(block, args | {"pretrained": owner, "head": name}, setting.key)


def _task_head(source: Source, name: str, owner: str, base: Definition) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a head's nodes and arguments. It may use the arguments of the family's block too."""
    head = source.head(name)
    nodes = dict(head.nodes)
    if head.tied and source.is_tied:
        last = next(reversed(nodes))
        nodes[last] = nodes[last] | {"share": f"{owner}.{head.tied}"}
    used = set(ARGUMENT.findall(str(nodes)))
    args = {key: by.value for key, by in base.args.items() if key in used} | head.arguments(source.config)
    args["size"] = source.config.get("vocab_size") if head.tied else len(source.labels)
    return nodes, args


def _for_pairs(block: Definition, pair: Part, segments: str, key: str) -> Definition:
    """Apply a family's changes for pairs. New nodes come first, so that they count among the embeddings."""
    nodes = {name: Written({}, key, Scope()) for name in pair.nodes if name not in block.nodes} | block.nodes
    for name, change in pair.nodes.items():
        nodes[name] = dataclasses.replace(nodes[name], value=nodes[name].value | change)
    block = dataclasses.replace(block, nodes=_rewired(nodes, "segments", segments))
    return _with_args(block, {"pair": True}, key)


def _under_words(block: Definition, tokens: str, places: str, key: str) -> Definition:
    """Make the block read the tokens of the whole sentence, and put its result back under the words."""
    nodes = _rewired(block.nodes, block.inputs[0], tokens)
    nodes[PIECES] = Written({"op": "select", "input": [block.output, places]}, f"{key}.{PIECES}", Scope())
    return dataclasses.replace(block, nodes=nodes, output=PIECES)


def _rewired(nodes: Mapping[str, Written], old: str, new: str) -> dict[str, Written]:
    rewired = {}
    for name, node in nodes.items():
        spec = dict(node.value)
        for option in spec.keys() & {"input", "inputs"}:
            names = spec[option] if isinstance(spec[option], list) else [spec[option]]
            spec[option] = [new if each == old else each for each in names]
        rewired[name] = dataclasses.replace(node, value=spec)
    return rewired

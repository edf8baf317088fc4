"""A node with `pretrained`: its family's block, with the arguments that the model's config gives."""

import dataclasses
from collections.abc import Collection, Mapping

from ops.base.errors import InputError
from runner.base.options import parse
from runner.data.hub import CONFIG, ModelFiles
from runner.fields.adopting import piece_fields
from runner.graph.blocks import Definition, read_definition
from runner.graph.library import Definitions
from runner.graph.pretrained.family import read_family
from runner.graph.specs import Scope, Written, given

PIECES = "pieces"  # the node that puts a sentence's tokens under its words


def pretrained_block(
    path: str, settings: Mapping[str, Written], library: Definitions, fields: Collection[str]
) -> Definition:
    """The node's own keys become arguments, so that the graph records where its weights come from."""
    setting, revision, forced = settings["pretrained"], given(settings, "revision"), given(settings, "family")
    name = setting.name(f"the model of {path!r}")
    try:
        files = ModelFiles.find(name, revision.name("revision") if revision else None)
        config = files.settings(CONFIG, required=True)
        kind = forced.name("family") if forced else config.get("model_type")
        if not isinstance(kind, str):
            raise InputError(f"its {CONFIG} has no model_type. Name its `family` on the node.")
        family = read_family(kind, library)
        values = family.arguments(config)
        if (written := library.open("block", family.block)) is None:
            raise InputError(f"its family uses the block {family.block!r}, which is not in conf/block/.")
        block = read_definition(family.block, written)
        if unknown := family.args.keys() - block.args.keys():
            raise InputError(f"its family sets {min(unknown)!r}, which is no argument of the block {block.name!r}.")
        if len(block.inputs) != 1:
            raise InputError(f"the block {block.name!r} must have one input, the ids of the tokens.")
    except InputError as error:
        key = error.key if str(error.key).startswith("conf/") else setting.key
        raise InputError(f"node {path!r}, from {name}: {error.message}", key) from None

    length = values.get("length", block.args["length"].value if "length" in block.args else None)
    if (most := given(settings, "max_tokens")) and not 0 < parse(int, most.value, most.key) <= (length or most.value):
        raise most.error(
            f"node {path!r}: max_tokens must be from 1 to {length or 'any number'}, the positions of {name}."
        )
    values |= {"pretrained": name, "revision": None, "commit": files.commit, "family": kind, "max_tokens": None}
    args = block.args | {argument: Written(value, setting.key, Scope()) for argument, value in values.items()}
    block = dataclasses.replace(block, args=args)
    source = given(settings, "input")
    tokens, places = piece_fields(source.names("its input")[0].outermost().value if source and source.value else "")
    return _under_words(block, tokens, places, setting.key) if {tokens, places} <= set(fields) else block


def _under_words(block: Definition, tokens: str, places: str, key: str) -> Definition:
    """The block reads the tokens of the whole sentence, and its result goes back under the words."""
    nodes = {}
    for name, node in block.nodes.items():
        spec = dict(node.value)
        for option in spec.keys() & {"input", "inputs"}:
            names = spec[option] if isinstance(spec[option], list) else [spec[option]]
            spec[option] = [tokens if each == block.inputs[0] else each for each in names]
        nodes[name] = dataclasses.replace(node, value=spec)
    nodes[PIECES] = Written({"op": "select", "input": [block.output, places]}, f"{key}.{PIECES}", Scope())
    return dataclasses.replace(block, nodes=nodes, output=PIECES)

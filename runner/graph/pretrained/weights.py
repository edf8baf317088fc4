"""The weights of a graph's pretrained blocks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ops.base.errors import InputError
from ops.layers.adapters import adapter_names
from ops.plan.weights import Weight
from runner.data.hub import ModelFiles
from runner.graph.graph import BlockUse, Graph
from runner.graph.library import Definitions
from runner.graph.pretrained.family import read_family


def pretrained_uses(blocks: Mapping[str, BlockUse]) -> dict[str, Mapping[str, Any]]:
    """The arguments of each."""
    return {path: block.args for path, block in blocks.items() if {"pretrained", "commit"} <= block.args.keys()}


def files_of(args: Mapping[str, Any]) -> ModelFiles:
    return ModelFiles(str(args["pretrained"]), args["commit"])


def pretrained_weights(graph: Graph) -> dict[str, Weight]:
    weights: dict[str, Weight] = {}
    for path, args in pretrained_uses(graph.blocks).items():
        try:
            weights |= _load(graph, path, args)
        except InputError as error:
            message = f"node {path!r}, from {args['pretrained']}: {error.message}"
            raise InputError(message, f"model.nodes.{path}.pretrained") from None
    return weights


def _load(graph: Graph, path: str, args: Mapping[str, Any]) -> dict[str, Weight]:
    nodes = graph.under(path)
    wanted = {
        f"{node.path}.{name}": (node, parameter)
        for node in nodes
        for name, parameter in node.parameters.items()
        if name not in adapter_names(node.op, node.parameters)
    }
    owned = {name for name, (node, _) in wanted.items() if node.weight_name(name.rpartition(".")[2]) == name}
    if not owned:
        return {}
    for name, (node, _) in wanted.items():
        if name.rpartition(".")[2] in node.init:
            raise InputError(f"{name} starts from the model's weights, so it takes no `init`.")
    family, loaded = read_family(args["family"], Definitions()), {}
    for stored, whole in files_of(args).arrays():
        for local, array in family.convert(stored, whole):
            if (name := f"{path}.{local}") not in wanted:
                raise InputError(f"its weight {stored} is left over: the block has no {local}.")
            parameter = wanted[name][1]
            if array.shape != parameter.shape:
                raise InputError(
                    f"its weight {stored} gives {local} the shape {list(array.shape)}, "
                    f"but the block needs {list(parameter.shape)}."
                )
            if name in loaded:
                raise InputError(f"its weight {stored} is left over: another has already set {local}.")
            if array.dtype.kind in "iub" or not np.isfinite(array).all():
                raise InputError(f"its weight {stored} must hold finite floating-point numbers.")
            if name in owned:
                loaded[name] = Weight(parameter.shape, parameter.kind == "table")
                loaded[name].set(array)
    if missing := sorted(owned - loaded.keys()):
        names = [f"{local} ({family.origin(local)})" for local in (name.removeprefix(f"{path}.") for name in missing)]
        raise InputError(f"{len(missing)} weight(s) are missing: {', '.join(names[:5])}{', ...' * (len(names) > 5)}.")
    return loaded

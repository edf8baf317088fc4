"""A cut in YAML: part of a trained model, presented as a block."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from ops.base.errors import InputError
from ops.layers.abilities import StartsFromFile
from runner.base.options import parse
from runner.graph.blocks import Definition
from runner.graph.graph import Graph, WeightSource, options_of
from runner.graph.specs import CUT_KEYS, Scope, Written, about, given
from runner.graph.trained import open_trained

WeightsMode = Literal["share", "clone", "freeze"]


class Reuse:
    """The cuts of one model."""

    def __init__(self) -> None:
        self._graphs: dict[Path, Graph] = {}
        self._shared: dict[tuple[Path, str], str] = {}  # who holds each trained node's weights for `weights: share`

    def definition(self, path: str, key: str, settings: Mapping[str, Written], owns: bool) -> Definition:
        with about(f"the cut {path!r}"):
            checkpoint = settings["checkpoint"]
            start = given(settings, "start")
            end = given(settings, "end")
            weights = given(settings, "weights")
            mode = parse(WeightsMode, weights.value, weights.key) if weights else "clone"
            if end is None:
                raise InputError("it needs `end`, the last node to take.", key)
            folder = Path(checkpoint.name("checkpoint")).expanduser().absolute()
            trained = self._graph(folder, checkpoint.key)
            starts = [item.value for item in start.names("start")] if start else []
            last = end.name("end")
            try:
                cut = trained.cut(starts, [last])
            except InputError as error:
                raise InputError(error.message, f"{key}.{error.key}") from None
            if cut.losses:
                raise end.error(f"it must end before the loss {cut.losses[0].path!r}. Give the new model its own loss.")

        if holder := cut.nodes[cut.outputs[0]].part_of:  # nothing else reads that node, so the part can stand for it
            alone = dataclasses.replace(cut.nodes[cut.outputs[0]], path=holder, part_of=None, standalone=False)
            whole = {
                name: alone if name == holder else node for name, node in cut.nodes.items() if node.part_of != holder
            }
            cut = dataclasses.replace(cut, nodes=whole | {holder: alone}, outputs=(holder,))
        names = _local_names(cut)
        owners = self._shared if mode == "share" and owns else {}
        nodes = {}
        for node in (node for node in cut.nodes.values() if not node.part_of):
            spec: dict[str, Any] = {"op": type(node.op), "input": [names[name] for name in node.inputs]}
            op = node.op.restarted() if isinstance(node.op, StartsFromFile) else node.op
            spec |= options_of(dataclasses.replace(node, op=op))
            if mode == "freeze" or node.eval_mode:  # a fixed part, such as a teacher, adds no noise
                spec["eval_mode"] = True
            if node.parameters:
                here = f"{path}.{names[node.path]}"
                owner = owners.setdefault((folder, node.share or node.path), here)
                source = dataclasses.asdict(WeightSource(str(folder), node.path))
                spec |= (
                    {"source": source, "frozen": mode == "freeze" or list(node.frozen_weights) or False}
                    if owner == here
                    else {"share": owner}
                )
                spec |= {"source": source} if node.own else {}
            nodes[names[node.path]] = Written(spec, f"{key}.{names[node.path]}", Scope())
        inputs = [names[name] for name in cut.fields]
        defaults = list(cut.fields) if set(cut.fields) <= set(trained.fields) else []
        return Definition("cut", inputs, nodes, names[cut.outputs[0]], default_inputs=defaults, literal=True)

    def _graph(self, folder: Path, key: str) -> Graph:
        if folder not in self._graphs:
            self._graphs[folder] = open_trained(folder, key)[1]
        return self._graphs[folder]


def _local_names(cut: Graph) -> dict[str, str]:
    """Names without dots: the block that holds the whole cut is dropped, and other dots become underscores."""
    parts = {path: path.split(".") for path, node in cut.nodes.items() if not node.part_of}
    while all(len(part) > 1 for part in parts.values()) and len({part[0] for part in parts.values()}) == 1:
        parts = {path: part[1:] for path, part in parts.items()}
    names: dict[str, str] = {}
    taken = set(CUT_KEYS)
    for path in [*cut.nodes, *cut.fields]:
        if path in cut.nodes and (owner := cut.nodes[path].part_of):
            names[path] = names[owner] + path.removeprefix(owner)
            continue
        name = "_".join(parts.get(path) or path.split("."))
        while name in taken:
            name += "_"
        taken.add(name)
        names[path] = name
    return names

"""Loads the weights of a graph's pretrained nodes and their heads."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.adapters import adapter_names
from ops.plan.weights import Weight
from runner.graph.graph import Graph
from runner.graph.pretrained.family import Part
from runner.graph.pretrained.sentences import WEIGHT_NAMES, read_sentence_head
from runner.graph.pretrained.source import EMBEDDING, LANGUAGE, Source, head_uses, pretrained_uses


def pretrained_weights(graph: Graph) -> dict[str, Weight]:
    weights: dict[str, Weight] = {}
    for path, args in pretrained_uses(graph.blocks).items():
        try:
            weights |= _load(graph, path, args)
        except InputError as error:
            message = f"node {path!r}, from {args['pretrained']}: {error.message}"
            raise InputError(message, f"model.nodes.{path}.pretrained") from None
    return weights


class _Receiver:
    """Collects the weights of one use, and checks each against its node."""

    def __init__(self, graph: Graph, path: str, table: Part, is_new: bool = False, tied_to: str = "") -> None:
        """A head that `is_new` takes what the model has, except for its last node. `tied_to` is its model's path."""
        self.path = path
        self.table = table
        self.is_new = is_new
        self.loaded: dict[str, Weight] = {}
        self._parameters = {}
        self._owners: dict[str, str] = {}  # of the weights that it shares
        self._stored_copies: dict[str, tuple[str, Array]] = {}  # what the files hold for those, by their owner
        self.owned = set()
        for node in graph.under(path):
            for name in node.parameters.keys() - adapter_names(node.op, node.parameters):
                full = f"{node.path}.{name}"
                self._parameters[full] = node.parameters[name]
                if node.weight_name(name).startswith(f"{tied_to}."):
                    self._owners[full] = node.weight_name(name)
                if node.weight_name(name) != full or (is_new and node.path == graph.resolve(path)):
                    continue
                if name in node.init and not is_new:
                    raise InputError(f"{full} starts from the model's weights, so it takes no `init`.")
                self.owned.add(full)

    def take(self, stored: str, local: str, array: Array) -> None:
        name = f"{self.path}.{local}"
        if name not in self._parameters and not self.is_new:
            raise InputError(f"its weight {stored} is left over: the block has no {local}.")
        if name in self._owners:
            self._stored_copies[self._owners[name]] = stored, array
        if name not in self.owned:
            return
        parameter = self._parameters[name]
        if array.shape != parameter.shape:
            shapes = f"the shape {list(array.shape)}, but the block needs {list(parameter.shape)}"
            raise InputError(f"its weight {stored} gives {local} {shapes}.")
        if name in self.loaded and not np.array_equal(self.loaded[name].get(), array.astype(np.float32)):
            raise InputError(f"its weight {stored} is left over: another has already set {local}, to other values.")
        if array.dtype.kind in "iub" or not np.isfinite(array).all():
            raise InputError(f"its weight {stored} must hold finite floating-point numbers.")
        self.loaded[name] = Weight(parameter.shape, parameter.kind == "table")
        self.loaded[name].set(array)

    def check_ties(self, body: Mapping[str, Weight]) -> None:
        """`transformers` unties an output layer that is stored with values of its own, whatever the config says."""
        for owner, (stored, array) in self._stored_copies.items():
            if owner in body and not np.array_equal(body[owner].get(), array.astype(np.float32)):
                raise InputError(
                    f"its config ties {stored} to the embeddings, but their values differ. "
                    "Set tie_word_embeddings to false in a copy of its config.json."
                )

    def _origin(self, local: str) -> str:
        return next((stored for stored, _ in self.table.origins(local)), "not in its table")

    def finish(self, advice: str = "") -> dict[str, Weight]:
        missing = sorted(name.removeprefix(f"{self.path}.") for name in self.owned - self.loaded.keys())
        if missing and not self.is_new:
            names = [f"{local} ({self._origin(local)})" for local in missing[:5]]
            more = ", ..." if len(missing) > 5 else ""
            raise InputError(f"{len(missing)} weight(s) are missing: {', '.join(names)}{more}.{advice}")
        return self.loaded


def _load(graph: Graph, path: str, args: Mapping[str, Any]) -> dict[str, Weight]:
    source = Source.of(args)
    family = source.family
    body = _Receiver(graph, path, family.table(bool(args.get("pair"))))
    if not body.owned:  # it shares another node's
        return {}
    uses = {name: use for name, use in head_uses(graph.blocks).items() if use["pretrained"] == path}
    heads = [
        _Receiver(graph, name, family.head_table(source.head(use["head"])), use["new"], path)
        for name, use in uses.items()
        if use["head"] != EMBEDDING
    ]
    _check_tying(graph, path, source)
    for stored, whole in source.files.arrays():
        if not body.table.locate(family.plain(stored)) and not family.is_spare(stored):
            raise InputError(f"its weight {stored} is left over: its family has it neither in `weights` nor `unused`.")
        for receiver in (body, *heads):
            for local, array in family.convert(stored, whole, receiver.table):
                receiver.take(stored, local, array)
    weights = body.finish()
    for head in heads:
        head.check_ties(weights)
        weights |= head.finish(f" It was not saved with this head. To train a new one, give {head.path!r} a `size`.")
    for name, use in uses.items():
        if use["head"] == EMBEDDING:
            weights |= _sentence_weights(graph, name, source)
    return weights


def _sentence_weights(graph: Graph, path: str, source: Source) -> dict[str, Weight]:
    head = read_sentence_head(source.files)
    receiver = _Receiver(graph, path, Part())
    for node, folder in head.folders.items():
        layer = WEIGHT_NAMES[head.nodes[node]["op"]]
        for stored, array in source.files.arrays(folder):
            receiver.take(f"{folder}/{stored}", f"{node}.{stored.removeprefix(f'{layer}.')}", array)
    return receiver.finish()


def _check_tying(graph: Graph, path: str, source: Source) -> None:
    """An output layer that shares the embeddings is right only for a model that was trained so."""
    for node in () if source.is_tied else graph.nodes.values():
        if node.share and node.share.startswith(f"{path}.") and node.op.name != graph.nodes[node.share].op.name:
            raise InputError(
                f"its output layer has weights of its own, so {node.path!r} must not share {node.share!r}. "
                f"Write that node as {{pretrained: {path}, head: {LANGUAGE}, input: {path}}}."
            )

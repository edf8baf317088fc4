"""Expanded nodes are wired into a graph. Every mistake is reported here, before anything is compiled."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from ops.base.errors import InputError, suggest
from ops.layers.abilities import RunsCell
from ops.layers.base import PREDICTED, FinalRow, Loss
from ops.layers.equations import Equations
from ops.network.node import Node
from ops.plan.structure import Shape, previous_of
from runner.base.options import parse
from runner.graph.expand import Entry, Expansion, OpenCut
from runner.graph.graph import BlockUse, Graph, WeightSource, part_at, parts_near
from runner.graph.library import Definitions
from runner.graph.options import Counts, Labels, OpMaker, nodes_in_options
from runner.graph.sharing import with_weights
from runner.graph.specs import MAX_MODEL_SIZE, Scope, Written, about, check_keys, check_size, given

# `expanded`, `requires` and `language` are written by Graph.to_mapping, not by hand.
MODEL_KEYS = ("nodes", "blocks", "cells", "ops", "outputs", "expanded", "requires", "language")


def assemble(
    model: Mapping[str, Any],
    fields: Mapping[str, Shape],
    labels: Labels,
    open_cut: OpenCut,
    counts: Counts | None = None,
) -> Graph:
    # A stored model holds its own ops, so no file in the working directory may replace one.
    library = Definitions(shipped_ops="language" in model)
    with library.citing():
        expansion = expand(model, open_cut, library)
        parts = _parts(model)
        requires = {op: plugin.name("a plug-in") for op, plugin in _section(parts, "requires").items()}
        paths = [*expansion.nodes, *expansion.blocks]
        maker = OpMaker(
            fields, labels, counts or {}, _section(parts, "cells"), _section(parts, "ops"), requires, paths, library
        )
        return _Builder(expansion, maker, fields).build(given(parts, "outputs"))


def expand(model: Mapping[str, Any], open_cut: OpenCut, library: Definitions) -> Expansion:
    """Expand the model's blocks and cuts into nodes, which needs no data."""
    check_size(model, MAX_MODEL_SIZE, "model")
    parts = _parts(model)
    check_keys(parts, MODEL_KEYS, "the model")
    if not given(parts, "nodes") or not parts["nodes"].value:
        raise InputError("the model has no nodes. Choose one with +experiment=NAME or model=NAME.", "model")
    stored = {path: _stored_block(block) for path, block in _section(parts, "expanded").items()}
    return Expansion(parts["nodes"], _section(parts, "blocks"), stored, open_cut, library)


def _parts(model: Mapping[str, Any]) -> dict[str, Written]:
    return Written(model, "model", Scope()).entries("model")


def _section(parts: Mapping[str, Written], name: str) -> dict[str, Written]:
    entries = parts[name].entries(name) if given(parts, name) else {}
    return {key: entry for key, entry in entries.items() if entry.value is not None}


def _stored_block(block: Written) -> BlockUse:
    parts = block.entries("an expanded block")
    if set(parts) != {"name", "output", "args"}:
        raise block.error("an expanded block has a name, an output and args. Write your own blocks under `blocks`.")
    parts["args"].entries("args")
    return BlockUse(parts["name"].name("name"), parts["output"].name("output"), parts["args"].value)


class _Builder:
    def __init__(self, expansion: Expansion, maker: OpMaker, fields: Mapping[str, Shape]) -> None:
        self.expansion = expansion
        self.entries = expansion.nodes
        self.fields = fields
        self.maker = maker
        self.kinds = {path: maker.kind(entry) for path, entry in self.entries.items()}
        self.nodes: dict[str, Node] = {}
        self._named: dict[str, tuple[Written, str]] = {}  # where each path was first written, and by what

    def build(self, outputs: Written | None) -> Graph:
        for path, entry in (self.entries | self.expansion.uses).items():
            if path in self.fields:
                raise InputError(f"node {path!r} has the name of a data field. Rename the node.", entry.key)
        for path, use in self.expansion.uses.items():
            for name in use.inputs():
                self._resolve(name, f"node {path!r} reads")
        inputs = {path: self._inputs(entry) for path, entry in self.entries.items()}
        self._targets = {names[-1] for path, names in inputs.items() if given(self.entries[path].settings, "target")}
        for path in self._order({path: tuple(map(self._entry_of, names)) for path, names in inputs.items()}):
            self.nodes[path] = self._node(self.entries[path], inputs[path])
        # Entries are in an order where each owner comes before those that share it.
        for path, entry in self.entries.items():
            with about(f"node {path!r}"):
                self.nodes[path] = with_weights(self.nodes[path], entry, self.nodes, self.expansion)

        for node in list(self.nodes.values()):
            if isinstance(node.op, Loss) and node.op.has_own_prediction:
                self.nodes[node.scores] = node.part(PREDICTED)
        chosen = self._outputs(outputs)
        self.nodes |= {
            path: part for path in self.nodes if (part := part_at(path, self.nodes))
        }  # with its final weights
        read = {name: self.fields[name] for node in self.nodes.values() for name in node.inputs if name in self.fields}
        return Graph(self.nodes, read, chosen, self._blocks(), self._sources())

    def _resolve(self, name: Written, subject: str) -> str:
        name = name.outermost()
        scope = name.scope
        if scope.holds(name.value):
            path = self.expansion.follow(scope.prefix + name.value)
            if self._entry_of(path) in self.entries:
                self._named.setdefault(path, (name, subject))
                return path
        elif name.value in self.fields:
            return str(name.value)
        paths = [*self.entries, *self.expansion.blocks]
        visible = [path.removeprefix(scope.prefix) for path in paths if path.startswith(scope.prefix)]
        hint = suggest(name.value, {*visible, *scope.inputs, *self.fields})
        if scope.prefix and name.value in paths:
            hint = " A block sees a node outside it only through its `inputs`."
        raise name.error(f"{subject} {name.value!r}, which doesn't exist.{hint}")

    def _entry_of(self, path: str) -> str:
        """Return the node that computes a path, which may name one of its outputs."""
        return path if path in self.entries or path in self.fields else path.rpartition(".")[0]

    def _shape(self, path: str) -> Shape:
        """Return the shape at a path. A named output becomes a node when it is first needed."""
        if path in self.fields:
            return self.fields[path]
        if path not in self.nodes:
            name, subject = self._named[path]
            try:
                part = part_at(path, self.nodes)
            except InputError as error:
                raise name.error(f"{subject} {name.value!r}: {error.message}") from None
            if part is None:
                hint = suggest(path, parts_near(path, self.nodes) or self.entries)
                raise name.error(f"{subject} {name.value!r}, which doesn't exist.{hint}")
            self.nodes[path] = part
        return self.nodes[path].shape

    def _inputs(self, entry: Entry) -> tuple[str, ...]:
        op = self.kinds[entry.path]
        subject = f"node {entry.path!r}"
        names = [self._resolve(name, f"{subject} reads") for name in self.maker.inputs(entry, op)]
        names = [previous_of(name) if previous_of(name) in self.fields else name for name in names]
        for name in names:
            if name in self.kinds and issubclass(self.kinds[name], Loss):
                message = f"{subject} reads the loss {name!r}. Losses are summed by their `weight`; no node reads one."
                raise InputError(message, entry.key_of("input"))
        is_loss = issubclass(op, Loss)
        target = given(entry.settings, "target")
        by_equations = issubclass(op, Equations)  # then its equations say whether it has a target
        if is_loss and not target and not by_equations:
            raise InputError(f"{subject} needs a `target`, the field to predict.{suggest('', self.fields)}", entry.key)
        fewest = op.arity[0] - is_loss
        most = None if op.arity[1] is None else op.arity[1] - is_loss
        if not names or (not (is_loss and by_equations) and not fewest <= len(names) <= (most or len(names))):
            fewest = max(fewest, 1)
            count = fewest if fewest == most else f"{fewest} or more" if most is None else f"{fewest} to {most}"
            message = f"{subject} ({op.name}) takes {count} input(s), but `input` names {len(names)}."
            raise InputError(message, entry.key_of("input"))
        if target:
            if not is_loss:
                raise target.error(f"{subject} has a target, but {op.name} is not a loss.")
            field = dataclasses.replace(target, value=target.name(f"the target of {entry.path!r}"))
            names.append(self._resolve(field, f"{subject} has the target"))
            if names[-1] in self.kinds and issubclass(self.kinds[names[-1]], Loss):
                raise target.error(f"{subject} has the loss {names[-1]!r} as its target, and no node reads a loss.")
        names += [self._resolve(name, f"{subject} reads") for name in nodes_in_options(op, entry)]
        return tuple(names)

    def _order(self, inputs: Mapping[str, tuple[str, ...]]) -> list[str]:
        """Depth first from each node in the order written, so that a sorted model keeps its order."""
        done: dict[str, None] = {}
        for first in sorted(inputs, key=self.expansion.position):
            trail = {first: iter(inputs[first])}
            while trail:
                path = next(reversed(trail))
                name = next((name for name in trail[path] if name in inputs and name not in done), None)
                if name is None:
                    done[trail.popitem()[0]] = None
                elif name in trail:
                    circle = [*list(trail)[list(trail).index(name) :], name]
                    shown = " reads ".join(map(repr, circle[:12])) + (" ..." if len(circle) > 12 else "")
                    message = f"the nodes form a cycle: {shown}. To loop over time, use a recurrence."
                    raise InputError(message, self.entries[path].key_of("input"))
                else:
                    trail[name] = iter(inputs[name])
        return list(done)

    def _size_of(self, name: Written) -> int:
        path = self._resolve(name, "it takes the size of")
        shape = self._shape(path) if path in self.fields or self._entry_of(path) in self.nodes else None
        if shape is None or (shape.classes is not None and path not in self._targets):
            raise name.error(f"{name.value}.size must name a value of numbers that comes before this node.")
        return shape.classes or shape.width

    def _final_row(self, name: Written) -> FinalRow:
        path = self._resolve(name, "it reads")
        op = self.nodes[path].op if path in self.nodes else None
        return op.final_row() if isinstance(op, RunsCell) else "last"

    def _node(self, entry: Entry, inputs: tuple[str, ...]) -> Node:
        shapes = tuple(map(self._shape, inputs))
        op = self.maker.make(entry, self._size_of, self._final_row)
        if isinstance(op, Equations) and isinstance(op, Loss):
            self._check_target(entry, op, len(inputs))
        try:
            shape = op.infer(shapes)
            op.parameters(shapes)
        except InputError as error:
            reads = ", ".join(f"{name!r} {shape}" for name, shape in zip(inputs[:6], shapes, strict=False))
            message = f"node {entry.path!r}: {error.message} (It reads {reads}.)"
            raise InputError(message, entry.key_of(error.key)) from None
        return Node(entry.path, op, inputs, shapes, shape)

    def _check_target(self, entry: Entry, loss: Equations, count: int) -> None:
        definition = loss.definition()
        target = given(entry.settings, "target")
        if target and not definition.has_target:
            raise target.error(f"node {entry.path!r} has a target, but its equations have no input named `target`.")
        if definition.has_target and not target and count < len(definition.cell.inputs):
            problem = f"node {entry.path!r} needs a `target`, the field to predict."
            raise InputError(f"{problem}{suggest('', self.fields)}", entry.key)

    def _outputs(self, outputs: Written | None) -> tuple[str, ...]:
        if outputs:
            names = dataclasses.replace(outputs, scope=self.expansion.scope).names("each output")
            paths = [self._resolve(name, "the model has the output") for name in names]
            for path in paths:
                self._shape(path)
            if not paths or not set(paths) <= set(self.nodes):
                raise outputs.error("outputs must name one node or more, and no data field.")
            return tuple(dict.fromkeys(paths))
        losses = [node for node in self.nodes.values() if isinstance(node.op, Loss)]
        heads = Graph(self.nodes, self.fields, ()).heads
        # Where no loss predicts a field, the model is there for what the losses train, such as an encoder's vectors.
        scored = {node.scores for node in heads} or {node.inputs[0] for node in losses[:1]}
        inner = {name for node in self.nodes.values() for name in node.inputs} | {node.path for node in losses}
        inner |= {path for node in self.nodes.values() if node.part_of for path in (node.path, node.part_of)}
        return tuple(path for path in self.nodes if path in scored or path not in inner) or tuple(self.nodes)

    def _blocks(self) -> dict[str, BlockUse]:
        blocks = {}
        for path, block in self.expansion.blocks.items():
            output = self.expansion.follow(path)
            if output not in self.nodes or not output.startswith(path + "."):
                raise InputError(f"block {path!r} has lost its output node {output!r}.", "model.expanded")
            if (outer := path.rpartition(".")[0]) and outer not in self.expansion.blocks:
                raise InputError(f"block {path!r} lies in {outer!r}, which is not a block.", "model.expanded")
            blocks[path] = dataclasses.replace(block, output=output)
        return blocks

    def _sources(self) -> dict[str, WeightSource]:
        found = {
            path: given(entry.settings, "source")
            for path, entry in self.entries.items()
            if not entry.owner or self.nodes[path].own
        }
        return {path: parse(WeightSource, source.value, source.key) for path, source in found.items() if source}

"""What a picture shows: its options, and its boxes, arrows and frames, in no particular format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from ops.base.errors import InputError
from ops.layers.abilities import NamesInputs, RunsCell, Stacks
from ops.layers.base import Loss
from ops.network.node import Node
from runner.graph.graph import Graph, definition_of
from runner.picture.health import NodeHealth
from runner.picture.labels import one_line, op_text, parameter_count, shape_text, weights_text

MAX_UNROLL = 8
UNROLLED_LAYERS = 4
Direction = Literal["forward", "backward", "both"]
STATE_FROM = {"forward": "step before", "backward": "step after", "both": "step before or after"}

Kind = Literal["tensor", "op", "weights", "shared", "block", "loss", "healthy", "strained", "stuck"]
COLOURS: dict[Kind, str] = {
    "tensor": "#fff6cc",
    "op": "#f1f3f5",
    "weights": "#d6e8fb",
    "shared": "#e9f2fc",
    "block": "#d9f0dc",
    "loss": "#fbdcda",
    "healthy": "#b9e4c1",
    "strained": "#ffd27f",
    "stuck": "#ff8f87",
}
MEANINGS: dict[Kind, str] = {
    "tensor": "data",
    "op": "op",
    "weights": "op with weights",
    "block": "block",
    "loss": "loss",
    "healthy": "learning",
    "strained": "worth a look",
    "stuck": "dead, or no gradient",
}


@dataclass(frozen=True)
class DrawConfig:
    """The options of `task=graph`."""

    format: Literal["svg", "png", "dot", "mermaid"] | None = None  # by default from the suffix of `output`, else svg
    depth: int | None = None  # how many levels of blocks to open; all by default
    cells: bool = False  # show each cell's equations
    unroll: int = 0  # draw up to 8 steps of each recurrence, for its first 4 layers
    # `mark` draws a node that shares weights with a dashed edge, and `once` draws only their owner
    shared: Literal["mark", "once"] = "mark"
    tensors: bool = False  # a box for every value between nodes, not only for inputs and outputs

    def __post_init__(self) -> None:
        if self.depth is not None and self.depth < 0:
            raise InputError(f"depth must be 0 or more, not {self.depth}.", "depth")
        if not 0 <= self.unroll <= MAX_UNROLL:
            raise InputError(f"unroll must be from 0 to {MAX_UNROLL} steps, not {self.unroll}.", "unroll")


@dataclass
class Box:
    id: str  # generated, so that users' text is only ever a label
    kind: Kind
    title: str
    lines: list[str]
    code: list[str] = field(default_factory=list)
    frame: str | None = None
    loop: str = ""  # the state that the box passes to itself


@dataclass(frozen=True)
class Arrow:
    start: str
    end: str
    label: str = ""
    # The last three carry state between steps, and always start at the earlier one.
    kind: Literal["data", "target", "forward", "backward", "both"] = "data"


@dataclass(frozen=True)
class Frame:
    lines: list[str]
    parent: str | None


@dataclass
class Diagram:
    caption: list[str]
    boxes: list[Box] = field(default_factory=list)
    arrows: list[Arrow] = field(default_factory=list)
    frames: dict[str, Frame] = field(default_factory=dict)
    rows: list[list[str]] = field(default_factory=list)  # boxes that stand side by side, in this order


def make_diagram(graph: Graph, config: DrawConfig, health: Mapping[str, NodeHealth] | None = None) -> Diagram:
    """Lay out the graph as boxes and arrows. With `health`, nodes are coloured by how they did in training."""
    return _Drawing(graph, config, health or {}).diagram


def twin_blocks(graph: Graph) -> dict[str, str]:
    """Map each block that has no weights of its own, and uses all of another's, to that other block."""
    twins = {}
    for path in graph.blocks:
        inner = {node.path.removeprefix(path): node for node in graph.under(path)}
        owners = {(node.share or node.path).removesuffix(name) for name, node in inner.items() if node.parameters}
        owner = owners.pop() if len(owners) == 1 else path
        if owner == path or owner not in graph.blocks:
            continue
        if {node.path.removeprefix(owner) for node in graph.under(owner)} == set(inner):
            twins[path] = owner
    return twins


class _Drawing:
    def __init__(self, graph: Graph, config: DrawConfig, health: Mapping[str, NodeHealth]) -> None:
        self.graph = graph
        self.config = config
        self.health = health
        self.largest_gradient = max((each.gradient_norm or 0 for each in health.values()), default=0)
        self.twins = twin_blocks(graph)
        self.diagram = Diagram(_caption(graph))
        self.entries: dict[str, list[str]] = {}  # by place: the boxes that take its inputs
        self.exits: dict[str, str] = {}  # by place: the box that gives its output
        self.frame_ids: dict[str, str] = {}
        self.opened_cells: list[object] = []

        targets = {loss.target for loss in graph.losses}
        read = {name for node in graph.nodes.values() for name in self._data_inputs(node)}
        for name, shape in graph.fields.items():
            role = "target" if name in targets - read else "input"
            self.exits[name] = self._box("tensor", name, [f"{role} {shape_text(shape)}"]).id
        self.places = {path: self._place(path) for path in graph.nodes}
        self.users: dict[str, set[str]] = {}
        for path, place in self.places.items():
            self.users.setdefault(place, set()).add(self._visible(path))
        for place in dict.fromkeys(self.places.values()):
            self._draw_block(place) if place in graph.blocks else self._draw_node(graph.nodes[place])
        for node in graph.nodes.values():
            self._connect(node)
        # The scores that a loss reads are outputs by default, and need no box to say so.
        scored = {loss.scores for loss in graph.heads}
        for path in graph.outputs:
            if path not in scored:
                box = self._box("tensor", path, [f"output {graph.shape(path)}"])
                self.diagram.arrows.append(Arrow(self.exits[self.places[path]], box.id))
        self.diagram.arrows = list(dict.fromkeys(self.diagram.arrows))

    @staticmethod
    def _data_inputs(node: Node) -> tuple[str, ...]:
        return node.sources

    def _visible(self, path: str) -> str:
        """Return the node's own path, or that of the closed block that hides it."""
        return path if self.config.depth is None else ".".join(path.split(".")[: self.config.depth + 1])

    def _place(self, path: str) -> str:
        """Return the node or closed block whose box stands for this node."""
        place = self._visible(path)
        if self.config.shared == "once":
            for block in (block for block in self.twins if path.startswith(block + ".")):
                if len(block) <= len(place):
                    return self._visible(self.twins[block] + path.removeprefix(block))
            if place == path and (owner := self.graph.nodes[path].share) and self._visible(owner) == owner:
                return owner if type(self.graph.nodes[owner].op) is type(self.graph.nodes[path].op) else place
        return place

    def _box(self, kind: Kind, title: str, lines: list[str], frame: str | None = None) -> Box:
        lines = [one_line(line) for line in lines if line]
        box = Box(f"n{len(self.diagram.boxes)}", kind, one_line(title), lines, frame=frame)
        self.diagram.boxes.append(box)
        return box

    def _frame_around(self, path: str) -> str | None:
        block = path.rpartition(".")[0]
        if block not in self.graph.blocks:
            return None
        if block not in self.frame_ids:
            lines = [block, f"block {self.graph.blocks[block].name}"]
            if self.config.shared == "once" and (twins := [twin for twin, of in self.twins.items() if of == block]):
                lines.append(f"also used as {', '.join(twins)}")
            self.frame_ids[block] = self._frame(lines, self._frame_around(block))
        return self.frame_ids[block]

    def _frame(self, lines: list[str], parent: str | None) -> str:
        name = f"cluster{len(self.diagram.frames)}"
        self.diagram.frames[name] = Frame(list(map(one_line, lines)), parent)
        return name

    def _shapes(self, inputs: list[str], output: str) -> str:
        shapes = [shape_text(self.graph.shape(name)) for name in inputs]
        reads = f"{len(shapes)} x {shapes[0]}" if len(shapes) > 1 and len(set(shapes)) == 1 else ", ".join(shapes)
        node = self.graph.nodes[output]
        return f"{reads} → {'loss' if isinstance(node.op, Loss) else node.shape}"

    def _also(self, place: str) -> str:
        others = sorted(self.users[place] - {place})
        in_twin = any(place.startswith(owner + ".") for owner in self.twins.values())
        return f"also used as {', '.join(others)}" if others and not in_twin else ""

    def _coloured(self, usual: Kind, nodes: list[Node]) -> Kind:
        """Return the worst verdict on the nodes, or their usual kind if none was measured."""
        found = {self.health[node.path].verdict(self.largest_gradient) for node in nodes if node.path in self.health}
        worst_first: tuple[Kind, ...] = ("stuck", "strained", "healthy")
        return next((verdict for verdict in worst_first if verdict in found), usual)

    def _draw_block(self, path: str) -> None:
        nodes = self.graph.under(path)
        block = self.graph.blocks[path]
        inputs = list(dict.fromkeys(name for node in nodes for name in node.inputs if not name.startswith(path + ".")))
        lines = [f"block {block.name}, {len(nodes)} nodes", self._shapes(inputs, block.output)]
        lines += [weights_text(nodes, self.twins.get(path)), self._also(path)]
        box = self._box(self._coloured("block", nodes), path, lines, self._frame_around(path))
        self.entries[path] = [box.id]
        self.exits[path] = box.id

    def _draw_node(self, node: Node) -> None:
        kind: Kind = "shared" if node.share else "weights" if node.parameters else "op"
        lines = [op_text(node), self._shapes(list(self._data_inputs(node)), node.path)]
        lines += [weights_text([node], node.share), self._also(node.path)]
        lines += self.health[node.path].lines() if node.path in self.health else []
        frame = self._frame_around(node.path)
        cell = node.op.cell if isinstance(node.op, RunsCell) else None
        stacking = node.op.stacking() if isinstance(node.op, Stacks) else None
        if cell and self.config.unroll and stacking:
            frame = self._frame([node.path, "unrolled"], frame)
        if isinstance(node.op, Loss) and not self.health:  # its pink would pass for a stuck node's red
            kind = "loss"
        box = self._box(self._coloured(kind, [node]), node.path, lines, frame)
        self.entries[node.path] = [box.id]
        self.exits[node.path] = box.id
        if cell:
            if self.config.cells and cell.to_mapping() not in self.opened_cells:
                self.opened_cells.append(cell.to_mapping())
                box.code = [one_line(f"{name} = {text}") for name, text in cell.equations.items()]
            state = one_line(", ".join(cell.to_mapping()["state"]), 40)
            if self.config.unroll and stacking:
                self._unroll(node, box, cell.name, state, *stacking)
            else:
                box.loop = f"{state} of the {STATE_FROM[stacking[0]] if stacking else 'children'}"
        definition = definition_of(node.op)
        if (
            definition
            and self.config.cells
            and definition not in self.opened_cells
            and len(definition.cell.equations) > 1
        ):
            self.opened_cells.append(definition)
            box.code = [one_line(f"{name} = {text}") for name, text in definition.cell.equations.items()]
        if self.config.tensors and not isinstance(node.op, Loss):
            tensor = self._box("tensor", str(node.shape), [], frame)
            self.diagram.arrows.append(Arrow(box.id, tensor.id))
            self.exits[node.path] = tensor.id

    def _unroll(self, node: Node, whole: Box, cell: str, state: str, direction: Direction, layers: int) -> None:
        """Draw a row of steps for each layer. The node's own box gathers the outputs of the last."""
        arrows = self.diagram.arrows
        steps = range(1, self.config.unroll + 1)
        row = self.entries[node.path] = [self._box("tensor", f"x, step {step}", [], whole.frame).id for step in steps]
        for layer in range(min(layers, UNROLLED_LAYERS)):
            detail = ["one cell each way" * (direction == "both"), f"layer {layer + 1} of {layers}" * (layers > 1)]
            inputs, row = row, [self._box("weights", f"{cell}, step {step}", detail, whole.frame).id for step in steps]
            arrows += [Arrow(source, box) for source, box in zip(inputs, row)]
            arrows += [Arrow(earlier, later, state, direction) for earlier, later in zip(row, row[1:])]
            self.diagram.rows.append(row)
        arrows += [Arrow(box, whole.id) for box in row]
        whole.lines.append("gathers the output of every step")

    def _connect(self, node: Node) -> None:
        place = self.places[node.path]
        names = (
            ()
            if place in self.graph.blocks or not isinstance(node.op, NamesInputs)
            else node.op.input_names(len(node.inputs))
        )
        for index, name in enumerate(node.inputs):
            source = self.places.get(name, name)
            if name in self.places and self._visible(name) == self._visible(node.path):
                continue
            is_target = index == len(node.sources)
            label = "".join(names[index : index + 1])
            for box in self.entries[place]:
                self.diagram.arrows.append(Arrow(self.exits[source], box, label, "target" if is_target else "data"))


def _caption(graph: Graph) -> list[str]:
    total = f"{len(graph.nodes):,} nodes, {parameter_count(graph.nodes.values()):,} parameters"
    vector = next((node.shape for node in graph.nodes.values() if len(node.shape.dims) == 1), None)
    if vector is None:
        return [total]
    return [total, one_line(f"{vector} is a vector of {vector.width} for each row of '{vector.level.name}'.")]

"""Nodes and weights as one ONNX graph, with its inputs and outputs named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import Loss
from ops.network.node import Node
from ops.onnx.builder import DOUBLE, INT64, Builder, Operation, Tensor
from ops.onnx.node import OnnxNode, PaddedRows, State, depth
from ops.plan.structure import EXAMPLE, Level, Shape

LENGTHS = "_lengths"


@dataclass(frozen=True)
class Port:
    """An input or an output."""

    dtype: type
    dims: Sequence[int | str]
    default: Array | None = None


class OnnxGraph:
    def __init__(
        self,
        nodes: Sequence[Node],
        weights: Mapping[str, Array],
        outputs: Sequence[str],
        scaling: str | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        """`nodes` are in order. A loss among them gives its predictions, and reads no target.

        `scaling` names an input that has a factor, a shift and a floor for each example's predicted sequence.
        `names` are for the outputs that don't go by their paths.
        """
        self.builder = Builder()
        self._weights = weights
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        self.fields: dict[str, Shape] = {}
        self.states: dict[str, State] = {}
        self._levels: dict[str, PaddedRows] = {}
        self._values: dict[str, Tensor] = {}
        self._sizes: dict[str, Tensor] = {}  # of the inputs' axes of rows, by their labels
        shapes = {node.path: node.shape for node in nodes}
        for node in nodes:
            read = zip([node.scores] if isinstance(node.op, Loss) else node.inputs, node.input_shapes, strict=False)
            self.fields |= {name: shape for name, shape in read if name not in shapes}
        for name, shape in self.fields.items():
            self._read(name, shape)
        whole: set[str] = set()  # the values for which a sequence can't come in pieces
        predictions: dict[str, tuple[Tensor, Shape]] = {}
        for node in nodes:
            level = node.shape.level
            if level.parent == EXAMPLE and (node.op.looks_ahead() or whole.intersection(node.inputs)):
                whole.add(node.path)
            try:
                predictions |= self._add(node, streams=level.parent == EXAMPLE and node.path not in whole)
            except InputError as error:
                problem = f"node {node.path!r} (op {node.op.name}) can't be exported to ONNX: {error.message}"
                raise InputError(f"{problem} To serve it, export a folder for MLflow.") from None
        self.output_names = {path: (names or {}).get(path, path) for path in outputs}
        for path, name in self.output_names.items():
            self._give(name, self._masked(self._values[path], shapes[path]), _port(shapes[path]))
        for name, (value, shape) in predictions.items():
            if scaling:
                self._give_scaled(name, self._masked(value, shape), shape, scaling)
            else:
                self._give(name, self._masked(value, shape), _port(shape))
        for name, state in self.states.items():
            assert state.final is not None
            for side, ports in (("in", self.inputs), ("out", self.outputs)):
                dims = [f"{name}_{side}_{at}" if dim is None else dim for at, dim in enumerate([None, *state.dims])]
                ports[f"{name}_{side}"] = Port(state.default.dtype.type, dims, state.default if side == "in" else None)
            self.builder.operations.append(
                Operation("Identity", [self._without_stand_ins(state.final, ["batch"]).name], [f"{name}_out"], {})
            )

    def _add(self, node: Node, streams: bool) -> dict[str, tuple[Tensor, Shape]]:
        if node.op.reads_tree():
            raise InputError("it runs on trees.")
        if absent := [name for name in node.inputs[:1] if name not in self._values and not isinstance(node.op, Loss)]:
            raise InputError(f"it reads the loss {absent[0]!r}.")
        self.builder.scope = node.path
        states = self.states if streams else None
        own = OnnxNode(self.builder, node.part_of or node.path, node.input_shapes, node.shape, self._levels, states)
        weights = {name: self._weights[node.weight_name(name)] for name in node.parameters}
        if not isinstance(node.op, Loss):
            self._values[node.path] = node.op.onnx(own, [self._values[name] for name in node.inputs], weights)
            return {}
        values, chances = node.op.onnx_predict(own, self._values[node.scores], weights)
        target = node.input_shapes[-1]
        found = {f"{node.path}.prediction": (values, target)}
        if levels := node.op.quantile_levels():
            quantiles = self.builder.sorted(self._values[node.scores], len(levels))
            found[f"{node.path}.quantiles"] = quantiles, Shape(target.level, (len(levels),))
        if chances is not None:
            found[f"{node.path}.probabilities"] = chances, Shape(target.level, (target.classes or target.width,))
        return found

    def _read(self, name: str, shape: Shape) -> None:
        self.inputs[name] = _port(shape)
        field = self._never_empty(name, shape.level)
        self._lay_out(shape.level, field)
        self._values[name] = self._masked(field, shape) if shape.classes is not None else field

    def _never_empty(self, name: str, level: Level) -> Tensor:
        """Return an input, with one row of padding on each axis that has none. ONNX Runtime's process dies of those."""
        given = Tensor(self.builder, name)
        count = depth(level) + 1
        sizes = given("Shape", end=count)
        for axis, label in enumerate(_axes(level)):
            self._sizes.setdefault(label, sizes.part(axis, axis + 1))
        missing = sizes("Equal", 0)("Cast", to=INT64)
        zero = self.builder.constant(0, self.inputs[name].dtype)
        return given("Pad", (missing * 0).joined(missing), zero, list(range(count)))

    def _without_stand_ins(self, value: Tensor, labels: Sequence[int | str]) -> Tensor:
        """Return an output without the rows that `_never_empty` added."""
        axes = [axis for axis, label in enumerate(labels) if label in self._sizes]
        first, *others = (self._sizes[str(labels[axis])] for axis in axes)
        return value("Slice", [0] * len(axes), first.joined(*others), axes)

    def _lay_out(self, level: Level, field: Tensor) -> None:
        if level.parent is None or level.name in self._levels:
            return
        self._lay_out(level.parent, field)
        names = [name + LENGTHS for name in fields_with_lengths(self.fields, level)]
        self.inputs |= dict.fromkeys(names, _port(Shape(level.parent, (), 1)))
        lengths = self.builder.apply("Min", *(self._never_empty(name, level.parent) for name in names))
        lengths = self._masked(lengths, Shape(level.parent, (), 1))
        places = self.builder.count_to(field.length(depth(level)))
        self._levels[level.name] = PaddedRows(depth(level), lengths, places, places < lengths.widened(-1))

    def _masked(self, value: Tensor, shape: Shape) -> Tensor:
        if shape.level.parent is None:
            return value
        rows = self._levels[shape.level.name]
        return rows.masked(value) if shape.classes is None else rows.real("Where", value, 0)

    def _give_scaled(self, name: str, value: Tensor, shape: Shape, scaling: str) -> None:
        """Give float64, since float32 can't hold a small change in a large number."""
        self.inputs[scaling] = Port(np.float64, ["batch", 3])
        factor, shift, floor = (Tensor(self.builder, scaling).part(at, at + 1).widened(1) for at in range(3))
        scaled = (value("Cast", to=DOUBLE) * factor + shift)("Max", floor)
        self._give(name, scaled, Port(np.float64, _port(shape).dims))

    def _give(self, name: str, value: Tensor, port: Port) -> None:
        self.outputs[name] = port
        self.builder.operations.append(
            Operation("Identity", [self._without_stand_ins(value, port.dims).name], [name], {})
        )


def fields_with_lengths(fields: Mapping[str, Shape], level: Level) -> list[str]:
    """Each field of a level has an input of lengths. A level that the model reads no field of goes by its own name."""
    return [name for name, shape in fields.items() if shape.level == level] or [level.name]


def _port(shape: Shape) -> Port:
    return Port(np.float32 if shape.classes is None else np.int64, [*_axes(shape.level), *shape.dims])


def _axes(level: Level) -> list[str]:
    return ["batch"] if level.parent is None else [*_axes(level.parent), f"{level.name}_steps"]

"""One plan of a network, for batches up to some size, in training or in evaluation."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from itertools import chain

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.abilities import HasOutputs
from ops.network.gradient_sum import GradientSum
from ops.network.node import Node, trained_kinds
from ops.network.packing import Packing
from ops.network.weights import Weights
from ops.plan import transfer
from ops.plan.calls import CollectiveCall
from ops.plan.fusion import fuse
from ops.plan.node_plan import NodePlan
from ops.plan.plan import NO_NODE, Plan
from ops.plan.structure import Batch, Layout, Shape
from ops.plan.value import Value
from ops.plan.weights import Weight
from ops.runtime.buffers import require_memory
from ops.runtime.lanes import Work
from ops.runtime.program import ONCE, Call, Entry, Program

# Gives the calls that end a step, from its packing and the array that will hold its losses.
Update = Callable[[Packing, Array], list[Entry]]
NO_WEIGHTS = np.zeros(0, np.float32)


class CompiledGraph:
    """The buffers and compiled programs that run a network's nodes on one batch."""

    def __init__(
        self,
        plan: Plan,
        nodes: Mapping[str, Node],
        shapes: Mapping[str, Shape],
        weights: Weights,
        keep: Collection[str] | None,
        gradient_sum: GradientSum | None = None,
    ) -> None:
        """`shapes` are those of the nodes and of the fields that they read. `keep` is as in `Network`."""
        self.plan = plan
        self._shapes = shapes
        self.batch = Batch({}, {})
        self._gradient_sum = gradient_sum
        self._inputs: list[transfer.FieldInput] = []
        self.values: dict[str, Value] = {}
        # In order, since a value that is made on first use adds calls to the node that it belongs to.
        plan.forward.update({path: [] for path in (NO_NODE, *nodes)})
        for name in (name for name in shapes if name not in nodes):
            own = NodePlan(plan, NO_NODE, (), shapes[name], requires_grad=plan.exact_gradients)
            self._inputs.append(field := transfer.FieldInput(own, name))
            self.values[name] = field.value
            _mask(own, field.value, computed=False)
        readers = Counter([*(name for node in nodes.values() for name in node.inputs), *(keep or ()), *self.values])
        parts = defaultdict(list)
        for node in nodes.values():
            parts[node.built_with].append(node.path)
        for node in nodes.values():
            if node.built_with not in nodes:
                self._build(node, parts[node.path], {name: weights[node.weight_name(name)] for name in node.parameters})
            if keep is not None:
                readers.subtract(node.inputs)
                read = [value for path, value in self.values.items() if readers[path] > 0]
                plan.memory.keep_only(buffer for value in read for buffer in value.buffers())
        self._weight_bytes = sum(2 * weight.data.nbytes for weight in weights.values())
        self._require_memory()
        # A tree is checked against its leaves, so it loads after them; a parent level is always made first.
        self._levels = sorted(plan.levels.values(), key=lambda level: level.leaves is not None)
        for level in self._levels:
            level.plan_checks()
        self._forward = self._program(plan.forward)
        self._forward_again: Program | None = None
        self._shared: dict[str, Layout] = {}  # by level, what the last batch's layouts shared
        self.packing = Packing(plan)
        self._backward: Program | None = None
        self._whole: dict[object, tuple[Program, Array, Array]] = {}  # both passes, their scales and their totals
        self._seeded: tuple[str, ...] = ()
        self._row_weights: dict[str, Array] = {}  # by loss, once a batch has had weights
        self._forward_packing = {path: list(entries) for path, entries in plan.packing.items()}
        self._spent = True

    def _build(self, node: Node, parts: list[str], weights: Mapping[str, Weight]) -> None:
        """`parts` are the paths of the named outputs that are built with it."""
        inputs = [self.values[name] for name in node.inputs]
        requires_grad = any(value.requires_grad for value in inputs) or bool(trained_kinds([node]))
        fixed = [weights[name] for name, parameter in node.parameters.items() if not parameter.trainable]
        own = NodePlan(
            self.plan,
            node.path,
            node.input_shapes,
            node.shape,
            trains=not node.frozen,
            requires_grad=requires_grad,
            eval_mode=node.eval_mode,
            fixed=fixed,
            draws_noise=node.draws_noise,
        )
        if parts and isinstance(node.op, HasOutputs):
            outputs = node.op.build_with(own, inputs, weights, [path.rpartition(".")[2] for path in parts])
        else:
            outputs = [node.op.build(own, inputs, weights)]
        for path, output in zip([node.path, *parts], outputs, strict=True):
            self.values[path] = output
            _mask(own, output, computed=output not in inputs)

    def holds_layouts(self, batch: Batch) -> bool:
        """Whether the batch has the very layouts of the last one, which then need no checks."""
        layouts = batch.layouts
        for level in self._levels:  # a generator would take a tenth of a small model's call
            if level.layout is None or level.layout is not layouts.get(level.level.name):
                return False
        return True

    def forward(self, batch: Batch, step: int) -> None:
        again = self._load(batch, step)
        for picking in self._pick(batch):
            picking.run()
        (self._without_shared_rows() if again else self._forward).run()
        self._spent = False

    def train(self, batch: Batch, step: int, scales: Mapping[str, float], update: Update | None = None) -> list[float]:
        """Run the forward pass, the backward pass and any update as one program, and return each loss's sum.

        `scales` has the gradient that each row of a loss starts from: the loss's weight over its number of rows.
        """
        backward = self.prepare_backward(tuple(scales))
        picking = self._pick(batch)
        weighted = batch.weights is not None
        key = (update, weighted, *picking)
        row_weights = {path: self._weigh(path, batch) if weighted else NO_WEIGHTS for path in scales}
        if key not in self._whole:
            given, totals = np.zeros((2, len(scales)))
            closing = [
                Call(
                    close_loss,
                    ONCE,
                    (loss.rows.span, loss.data, loss.gradient, row_weights[path], given, totals, index),
                    0,
                )
                for index, path in enumerate(scales)
                for loss in [self.values[path]]
            ]
            entries = [entry for each in (*picking, self._forward) for entry in each.entries]
            entries += [*closing, *backward.entries, *(update(self.packing, totals) if update else ())]
            self._whole[key] = Program(entries, self.plan.threads), given, totals
        program, given, totals = self._whole[key]
        for index, scale in enumerate(scales.values()):
            given[index] = scale
        self._load(batch, step)
        self._spent = True
        program.run()
        return list(totals.tolist())

    def _weigh(self, path: str, batch: Batch) -> Array:
        """Fill and return the buffer that holds the weight of each row of a loss."""
        shape = self._shapes[path]
        if path not in self._row_weights:
            self._row_weights[path] = np.zeros(self.values[path].rows.capacity, np.float32)
        weights = np.repeat(batch.row_weights(shape.level), shape.pixels)
        self._row_weights[path][: len(weights)] = weights
        return self._row_weights[path]

    def _pick(self, batch: Batch) -> list[Program]:
        return [field.pick(batch.picked[field.name]) for field in self._inputs if field.name in batch.picked]

    def _load(self, batch: Batch, step: int) -> bool:
        """Copy a batch in. Return whether the values computed from its shared rows can be reused."""
        plan = self.plan
        again = bool(self._shared)
        if not self.holds_layouts(batch):
            for level in self._levels:
                level.layout = None
            for level in self._levels:
                level.load(batch.layouts[level.level.name])
            shared = {name: layout.shares for name, layout in batch.layouts.items() if layout.shares}
            again, self._shared = bool(shared) and shared == self._shared, shared
        for field in self._inputs:
            if field.name in batch.picked:
                continue
            if field.name not in batch.values:
                raise InputError(f"the model reads {field.name!r}, which the input lacks.")
            if not (again and field.shape.level.name in self._shared):
                field.load(batch.values[field.name], batch.layouts[field.shape.level.name].rows)
        self.batch = batch
        plan.feed.layouts = batch.layouts
        plan.feed.random[1] = step
        self.packing.refresh()
        return again

    def _without_shared_rows(self) -> Program:
        """A search's later steps. What was computed from a source's rows, such as its keys, is still there."""
        if self._forward_again is None:
            settled = {id(self.plan.levels[name].rows.span) for name in self._shared}
            calls = self.plan.forward.items()
            self._forward_again = self._program(
                {path: [each for each in own if id(getattr(each, "span", None)) not in settled] for path, own in calls}
            )
        return self._forward_again

    def prepare_backward(self, seeded: tuple[str, ...]) -> Program:
        if self._backward is None or seeded != self._seeded:
            plan = self.plan
            plan.packing.clear()
            plan.packing.update({path: list(entries) for path, entries in self._forward_packing.items()})
            plan.build_backward([self.values[path] for path in seeded])
            self._require_memory()
            self._backward = self._program(plan.backward)
            self._seeded = seeded
            self._whole = {}
            if self._gradient_sum:
                self._backward = Program(self._gradient_sum.woven_into(self._backward.entries), plan.threads)
            self.packing = Packing(plan)
        return self._backward

    def backward(self, gradients: Mapping[str, Array | float]) -> None:
        if self._spent:  # gradients overwrite what the forward pass saved
            raise RuntimeError("each backward pass needs its own forward pass")
        program = self.prepare_backward(tuple(gradients))
        written: list[Value] = []
        for path, gradient in gradients.items():
            value = self.values[path]
            shape = self._shapes[path]
            assert value.gradient is not None
            view = transfer.shown(value.gradient, shape, self.batch.layouts[shape.level.name].rows)
            view[...] = view + gradient if value in written else gradient
            written.append(value)
        self.packing.refresh()
        self._spent = True
        program.run()

    def stand_by(self, batch: Batch, seeded: tuple[str, ...]) -> None:
        """Both passes, for a rank whose share of the batch is empty."""
        self.plan.feed.layouts = batch.layouts
        for entry in (*self._forward.entries, *self.prepare_backward(seeded).entries):
            if isinstance(entry, CollectiveCall):
                entry()

    def total(self, path: str) -> float:
        value = self.values[path]
        losses = value.data[: value.rows.span[1], 0]
        if self.batch.weights is not None:
            losses = losses * self._weigh(path, self.batch)[: len(losses)]
        return float(np.add.reduce(losses, dtype=np.float64))

    def _program(self, by_node: Mapping[str, list[Entry]]) -> Program:
        return Program(fuse(list(chain.from_iterable(by_node.values()))), self.plan.threads)

    def _require_memory(self) -> None:
        sizes = self.plan.memory.bytes
        largest = max(sizes, key=sizes.__getitem__)
        advice = "Lower batching.size or batching.steps (trainer.accumulate keeps the same update)"
        advice += f", or the size of node {largest!r}." if largest else "."
        require_memory(sum(sizes.values()) + self._weight_bytes, "one batch", advice, "batching.size")


def close_loss(
    work: Work, rows: Array, loss: Array, gradient: Array, weights: Array, scales: Array, totals: Array, index: int
) -> None:
    """rows: a span; loss, gradient: [R, 1]; weights: [R], or empty for ones; scales, totals: [losses]."""
    totals[index] = 0.0
    for row in range(rows[1]):
        weight = weights[row] if len(weights) else 1.0
        totals[index] += loss[row, 0] * weight
        gradient[row, 0] = scales[index] * weight


def _mask(plan: NodePlan, value: Value, computed: bool) -> None:
    """Zero the padding rows of a value and of its gradient, so that no op needs a mask."""
    level = plan.level(plan.shape.level)
    if level.parent is None or plan.shape.classes is not None:
        return
    if computed and value.stored is not None:
        plan.clear_padding(level, value.stored)
    plan.on_backward(value, lambda gradient: plan.clear_padding(level, gradient))

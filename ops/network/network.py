"""Nodes and weights, compiled to a plan and run on batches."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.base.ranks import ALONE, Ranks
from ops.cells.edges import pairs_of
from ops.layers.abilities import Attends
from ops.layers.base import Loss
from ops.network.carry import Carry, join_streams
from ops.network.gradient_sum import GradientSum, Traffic
from ops.network.node import Node
from ops.network.packing import Packing
from ops.network.step import CompiledGraph, Update
from ops.network.weights import Weights
from ops.plan import transfer
from ops.plan.compact import is_outdated
from ops.plan.compute import Compute
from ops.plan.plan import Plan
from ops.plan.structure import EXAMPLE, WHOLE_BATCH, Batch, Clock, Level, Shape, add_strided
from ops.plan.weights import Weight
from ops.runtime.program import Entry, Program, calls_of

HEADROOM = 1.25  # when a batch outgrows the buffers; room that is never written takes no memory


@dataclass(frozen=True)
class NodeProfile:
    forward_s: float
    backward_s: float
    flops: int  # of matrix multiplies, forward and backward
    bytes: int


class Network:
    """`nodes` are in topological order. Any input that is not among them is read from the batch.

    `compute` may be a number of threads, for float32.
    With `keep` it only evaluates: those nodes, the losses and the fields can be read, and the rest share buffers.
    With `ranks`, each gives `accumulate` its share of the batches, and all get the whole's gradients and losses.
    `padded` says to expect much padding, and changes only the speed.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        weights: Weights,
        compute: Compute | int = 1,
        seed: int = 0,
        input_gradients: bool = False,
        keep: Iterable[str] | None = None,
        ranks: Ranks = ALONE,
        padded: bool = False,
    ) -> None:
        self.nodes = {node.path: node for node in nodes}
        self.weights = weights
        self.compute = Compute(compute) if isinstance(compute, int) else compute
        self.seed = seed
        self.input_gradients = input_gradients
        self.ranks = ranks
        self.padded = padded
        self.clock: Clock | None = None  # the trainer sets it. Without it, scheduled options keep their values
        self.shapes: dict[str, Shape] = {}
        for node in self.nodes.values():
            self.shapes |= {**dict(zip(node.inputs, node.input_shapes, strict=True)), node.path: node.shape}
            for name, parameter in node.parameters.items():
                if (weight := weights.get(node.weight_name(name))) is None or weight.shape != parameter.shape:
                    raise InputError(f"node {node.path!r} needs a weight {name!r} of shape {list(parameter.shape)}.")
        self._losses = [(node, node.op) for node in self.nodes.values() if isinstance(node.op, Loss)]
        self._keep = None if keep is None else {*keep, *(node.path for node, _ in self._losses)}
        self._levels = list({name: 0 for shape in self.shapes.values() for name in _lineage(shape.level)})
        self._capacities: dict[str, int] = {}  # rows, of levels and of pairs
        self._pairs = [
            (node.shape.level, source)
            for node in self.nodes.values()
            if isinstance(node.op, Attends)
            for source in node.op.attended(node.input_shapes)
        ]
        self._spans_ranks = ranks.count > 1 and any(node.op.attends_batch for node in self.nodes.values())
        self._strided = [node.shape.level for node in self.nodes.values() if node.shape.level.source]
        self._carry = Carry()
        self._growing: dict[str, list[str]] = {}  # by level, the nodes whose state grows with each row
        for node in self.nodes.values():
            if node.op.carries() == "growing":
                self._growing.setdefault(node.shape.level.name, []).append(node.path)
        self.gradient_sum = GradientSum(ranks, weights, self.nodes.values()) if ranks.count > 1 else None
        self._steps: dict[bool, CompiledGraph] = {}
        self._last: CompiledGraph | None = None

    def prepare(self, batch: Batch, training: bool = False) -> None:
        """Plan and allocate for a batch, without running it."""
        self._extend(batch)
        step = self._step_for(batch, training)
        if training and self._losses:
            step.prepare_backward(tuple(node.path for node, _ in self._losses))

    def warm_up(self, batch: Batch) -> None:
        """Have the system map the buffers, by a training pass that leaves no trace but cleared gradients."""
        uses = [(n.weight_name(name), each.kind) for n in self.nodes.values() for name, each in n.parameters.items()]
        statistics = {name: self.weights[name].get() for name, kind in uses if kind == "statistic"}
        self.prepare(batch, training=True)
        carried = [array for each in self._carry.by_node.values() for array in (each.known, *each.states.values())]
        before = [array.copy() for array in carried]
        self.accumulate([batch], 0)
        for array, values in zip(carried, before, strict=True):
            array[...] = values
        for name, values in statistics.items():
            self.weights[name].set(values)
        for name, _ in uses:
            self.weights[name].zero_gradient()
        if self.gradient_sum:
            self.gradient_sum.traffic = Traffic()

    def forward(self, batch: Batch, training: bool = False, step: int = 0) -> None:
        current = self._begin(batch, training)
        current.forward(batch, step)
        self._last = current

    def backward(self, gradients: Mapping[str, Array | float]) -> None:
        """Add to the weights' gradients, from those of some nodes' outputs. Each forward pass allows one."""
        self._ran().backward({self._known(path): gradient for path, gradient in gradients.items()})

    def accumulate(
        self, batches: Sequence[Batch], step: int, share: float = 1.0, update: Update | None = None
    ) -> dict[str, tuple[float, float]]:
        """Add `share` of the gradient of the weighted losses, each a mean over the batches; give sums and counts.

        An `update` follows each batch.
        """
        counts = {node.path: sum(map(node.count_targets, batches)) for node, _ in self._losses}
        counts = self.ranks.totals(counts)
        scales = {
            node.path: share * loss.weight_at(self.clock) / (counts[node.path] or 1) for node, loss in self._losses
        }
        sums = dict.fromkeys(counts, 0.0)
        for index, batch in enumerate(batches):
            if self._spans_ranks:
                self._reserve(self.ranks.totals({WHOLE_BATCH: batch.layouts[EXAMPLE.name].rows}))
            if self.gradient_sum and index == len(batches) - 1:
                self.gradient_sum.begin()
            if self.gradient_sum and not batch.layouts[EXAMPLE.name].rows:
                self._begin(batch, True).stand_by(batch, tuple(scales))
                continue
            current = self._begin(batch, True)
            totals = current.train(batch, step * len(batches) + index, scales, update)
            for path, total in zip(sums, totals, strict=True):
                sums[path] += total
            self._last = current
        if self.gradient_sum:
            self.gradient_sum.finish()
        return {path: (total, counts[path]) for path, total in self.ranks.totals(sums).items()}

    @property
    def packing(self) -> Packing:
        """That of the last pass."""
        return self._ran().packing

    def losses(self) -> dict[str, tuple[float, float]]:
        step = self._ran()
        return {node.path: (step.total(node.path), node.count_targets(step.batch)) for node, _ in self._losses}

    def value(self, path: str) -> Array:
        return self._read(path, gradient=False)

    def real_value(self, path: str) -> Array | None:
        """Return a value without its padding rows, or None if the last pass stored it nowhere."""
        step = self._last
        if step is None or all(buffer is None for buffer in step.values[path].buffers()):
            return None
        layout = step.batch.layouts[self.shapes[path].level.name]
        return self.value(path) if layout.count == layout.rows else self.value(path)[layout.real]

    def gradient(self, path: str) -> Array:
        return self._read(path, gradient=True)

    def state(self) -> dict[str, Array]:
        """The state that nodes carry from one window to the next."""
        return self._carry.arrays()

    def whole_state(self, owners: Array) -> dict[str, Array]:
        """That of every rank's streams. `owners` has the rank of each."""
        if self.ranks.count == 1:
            return self.state()
        return join_streams(self.ranks.gather_arrays(self.state()), owners)

    def set_state(self, arrays: Mapping[str, Array]) -> None:
        self._drop_steps()
        self._carry.assign(arrays)

    def reset_state(self, streams: Array | None = None) -> None:
        self._carry.reset(streams)

    def copy_streams(self, origins: Array) -> None:
        """Stream i takes the carried state of the stream `origins[i]`. As many streams must have been planned for."""
        self._carry.copy_streams(origins)

    def release(self) -> None:
        """Free the plans and the carried state. The next batch makes a new plan."""
        self.set_state({})

    def profile(self, batch: Batch, repeats: int = 10) -> dict[str, NodeProfile]:
        """Median times of each node in a training step. It leaves gradients in the weights."""
        seeds = dict.fromkeys([node.path for node, _ in self._losses] or list(self.nodes)[-1:], 1e-3)
        self.forward(batch, True)
        self.backward(seeds)
        plan = self._ran().plan
        passes = [(path, 0, [*plan.packing[path], *plan.forward[path]]) for path in self.nodes]
        passes += [(path, 1, plan.backward[path]) for path in reversed(self.nodes)]
        programs = [Program(entries, self.compute.threads) for _, _, entries in passes]
        times = np.median([[_seconds(program) for program in programs] for _ in range(max(repeats, 1))], axis=0)
        seconds = {(path, way): float(taken) for (path, way, _), taken in zip(passes, times, strict=True)}
        flops = {path: sum(call.flops * rows for call, rows in calls_of(self._entries(path))) for path in self.nodes}
        return {p: NodeProfile(seconds[p, 0], seconds[p, 1], flops[p], plan.memory.bytes[p]) for p in self.nodes}

    def sources(self, path: str) -> dict[str, str]:
        """The generated kernels of a node."""
        texts = dict.fromkeys(c.kernel for c, _ in calls_of(self._entries(path)) if hasattr(c.kernel, "source"))
        return {f"{index}_{kernel.__name__}": getattr(kernel, "source") for index, kernel in enumerate(texts, 1)}  # noqa: B009

    def kernels(self) -> dict[str, list[str]]:
        return {path: [call.kernel.__name__ for call, _ in calls_of(self._entries(path))] for path in self.nodes}

    def _entries(self, path: str) -> list[Entry]:
        plan = (self._last or next(reversed(self._steps.values()))).plan
        return [*plan.packing[path], *plan.forward[path], *plan.backward[path]]

    def _read(self, path: str, gradient: bool) -> Array:
        step = self._ran()
        shape = self.shapes[self._known(path)]
        assert self._keep is None or path in self._keep or path not in self.nodes, f"{path} was not kept"
        assert self.input_gradients or not gradient, "gradients share buffers unless the network has input_gradients"
        return transfer.read(step.values[path], shape, step.batch.layouts[shape.level.name].rows, gradient)

    def _known(self, path: str) -> str:
        if path not in self.shapes:
            raise InputError(f"there is no node or input {path!r}.{suggest(path, self.shapes)}")
        return path

    def _ran(self) -> CompiledGraph:
        if self._last is None:
            raise RuntimeError("run a forward pass first")
        return self._last

    def _begin(self, batch: Batch, training: bool) -> CompiledGraph:
        self._extend(batch)
        current = self._steps.get(training)
        if current is not None and current.plan.compacted and is_outdated(current.plan):
            self._drop_steps()
            current = None
        if current is None or not current.holds_layouts(batch):
            current = self._step_for(batch, training)
        if training and self.clock is not None:
            for follow in current.plan.feed.schedules:
                follow(self.clock)
        self._last = None
        return current

    def _step_for(self, batch: Batch, training: bool) -> CompiledGraph:
        before = dict(self._capacities)
        carry = self._carry
        if missing := [name for name in self._levels if name not in batch.layouts]:
            raise InputError(f"the batch has no layout for the level {missing[0]!r}.")
        needed = {name: batch.layouts[name].rows for name in self._levels}
        for level, source in self._pairs:
            lengths = zip(*(batch.layouts[each.name].lengths.tolist() for each in (level, source)), strict=False)
            needed[pairs_of(level, source)] = sum(steps * rows for steps, rows in lengths)
        if self._spans_ranks and WHOLE_BATCH not in self._capacities:  # a guess, until the ranks have counted it
            needed[WHOLE_BATCH] = needed[EXAMPLE.name] * self.ranks.count
        self._reserve(needed)
        if carry.widen(batch.layouts[name] for name in self._levels):
            self._drop_steps()
        if training not in self._steps:
            plan = Plan(
                dict(self._capacities),
                carry.streams,
                carry.history,
                self.compute,
                training,
                carry.by_node,
                self.input_gradients,
                self.ranks,
                sum(weight.data.size for weight in self.weights.values() if not weight.table),
                self.padded,
                list(self.weights.values()),
                self._trained_weights(),
            )
            plan.feed.random[0] = self.seed % 2**63
            try:
                self._steps[training] = CompiledGraph(
                    plan, self.nodes, self.shapes, self.weights, self._keep, self.gradient_sum
                )
            except InputError:  # a batch that can't fit must leave neither its size nor stand-ins for buffers
                self._capacities = before
                self.set_state(self.state())
                raise
        return self._steps[training]

    def _trained_weights(self) -> set[Weight]:
        return {
            self.weights[node.weight_name(name)]
            for node in self.nodes.values()
            for name, parameter in node.parameters.items()
            if parameter.trainable and not node.frozen
        }

    def _reserve(self, needed: Mapping[str, float]) -> None:
        for name, rows in needed.items():
            capacity = self._capacities.get(name, 0)
            if rows > capacity or not capacity:
                self._capacities[name] = max(1, int(rows * (HEADROOM if capacity else 1)))
                self._drop_steps()

    def _extend(self, batch: Batch) -> None:
        """Give the batch the levels that nodes make, and the carried state room for its rows."""
        add_strided(batch.layouts, self._strided)
        for level, paths in self._growing.items():
            if level in batch.layouts and self._carry.deepen(paths, batch.layouts[level]):
                self._drop_steps()

    def _drop_steps(self) -> None:
        for step in self._steps.values():
            step.plan.release()
        self._steps.clear()
        self._last = None


def _lineage(level: Level | None) -> list[str]:
    return [] if level is None else [*_lineage(level.parent), level.name]


def _seconds(program: Program) -> float:
    began = time.perf_counter()
    program.run()
    return time.perf_counter() - began

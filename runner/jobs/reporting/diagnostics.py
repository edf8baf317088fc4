"""Measures each node at each validation, and names the likely cause when a model doesn't learn.

The figures come from the training step before the validation, so they take no pass of their own.
"""

import math
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.network.network import Network
from ops.network.node import Node
from ops.plan.weights import Weight
from runner.base.console import warn
from runner.fields.examples import Examples
from runner.graph.graph import Graph
from runner.inference.baselines import is_no_better
from runner.inference.heads import Head
from runner.jobs.reporting import artifacts
from runner.jobs.reporting.callbacks import trainer_of
from runner.picture.health import FEWEST_ROWS, LARGE_UPDATE, STRAINED, NodeHealth, write_health
from runner.tracking.tracker import Tracker
from runner.training.callback import Callback, TrainingRun

BUDGET = 0.01  # of the run's time. Where validations come so often that they would take more, some are left out
ALLOWANCE_SECONDS = 0.015  # beside that, for a run that takes less time than starting Python does
MOST_VALUES = 1 << 15  # that are looked at, of one weight or one node's outputs
ZERO = 1e-3  # an output this close to 0 counts as dead, as those of GELU and SiLU never reach it
FLAT = 0.01  # and one this close to an end of its range as saturated
FEWEST_STEPS = 50  # before a loss at chance says anything
OVERFITTED = 0.7  # of the validation loss: a training loss below that has learnt something
KEEPS_RANGE = ("calibration", "dropout")  # ops that leave probabilities as unfit for such a loss as they were
# By loss, the activation that it applies itself.
INCLUDED = {"cross_entropy": "softmax", "ctc": "softmax", "binary_cross_entropy": "sigmoid"}


class Diagnostics(Callback):
    def __init__(self, tracker: Tracker, folder: Path) -> None:
        self._tracker = tracker
        self._folder = folder
        self._latest: dict[str, NodeHealth] = {}
        self._step = 0  # of `_latest`
        self._pending: dict[str, NodeHealth] = {}  # whose update is yet to be measured
        self._before: dict[str, tuple[Array | slice, Array]] = {}  # by weight: some rows' numbers, and their values
        self._largest_update = 0.0
        self._suspicion: str | None = None
        self._has_warned = False
        self._started = time.perf_counter()
        self._spent = 0.0

    def on_stage(self, run: TrainingRun) -> None:
        member = trainer_of(run).members[0]
        self._nodes = list(member.network.nodes.values())
        self._trained = {node.path: _trained_weights(node, member.weights) for node in self._nodes}
        learning: set[str] = set()
        for node in self._nodes:
            if self._trained[node.path] or learning.intersection(node.inputs):
                learning.add(node.path)
        self._watched = learning - {node.path for node in member.graph.losses}  # the outputs that training can change
        weights = {name: weight for own in self._trained.values() for name, weight in own.items()}
        self._first = {name: weight.data[_spaced(weight.data)].copy() for name, weight in weights.items()}
        self._first_step = run.step
        self._suspicion = None
        self._report(_double_activation(member.graph))

    def on_gradients(self, run: TrainingRun) -> None:
        began = time.perf_counter()
        if self._latest and self._spent > ALLOWANCE_SECONDS + BUDGET * (began - self._started):
            return
        network = trainer_of(run).members[0].network
        with np.errstate(all="ignore"):  # the loop itself deals with numbers that are not finite
            self._pending = {node.path: self._measure(node, network) for node in self._nodes}
        self._spent += time.perf_counter() - began

    def on_validation(self, run: TrainingRun, metrics: Mapping[str, float]) -> None:
        if not self._pending:
            return
        began = time.perf_counter()
        for path, health in self._pending.items():
            health.update_ratio = _relative_change(self._trained[path], self._before)
        self._latest = {path: health for path, health in self._pending.items() if health != NodeHealth()}
        self._pending = {}
        self._step = run.step
        ratios = [health.update_ratio for health in self._latest.values() if health.update_ratio is not None]
        self._largest_update = max([self._largest_update, *ratios])
        points = {
            f"nodes/{name}/{path}": value
            for path, health in self._latest.items()
            for name, value in vars(health).items()
            if value is not None and name != "rows"
        }
        self._tracker.metrics(points, run.step)
        # One batch may mislead, so it takes two in a row to speak before the end.
        suspect, problem = self._stuck_node()
        if suspect and suspect == self._suspicion:
            self._report(problem)
        self._suspicion = suspect
        self._spent += time.perf_counter() - began

    def on_end(self, run: TrainingRun) -> None:
        if not self._latest:
            return
        if self._step > 1 and not trainer_of(run).divergence():  # a layer may start at 0
            self._report(self._stuck_node()[1] or self._at_chance(run))
        write_health(self._folder, self._step, self._latest)
        if self._tracker.active and (picture := artifacts.graph_picture(run.model.first_member(), self._latest)):
            self._tracker.bytes("graph.svg", picture)

    def _measure(self, node: Node, network: Network) -> NodeHealth:
        values = network.real_value(node.path) if node.path in self._watched else None
        health = _output_health(values) if values is not None and values.size else NodeHealth()
        if weights := self._trained[node.path]:
            health.gradient_norm = math.sqrt(sum(map(_squared_gradient, weights.values())))
        for name, weight in weights.items():
            touched = weight.touched[: weight.touched_span[1]]  # a table may change only in the rows that were read
            rows = touched[: MOST_VALUES // weight.data.shape[1] + 1].copy() if len(touched) else _spaced(weight.data)
            self._before[name] = (rows, weight.data[rows].copy())
        is_stuck = health.is_dead or health.gradient_norm == 0
        return NodeHealth() if is_stuck and _reads_only_zeros(node, network) else health

    def _stuck_node(self) -> tuple[str | None, str | None]:
        """Find the first dead node, or else the last that gets no gradient. Return its path and what to say."""
        for path, health in self._latest.items():
            if health.is_dead:
                fix = "Lower optimizer.lr, add schedule.warmup, or check its init and the scale of its input."
                return path, f"node {path!r} is dead: {health.dead:.0%} of its units give 0 for every example. {fix}"
        norms = {path: each.gradient_norm for path, each in self._latest.items() if each.gradient_norm is not None}
        starved = [path for path, norm in norms.items() if norm == 0]
        if starved and max(norms.values()) > 1e-6:  # a perfect fit leaves no gradient anywhere
            fix = self._saturation() or "Look after it for weights of 0, stop_gradient, or a loss whose weight is 0."
            return starved[-1], f"node {starved[-1]!r} gets no gradient, so it doesn't learn. {fix}"
        return None, None

    def _at_chance(self, run: TrainingRun) -> str | None:
        trainer = trainer_of(run)
        if run.step - self._first_step < FEWEST_STEPS:
            return None
        is_judged = False
        for node in trainer.stage.graph.heads:
            head = Head(node)
            total, count = trainer.progress.losses.get(node.path, (0.0, 0.0))
            chance = _chance_loss(head, trainer.stage.examples)
            if not (count and chance and head.op.reported_weight):
                continue
            is_judged = True
            loss = total / count
            has_fallen = loss < 0.97 * (trainer.progress.first_loss or 0)
            if loss >= 0.98 * chance and (loss <= 1.1 * chance or not has_fallen):
                course = f"the loss {node.path!r} is still {loss:.3g}, where ignoring the input gives {chance:.3g}."
                return f"{course} {self._saturation() or self._step_size_cause()}"
        return None if is_judged else self._at_baseline(run)

    def _at_baseline(self, run: TrainingRun) -> str | None:
        """Judge by validation, for the losses whose value at chance is not known."""
        trainer = trainer_of(run)
        evaluations = [each.metrics for each in (trainer.best_evaluation, trainer.evaluation) if each]
        if not evaluations or not all(is_no_better(metrics, "valid") for metrics in evaluations):
            return None
        loss = trainer.train_losses().get("train/loss", 0.0)
        if loss < OVERFITTED * evaluations[-1].get("valid/loss", math.inf):
            return None
        course = f"the loss is still {loss:.3g}, and the model does no better than by ignoring the input."
        return f"{course} {self._saturation() or self._step_size_cause()}"

    def _saturation(self) -> str | None:
        for path, health in self._latest.items():
            if health.rows >= FEWEST_ROWS and (health.saturated or 0) >= STRAINED:
                fix = "Lower optimizer.lr, or check its init and the scale of its input."
                return f"Node {path!r} is saturated, in {health.saturated:.0%} of its units. {fix}"
        return None

    def _step_size_cause(self) -> str:
        weights = {name: weight for own in self._trained.values() for name, weight in own.items()}
        first = {name: (_spaced(weight.data), self._first[name]) for name, weight in weights.items()}
        if (moved := _relative_change(weights, first) or 0) < 0.02:
            return f"The weights have moved by only {100 * moved:.2g}%: raise optimizer.lr."
        if self._largest_update > LARGE_UPDATE or moved > 10:
            return f"The weights have moved by {moved:.0%}, in large steps: lower optimizer.lr."
        return "The input may say nothing of the target. If trainer.overfit=true learns one batch, the model is sound."

    def _report(self, problem: str | None) -> None:
        """A run gets one line: the first cause is the likeliest, and the others follow from it."""
        if problem and not self._has_warned:
            self._has_warned = True
            warn(problem)
            self._tracker.tags({"diagnosis": problem})


def _trained_weights(node: Node, weights: Mapping[str, Weight]) -> dict[str, Weight]:
    names = [node.weight_name(name) for name, each in node.parameters.items() if each.trainable and not node.frozen]
    return {name: weights[name] for name in names}


def _reads_only_zeros(node: Node, network: Network) -> bool:
    """Whether the batch gives a node nothing to learn from, as one with no holiday does to a layer of holidays."""
    if any(path in network.nodes for path in node.inputs):
        return False
    return all(values is not None and not values.any() for values in map(network.real_value, node.inputs))


def _spaced(matrix: Array) -> slice:
    """Choose evenly spaced rows that hold about MOST_VALUES values."""
    return slice(None, None, 1 + matrix.size // MOST_VALUES)


def _squares(matrix: Array) -> float:
    return float(np.einsum("ij,ij->", matrix, matrix))


def _squared_gradient(weight: Weight) -> float:
    """Unlike `weight.gradient()`, this copies no table."""
    total = _squares(weight.grad)
    if count := weight.touched_span[1]:
        dense = weight.grad[weight.touched[:count]]
        total += _squares(dense + weight.row_grads[:count]) - _squares(dense)
    return max(total, 0.0)


def _relative_change(weights: Mapping[str, Weight], before: Mapping[str, tuple[Array | slice, Array]]) -> float | None:
    change = size = 0.0
    for name, weight in weights.items():
        rows, values = before[name]
        change += _squares(weight.data[rows] - values)
        size += _squares(values)
    return math.sqrt(change / size) if size else None


def _output_health(values: Array) -> NodeHealth:
    """`values` is `[rows, units]`, or `[rows, channels, height, width]`, where a channel is a unit."""
    rows = values[:: max(1, min(len(values) // 32, values.size // MOST_VALUES))]
    units = np.moveaxis(rows, 1, -1).reshape(-1, values.shape[1]) if rows.ndim > 2 else rows
    sizes = np.abs(units)
    largest = sizes.max(0)
    is_dead = largest < ZERO * min(1.0, largest.max() or 1.0)
    saturated = 0
    if largest.max() <= 1 + 1e-5:
        ends = sizes > 1 - FLAT
        if units.min() > 0:
            ends |= sizes < FLAT
        saturated = int(np.count_nonzero((ends.mean(0) >= 0.9) & ~is_dead))
    spread = math.sqrt(max(0.0, _squares(units) / units.size - float(units.mean()) ** 2))
    width = len(largest)
    return NodeHealth(None, None, spread, int(is_dead.sum()) / width, saturated / width, len(units))


def _double_activation(graph: Graph) -> str | None:
    for loss in graph.losses:
        source = graph.nodes.get(loss.inputs[0])
        while source and source.op.name in KEEPS_RANGE:
            source = graph.nodes.get(source.inputs[0])
        included = INCLUDED.get(loss.op.name)
        if source and included and included in (source.op.name, getattr(source.op, "activation", None)):
            return (
                f"node {source.path!r} applies a {included}, and the loss {loss.path!r} ({loss.op.name}) applies "
                "another, so the loss can hardly fall. Give the loss the scores from before it."
            )
    return None


def _chance_loss(head: Head, examples: Examples) -> float | None:
    """Return the loss of the best constant prediction, for the losses where that is known."""
    if head.target not in examples.values or not (head.op.is_likelihood() or head.op.name == "mse"):
        return None
    column = examples.values[head.target]
    rows = np.arange(0, len(column), 1 + len(column) // MOST_VALUES)
    targets = column.take(rows, axis=0)
    weights = examples.keys.get("weight")
    if weights is not None and (head.op.name == "mse" or len(weights) != len(column)):
        return None
    if head.op.name == "mse":
        scale = examples.scaling.get(head.target, (0.0, 1.0))[1]
        return float(np.mean(np.nanvar(targets * scale, axis=0, dtype=np.float64)))
    if not head.op.independent_classes or targets.ndim > 1:
        return None
    known = targets >= 0
    counts = np.bincount(targets[known], None if weights is None else weights[rows][known])
    frequencies = counts[counts > 0] / counts.sum()
    return float(-frequencies @ np.log(frequencies))

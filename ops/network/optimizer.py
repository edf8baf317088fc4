"""Updates the weights after each step."""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import updates
from ops.kernels.rows import add_to_rows, fill_zero
from ops.network.network import Network
from ops.network.node import Node, trained_kinds
from ops.network.optimizer_config import OptimizerConfig
from ops.network.packing import Packing
from ops.network.update_kernels import UpdateKernels, apply_to_whole, generate
from ops.network.update_rule import WHOLE_WEIGHT, parse_rule
from ops.network.weights import Weights
from ops.plan.calls import make_call
from ops.plan.structure import Batch
from ops.plan.weights import Weight
from ops.runtime.buffers import matrix, padded
from ops.runtime.cpu import LANES
from ops.runtime.program import ONCE, AsyncUpdate, Call, Chain, Entry, Program, finish, span

UPDATE_CYCLES = 24  # for each vector of a weight
BLOCK = 4096  # the floats that a thread takes at a time
BLOCK_ROWS = 16  # a block has rows in multiples of this, so that they transpose to whole cache lines


@dataclass(frozen=True)
class MovingAverage:
    """Weights that follow those of the same names. The first weights have no part in it, as in Adam's moments."""

    weights: Mapping[str, Weight]
    decay: float


@dataclass(frozen=True)
class _Variant:
    """The update of all the weights that have the same settings."""

    states: list[str]
    by_rows: bool  # it visits only the rows of a table that the batch has read
    kernels: UpdateKernels
    scalars: Array


class Optimizer:
    """Clips the gradients, and updates the weights by the equations of its config."""

    def __init__(
        self,
        config: OptimizerConfig,
        weights: Weights,
        nodes: Iterable[Node],
        threads: int = 1,
        clip_norm: float | None = None,
        average: MovingAverage | None = None,
        seed: int = 0,
    ) -> None:
        self.config = config
        self.steps = 0
        self._threads = threads
        self._average = average
        self._seed = seed
        self._limit = float(clip_norm or math.inf)
        self._factors, self._coming = np.zeros((2, updates.FACTORS))  # the workers may still be reading the first
        self._squares = np.zeros((threads, 16), np.float64)  # a cache line or two for each thread
        self._states: dict[str, tuple[Weight, Array]] = {}
        self._rule = parse_rule(config.options, config.state, config.equations)
        self._variants: dict[object, _Variant] = {}
        # The calls of an update, in their order.
        self._merging: list[Call] = []
        self._measuring: list[Call] = []
        self._scalars: list[Call] = []
        self._preludes: list[Entry] = []
        self._updates: dict[Weight, Call] = {}
        self._averaging: dict[Weight, Call] = {}
        self._forgetting: list[Call] = []

        nodes = list(nodes)
        rates = config.rates(nodes)
        for name, kinds in sorted(trained_kinds(nodes).items()):
            self._add_weight(name, weights[name], kinds == {"table"}, *rates[name])
        averages = average.weights if average else {}
        for name, target in averages.items():
            self._states[f"{name}/moving-average"] = target, target.data
            arguments = (target.data, weights[name].data, self._factors)
            rows = span(len(target.data))
            self._averaging[weights[name]] = make_call(updates.follow, rows, *arguments, cost=_row_cost(target))
        written = [*self._updates, *averages.values()]
        for weight in written:
            weight.update_threads = threads
        self._counts = list({weight.changes for weight in written})
        self._program = Program(self._entries(None, np.zeros(0)), threads)

    def _add_weight(self, name: str, weight: Weight, only_looked_up: bool, lr_factor: float, decay: float) -> None:
        variant = self._variant(weight, weight.table and only_looked_up, lr_factor, decay)
        touched = weight.touched_span
        listing = (weight.place, weight.touched, touched, self._factors)
        if variant.by_rows:
            rows = touched
            gradient = weight.row_grads
            entries = weight.touched
            self._forgetting.append(make_call(updates.forget_touched, touched, *listing, False, cost=0))
        else:
            rows = span(len(weight.data))
            gradient = weight.grad
            entries = np.arange(len(weight.data))
        if weight.table and not variant.by_rows:
            self._merging.append(make_call(add_to_rows, touched, weight.grad, weight.row_grads, weight.touched))
            self._merging.append(make_call(fill_zero, touched, weight.row_grads))
            self._merging.append(make_call(updates.forget_touched, touched, *listing, True, cost=0))
        cost = _row_cost(weight)  # one for all the calls, so that they split alike and each row stays with one core
        measure = make_call(updates.add_squares, rows, gradient, self._squares, cost=cost)
        self._measuring.append(replace(measure, parallel_group="weights"))

        states = {f"{name}/{state}": (weight, _zeros_like(weight)) for state in variant.states}
        self._states |= states
        buffers = [_zeros_like(weight) for _ in variant.kernels.preludes]
        key = (self._seed ^ zlib.crc32(name.encode()) << 24) % 2**62  # of its random numbers
        arrays = [*(values for _, values in states.values()), *buffers]
        arguments = (weight.data, gradient, entries, self._factors, variant.scalars, key, *arrays)
        for (function, kernel), buffer in zip(variant.kernels.preludes, buffers, strict=True):
            self._preludes += [
                make_call(kernel, rows, *arguments, cost=cost),
                partial(apply_to_whole, function, buffer),
            ]
        self._updates[weight] = make_call(variant.kernels.update, rows, *arguments, cost=cost)

    def _variant(self, weight: Weight, is_table: bool, lr_factor: float, decay: float) -> _Variant:
        inputs, outputs = weight.data.shape
        is_matrix = len(weight.shape) > 1 and not weight.table
        own = {"weight_decay": decay, "is_matrix": is_matrix, "inputs": inputs, "outputs": outputs}
        read = {each.name for each in self._rule.expressions if each.op == "option"}
        numbers = {name: float(value) for name, value in (self.config.options | own).items() if name in read}
        key = (is_table, lr_factor, *numbers.values())
        if key not in self._variants:
            rule = self._rule.simplified(numbers)
            is_elementwise = all(each.op not in WHOLE_WEIGHT for each in rule.expressions)
            by_rows = is_table and is_elementwise and (self.config.sparse or rule.leaves_idle_rows())
            kernels = generate(rule, by_rows)
            scalars = np.zeros(kernels.scalar_count)
            scalars[: len(kernels.numbers)] = [numbers[name] for name in kernels.numbers]
            self._scalars.append(make_call(kernels.scalars, ONCE, self._factors, scalars, lr_factor, cost=0))
            self._variants[key] = _Variant(rule.states, by_rows, kernels, scalars)
        return self._variants[key]

    def _entries(self, packing: Packing | None, losses: Array) -> list[Entry]:
        """A block of a weight is packed straight after its update, while it is in the cache."""
        by_rows = [weight for weight, update in self._updates.items() if update.span is weight.touched_span]
        averaging = dict(self._averaging)
        chains = []
        for weight, update in self._updates.items():
            calls = [update]
            if weight not in by_rows:
                calls += [averaging.pop(weight)] if weight in averaging else []
                calls += packing.copies_of(weight) if packing else []
            chains.append(Chain(calls, BLOCK_ROWS * max(1, BLOCK // BLOCK_ROWS // weight.data.shape[1])))
        if packing:
            packing.leave_to_optimizer(by_rows)
        clip = make_call(updates.clip, ONCE, self._squares, self._factors, self._coming, losses, self._limit, cost=0)
        before = [*self._merging, *self._measuring, clip, *self._scalars, *self._preludes]
        return [*before, AsyncUpdate(chains), *averaging.values(), *self._forgetting]

    def step(self, lr: float) -> float:
        """Update, clear the gradients, and return their norm before clipping. If it isn't finite, change nothing."""
        self._set_rate(lr)
        self._program.run()
        self.finish()
        return self._count_step()

    def train(
        self,
        network: Network,
        batches: Sequence[Batch],
        step: int,
        lr: float,
        share: float = 1.0,
        inspect: Callable[[], None] | None = None,
    ) -> tuple[dict[str, tuple[float, float]], float]:
        """Compute the gradients and update, unless a loss isn't finite. Return the losses and the gradient's norm.

        `inspect` is called between the two.

        The workers go on with the update while the caller makes the next batch. Every other use of the weights
        waits for them.
        """
        if len(batches) > 1 or network.gradient_sum or inspect:
            losses = network.accumulate(batches, step, share)
            if inspect:
                inspect()
            return losses, self.step(lr) if all(math.isfinite(total) for total, _ in losses.values()) else math.nan
        self._set_rate(lr)
        losses = network.accumulate(batches, step, share, self._entries)
        if math.isfinite(norm := self._count_step()):
            network.packing.updated()
        return losses, norm

    def finish(self) -> None:
        finish(self._threads)

    def _set_rate(self, lr: float) -> None:
        self._coming[updates.RATE] = lr
        self._coming[updates.STEP] = self.steps + 1
        if self._average:
            decay = self._average.decay
            self._coming[updates.AVERAGE] = (1 - decay) / (1 - decay ** (self.steps + 1))

    def _count_step(self) -> float:
        norm: float = self._factors.item(updates.NORM)
        if math.isfinite(norm):
            self.steps += 1
            for count in self._counts:
                count.value += 1
        else:
            self.finish()
        return norm

    def state(self) -> dict[str, Array]:
        """Return the states as views, which the next step changes. A copy would take twice the model's memory."""
        self.finish()
        moments = {key: weight.shown(stored) for key, (weight, stored) in self._states.items()}
        return {"steps": np.array([self.steps], np.int64), **moments}

    def set_state(self, arrays: Mapping[str, Array]) -> None:
        expected = {"steps": (1,), **{key: weight.shape for key, (weight, _) in self._states.items()}}
        if {key: values.shape for key, values in arrays.items()} != expected:
            raise InputError("the stored optimiser state is for another optimiser or other weights.", "optimizer.name")
        self.finish()
        self.steps = int(arrays["steps"][0])
        for count in self._counts:
            count.value += 1
        for key, (weight, stored) in self._states.items():
            weight.shown(stored)[...] = arrays[key]


def _row_cost(weight: Weight) -> int:
    return UPDATE_CYCLES * padded(weight.data.shape[1]) // LANES


def _zeros_like(weight: Weight) -> Array:
    values = matrix(*weight.data.shape)
    values[...] = 0  # maps its memory now, rather than during the first steps
    return values

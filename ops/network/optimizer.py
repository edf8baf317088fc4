"""Weight updates, with PyTorch's formulas."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import updates
from ops.kernels.rows import add_to_rows, fill_zero
from ops.network.network import Network
from ops.network.node import Node, trained_kinds
from ops.network.optimizer_config import OptimizerConfig
from ops.network.packing import Packing
from ops.network.weights import Weights
from ops.plan.calls import make_call
from ops.plan.structure import Batch
from ops.plan.weights import Weight
from ops.runtime.buffers import matrix, padded
from ops.runtime.cpu import LANES
from ops.runtime.program import Call, Chain, Chores, Entry, Program, finish, span

UPDATE_CYCLES = 24  # for each vector of a weight
BLOCK, BLOCK_ROWS = 4096, 16  # the floats that a thread takes at a time, in rows that transpose to whole cache lines


@dataclass(frozen=True)
class MovingAverage:
    """Weights that follow those of the same names. The first weights have no part in it, as in Adam's moments."""

    weights: Mapping[str, Weight]
    decay: float


class Optimizer:
    def __init__(
        self,
        config: OptimizerConfig,
        weights: Weights,
        nodes: Iterable[Node],
        threads: int = 1,
        clip_norm: float | None = None,
        average: MovingAverage | None = None,
    ) -> None:
        self.config, self.steps = config, 0
        self._average = average
        self._moments: dict[str, tuple[Weight, Array]] = {}
        self._factors, self._coming = np.zeros((2, updates.FACTORS))  # the workers may still be reading the first
        rates = config.rates(nodes := list(nodes))
        kinds = trained_kinds(nodes)
        squares = np.zeros((threads, 16), np.float64)  # a cache line or two for each thread
        merge, measure, forget = [], [], []
        self._updates: dict[Weight, Call] = {}
        for name in sorted(kinds):
            weight, touched = weights[name], weights[name].touched_span
            rows, gradient, entries = span(len(weight.data)), weight.grad, np.arange(len(weight.data))
            listing = (weight.place, weight.touched, touched, self._factors)
            factor, decay = rates[name]
            leaves_idle_rows = config.name in ("sgd", "adagrad") and not config.momentum and not decay
            if weight.table and kinds[name] == {"table"} and leaves_idle_rows:
                rows, gradient, entries = touched, weight.row_grads, weight.touched
                forget.append(make_call(updates.forget_touched, touched, *listing, False, cost=0))
            elif weight.table:
                merge.append(make_call(add_to_rows, touched, weight.grad, weight.row_grads, weight.touched))
                merge.append(make_call(fill_zero, touched, weight.row_grads))
                merge.append(make_call(updates.forget_touched, touched, *listing, True, cost=0))
            # One cost for both calls, so that they split alike and each row stays with one core.
            cost = UPDATE_CYCLES * padded(weight.data.shape[1]) // LANES
            measure.append(make_call(updates.add_squares, rows, gradient, squares, cost=cost))
            kernel, extra = self._rule(name, weight, decay)
            arguments = (weight.data, gradient, entries, self._factors, factor, *extra)
            self._updates[weight] = make_call(kernel, rows, *arguments, cost=cost)
        self._averaging: dict[Weight, Call] = {}
        averages = average.weights if average else {}
        for name, target in averages.items():
            self._moments[f"{name}/average"] = target, target.data
            arguments = (target.data, weights[name].data, self._factors)
            cost = UPDATE_CYCLES * padded(target.data.shape[1]) // LANES
            self._averaging[weights[name]] = make_call(updates.follow, span(len(target.data)), *arguments, cost=cost)
        written = [*self._updates, *averages.values()]
        for weight in written:
            weight.update_threads = threads
        self._counts = list({weight.changes for weight in written})
        self._before, self._after = [*merge, *(replace(call, wave="weights") for call in measure)], forget
        self._clipping, self._threads = (squares, float(clip_norm or math.inf)), threads
        self._program = Program(self._entries(None, np.zeros(0)), threads)

    def _entries(self, packing: Packing | None, losses: Array) -> list[Entry]:
        """A block of a weight is packed straight after its update, while it is in the cache."""
        in_part = [weight for weight, update in self._updates.items() if update.span is weight.touched_span]
        chains = []
        for weight, update in self._updates.items():
            copies = packing.copies_of(weight) if packing and weight not in in_part else []
            averaging = [self._averaging[weight]] if weight in self._averaging and weight not in in_part else []
            block = BLOCK_ROWS * max(1, BLOCK // BLOCK_ROWS // weight.data.shape[1])
            chains.append(Chain([update, *averaging, *copies], block))
        later = [call for weight, call in self._averaging.items() if weight in in_part or weight not in self._updates]
        if packing:
            packing.leave_to_optimizer(in_part)
        squares, limit = self._clipping
        clip = make_call(updates.clip, span(1), squares, self._factors, self._coming, losses, limit, cost=0)
        return [*self._before, clip, Chores(chains), *later, *self._after]

    def _rule(self, name: str, weight: Weight, decay: float) -> tuple[updates.Kernel, tuple[object, ...]]:
        config = self.config

        def moment(kind: str, used: object = True) -> Array:
            if not used:
                return weight.grad
            self._moments[f"{name}/{kind}"] = weight, (values := matrix(*weight.data.shape))
            values[...] = 0  # maps its memory now, rather than during the first steps
            return values

        momentum = float(config.momentum)
        eps = float(config.eps or (1e-10 if config.name == "adagrad" else 1e-8))
        if config.name == "sgd":
            return updates.sgd, (moment("velocity", momentum), momentum, config.nesterov, decay)
        if config.name == "adagrad":
            return updates.adagrad, (moment("squares"), eps, decay)
        if config.name == "rmsprop":
            moments = moment("squares"), moment("velocity", momentum)
            return updates.rmsprop, (*moments, float(config.alpha), momentum, eps, decay)
        decays = (0.0, decay) if config.name == "adamw" else (decay, 0.0)
        return updates.adam, (moment("mean"), moment("squares"), float(config.beta1), float(config.beta2), eps, *decays)

    def step(self, lr: float) -> float:
        """Update, clear the gradients, and give their norm before clipping. If it isn't finite, change nothing."""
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
        """`network.accumulate` and `step`, which a loss that isn't finite also stops. Gives what both do.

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
        self._coming[updates.MEAN_BIAS] = 1 - self.config.beta1 ** (self.steps + 1)
        self._coming[updates.SQUARES_BIAS] = 1 - self.config.beta2 ** (self.steps + 1)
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
        """Views, which the next step changes: a copy would take twice the model's memory."""
        self.finish()
        moments = {key: weight.shown(stored) for key, (weight, stored) in self._moments.items()}
        return {"steps": np.array([self.steps], np.int64), **moments}

    def set_state(self, arrays: Mapping[str, Array]) -> None:
        expected = {"steps": (1,), **{key: weight.shape for key, (weight, _) in self._moments.items()}}
        if {key: values.shape for key, values in arrays.items()} != expected:
            raise InputError("the stored optimiser state is for another optimiser or other weights.", "optimizer.name")
        self.finish()
        self.steps = int(arrays["steps"][0])
        for count in self._counts:
            count.value += 1
        for key, (weight, stored) in self._moments.items():
            weight.shown(stored)[...] = arrays[key]

"""Weight updates, with PyTorch's formulas."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.kernels import updates
from ops.kernels.rows import add_to_rows, fill_zero
from ops.network.node import Node, trained_kinds
from ops.network.optimizer_config import OptimizerConfig
from ops.network.packing import Packing
from ops.network.weights import Weights
from ops.plan.calls import make_call
from ops.plan.weights import Weight
from ops.runtime.buffers import matrix, padded
from ops.runtime.cpu import LANES
from ops.runtime.program import Call, Chain, Chores, Program, finish, span

UPDATE_CYCLES = 24  # for each vector of a weight
BLOCK, BLOCK_ROWS = 4096, 16  # the floats that a thread takes at a time, in rows that transpose to whole cache lines


class Optimizer:
    def __init__(
        self,
        config: OptimizerConfig,
        weights: Weights,
        nodes: Iterable[Node],
        threads: int = 1,
        clip_norm: float | None = None,
    ) -> None:
        self.config, self.steps = config, 0
        self._moments: dict[str, tuple[Weight, Array]] = {}
        self._factors = np.zeros(updates.FACTORS, np.float64)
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
        clip = make_call(updates.clip, span(1), squares, self._factors, float(clip_norm or math.inf), cost=0)
        self._before = [*merge, *(replace(call, wave="weights") for call in measure), clip]
        self._after, self._threads = forget, threads
        self._plain = self._program(None)
        self._packing: WeakKeyDictionary[Packing, Program] = WeakKeyDictionary()  # a plan's buffers go with it

    def _program(self, packing: Packing | None) -> Program:
        """A block of a weight is packed straight after its update, while it is in the cache."""
        in_part = [weight for weight, update in self._updates.items() if update.span is weight.touched_span]
        chains = []
        for weight, update in self._updates.items():
            copies = packing.copies_of(weight) if packing and weight not in in_part else []
            chains.append(Chain([update, *copies], BLOCK_ROWS * max(1, BLOCK // BLOCK_ROWS // weight.data.shape[1])))
        if packing:
            packing.leave_to_optimizer(but=in_part)
        return Program([*self._before, Chores(chains), *self._after], self._threads)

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
        norm = self.begin_step(lr)
        self.finish()
        return norm

    def begin_step(self, lr: float, packing: Packing | None = None) -> float:
        """The same, but the workers go on with it while the caller makes the next batch.

        A pass on as many threads waits for them by itself. Call `finish` before any other use of the weights.
        """
        self.finish()
        factors, count = self._factors, self.steps + 1
        program = self._packing.get(packing) if packing else self._plain
        if program is None:
            assert packing
            program = self._packing[packing] = self._program(packing)
        factors[updates.RATE] = lr
        factors[updates.MEAN_BIAS] = 1 - self.config.beta1**count
        factors[updates.SQUARES_BIAS] = 1 - self.config.beta2**count
        program.run()
        norm: float = factors.item(updates.NORM)
        if not math.isfinite(norm):
            self.finish()
            return norm
        self.steps = count
        Weight.changes += 1
        if packing:
            packing.updated()
        return norm

    def finish(self) -> None:
        finish(self._threads)

    def state(self) -> dict[str, Array]:
        """Views, which the next step changes: a copy would take twice the model's memory."""
        moments = {key: weight.shown(stored) for key, (weight, stored) in self._moments.items()}
        return {"steps": np.array([self.steps], np.int64), **moments}

    def set_state(self, arrays: Mapping[str, Array]) -> None:
        expected = {"steps": (1,), **{key: weight.shape for key, (weight, _) in self._moments.items()}}
        if {key: values.shape for key, values in arrays.items()} != expected:
            raise InputError("the stored optimiser state is for another optimiser or other weights.", "optimizer.name")
        self.steps = int(arrays["steps"][0])
        for key, (weight, stored) in self._moments.items():
            weight.shown(stored)[...] = arrays[key]

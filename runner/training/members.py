"""A stage of training, and the models that take its steps: one, or the members of an ensemble."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.base.ranks import ALONE, Ranks
from ops.network.network import Network
from ops.network.node import trained_kinds
from ops.network.optimizer import MovingAverage, Optimizer
from ops.network.optimizer_config import OptimizerConfig
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import Batch, Clock
from ops.runtime.pool import side_by_side
from runner.base.options import join
from runner.batching import Batcher, BatchingConfig
from runner.fields.examples import Examples
from runner.graph.graph import Graph
from runner.training.config import ScheduleConfig, TrainerConfig
from runner.training.schedule import Course

T = TypeVar("T")
OVERFIT_REPEATS = 100  # of the one batch, in an epoch


@dataclass(frozen=True)
class Stage:
    """One part of a run, with all that may differ from the others. A run without `stages` has one, with no name."""

    name: str
    trainer: TrainerConfig
    optimizer: OptimizerConfig
    schedule: ScheduleConfig
    batching: BatchingConfig
    graph: Graph  # of one member
    examples: Examples
    folds: Array | None = None  # for each example, the member that must not train on it
    usable: Array | None = None  # the numbers of the examples to train on, if some are to be left out
    max_seconds: float | None = None  # its own part of the run's budget, if it names one
    step_limit: int | None = None  # the experiment's max_steps, where the stage is set in epochs
    replay: Course | None = None  # in a refit: the rates to go through again

    def changing_weights(self) -> set[str]:
        """Return the names of the weights that its steps can change."""
        nodes = self.graph.needed_for(node.path for node in self.graph.losses)
        uses = ((node, name, each.kind) for node in nodes if not node.frozen for name, each in node.parameters.items())
        return {*trained_kinds(nodes), *(node.weight_name(name) for node, name, kind in uses if kind == "statistic")}

    def subset(self, member: int) -> Array | None:
        """Return the numbers of the examples that a member trains on, unless that is all."""
        most = self.trainer.max_examples
        if self.folds is not None:
            return np.flatnonzero(self.folds != member)[:most]
        if self.usable is not None:
            return self.usable[:most]
        return np.arange(most) if most and most < self.examples.count else None


@contextmanager
def in_stage(name: str) -> Iterator[None]:
    """Have an error name the stage, and the place of its override."""
    try:
        yield
    except InputError as error:
        if not name:
            raise
        raise InputError(f"stage {name!r}: {error.message}", join(f"stages.{name}", error.key)) from None


class StepSettings(NamedTuple):
    rate: float
    clock: Clock


class StepResult(NamedTuple):
    losses: dict[str, tuple[float, float]]  # by node, the sum and what it is divided by
    norm: float  # of the gradient. If it isn't finite, the step has changed nothing
    items: int
    padding: float


def member_seed(seed: int, index: int) -> int:
    """The first member is the model that a run without members trains. No two seeds share another."""
    return int(np.random.SeedSequence([seed, index]).generate_state(1, np.uint64)[0] >> 1) if index else seed


class Member:
    """One model's batches, network and optimiser, for one stage."""

    def __init__(self, stage: Stage, index: int, kept: Weights, seed: int, compute: Compute, ranks: Ranks) -> None:
        """`kept` are the weights that are validated. With `trainer.average` they follow a copy, which is trained."""
        options = stage.trainer
        self.graph = stage.graph
        self._accumulate = options.accumulate
        self._ranks = ranks
        seed = member_seed(seed, index)
        nodes = stage.graph.needed_for([node.path for node in stage.graph.losses])
        batcher = _RepeatingBatcher if options.overfit else Batcher
        self.batcher = batcher(stage.batching, stage.examples, nodes, seed, subset=stage.subset(index))
        strategy = self.batcher.strategy
        self.weights = kept
        average = None
        if options.average:
            decay = options.decay_for(self.batcher.count(0), stage.examples.count)
            average = MovingAverage({name: kept[name] for name in sorted(stage.changing_weights())}, decay)
            copies = Weights(average.weights).clone()
            copies.use_own_change_count()
            self.weights = Weights(kept | copies)
        self.network = Network(nodes, self.weights, compute, seed, ranks=ranks, padded=strategy.pads)
        self.optimizer = Optimizer(
            stage.optimizer, self.weights, nodes, compute.threads, options.clip_norm, average, seed
        )
        self._full_window = self.batcher.largest().items if strategy.carries_state else 0
        self._batches: Iterator[Batch] = iter(())

    def prepare(self, epoch: int) -> None:
        """Compile, and allocate the buffers."""
        self.network.prepare(self.batcher.largest(self._ranks), True)
        if first := next(self.batcher.epoch(epoch, ranks=self._ranks, picking=True), None):
            self.network.warm_up(first)

    def open_epoch(self, epoch: int, skip: int) -> None:
        if not self.batcher.count(epoch):
            raise InputError("the training split is too short to make one batch. Give it more data.", "data.train")
        if not skip:
            self.network.reset_state()
        self._batches = self.batcher.epoch(epoch, skip, self._ranks, picking=True)

    def train(
        self, first_step: int, steps: Sequence[StepSettings], before_last_update: Callable[[], None] | None = None
    ) -> list[StepResult]:
        """Take these steps, unless its epoch ends or a gradient is not finite."""
        results = []
        last_step = first_step + len(steps) - 1
        for step, (rate, clock) in enumerate(steps, first_step):
            batches = list(itertools.islice(self._batches, self._accumulate))
            if not batches:
                break
            self.network.clock = clock
            results.append(self._step(batches, step, rate, before_last_update if step == last_step else None))
            if not math.isfinite(results[-1].norm):
                break
        return results

    def carried(self, epoch: int) -> dict[str, Array]:
        """Return the recurrent state of every rank's streams."""
        if self._ranks.count == 1:
            return self.network.state()
        return self.network.whole_state(self.batcher.stream_owners(epoch, self._ranks))

    def _step(self, batches: list[Batch], step: int, rate: float, inspect: Callable[[], None] | None) -> StepResult:
        items = 0
        padding = 0.0
        for batch in batches:
            items += int(batch.items)
            padding += batch.padding / len(batches)
        # To find the source of a NaN, the step must be run again from the state that it started with.
        carried = self.network.state() if self._full_window else None
        # A mean over the few items of a short window would give each of them many times the usual gradient.
        scale = items / (self._full_window * len(batches)) if self._full_window else 1.0
        losses, norm = self.optimizer.train(self.network, batches, step, rate, scale, inspect)
        if carried is not None and not math.isfinite(norm):
            self.network.set_state(carried)
        return StepResult(losses, norm, items, padding)


class _RepeatingBatcher(Batcher):
    """Gives the first batch again and again."""

    def count(self, epoch: int) -> int:
        return OVERFIT_REPEATS * bool(super().count(0))

    def epoch(self, epoch: int, skip: int = 0, ranks: Ranks = ALONE, picking: bool = False) -> Iterator[Batch]:
        first = list(itertools.islice(super().epoch(0, 0, ranks, picking), 1))
        return iter(first * (OVERFIT_REPEATS - skip))


class Workers:
    """Does something for each member, side by side. A member always has the same thread pool."""

    def __init__(self, members: int, threads: int, ranks: Ranks) -> None:
        self._members = members
        self.count = min(members, threads) if ranks.count == 1 else 1  # ranks must exchange gradients in one order
        self.threads_each = threads // self.count
        self._turn = threading.Lock()
        self._executor = ThreadPoolExecutor(self.count - 1) if self.count > 1 else None

    def map(self, work: Callable[[int], T], sequentially: bool = False) -> list[T]:
        """Return `work(member)` for each member. The first member's is done on the calling thread."""
        if self._executor is None:
            return [work(member) for member in range(self._members)]

        def run_worker(worker: int) -> list[T]:
            with side_by_side(worker, self._turn):
                return [work(member) for member in range(worker, self._members, self.count)]

        if sequentially:
            results = [run_worker(worker) for worker in range(self.count)]
        else:
            others = [self._executor.submit(run_worker, worker) for worker in range(1, self.count)]
            try:
                first = run_worker(0)
            finally:
                wait(others)
            results = [first, *(other.result() for other in others)]
        return [results[member % self.count][member // self.count] for member in range(self._members)]

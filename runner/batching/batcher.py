"""The batches of one split."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.ranks import ALONE, Ranks
from ops.layers.base import Loss
from ops.network.node import Node
from ops.plan.structure import EXAMPLE, UNLABELLED, Batch, Layout, Level, Picked, ranges
from runner.batching import fit, groups, shards
from runner.batching.config import BatchingConfig
from runner.batching.strategies import Epoch
from runner.batching.table import table
from runner.batching.windows import Pieces
from runner.fields.examples import Examples

# A training step pushes this code out of the processor's caches, so batches are made several at a time.
BURST_BATCHES = 16
BURST_BYTES = 150_000
LEAST_PICKED = 64  # numbers in a row
LONGEST_EVALUATED = 64  # with no gradient to pass back, a longer stateful window gives the same scores for more memory


class Batcher:
    """Makes a split's batches. An epoch depends only on the seed and its number, so a run can resume within it."""

    def __init__(
        self,
        config: BatchingConfig,
        examples: Examples,
        nodes: Iterable[Node],
        seed: int = 0,
        training: bool = True,
        subset: Array | None = None,
    ) -> None:
        """With `subset`, it takes only the examples that have those numbers."""
        nodes = list(nodes)
        if training or subset is not None:  # a fold is scored after each epoch, so its batches keep up
            config = config.grown_for(examples.count)
        self.config = config
        self.examples = examples
        self.seed = seed % 2**64
        self.training = training
        read = {name for node in nodes for name in node.inputs} - {node.path for node in nodes}
        self.fields = [name for name in examples.values if name in read]
        losses = [node for node in nodes if isinstance(node.op, Loss)]
        self._counted = losses if training else []
        targets = {node.target for node in losses if node.target}
        inputs = {name for node in nodes for name in node.sources}
        self._filled = examples.fills.keys() & inputs
        self._dropped = [name for name in self.fields if training and name in examples.word_dropout.keys() - targets]
        self._pickable = {
            name: scale
            for name in set(self.fields) - targets - self._filled
            for shift, scale in [examples.scaling.get(name, (0.0, 1.0))]
            if not shift and _is_plain_and_wide(examples.values[name])
        }
        used = {level.name for name in self.fields for level in _lineage(examples.levels[examples.field_levels[name]])}
        self.levels = [level for name, level in examples.levels.items() if name in used and level.parent]
        self._tops = [level for level in self.levels if level.parent == EXAMPLE]
        # The level of a target that has its own length. Its rows are the items.
        self._written = next((examples.field_levels[name] for name in examples.written if name in targets), None)
        self.strategy = fit.choose(config, examples, nodes, self._tops)
        fit.check_lengths(self.strategy, examples, nodes)
        if self.strategy.carries_state and not training:
            self.strategy = replace(self.strategy, steps=min(config.steps, LONGEST_EVALUATED))
        self._pool = groups.Pool(
            examples.count if subset is None else len(subset),
            subset,
            [examples.offsets[top.name] for top in self._tops],
            examples.offsets[self._written] if self._written and len(self._tops) > 1 else None,
        )
        forests = {level.name: fit.forest_of(examples, node, level) for node, level in fit.tree_readers(nodes)}
        self._steps = {name: self.strategy.tree_steps(parents).astype(np.int32) for name, parents in forests.items()}
        # A table's classes are a sequence of one length, whose batches can share their layouts.
        lengths = {top.name: np.diff(examples.offsets[top.name]) for top in self._tops if not top.tree}
        self._fixed_lengths = {name: int(each[0]) for name, each in lengths.items() if len(each) and not np.ptp(each)}
        self._planned: tuple[int, Epoch] | None = None

    def count(self, epoch: int) -> int:
        return self.strategy.count(self._pool) or len(self._plan(epoch))

    def epoch(self, epoch: int, skip: int = 0, ranks: Ranks = ALONE, picking: bool = False) -> Iterator[Batch]:
        """Yield this rank's shard of each batch. With `picking`, wide fields are left for the network to copy."""
        plan = self._plan(epoch)
        ready: list[Batch] = []
        size = 0
        for index in range(skip, len(plan)):
            whole = self._outline(plan[index])
            ready.append(batch := self._fill(self._shard(whole, plan, index, ranks), picking))
            if self._dropped:
                self._drop_words(batch, whole, np.random.default_rng([self.seed, epoch, index]))
            batch.counts = {node.path: node.count_targets(batch) for node in self._counted}
            size += sum(values.nbytes for values in (*batch.values.values(), *batch.origins.values()))
            if len(ready) == BURST_BATCHES or size > BURST_BYTES:
                yield from ready
                ready = []
                size = 0
        yield from ready

    def largest(self, ranks: Ranks = ALONE) -> Batch:
        """Return a batch about as large as any, to size the buffers by."""
        plan = self._plan(0)
        whole = self._outline(self.strategy.largest(self._pool, plan) if len(plan) else np.arange(0))
        return self._fill(self._shard(whole, plan, 0, ranks))

    def stream_owners(self, epoch: int, ranks: Ranks) -> Array:
        """Return the rank that carries each stream's state."""
        owners = self.strategy.stream_owners(self._plan(epoch), ranks.count) if self.strategy.carries_state else None
        return np.arange(0) if owners is None else owners

    def table(self, batch: Batch) -> str:
        return table(self.strategy, batch, self._tops, self.examples)

    def _plan(self, epoch: int) -> Epoch:
        if self._planned is None or (self._planned[0] != epoch and self.training):
            rng = np.random.default_rng([self.seed, epoch]) if self.training else None
            self._planned = epoch, self.strategy.epoch(self._pool, rng)
        return self._planned[1]

    def _outline(self, chosen: Array | Pieces) -> Batch:
        """Return the layouts of a batch, with no values yet."""
        picked = chosen.examples if isinstance(chosen, Pieces) else chosen
        batch = Batch({}, {EXAMPLE.name: _flat(len(picked))}, {EXAMPLE.name: picked}, len(picked))
        for level in self.levels:
            assert level.parent is not None
            if isinstance(chosen, Pieces) and level.parent == EXAMPLE:
                layout = replace(Layout.packed(chosen.lengths), carry_in=chosen.carry_in, carry_out=chosen.carry_out)
                origins = ranges(chosen.starts, chosen.lengths)
            else:
                layout, origins = self._lay_out(
                    level, batch.layouts[level.parent.name], batch.origins[level.parent.name]
                )
            batch.layouts[level.name] = layout
            batch.origins[level.name] = origins
        if self.levels:
            layouts = [batch.layouts[level.name] for level in self.levels]
            batch.padding = 1 - sum(each.count for each in layouts) / max(sum(each.rows for each in layouts), 1)
            words = sum(batch.layouts[top.name].count for top in self._tops)
            batch.items = (
                batch.layouts[self._written].count if self._written else len(picked) * len(self._steps) or words
            )
        return batch

    def _shard(self, whole: Batch, plan: Epoch, index: int, ranks: Ranks) -> Batch:
        if ranks.count == 1:
            return whole
        owners = self.strategy.stream_owners(plan, ranks.count) if len(plan) else None
        if owners is not None:
            pieces = plan[index]
            assert isinstance(pieces, Pieces)
            return shards.cut(whole, self.levels, shards.of_owners(owners[pieces.streams], ranks))
        return shards.cut(whole, self.levels, shards.balanced(whole, self._tops, ranks))

    def _fill(self, batch: Batch, picking: bool = False) -> Batch:
        if "weight" in self.examples.keys:
            batch.weights = self.examples.keys["weight"][batch.origins[EXAMPLE.name]]
        for name in self.fields:
            level_name = self.examples.field_levels[name]
            if picking and name in self._pickable and len(batch.origins[level_name]) == batch.layouts[level_name].rows:
                batch.picked[name] = Picked(self.examples.values[name], batch.origins[level_name], self._pickable[name])
                continue
            values = self.examples.values[name].take(batch.origins[level_name], axis=0)
            if values.ndim > 1:
                values = _scaled(values, *self.examples.scaling.get(name, (0.0, 1.0)))
            if name in self._filled:
                values = np.where(np.isnan(values), self.examples.fills[name], values)
            batch.values[name] = _spread(values, batch.layouts[level_name], 0 if values.ndim > 1 else UNLABELLED)
        return batch

    def _lay_out(self, level: Level, above: Layout, owners: Array) -> tuple[Layout, Array]:
        if length := self._fixed_lengths.get(level.name):
            return _even(len(owners), length), (owners[:, None] * length + np.arange(length)).ravel()
        offsets = self.examples.offsets[level.name]
        starts = offsets[owners]
        lengths = offsets[owners + 1] - starts
        origins = ranges(starts, lengths)
        # Below the top, rectangles would be nearly all padding: each word as long as the batch's longest.
        is_padded = self.strategy.pads and level.parent == EXAMPLE
        layout = (Layout.padded if is_padded else Layout.packed)(_spread(lengths, above, 0))
        if level.name in self.examples.parents and level.tree:
            local = self.examples.parents[level.name][origins]
            parents = np.where(local >= 0, local + layout.starts.repeat(layout.lengths), -1)
            steps = _spread(self._steps[level.name][origins], layout, 0) if level.name in self._steps else None
            layout = replace(layout, parents=_spread(parents, layout, -1), steps=steps)
        return layout, origins

    def _drop_words(self, batch: Batch, whole: Batch, rng: np.random.Generator) -> None:
        for name in self._dropped:
            unknown, probabilities = self.examples.word_dropout[name]
            ids = batch.values[name]
            level = self.examples.field_levels[name]
            draws = rng.random(whole.layouts[level].rows)[batch.layouts[level].place]
            ids[(draws < probabilities[ids]) & (ids >= 0)] = unknown


def _lineage(level: Level | None) -> list[Level]:
    return [] if level is None else [level, *_lineage(level.parent)]


@functools.lru_cache(maxsize=8)
def _flat(rows: int) -> Layout:
    """Return the same object each time, which spares the network its checks."""
    return Layout.flat(rows)


@functools.lru_cache(maxsize=32)
def _even(runs: int, length: int) -> Layout:
    return Layout.packed(np.full(runs, length))


def _is_plain_and_wide(values: Array) -> bool:
    is_plain = isinstance(values, np.ndarray) and values.flags.c_contiguous and values.dtype in (np.uint8, np.float32)
    return is_plain and values[:1].size >= LEAST_PICKED


def _scaled(values: Array, shift: float, scale: float) -> Array:
    if shift:
        values = values - np.float64(shift)
    values = values.astype(np.float32, copy=False)
    if scale != 1:
        values *= np.float32(scale)
    return values


def _spread(values: Array, layout: Layout, fill: int) -> Array:
    """Return the values of the real rows, with padding between them."""
    if len(values) == layout.rows:
        return values
    spread = np.full((layout.rows, *values.shape[1:]), fill, np.promote_types(values.dtype, np.int8))
    spread[layout.real] = values
    return spread

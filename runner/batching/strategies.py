"""The contract of a batching strategy, and the strategies. Other code asks a strategy, and never tests its name."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from ops.base.arrays import Array
from ops.base.registry import Registry
from ops.layers.abilities import follows_transitions
from ops.layers.base import Loss
from ops.network.node import Node
from ops.plan import trees
from ops.plan.structure import Level
from runner.batching import groups
from runner.batching.groups import Pool
from runner.batching.windows import Pieces, Streams, Windows

STRATEGIES: Registry[Strategy] = Registry()
Random = np.random.Generator | None  # None in evaluation, where nothing is shuffled


class Epoch(Protocol):
    """The content of each batch of an epoch: the indices of whole examples, or `Pieces` of examples."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int) -> Array | Pieces: ...


@dataclass(frozen=True)
class Strategy:
    """A batching strategy decides which examples go into each batch. `Batcher` then builds the batches.

    Subclass it with `name=` to register a strategy. The default methods give shuffled batches of whole examples.
    """

    name: ClassVar[str]
    reads: ClassVar[tuple[str, ...]] = ()  # the batching options that the strategy uses, beside `size`
    pads: ClassVar[bool] = False  # an example's sequences are padded to the longest of the batch
    cuts_sequences: ClassVar[bool] = False  # a batch holds windows of `steps` rows, and not whole examples
    carries_state: ClassVar[bool] = False  # each window starts from the state that the one before it left
    needs_trees: ClassVar[bool] = False
    follows_transitions: ClassVar[bool] = False  # a tree's nodes are computed in shift-reduce order

    size: int
    steps: int
    tokens: int | None
    noise: float

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            STRATEGIES.add(name, cls)

    @property
    def context(self) -> int | None:
        """The most rows of a sequence that a model sees at once, if there is a limit."""
        return self.steps if self.cuts_sequences and not self.carries_state else None

    def incompatibility(self, nodes: Sequence[Node], tops: Sequence[Level]) -> str | None:
        """Return why this strategy can't batch a model, or None if it can.

        The text follows `batching=NAME` in an error. `tops` are the levels directly under the example, such as words.
        """
        if self.needs_trees and not any(node.op.reads_tree() for node in nodes):
            return "is for trees, and no node reads one"
        return None

    def epoch(self, pool: Pool, rng: Random) -> Epoch:
        """Divide the examples into batches. The result may depend only on the arguments."""
        return groups.shuffled(self.size, pool.count, rng, pool.numbers)

    def count(self, pool: Pool) -> int | None:
        """Return the number of batches, if it is known without making the epoch."""
        return None if self.cuts_sequences or self.tokens else -(-pool.count // self.size)

    def largest(self, pool: Pool, epoch: Epoch) -> Array | Pieces:
        """Return the content of a batch about as large as any in `epoch`, which must not be empty. It sizes buffers."""
        return groups.bucketed(pool, self.size, self.tokens)[0] if pool.tops else epoch[0]

    def stream_owners(self, epoch: Epoch, ranks: int) -> Array | None:
        """Return the rank that holds each stream's recurrent state, or None if the strategy carries no state."""
        return None

    def tree_steps(self, parents: Array) -> Array:
        """Return the step at which each node of a forest is computed."""
        return trees.post_order(parents) if self.follows_transitions else trees.heights(parents)


class Rows(Strategy, name="rows"):
    def incompatibility(self, nodes: Sequence[Node], tops: Sequence[Level]) -> str | None:
        return f"is for examples of fixed size, but {tops[0].name!r} varies" if tops else None


class Padded(Strategy, name="padded"):
    pads = True


class Bucketed(Strategy, name="bucketed"):
    reads = ("noise", "tokens")

    def epoch(self, pool: Pool, rng: Random) -> Epoch:
        return groups.bucketed(pool, self.size, self.tokens, rng, self.noise, pool.target_lengths)


class ShiftReduce(Strategy, name="shift_reduce"):
    needs_trees = True
    follows_transitions = True


class Levels(Strategy, name="levels"):
    needs_trees = True

    def incompatibility(self, nodes: Sequence[Node], tops: Sequence[Level]) -> str | None:
        for node in nodes:
            if follows_transitions(node.op):
                tracker = f"the tracker of node {node.path!r}"
                return f"takes all nodes of one height at once, but {tracker} needs one transition at a time"
        return super().incompatibility(nodes, tops)


class _Cutting(Strategy):
    reads = ("steps",)
    cuts_sequences = True

    def incompatibility(self, nodes: Sequence[Node], tops: Sequence[Level]) -> str | None:
        reason = self._against_cutting(nodes, tops)
        return reason and f"cuts sequences into windows, but {reason}"

    def _against_cutting(self, nodes: Sequence[Node], tops: Sequence[Level]) -> str | None:
        if len(tops) != 1:
            return f"the model reads {len(tops)} sequences for each example, not one"
        for node in nodes:
            whole = node.op.looks_ahead() if self.carries_state else node.op.reads_tree()
            if whole and any(shape.level == tops[0] for shape in node.input_shapes):
                return f"node {node.path!r} needs its whole sequence"
            if isinstance(node.op, Loss) and node.input_shapes[-1 if node.target else 0].level.parent is None:
                return f"node {node.path!r} has one target for each whole example"
        growing = growing_node(nodes, tops)
        if self.carries_state and growing:
            return f"node {growing.path!r} would have to carry every earlier row, as it has no `window`"
        return None


class Stateful(_Cutting, name="stateful"):
    carries_state = True

    def epoch(self, pool: Pool, rng: Random) -> Epoch:
        return Streams(pool, self.size, self.steps, rng)

    def largest(self, pool: Pool, epoch: Epoch) -> Array | Pieces:
        return epoch[0]

    def stream_owners(self, epoch: Epoch, ranks: int) -> Array | None:
        assert isinstance(epoch, Streams)
        return epoch.owners(ranks)


class IndependentWindows(_Cutting, name="windows"):
    def epoch(self, pool: Pool, rng: Random) -> Epoch:
        return Windows(pool, self.size, self.steps, rng)

    def largest(self, pool: Pool, epoch: Epoch) -> Array | Pieces:
        assert isinstance(epoch, Windows)
        return epoch.largest(self.size)


def growing_node(nodes: Sequence[Node], tops: Sequence[Level]) -> Node | None:
    """Return a node whose state grows with every row of an example's sequence."""
    return next((node for node in nodes if node.op.carries() == "growing" and node.shape.level in tops), None)

"""Runs the graph that was trained one token at a time, for many hypotheses at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import RunError
from ops.layers.abilities import length_limits
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch, Layout, Level
from runner.graph.graph import Graph

WINDOW = 256  # tokens read at once; also all the context of a model that can't carry its state
LONGEST_CACHE = 4096  # tokens, for a model that sets no limit of its own


class Decoder:
    """Runs the nodes that depend on the tokens at each step. Each hypothesis has a row and a stream of state.

    The rest are the encoder. It runs once for a batch, and the hypotheses of an example share its rows.
    """

    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        scores: str,
        tokens: str,
        compute: Compute | int = 1,
        context: int | None = None,
        places: str | None = None,
    ) -> None:
        """`tokens` is the field that it reads, and `context` the most tokens that it was trained on, if known.

        `places` is a field that selects the rows to score. Then only each hypothesis's last row is scored.
        """
        self.scores = scores
        self.tokens = tokens
        self.level = graph.shape(tokens).level
        self._places = {places: graph.shape(places).level} if places else {}
        self.nodes = graph.needed_for([scores])
        stepped: dict[str, Node] = {}
        for node in self.nodes:
            if any(name == tokens or name in stepped for name in node.inputs):
                stepped[node.path] = node
        read = {name: shape for node in stepped.values() for name, shape in zip(node.inputs, node.input_shapes)}
        self._given = {name: shape.level for name, shape in read.items() if name not in (tokens, places, *stepped)}
        encoder = [node for node in self.nodes if node.path not in stepped]
        self._encoder = Network(encoder, weights, compute, keep=self._given) if encoder else None
        # What it computes from the encoder's rows must last from step to step, so then no buffers are shared.
        self._network = Network(stepped.values(), weights, compute, keep=None if self._given else [scores])
        self._carries = not any(
            sees_later_rows(node, self.level) for node in stepped.values() if places not in node.inputs
        )
        limits = length_limits(node.op for node in stepped.values())
        self.longest = min(limits, default=None)  # of a sequence, in rows
        limits += [context] if context else []
        # A state of fixed size goes on for ever, unless a node counts its places.
        bounded = limits or not self._carries or any(node.op.carries() == "growing" for node in stepped.values())
        self._context = min(limits, default=LONGEST_CACHE if self._carries else WINDOW) if bounded else None
        self._source = Batch({}, {})

    def encode(self, batch: Batch) -> None:
        values = dict(batch.values)
        if encoder := self._encoder:
            encoder.forward(batch)
            values |= {name: encoder.value(name) for name in self._given if name in encoder.nodes}
        # New layouts tell the network that the values are new.
        self._source = Batch(values, {name: replace(layout) for name, layout in batch.layouts.items()})

    def start(self, examples: Array, prompts: Sequence[Sequence[int]], width: int = 1) -> Array:
        """Return the scores after a prompt for each of these examples. Each may come to have `width` hypotheses."""
        count = len(examples) * width
        self._network.prepare(self._batch(examples.repeat(width), np.arange(count), np.ones(count, np.int64)))
        self._network.reset_state()
        self._examples = examples
        self._texts = [list(prompt) for prompt in prompts]
        self._held = np.zeros(len(examples), np.int64)
        self._steps = 0
        if self._carries:
            kept = self._context or max(map(len, prompts))
            self._read(np.arange(len(examples)), [text[-kept:-1] for text in self._texts])
        self._lay_out()
        return self.advance(None, np.array([text.pop() for text in self._texts]))

    def advance(self, parents: Array | None, tokens: Array) -> Array:
        """Return the next scores, where hypothesis i is `parents[i]` and then `tokens[i]`. None moves none."""
        if parents is not None:
            self._follow(parents)
        if self._context:
            for text, token in zip(self._texts, tokens.tolist(), strict=True):
                text.append(token)
            if not self._carries:
                last = self._read(np.arange(len(tokens)), [text[-self._context :] for text in self._texts])
                return self._network.value(self.scores)[slice(None) if self._places else last]
            if self._steps >= self._room:
                self._make_room(self._context)
        self._steps += 1
        self._step.values[self.tokens] = tokens
        self._network.forward(self._step)
        return self._network.value(self.scores)

    def release(self) -> None:
        for network in filter(None, (self._encoder, self._network)):
            network.release()

    def _follow(self, parents: Array) -> None:
        self._network.copy_streams(parents)
        self._examples = self._examples[parents]
        self._held = self._held[parents]
        if self._context:
            self._texts = [self._texts[parent].copy() for parent in parents.tolist()]
        self._lay_out()

    def _lay_out(self) -> None:
        count = len(self._examples)
        self._step = self._batch(self._examples, np.arange(count), np.ones(count, np.int64))
        self._room = (self._context or math.inf) - self._held.max()

    def _make_room(self, context: int) -> None:
        """Cached keys can't move to earlier places, so a full stream reads the newer half of its tokens again."""
        full = np.flatnonzero(self._held + self._steps >= context)
        self._network.reset_state(full)
        self._read(full, [self._texts[stream][-(context // 2) - 1 : -1] for stream in full.tolist()])
        self._lay_out()

    def _read(self, streams: Array, texts: Sequence[Sequence[int]]) -> Array:
        """Runs these streams over texts, and gives the row of each one's last token."""
        whole = lengths = np.array([len(text) for text in texts])
        self._held[streams] = whole - self._steps
        window = WINDOW if self._carries else int(whole.max())
        for start in range(0, whole.max(), window):
            lengths = np.clip(whole - start, 0, window)
            batch = self._batch(self._examples[streams], streams, lengths)
            batch.values[self.tokens] = np.fromiter(chain(*(text[start : start + window] for text in texts)), np.int64)
            self._network.forward(batch)
        return np.asarray(lengths.cumsum() - 1)

    def _batch(self, examples: Array, streams: Array, lengths: Array) -> Batch:
        """Return a batch that lacks only its tokens."""
        own = Layout.packed(lengths)
        own = replace(own, carry_in=streams, carry_out=streams) if self._carries else own
        batch = Batch({}, {EXAMPLE.name: Layout.flat(len(examples)), self.level.name: own})
        for name, level in self._places.items():
            batch.values[name] = np.maximum(lengths - 1, 0)
            batch.layouts[level.name] = Layout.packed(np.ones_like(lengths))
        for name, level in self._given.items():
            values = self._source.values[name]
            layout = self._source.layouts[level.name]
            batch.values[name] = values[examples] if level == EXAMPLE else values
            if level.name not in batch.layouts:
                shared = Layout(layout.rows, layout.starts[examples], layout.lengths[examples], shares=layout)
                batch.layouts[level.name] = shared
        return batch


def sees_later_rows(node: Node, level: Level) -> bool:
    """Return whether a node's rows on this level depend on later ones.

    An op that carries nothing, and whose last input is another sequence, looks ahead only in that sequence.
    """
    crosses = node.op.carries() == "nothing" and node.input_shapes[-1].level != level == node.shape.level
    return node.op.looks_ahead() and not crosses


class SpecialTokens(NamedTuple):
    """What a search must know of a vocabulary."""

    end: int | None  # every output closes with it, also at its limit
    unknown: int | None  # it is never written
    stops: Sequence[int] = ()  # a pretrained model's end tokens. An output that reaches its limit is just cut

    @property
    def ends(self) -> list[int]:
        return [*self.stops] if self.end is None else [self.end, *self.stops]


class Hypothesis(NamedTuple):
    tokens: list[int]  # without the end
    score: float


class TokenSelector(Protocol):
    width: int  # the most hypotheses for each example

    def choose(self, scores: Array) -> tuple[Array | None, Array]:
        """Return the arguments of `Decoder.advance`. With no tokens, the search is over."""


def search(decoder: Decoder, examples: Array, prompts: Sequence[Sequence[int]], selector: TokenSelector) -> None:
    """Decode until the selector gives no more tokens. Sampling and beam search both use this loop."""
    parents, tokens = selector.choose(decoder.start(examples, prompts, selector.width))
    while len(tokens):
        parents, tokens = selector.choose(decoder.advance(parents, tokens))


def invalid_scores_error() -> RunError:
    return RunError("the model's scores are not numbers. Find the cause with task=isolate.")

"""Continues a text with a language model, on the graph that trained it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, RunError
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout
from runner.base.console import warn
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.heads import Head

WINDOW = 256  # tokens read at once; also all the context of a model that can't carry its state
LONGEST_CACHE = 4096  # tokens, for a model that sets no limit of its own
NOISE_BLOCK = 1 << 14  # random numbers drawn at once


def language_head(graph: Graph, schema: Schema) -> Head | None:
    """The output that predicts the next token from the earlier ones alone, if there is one."""
    for head in map(Head, graph.losses):
        target = schema.fields.get(head.target)
        if target and target.next_of and head.op.independent_classes and target.shape.level.parent == EXAMPLE:
            nodes = graph.needed_for([head.scores])
            if {name for node in nodes for name in node.inputs} - set(graph.nodes) == {target.next_of}:
                return head
    return None


class Sampler:
    def __init__(
        self, graph: Graph, weights: Weights, schema: Schema, threads: int = 1, context: int | None = None
    ) -> None:
        """`context` is the length of the windows that the model was trained on, if it was."""
        head = language_head(graph, schema)
        if head is None:
            raise InputError(
                "task=sample needs a language model: one that reads a single field and predicts its next token "
                "with cross_entropy. To label inputs with this model, use task=predict."
            )
        self.scores, self.level = head.scores, head.level
        self.input = schema.fields[head.target].next_of or ""
        field = schema.fields[self.input]
        assert field.vocabulary is not None
        self.field, self.vocabulary = field, field.vocabulary
        nodes = graph.needed_for([self.scores])
        self.carries = not any(node.op.looks_ahead() for node in nodes)
        limits = [limit[0] for node in nodes if (limit := node.op.longest())] + ([context] if context else [])
        # A state of fixed size goes on for ever, unless a node counts its places.
        bounded = not self.carries or any(node.op.longest() or node.op.carries() == "growing" for node in nodes)
        self.context = (
            min(limits, default=WINDOW if not self.carries else LONGEST_CACHE) if bounded or context else None
        )
        self.network = Network(nodes, weights, threads=threads, keep=[self.scores])

    def continue_text(
        self, prompt: str, length: int, temperature: float = 1.0, top_k: int | None = None, seed: int = 0
    ) -> str:
        """The prompt, and `length` more characters or words."""
        ids = self.generate(self._encode(prompt), length, temperature, top_k, seed)
        return self.field.continued(prompt, self.vocabulary.decode(ids))

    def generate(self, prompt: Array, length: int, temperature: float, top_k: int | None, seed: int) -> list[int]:
        network, path, classes = self.network, self.scores, len(self.vocabulary)
        ids: list[int] = prompt.tolist()
        context = self.context or math.inf
        held = self._read(ids[-(self.context or len(ids)) : -1]) if self.carries else 0
        batch = self._batch(prompt[-1:].copy())
        current, unknown = batch.values[self.input], self.vocabulary.unknown
        cut = classes - top_k if top_k and top_k < classes else 0
        for noise in _gumbel_rows(seed, length, classes, temperature):
            if held >= context:  # Cached keys can't move to earlier places, so the newer half is read again.
                held = self._read(ids[-(held // 2) - 1 : -1])
            network.forward(batch if self.carries else self._batch(np.array(ids[-int(context) :])))
            held += self.carries
            scores = network.value(path)[-1]
            if unknown is not None:
                scores[unknown] = -np.inf
            if cut:
                noise[scores.argpartition(cut)[:cut]] = -np.inf
            noise += scores
            current[0] = token = noise.argmax()
            ids.append(int(token))
        if length and np.isnan(scores).any():
            raise RunError("the model's scores are not numbers. Find the cause with task=isolate.")
        return ids[len(prompt) :]

    def _read(self, ids: list[int]) -> int:
        """Starts afresh on these tokens, and gives their number."""
        self.network.reset_state()
        for start in range(0, len(ids), WINDOW):
            self.network.forward(self._batch(np.array(ids[start : start + WINDOW])))
        return len(ids)

    def _batch(self, ids: Array) -> Batch:
        layout = Layout.packed([len(ids)])
        if self.carries:
            layout = replace(layout, carry_in=np.zeros(1, np.int64), carry_out=np.zeros(1, np.int64))
        return Batch({self.input: ids}, {EXAMPLE.name: Layout.flat(1), self.level: layout})

    def _encode(self, prompt: str) -> Array:
        tokens = self.field.split(prompt)
        if strange := list(dict.fromkeys(token for token in tokens if token not in self.vocabulary)):
            shown = ", ".join(map(repr, strange[:10])) + (f" and {len(strange) - 10} more" if strange[10:] else "")
            warn(f"the prompt holds {shown}, outside the model's vocabulary. The model reads each as unknown.")
        if tokens:
            return self.vocabulary.encode(tokens)
        # With no prompt, start as if a line or a sentence had just ended.
        ids = self.vocabulary.ids
        return np.array([next((ids[token] for token in ("\n", ".", " ") if token in ids), 0)])


def _gumbel_rows(seed: int, count: int, classes: int, temperature: float) -> Iterator[Array]:
    """The largest of score + temperature * Gumbel noise is a draw from softmax(score / temperature), which
    leaves one addition and one argmax for each token."""
    generator, block = np.random.default_rng(seed), max(1, NOISE_BLOCK // classes)
    for start in range(0, count, block):
        uniform = generator.random((min(block, count - start), classes)) + 1e-300
        yield from (-min(temperature, 1e30) * np.log(-np.log(uniform))).astype(np.float32)

"""Continues texts with a language model, on the graph that trained it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE
from runner.base.console import warn
from runner.fields.base import Generated
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.graph.pretrained.source import pretrained_uses, published_length
from runner.inference.heads import Head
from runner.inference.search.beam import best_outputs
from runner.inference.search.config import SearchConfig
from runner.inference.search.decoder import Decoder, SpecialTokens, search
from runner.inference.search.draws import Draws, SamplingConfig

PROMPTS_AT_ONCE = 32


def language_head(graph: Graph, schema: Schema) -> Head | None:
    """Return the output that predicts the next token from the earlier ones alone, if there is one."""
    for head in map(Head, graph.heads):
        target = schema.fields.get(head.target)
        if target and target.next_of and head.op.independent_classes and target.shape.level.parent == EXAMPLE:
            nodes = graph.needed_for([head.scores])
            if {name for node in nodes for name in node.inputs} - set(graph.nodes) == {target.next_of}:
                return head
    return None


class Sampler:
    def __init__(
        self, graph: Graph, weights: Weights, schema: Schema, compute: Compute, context: int | None = None
    ) -> None:
        """`context` is the length of the windows that the model was trained on, if it was."""
        head = language_head(graph, schema)
        if head is None:
            raise InputError(
                "task=sample needs a model that predicts the next token of a text with cross_entropy. "
                "To label inputs with this model, use task=predict."
            )
        target = schema.fields[head.target]
        self.field = target if isinstance(target, Generated) else schema.fields[str(target.next_of)]
        assert self.field.vocabulary is not None
        self.vocabulary = self.field.vocabulary
        end = target.end if isinstance(target, Generated) else None
        stops = self.field.tokenizer.stop_ids if self.field.tokenizer else []
        self._tokens = SpecialTokens(end, self.vocabulary.unknown, stops)
        if pretrained_uses(graph.blocks):  # it has seen longer texts than those windows
            context = published_length(graph.blocks)
        self._decoder = Decoder(graph, weights, head.scores, str(target.next_of), compute, context=context)
        self.written = 0  # tokens so far

    def continue_text(
        self, prompt: str, length: int, temperature: float = 1.0, top_k: int | None = None, seed: int = 0
    ) -> str:
        """Return the prompt, followed by up to `length` more tokens."""
        return self.draw([prompt], length, SamplingConfig(temperature, top_k, None, seed))[0]

    def draw(self, prompts: Sequence[str], length: int, sampling: SamplingConfig) -> list[str]:
        encoded = self._encode(prompts)
        texts: list[str] = []
        for first in range(0, len(prompts), PROMPTS_AT_ONCE):
            found = self._draw(encoded[first : first + PROMPTS_AT_ONCE], length, sampling, first)
            texts += map(self._continued, prompts[first:], found)
        return texts

    def likeliest(self, prompts: Sequence[str], length: int, config: SearchConfig) -> list[list[tuple[str, float]]]:
        """Return each prompt's `n_best` texts, with the scores of their continuations."""
        encoded = self._encode(prompts)
        texts = []
        for first in range(0, len(prompts), PROMPTS_AT_ONCE):
            group = encoded[first : first + PROMPTS_AT_ONCE]
            found = best_outputs(self._decoder, group, np.full(len(group), length), config, self._tokens)
            for prompt, best in zip(prompts[first:], found, strict=False):
                texts.append([(self._continued(prompt, ids), score) for ids, score in best])
        return texts

    def generate(self, prompt: Array, length: int, temperature: float, top_k: int | None, seed: int) -> list[int]:
        return self._draw([prompt.tolist()], length, SamplingConfig(temperature, top_k, None, seed), 0)[0]

    def _draw(
        self, prompts: Sequence[Sequence[int]], length: int, sampling: SamplingConfig, first: int
    ) -> list[list[int]]:
        count = len(prompts)
        draws = Draws(range(first, first + count), np.full(count, length), sampling, self._tokens, len(self.vocabulary))
        search(self._decoder, np.arange(count), prompts, draws)
        return draws.found

    def _continued(self, prompt: str, ids: list[int]) -> str:
        self.written += len(ids)
        return self.field.continued(prompt, self.vocabulary.decode(ids))

    def _encode(self, prompts: Sequence[str]) -> list[list[int]]:
        texts = list(map(self.field.split, prompts))
        if strange := list(dict.fromkeys(token for text in texts for token in text if token not in self.vocabulary)):
            shown = ", ".join(map(repr, strange[:10])) + (f" and {len(strange) - 10} more" if strange[10:] else "")
            warn(f"the prompt holds {shown}, outside the model's vocabulary. The model reads each as unknown.")
        start = [] if self._tokens.end is None else [self._tokens.end]
        ids = self.vocabulary.ids
        # With no prompt and no start token, start as if a line or a sentence had just ended.
        unprompted = [*self._tokens.stops[:1]] or [next((ids[token] for token in ("\n", ".", " ") if token in ids), 0)]
        return [[*start, *self.vocabulary.encode(text).tolist()] or unprompted for text in texts]

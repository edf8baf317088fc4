"""The output sequences of a head whose target has its own length, found from the inputs alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.base.ranks import ALONE, Ranks
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch
from runner.base.console import warn
from runner.base.interrupts import StopRequest
from runner.batching import Batcher, BatchingConfig
from runner.batching.config import LARGEST
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.fields.types.sequence import TargetSequence
from runner.graph.graph import Graph
from runner.inference.heads import Head
from runner.inference.search.beam import best_outputs
from runner.inference.search.config import LONGEST, SearchConfig
from runner.inference.search.decoder import Decoder
from runner.inference.search.draws import Draws, SamplingConfig
from runner.inference.search.loop import Hypothesis, SpecialTokens, search

BATCHES_AT_ONCE = 4  # a step has one row for each example, and keeps nothing for a gradient
SPARE_TOKENS = 10  # an output's limit, beyond what the training targets and its input suggest


@dataclass(frozen=True)
class Output:
    text: str
    score: float
    is_cut: bool = False  # it ran to its limit


class SequenceGenerator:
    """By a search where the scores read the target's earlier tokens, and else by the loss's own rule."""

    def __init__(
        self,
        head: Head,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        batching: BatchingConfig,
        config: SearchConfig,
        threads: int,
        bfloat16: bool,
    ) -> None:
        field = schema.fields[head.target]
        assert isinstance(field, TargetSequence) and field.vocabulary is not None
        self.head, self.field, self.vocabulary, self.config = head, field, field.vocabulary, config
        self.nodes = graph.needed_for([head.scores])
        self.inputs = sources_of(head, graph, schema)
        self._batching = BatchingConfig(
            "bucketed", _more(batching.size), tokens=batching.tokens and _more(batching.tokens)
        )
        self._tokens = SpecialTokens(field.end, field.vocabulary.unknown)
        self.most_tokens = LONGEST  # in an output, whatever its own limit
        self.written = 0  # tokens so far
        self._runs: Decoder | Network
        if any(field.next_of in node.inputs for node in self.nodes):
            self._runs = Decoder(graph, weights, head.scores, str(field.next_of), threads, bfloat16)
        elif head.op.predicts(head.node.input_shapes) == "sequences":
            self._runs = Network(self.nodes, weights, threads, keep=[head.scores], bfloat16=bfloat16)
        else:
            raise InputError(f"node {head.node.path!r} can't write a sequence. Use cross_entropy on a decoder, or ctc.")

    def generate(self, examples: Examples, stop: StopRequest | None = None, ranks: Ranks = ALONE) -> list[list[Output]]:
        """For each example, its `n_best` with the best first. Each rank searches for its share, and all get all."""
        outputs: list[list[Output]] = [[] for _ in range(examples.count)]
        for batch in self._batches(examples, ranks):
            if stop:
                stop.check()
            if not batch.layouts[EXAMPLE.name].rows:
                continue
            limits = self._limits(batch)
            for number, limit, found in zip(
                batch.origins[EXAMPLE.name], limits, self._best(batch, limits), strict=True
            ):
                outputs[number] = [
                    Output(self._text(ids), float(score), bool(len(ids) >= limit)) for ids, score in found
                ]
        if ranks.count > 1:
            shares = ranks.gather([list(map(astuple, own)) for own in outputs])
            return [[Output(*each) for own in example for each in own] for example in zip(*shares, strict=True)]
        return outputs

    def columns(self, examples: Examples) -> dict[str, list[Any]]:
        """The texts and scores of each rank, by what follows the target's name in their keys."""
        outputs, columns = self.generate(examples), dict[str, list[Any]]()
        if cut := [number for number, own in enumerate(outputs) if own[0].is_cut]:
            warn(f"{len(cut):,} output(s) ran to their limit, the first for {examples.place(cut[0])}. See max_length=.")
        for rank in range(self.config.n_best):
            ending, ranked = f"_{rank + 1}" * (rank > 0), [own[rank] if own[rank:] else None for own in outputs]
            columns[ending] = [each and each.text for each in ranked]
            columns[f"{ending}_score"] = [each and float(f"{each.score:.5g}") for each in ranked]
        return columns

    def sample(self, examples: Examples, sampling: SamplingConfig) -> list[str]:
        if not isinstance(decoder := self._runs, Decoder):
            raise InputError(f"a model that ends in {self.head.op.name} has no next token to draw. Use task=predict.")
        texts = [""] * examples.count
        for batch in self._batches(examples):
            numbers = batch.origins[EXAMPLE.name].tolist()
            draws = Draws(numbers, self._limits(batch), sampling, self._tokens, len(self.vocabulary))
            decoder.encode(batch)
            search(decoder, np.arange(len(numbers)), [[self.field.end]] * len(numbers), draws)
            for number, ids in zip(numbers, draws.found, strict=True):
                texts[number] = self._text(ids)
        return texts

    def release(self) -> None:
        self._runs.release()

    def _batches(self, examples: Examples, ranks: Ranks = ALONE) -> Iterator[Batch]:
        if examples.count:
            yield from Batcher(self._batching, examples.only(self.inputs), self.nodes, training=False).epoch(
                0, ranks=ranks
            )

    def _best(self, batch: Batch, limits: Array) -> list[list[Hypothesis]]:
        if isinstance(self._runs, Decoder):
            self._runs.encode(batch)
            return best_outputs(self._runs, [[self.field.end]] * len(limits), limits, self.config, self._tokens)
        self._runs.forward(batch)
        scores, config = self._runs.value(self.head.scores), self.config
        found = []
        for run in batch.layouts[self.head.node.input_shapes[0].level.name].runs():
            scored = self.head.op.transcribe(scores[run], config.beam)
            ranked = [Hypothesis(ids, log_prob / (len(ids) + 1) ** config.length_penalty) for ids, log_prob in scored]
            ranked.sort(key=lambda each: -each.score)
            found.append([Hypothesis(ids[: config.max_length], score) for ids, score in ranked[: config.n_best]])
        return found

    def _limits(self, batch: Batch) -> Array:
        """From each example alone, so that its batch can't change its output."""
        limits = np.full(batch.layouts[EXAMPLE.name].rows, self.field.longest)
        for shape in (shape for node in self.nodes for shape in node.input_shapes):
            if shape.level.parent == EXAMPLE and shape.level.name in batch.layouts:
                limits = np.maximum(limits, 2 * batch.layouts[shape.level.name].lengths)
        limits = np.full_like(limits, self.config.max_length) if self.config.max_length else limits + SPARE_TOKENS
        longest = self._runs.longest if isinstance(self._runs, Decoder) else None
        return np.clip(limits, 1, min(self.most_tokens, max(longest - 1, 1) if longest else LONGEST))

    def _text(self, ids: list[int]) -> str:
        self.written += len(ids)
        return self.field.join(self.vocabulary.decode(ids))


def _more(size: int) -> int:
    return min(BATCHES_AT_ONCE * size, LARGEST - 1)


def has_own_length(head: Head, schema: Schema) -> bool:
    return isinstance(schema.fields.get(head.target), TargetSequence)


def sources_of(head: Head, graph: Graph, schema: Schema) -> list[str]:
    """The fields that its scores read, beside the target's own earlier tokens."""
    read = {name for node in graph.needed_for([head.scores]) for name in node.inputs} | {head.scores}
    return [name for name in schema.fields if name in read and name != schema.fields[head.target].next_of]


def generating_heads(heads: list[Head], graph: Graph, schema: Schema) -> list[Head]:
    """Those that write a sequence for an input. With no input, a head is a language model."""
    return [head for head in heads if has_own_length(head, schema) and sources_of(head, graph, schema)]

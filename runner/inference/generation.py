"""Generates the output sequences of a head whose target has its own length, from the inputs alone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.base.ranks import ALONE, Ranks
from ops.layers.abilities import Transcribes
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch
from runner.base.console import warn
from runner.base.process.interrupts import StopRequest
from runner.batching import Batcher, BatchingConfig
from runner.batching.config import LARGEST
from runner.fields.base import Generated
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.graph.graph import Graph
from runner.inference.heads import Head
from runner.inference.search.beam import best_outputs
from runner.inference.search.config import LONGEST, SearchConfig
from runner.inference.search.decoder import Decoder, Hypothesis, SpecialTokens, search
from runner.inference.search.draws import Draws, SamplingConfig

BATCHES_AT_ONCE = 4  # a step has one row for each example, and keeps nothing for a gradient
CHATS_AT_ONCE = 16
ANSWER_TOKENS = 512  # an answer's limit, unless max_length sets one
SPARE_TOKENS = 10  # an output's limit, beyond what the training targets and its input suggest


@dataclass(frozen=True)
class Output:
    text: str
    score: float
    is_cut: bool = False  # it ran to its limit


class SequenceGenerator:
    """Writes a head's target from its inputs.

    That takes a search if the scores read the target's earlier tokens. Otherwise the loss has its own rule, as CTC has.
    """

    def __init__(
        self,
        head: Head,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        batching: BatchingConfig,
        config: SearchConfig,
        compute: Compute,
    ) -> None:
        self.head = head
        self.config = config
        self.nodes = graph.needed_for([head.scores])
        self.inputs = sources_of(head, graph, schema)
        self.most_tokens = LONGEST  # in an output, whatever its own limit
        self.written = 0  # tokens so far
        self._batching = BatchingConfig(
            "bucketed", _more(batching.size), tokens=batching.tokens and _more(batching.tokens)
        )
        self._runs = self._set_up(graph, weights, schema, compute)

    def _set_up(self, graph: Graph, weights: Weights, schema: Schema, compute: Compute) -> Decoder | Network:
        head = self.head
        field = schema.fields[head.target]
        assert isinstance(field, Generated) and field.vocabulary is not None
        self.field = field
        self.vocabulary = field.vocabulary
        self._classes = len(field.vocabulary)
        self._tokens = SpecialTokens(field.end, field.vocabulary.unknown)
        if any(field.next_of in node.inputs for node in self.nodes):
            return Decoder(graph, weights, head.scores, str(field.next_of), compute)
        if head.op.predicts(head.node.input_shapes) == "sequences":
            return Network(self.nodes, weights, compute, keep=[head.scores])
        raise InputError(f"node {head.node.path!r} can't write a sequence. Use cross_entropy on a decoder, or ctc.")

    def generate(self, examples: Examples, stop: StopRequest | None = None, ranks: Ranks = ALONE) -> list[list[Output]]:
        """Return each example's `n_best` outputs, best first. The processes divide the search, and each gets all."""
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
            shards = ranks.gather([list(map(astuple, own)) for own in outputs])
            return [[Output(*each) for own in example for each in own] for example in zip(*shards, strict=True)]
        return outputs

    def columns(self, examples: Examples) -> dict[str, list[Any]]:
        """Return the columns of texts and scores, each by what follows the target's name in its key."""
        outputs = self.generate(examples)
        columns: dict[str, list[Any]] = {}
        if cut := [number for number, own in enumerate(outputs) if own[0].is_cut]:
            warn(f"{len(cut):,} output(s) ran to their limit, the first for {examples.place(cut[0])}. See max_length=.")
        for rank in range(self.config.n_best):
            ending = f"_{rank + 1}" if rank else ""
            ranked = [own[rank] if rank < len(own) else None for own in outputs]
            columns[ending] = [each and each.text for each in ranked]
            columns[f"{ending}_score"] = [each and float(f"{each.score:.5g}") for each in ranked]
        return columns

    def sample(self, examples: Examples, sampling: SamplingConfig) -> list[str]:
        if not isinstance(decoder := self._runs, Decoder):
            raise InputError(f"a model that ends in {self.head.op.name} has no next token to draw. Use task=predict.")
        texts = [""] * examples.count
        for batch in self._batches(examples):
            numbers = batch.origins[EXAMPLE.name].tolist()
            draws = Draws(numbers, self._limits(batch), sampling, self._tokens, self._classes)
            search(decoder, np.arange(len(numbers)), self._prompts(decoder, batch), draws)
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

    def _prompts(self, decoder: Decoder, batch: Batch) -> list[list[int]]:
        """Prepare the decoder for a batch, and return the tokens that each output follows."""
        decoder.encode(batch)
        return [[self.field.end]] * batch.layouts[EXAMPLE.name].rows

    def _best(self, batch: Batch, limits: Array) -> list[list[Hypothesis]]:
        if isinstance(self._runs, Decoder):
            return best_outputs(self._runs, self._prompts(self._runs, batch), limits, self.config, self._tokens)
        self._runs.forward(batch)
        scores = self._runs.value(self.head.scores)
        config = self.config
        found = []
        for run in batch.layouts[self.head.node.input_shapes[0].level.name].runs():
            loss = self.head.op
            assert isinstance(loss, Transcribes)
            scored = loss.transcribe(scores[run], config.beam)
            ranked = [Hypothesis(ids, log_prob / (len(ids) + 1) ** config.length_penalty) for ids, log_prob in scored]
            ranked.sort(key=lambda each: -each.score)
            found.append([Hypothesis(ids[: config.max_length], score) for ids, score in ranked[: config.n_best]])
        return found

    def _limits(self, batch: Batch) -> Array:
        """Return the most tokens for each output. Each comes from its own example, so that batches change nothing."""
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


class AnswerGenerator(SequenceGenerator):
    """Writes a language model's answer to each conversation, up to one of its end tokens."""

    def _set_up(self, graph: Graph, weights: Weights, schema: Schema, compute: Compute) -> Decoder:
        self._chat = chat = answered_chat(self.head, schema)
        assert chat is not None
        self._tokens = SpecialTokens(None, None, chat.tokenizer.stop_ids)
        self._classes = chat.tokenizer.size
        self._batching = BatchingConfig("bucketed", CHATS_AT_ONCE)
        places = chat.places_field().name
        if set(self.inputs) != {chat.name, places}:
            raise InputError(f"to write answers, the model must read only {chat.name!r} and {places!r}.")
        return Decoder(graph, weights, self.head.scores, chat.name, compute, chat.most_tokens, places)

    def _prompts(self, decoder: Decoder, batch: Batch) -> list[list[int]]:
        assert self._chat is not None
        return [batch.values[self._chat.name][run].tolist() for run in batch.layouts[decoder.level.name].runs()]

    def _limits(self, batch: Batch) -> Array:
        assert self._chat is not None
        asked = min(self.most_tokens, self.config.max_length or LONGEST)
        room = (self._chat.most_tokens or LONGEST) - batch.layouts[self._chat.name].lengths
        return np.asarray(np.clip(room, 1, ANSWER_TOKENS if asked == LONGEST else asked))

    def _text(self, ids: list[int]) -> str:
        assert self._chat is not None
        self.written += len(ids)
        return self._chat.tokenizer.decode(ids, with_ends=False)


def answered_chat(head: Head, schema: Schema) -> Any:
    """Return the field of conversations whose answers a head predicts, if it does."""
    target = schema.fields.get(head.target)
    owner = schema.fields.get(target.of or "") if target and target.follows == "answers" else None
    return owner if owner and "turns" in owner.offers else None


def _more(size: int) -> int:
    return min(BATCHES_AT_ONCE * size, LARGEST - 1)


def has_own_length(head: Head, schema: Schema) -> bool:
    return isinstance(schema.fields.get(head.target), Generated)


def sources_of(head: Head, graph: Graph, schema: Schema) -> list[str]:
    """Return the fields that a head's scores read, beside the target's own earlier tokens."""
    read = {name for node in graph.needed_for([head.scores]) for name in node.inputs} | {head.scores}
    return [name for name in schema.fields if name in read and name != schema.fields[head.target].next_of]


def generating_heads(heads: list[Head], graph: Graph, schema: Schema) -> list[Head]:
    """Return the heads that write a sequence for an input. With no input, a head is a language model."""
    return [head for head in heads if has_own_length(head, schema) and sources_of(head, graph, schema)]

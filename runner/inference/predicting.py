"""Reads a model's input, runs the model on it, and puts its outputs back in the input's order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeGuard

import numpy as np

from ops.base.errors import InputError
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, previous_of
from runner.base.console import note
from runner.batching import Batcher, BatchingConfig, fit
from runner.data import node_arrays, predictions
from runner.data.config import DataConfig
from runner.data.predictions import Prediction, Unlabelled
from runner.data.records import results_of
from runner.data.series.continuing import Continuation
from runner.fields.base import plain_numbers
from runner.fields.examples import Examples
from runner.fields.schema import Schema
from runner.formats.base import Content
from runner.formats.results import Results
from runner.graph.graph import Graph
from runner.inference.generation import SequenceGenerator, generating_heads, has_own_length
from runner.inference.heads import Answers, Head
from runner.inference.likelihood import sequence_log_probabilities
from runner.inference.parsing import Parser
from runner.inference.search.config import SearchConfig
from runner.inference.turns import in_turn


class Predictor:
    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        data: DataConfig,
        batching: BatchingConfig,
        threads: int,
        bfloat16: bool,
        search: SearchConfig,
        node: str | None = None,
    ) -> None:
        """An output that is a loss, or that one reads, gives that loss's predictions. Any other gives its values, as
        `node` does in place of them all."""
        self.schema, self.data, self.batching = schema, data, batching
        self.heads = (
            [] if node else [Head(loss) for loss in graph.losses if {loss.path, loss.inputs[0]} & {*graph.outputs}]
        )
        of_heads = {path for head in self.heads for path in (head.scores, head.node.path)}
        names = [node] if node else [path for path in graph.outputs if path not in of_heads]
        self.shown = {name: graph.resolve(name, "node") for name in names}
        if node and self.shown[node] in graph.fields:
            raise InputError(f"{node!r} is a data field. Name a node.", "node")
        wanted = [*(head.scores for head in self.heads), *self.shown.values()]
        self.parser = Parser(graph, weights, schema, batching, search.parses, threads, bfloat16, wanted)
        self.heads = _with_trees_once(self.heads, self.parser.levels)
        if not self.heads and not self.shown:
            raise InputError("this model predicts only its parses, so it needs parses=own.", "parses")
        self.generators = {
            head.node.path: SequenceGenerator(head, graph, weights, schema, batching, search, threads, bfloat16)
            for head in generating_heads(self.heads, graph, schema)
        }
        self._direct = [
            each for each in self.heads if each.node.path not in self.generators and not each.predicts_trees
        ]
        self.kept = [*(head.scores for head in self._direct), *self.shown.values()]
        self.nodes = graph.needed_for(self.kept)
        if node and batching.strategy in ("levels", "shift_reduce") and not fit.tree_readers(self.nodes):
            self.batching = replace(batching, strategy="auto")  # the node comes before the trees
        self.network = Network(self.nodes, weights, threads=threads, keep=self.kept, bfloat16=bfloat16)
        read = {name for node in self.nodes for name in node.inputs} | set(self.kept)
        read.update(self.parser.inputs(), *(each.inputs for each in self.generators.values()))
        self.inputs = [name for name in schema.fields if name in read]
        self.scored = list(dict.fromkeys([*(head.scores for head in self.heads), *self.shown.values()]))  # by no search

    def read(self, source: Path | list[str] | Content) -> Unlabelled:
        """A file, texts, or rows."""
        if self.data.horizon:
            raise InputError("a forecast continues the series of a table. Give it a table: input=FILE, or a DataFrame.")
        targets = [head.target for head in self.heads]
        fields = {"inputs": self.inputs, "unparsed": self.parser.levels}
        if _is_texts(source):
            unlabelled = predictions.read_texts(self.data, self.schema, source, targets, **fields)
        else:
            unlabelled = predictions.read_input(self.data, self.schema, source, targets, **fields)  # type: ignore[arg-type]
        return self._parsed(unlabelled) if self.parser.levels else unlabelled

    @in_turn
    def _parsed(self, unlabelled: Unlabelled) -> Unlabelled:
        examples = self.parser.parse(unlabelled.examples)
        return replace(unlabelled, examples=examples, raw=replace(unlabelled.raw, parents=examples.parents))

    def write(self, source: Path | list[str], output: Path | None) -> int:
        """Returns the number of examples, or of series."""
        if self.data.horizon and isinstance(source, Path):
            continuation = Continuation(self.data, self.schema, source)
            for line in continuation.notes:
                note(line)
            predictions.write_table(output, continuation.table(self.predict(continuation.examples)))
            return continuation.examples.count
        unlabelled = self.read(source)
        for line in unlabelled.notes:
            note(line)
        if output and self.writes_arrays(output):
            node_arrays.write(output, unlabelled, self.predict(unlabelled.examples))
        else:
            predictions.write(output, unlabelled, self.predict)
        return unlabelled.examples.count

    @in_turn
    def results(self, source: Path | list[str] | Content) -> tuple[Results, list[str]]:
        """What `write` would write, and what it would note."""
        if self.data.horizon and not _is_texts(source):
            continuation = Continuation(self.data, self.schema, source)  # type: ignore[arg-type]
            return Results.of_table(continuation.table(self.predict(continuation.examples))), continuation.notes
        unlabelled = self.read(source)
        return results_of(unlabelled, self.predict), unlabelled.notes

    def writes_arrays(self, output: Path) -> bool:
        return output.suffix.lower() in node_arrays.SUFFIXES and not self.heads and not self.data.horizon

    @in_turn
    def predict(self, examples: Examples) -> dict[str, Prediction]:
        """By node."""
        found: dict[str, list[Answers]] = {
            name: [] for name in (*(head.node.path for head in self._direct), *self.shown)
        }
        self.network.reset_state()
        # An input of only empty rows has no examples, and each row still gets its record.
        has_work = examples.count and self.kept
        for batch in Batcher(self.batching, examples, self.nodes, training=False).epoch(0) if has_work else ():
            self.network.forward(batch)
            for head in self._direct:
                found[head.node.path].append(self._answers(head, batch))
            for name, path in self.shown.items():
                found[name].append(self._values(path, batch))
        outputs = {head.node.path: self._whole(head, examples, found) for head in self.heads}
        for name, path in self.shown.items():
            shape = self.network.shapes[path]
            values = _in_order(found[name]).values if found[name] else np.zeros((0, *shape.dims), np.float32)
            outputs[name] = Prediction(None, values, level=shape.level.name)
        return outputs

    def _answers(self, head: Head, batch: Batch) -> Answers:
        if not has_own_length(head, self.schema):
            return _brief(head, head.answer(self.network, batch))
        chances = sequence_log_probabilities(
            self.network.value(head.scores), batch, previous_of(head.target), head.level
        )
        return Answers(batch.origins[EXAMPLE.name], chances)

    def _whole(self, head: Head, examples: Examples, found: dict[str, list[Answers]]) -> Prediction:
        if generator := self.generators.get(head.node.path):
            return Prediction(head.target, np.zeros(0), columns=generator.columns(examples))
        if head.predicts_trees:  # `read` has put them in the examples
            return Prediction(head.target, np.zeros(0, np.int64))
        parts = found.pop(head.node.path)
        if not has_own_length(head, self.schema):
            return _prediction(head, parts)
        chances = plain_numbers(_in_order(parts).values) if parts else []
        columns = {"_log_probability": chances, "_tokens": np.diff(examples.offsets[head.level]).tolist()}
        return Prediction(head.target, np.zeros(0), columns=columns)

    def _values(self, path: str, batch: Batch) -> Answers:
        level = self.network.shapes[path].level.name
        return Answers(batch.origins[level], self.network.value(path)[batch.layouts[level].real])


def _with_trees_once(heads: list[Head], parsed: Sequence[str]) -> list[Head]:
    """A parse is an output of its own only where the model made it, and no labels are written on it."""
    labelled = {head.level for head in heads if not head.predicts_trees}
    trees = {head.level: head for head in heads if head.predicts_trees and head.level in set(parsed) - labelled}
    return [head for head in heads if not head.predicts_trees or head in trees.values()]


def _is_texts(source: object) -> TypeGuard[list[str]]:
    return isinstance(source, list) and all(isinstance(text, str) for text in source)


def _brief(head: Head, answers: Answers) -> Answers:
    """Of a token, only the probability of its predicted class is written, so only that is kept."""
    shape = head.node.input_shapes[-1]
    if answers.probabilities is None or shape.classes is None or shape.level == EXAMPLE or shape.level.tree:
        return answers
    own = answers.probabilities[np.arange(len(answers.values)), answers.values]
    return Answers(answers.places, answers.values, own)


def _prediction(head: Head, parts: Sequence[Answers]) -> Prediction:
    shape = head.node.input_shapes[-1]
    if not parts and shape.classes is not None:
        return Prediction(head.target, np.zeros(0, np.int64), np.zeros((0, shape.classes), np.float32))
    if not parts:
        return Prediction(head.target, np.zeros((0, shape.width), np.float32))
    whole, intervals = _in_order(parts), None
    if whole.quantiles is not None:
        levels = enumerate(head.op.quantile_levels())
        intervals = {f"q{100 * level:g}": whole.quantiles[:, [at]] for at, level in levels if level != 0.5}
    return Prediction(head.target, whole.values, whole.probabilities, intervals=intervals)


def _in_order(parts: Sequence[Answers]) -> Answers:
    order = np.argsort(np.concatenate([part.places for part in parts]))
    columns = {
        name: [vars(part)[name] for part in parts] for name, first in vars(parts[0]).items() if first is not None
    }
    return Answers(**{name: np.concatenate(arrays)[order] for name, arrays in columns.items()})

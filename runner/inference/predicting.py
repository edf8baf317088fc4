"""Predicts on a table: encodes its rows, runs the model on them, and decodes the outputs in the input's order."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.errors import InputError
from ops.layers.abilities import length_limits
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch, previous_of
from runner.base.console import note
from runner.batching import Batcher, BatchingConfig, fit
from runner.data.config import DataConfig
from runner.data.inputs import Encoded, ModelInput, is_texts
from runner.data.predictions import Prediction, Results, decode, write_arrays
from runner.data.reading import read_table
from runner.fields.base import WholeTable, rounded
from runner.fields.examples import Examples
from runner.fields.schema import Schema, bind
from runner.fields.table import Table
from runner.formats import writing
from runner.formats.layout import Layout
from runner.formats.records import arrays_batch
from runner.formats.report import ReadingNotes
from runner.formats.table import concat_batches
from runner.graph.graph import Graph
from runner.graph.pretrained.source import head_names
from runner.inference.arrays import layout_of
from runner.inference.generation import (
    AnswerGenerator,
    SequenceGenerator,
    answered_chat,
    generating_heads,
    has_own_length,
)
from runner.inference.heads import Answers, Head, sequence_log_probabilities
from runner.inference.locking import with_model_lock
from runner.inference.parsing import Parser
from runner.inference.search.config import SearchConfig

ARRAY_SUFFIXES = (".npy", ".npz")
NUMBERS_AT_ONCE = 4_000_000  # that the outputs of one block of rows may hold
NUMBERS_IN_A_BATCH = 1_000_000  # in all nodes' values, up to which a small model takes more rows than it trained with
_FIRST = np.zeros(1, np.int64)


class Predictor:
    def __init__(
        self,
        graph: Graph,
        weights: Weights,
        schema: Schema,
        data: DataConfig,
        batching: BatchingConfig,
        compute: Compute,
        search: SearchConfig,
        node: str | None = None,
    ) -> None:
        """An output that is a loss, or that one reads, gives that loss's predictions. Any other gives its values, as
        `node` does in place of them all."""
        self.schema, self.data, self.batching = schema, data, batching
        self.heads = [] if node else [Head(loss) for loss in graph.heads if {loss.path, loss.scores} & {*graph.outputs}]
        of_heads = {path for head in self.heads for path in (head.scores, head.node.path)}
        names = [node] if node else [path for path in graph.outputs if path not in of_heads]
        published = {} if node else head_names(graph.blocks)
        self.shown = {published.get(name, name): graph.resolve(name, "node") for name in names}
        for name, path in self.shown.items():
            if graph.shape(path).level.source:
                problem = f"{name!r} comes after a stride, so its rows are not those of the input. Name a pooled node."
                raise InputError(problem, "node")
        if node and self.shown[node] in graph.fields:
            raise InputError(f"{node!r} is a data field. Name a node.", "node")
        requested = [*(head.scores for head in self.heads), *self.shown.values()]
        self.parser = Parser(graph, weights, schema, batching, search.parses, compute, requested)
        self.heads = _with_trees_once(self.heads, self.parser.levels)
        if not self.heads and not self.shown:
            raise InputError("this model predicts only its parses, so it needs parses=own.", "parses")
        kinds = [(head, SequenceGenerator) for head in generating_heads(self.heads, graph, schema)]
        kinds += [(head, AnswerGenerator) for head in self.heads if answered_chat(head, schema)]
        self.generators = {
            head.node.path: kind(head, graph, weights, schema, batching, search, compute) for head, kind in kinds
        }
        self._direct = [
            each for each in self.heads if each.node.path not in self.generators and not each.predicts_trees
        ]
        self.kept = [*(head.scores for head in self._direct), *self.shown.values()]
        self.nodes = graph.needed_for(self.kept)
        if node and batching.chosen.needs_trees and not fit.tree_readers(self.nodes):
            self.batching = replace(batching, strategy="auto")  # the node comes before the trees
        self.network = Network(self.nodes, weights, compute, keep=self.kept)
        read = {name for node in self.nodes for name in node.inputs} | set(self.kept)
        read.update(self.parser.inputs(), *(each.inputs for each in self.generators.values()))
        self.inputs = [name for name in schema.fields if name in read]
        self.scored = list(dict.fromkeys([*(head.scores for head in self.heads), *self.shown.values()]))  # by no search
        fields = bind(data.resolved_fields(), schema.fields).values()
        self.whole_table = next((field for field in fields if isinstance(field, WholeTable)), None)
        if not self.whole_table:
            targets = [head.target for head in self.heads]
            self.input = ModelInput(data, schema, self.inputs, targets, self.parser.levels)
        self._fed = [name for name in self.inputs if name in self.network.shapes]
        limits = length_limits(node.op for node in self.nodes)
        is_plain = not batching.chosen.cuts_sequences and not fit.tree_readers(self.nodes)
        self._longest_alone = min([fit.LONG_SEQUENCE, *limits]) if is_plain else -1

    @property
    def takes_text(self) -> bool:
        """Whether one text can hold a whole example."""
        return not self.whole_table and self.input.takes_text

    def tables(self, source: Any, blank_lines: bool = False) -> Iterator[Table]:
        """Yield the rows of a file, a pattern, a frame, a batch or a list of texts, in blocks to predict on."""
        if self.whole_table:
            if is_texts(source):
                raise InputError("this model continues the series of a table. Give it one: input=FILE, or a DataFrame.")
            report = ReadingNotes(str(source) if isinstance(source, Path) else "input")
            table = read_table(source, self.data, [*self.whole_table.reads(), "*"], report, self.schema.dialect)
            yield table
            return
        for table in self.input.tables(source, blank_lines):
            step = len(table) if len(table) == 1 or self.data.series else self._rows_at_once()
            if step >= len(table):
                yield table
            else:
                yield from (replace(table, batch=table.batch.slice(at, at + step)) for at in range(0, len(table), step))

    @with_model_lock
    def predict(self, table: Table, as_arrays: bool = False) -> Results:
        """Return the predictions for a table. Every way of predicting comes through here."""
        if self.whole_table:
            examples = self.whole_table.examples(table)
            columns = self.whole_table.results(examples, self.run(examples))
            return Results(arrays_batch(columns, table.source), Layout(list(columns)))
        encoded = self.encode(table)
        return decode(self.input.fields, encoded, self.run(encoded.examples), as_arrays)

    def results(self, source: Any) -> tuple[Results, Table]:
        """Return all of a source's predictions, and its last block, which has the notes on them all."""
        parts = [(self.predict(table), table) for table in self.tables(source)]
        results, table = parts[-1]
        if len(parts) > 1:
            results = Results(concat_batches(each.batch for each, _ in parts), results.layout)
        return results, table

    def write(self, source: Path | list[str], output: Path | None) -> int:
        """Write a source's predictions as they are made, and return the number of rows."""
        as_arrays = output is not None and output.suffix.lower() in ARRAY_SUFFIXES
        if as_arrays and (self.heads or self.whole_table):
            raise InputError(
                f"predictions can't be written as {output and output.suffix}. Only node=PATH can.", "output"
            )
        tables = self.tables(source, blank_lines=as_arrays)
        table = next(tables)
        first = self.predict(table, as_arrays)
        count = 0

        def batches() -> Iterator[Any]:
            nonlocal count
            for results in chain([first], (self.predict(each, as_arrays) for each in tables)):
                count += len(results.batch)
                yield results.batch

        if output and as_arrays:
            write_arrays(output, batches(), first.layout.summary_keys)
        else:
            writing.write(output, batches(), first.layout)
        for line in table.context.report.summary():
            note(line)
        return count

    def read(self, source: Any, tell: Callable[[str], None] = note) -> Encoded:
        """Encode a whole source at once."""
        if self.whole_table:
            table = next(self.tables(source))
            encoded = Encoded(self.whole_table.examples(table), {}, table.batch, None, {}, {})
        else:
            table = self.input.whole(source, blank_lines=True)
            encoded = self.encode(table)
        for line in table.context.report.summary():
            tell(line)
        return encoded

    @with_model_lock
    def encode(self, table: Table) -> Encoded:
        encoded = self.input.encode(table)
        if self.parser.levels:
            encoded.examples = self.parser.parse(encoded.examples)
        return encoded

    @with_model_lock
    def run(self, examples: Examples) -> dict[str, Prediction]:
        """Return each output, by its node."""
        found: dict[str, list[Answers]] = {head.node.path: [] for head in self._direct}
        found |= {name: [] for name in self.shown}
        for batch in self._batches(examples):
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

    def _batches(self, examples: Examples) -> Iterator[Batch]:
        if not (examples.count and self.kept):  # an input of only empty rows has no examples
            return iter(())
        if examples.count == 1 and (batch := self._as_it_is(examples)):
            return iter([batch])
        self.network.reset_state()
        batching = self.batching
        if examples.count > batching.size and batching.tokens is None and self._longest_alone > 0:
            rows = {name: offsets[-1] / examples.count for name, offsets in examples.offsets.items()}
            shapes = [node.shape for node in self.nodes]
            numbers = sum(rows.get(each.level.name, 1) * each.width * each.pixels for each in shapes)
            batching = replace(
                batching,
                size=int(np.clip(NUMBERS_IN_A_BATCH // max(numbers, 1), batching.size, max(batching.size, 8192))),
            )
        return Batcher(batching, examples, self.nodes, training=False).epoch(0)

    def _as_it_is(self, examples: Examples) -> Batch | None:
        """Return one example as its own batch, unless it needs what a batcher does. That costs more than the model."""
        if self._longest_alone < 0 or examples.scaling or examples.fills or self.whole_table:
            return None
        batch = Batch({name: examples.values[name] for name in self._fed}, {EXAMPLE.name: layout_of((1,))})
        batch.origins[EXAMPLE.name] = _FIRST
        for name, offsets in examples.offsets.items():
            bounds = offsets.tolist()
            if bounds[-1] > self._longest_alone:
                return None
            batch.layouts[name] = layout = layout_of(tuple(stop - start for start, stop in zip(bounds, bounds[1:])))
            batch.origins[name] = layout.real
        return batch

    def _rows_at_once(self) -> int:
        widths = [self.network.shapes[path].width for path in self.kept]
        return max(1, NUMBERS_AT_ONCE // (sum(widths) + 16))

    def _answers(self, head: Head, batch: Batch) -> Answers:
        if not has_own_length(head, self.schema):
            return _brief(head, head.answer(self.network, batch))
        log_probabilities = sequence_log_probabilities(
            self.network.value(head.scores), batch, previous_of(head.target), head.level
        )
        return Answers(batch.origins[EXAMPLE.name], log_probabilities)

    def _whole(self, head: Head, examples: Examples, found: dict[str, list[Answers]]) -> Prediction:
        if generator := self.generators.get(head.node.path):
            return Prediction(head.target, np.zeros(0), columns=generator.columns(examples))
        if head.predicts_trees:  # `encode` has put them in the examples
            return Prediction(head.target, np.zeros(0, np.int64))
        parts = found.pop(head.node.path)
        if not has_own_length(head, self.schema):
            return _prediction(head, parts)
        log_probabilities = rounded(_in_order(parts).values).tolist() if parts else []
        columns = {"_log_probability": log_probabilities, "_tokens": np.diff(examples.offsets[head.level]).tolist()}
        return Prediction(head.target, np.zeros(0), columns=columns)

    def _values(self, path: str, batch: Batch) -> Answers:
        level = self.network.shapes[path].level.name
        return Answers(batch.origins[level], self.network.value(path)[batch.layouts[level].real])


def _with_trees_once(heads: list[Head], parsed: Sequence[str]) -> list[Head]:
    """A parse is an output of its own only where the model made it, and no labels are written on it."""
    labelled = {head.level for head in heads if not head.predicts_trees}
    trees = {head.level: head for head in heads if head.predicts_trees and head.level in set(parsed) - labelled}
    return [head for head in heads if not head.predicts_trees or head in trees.values()]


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
    if len(parts) == 1 and len(parts[0].places) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([part.places for part in parts]))
    columns = {
        name: [vars(part)[name] for part in parts] for name, first in vars(parts[0]).items() if first is not None
    }
    return Answers(**{name: np.concatenate(arrays)[order] for name, arrays in columns.items()})

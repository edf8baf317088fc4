"""Predicts one text or one table row with little Python round the kernels.

The first example of each form goes the way that files go. The shortcut serves that form only if it gave the same.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from ops.plan.structure import EXAMPLE, Batch
from runner.batching.fit import LONG_SEQUENCE
from runner.data.reading import dialect_of
from runner.fields.intake import Intake
from runner.fields.one_row import TableRow, letter_ids, word_ids
from runner.fields.types.characters import Characters
from runner.fields.types.codes import Codes
from runner.fields.types.features import Features
from runner.fields.types.text import Text
from runner.fields.types.tokens import Tokens
from runner.formats.report import ReadingNotes
from runner.formats.results import Record, Results
from runner.inference.arrays import layout_of
from runner.inference.predicting import Predictor
from runner.inference.turns import in_turn

MOST_FORMS = 64
Encoding = tuple[Batch, Record] | None  # with what its record repeats of the input


class Shortcut:
    def __init__(self, predictor: Predictor) -> None:
        self.predictor, self._fields = predictor, predictor.schema.fields
        self._forms: dict[Any, tuple[Results, list[str]] | None] = {}
        self._specs, self._from_row, self._from_text = predictor.data.resolved_fields(), None, None
        read = [name for name in self._fields if name in predictor.network.shapes]
        whole = predictor.batching.strategy not in ("stateful", "windows") and not predictor.data.series
        if (
            whole
            and not (predictor.shown or predictor.generators)
            and not any(node.op.reads_tree() for node in predictor.nodes)
        ):
            kinds = {type(self._fields[name]): name for name in read}
            if len(kinds) == len(read) and Features in kinds and kinds.keys() <= {Features, Codes}:
                self._from_row = self._row_encoder(kinds[Features], kinds.get(Codes))
            elif len(kinds) == len(read) and kinds.keys() - {Characters} in ({Text}, {Tokens}):
                self._from_text = self._text_encoder(kinds.get(Text) or kinds[Tokens], kinds.get(Characters))

    @in_turn
    def results(self, example: str | Mapping[str, Any]) -> tuple[Results, list[str]]:
        """As `Predictor.results`, for one example."""
        is_text = isinstance(example, str)
        encode, form = (self._from_text, str) if is_text else (self._from_row, tuple(example))
        known = self._forms.get(form, ())
        encoding = encode(example) if encode and known is not None else None  # type: ignore[arg-type]
        if encoding and known:
            layout, keys = known
            record = dict(zip(keys, self._values(*encoding), strict=True))
            return Results([record], layout.columns, layout.flatten, token_keys=layout.token_keys), []
        results, notes = self.predictor.results([example] if is_text else [(1, example)])  # type: ignore[arg-type]
        results = replace(results, records=(records := list(results.records)))
        if encoding and len(self._forms) < MOST_FORMS:
            is_same = not notes and self._values(*encoding) == list(records[0].values())
            self._forms[form] = (results, list(records[0])) if is_same else None
        return results, notes

    def _values(self, batch: Batch, repeated: Record) -> list[Any]:
        network, values = self.predictor.network, [1, *repeated.values()]
        network.forward(batch)
        for head in self.predictor.heads:
            field = self._fields[head.target]
            found, chances = head.predict(network, batch)
            labels = field.write_back(found, are_flags=chances is not None)
            if chances is None or field.vocabulary is None or found.ndim > 1:
                values.append(labels[0])
            elif head.level == EXAMPLE.name:
                every = _short(chances[0].tolist())
                values += labels[0], every[found[0]], dict(zip(field.vocabulary.entries, every, strict=True))
            else:
                values += labels, _short(chances[np.arange(len(found)), found].tolist())
        return values

    def _intake(self) -> Intake:
        data = self.predictor.data
        return Intake(
            data, ReadingNotes("input"), dialect_of(self.predictor.schema, data), {}, self._specs, self._fields, True
        )

    def _row_encoder(self, name: str, codes: str | None) -> Callable[[Mapping[str, Any]], Encoding]:
        features = self._fields[name]
        assert isinstance(features, Features)
        row = TableRow(features, self._intake)

        def encode(record: Mapping[str, Any]) -> Encoding:
            if (arrays := row(record)) is None:
                return None
            batch = Batch({name: arrays[0]}, {EXAMPLE.name: layout_of((1,))})
            if codes:
                batch.values[codes], batch.layouts[codes] = arrays[1], layout_of((len(arrays[1]),))
            return batch, record  # type: ignore[return-value]

        return encode

    def _text_encoder(self, name: str, letters: str | None) -> Callable[[str], Encoding] | None:
        field, intake, spelling = self._fields[name], self._intake(), self._fields[letters or name]
        if (letters and self._specs[letters].of != name) or not (field.vocabulary and spelling.vocabulary):
            return None
        word_id, spelt, level = word_ids(field.vocabulary), letter_ids(spelling.vocabulary), field.shape.level.name
        on_words = any(head.level == level for head in self.predictor.heads)
        longest = min([LONG_SEQUENCE, *(limit[0] for node in self.predictor.nodes if (limit := node.op.longest()))])

        def encode(text: str) -> Encoding:
            cell = field.from_text(name, text, intake, ()) if len(text) <= longest else ""
            if not (words := field.split(cell) if isinstance(cell, str) else cell):
                return None
            layouts = {EXAMPLE.name: layout_of((1,)), level: layout_of((len(words),))}
            batch = Batch({name: np.array(list(map(word_id, words)))}, layouts)
            if letters:
                ids = list(map(spelt, words))
                batch.values[letters], layouts[letters] = np.array(list(chain(*ids))), layout_of(tuple(map(len, ids)))
            return batch, {name: words if on_words else text}

        return encode


def _short(numbers: list[float]) -> list[float]:
    """With the digits that float32 has."""
    return [float(f"{number:.7g}") for number in numbers]

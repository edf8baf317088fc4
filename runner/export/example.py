"""An input that the model takes, made from its schema so that an export holds none of the training data."""

import math
from contextlib import suppress

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.export.request_columns import TEXT, request_columns, series_example
from runner.fields.schema import Schema
from runner.formats.results import Record
from runner.inference.model import Model

TOKENS = 3


def example_rows(model: Model) -> list[Record]:
    predictor = model.usual_predictor
    if predictor.data.horizon:
        return series_example(predictor)
    columns = request_columns(predictor)
    return [{column.name: column.example for column in columns} if columns else {TEXT: _example_text(model)}]


def _example_text(model: Model) -> str:
    """As `task=predict prompt=` takes it: each input's cell, with tabs between them."""
    names = model.usual_predictor.inputs
    # Several fields may come from one cell: a text's words and letters, or a tree and its leaves.
    by_level = {model.schema.fields[name].shape.level.name: name for name in reversed(names)}
    cells = [_cell(model.schema, name) for name in names]
    trees = [cell for name, cell in zip(names, cells) if model.schema.fields[name].shape.level.tree]
    levels = [cell for name, cell in zip(names, cells) if name in by_level.values()]
    for candidate in (trees, cells, levels, cells[:1]):
        with suppress(InputError):
            if candidate and model.predict_texts([text := "\t".join(candidate)]):
                return text
    return ""


def _cell(schema: Schema, name: str) -> str:
    field = schema.fields[name]
    if field.shape.level.tree:
        return "(an example)"
    if field.vocabulary is None:
        return " ".join("0" * math.prod(field.shape.dims))
    entries = [entry for entry in field.vocabulary.entries if entry.isalnum()] or field.vocabulary.entries[-1:]
    return entries[0] if field.shape.level == EXAMPLE else " ".join(entries[:TOKENS])

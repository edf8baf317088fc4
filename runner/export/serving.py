"""What a served model takes and gives: a request's columns, a made-up request, the signature, and the answer."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from ops.base.errors import InputError
from runner.formats import reader_named
from runner.formats.columns import listing
from runner.formats.layout import Record, to_records
from runner.formats.records import records_batch
from runner.inference.predicting import Predictor

TEXT = "text"  # a whole example, as `task=predict prompt=` takes it
UNNAMED = 0  # what MLflow calls the column of a request that is a bare list of such texts
WARNINGS = "warnings"  # the key of a record that says what was odd about its row


class RequestColumn(NamedTuple):
    example: Any
    # MLflow converts or refuses cells by their declared type, so all but texts are left for the fields to read.
    is_text: bool = False


@functools.lru_cache(maxsize=8)
def request_columns(predictor: Predictor) -> dict[str, RequestColumn]:
    """Return none for a model of running text, sentences or trees, whose files have no header."""
    data = predictor.data
    dialect = predictor.schema.dialect
    if predictor.whole_table:
        return {}
    tree_levels = {node.input_shapes[-1].level.name for node in predictor.nodes if node.op.reads_tree()}
    columns = {name: RequestColumn("a") for name in data.key_columns.get("series", ())}
    needs_heads = False
    for name in predictor.input.from_columns:
        field = predictor.input.fields[name]
        for column, cell in zip(field.reads(), field.example(), strict=True):
            if column not in field.optional_columns() or name in tree_levels:
                columns.setdefault(column, RequestColumn(cell, field.takes_only_text))
                needs_heads |= column in field.optional_columns()
    for name in data.key_columns.get("time", ()) if data.series else ():
        columns.setdefault(name, RequestColumn(1))
    form = (dialect and dialect.format) or data.format
    reader = reader_named(form) if form != "auto" else None
    if reader and not needs_heads and (reader.token_column or reader.holds_trees or reader.is_one_text):
        return {}
    return columns


def example_rows(predictor: Predictor) -> list[Record]:
    """Return a request that is made from the schema, so that an export holds none of the training data."""
    if predictor.whole_table:
        return predictor.whole_table.example_rows(predictor.data)
    if columns := request_columns(predictor):
        return [{name: column.example for name, column in columns.items()}]
    cells = [predictor.input.fields[name].example()[0] for name in predictor.input.from_columns]
    return [{TEXT: "\t".join(map(str, cells))}]


def answer(predictor: Predictor, frame: Any) -> list[Record]:
    """Return the records that `task=predict` writes as JSON Lines, each with what that task would say of its row."""
    columns = request_columns(predictor)
    takes_text = _takes_text(predictor)
    names = list(columns) or [TEXT] * takes_text
    missing = [name for name in names if name not in frame]
    whole = next((name for name in (TEXT, UNNAMED) if name in frame), None) if takes_text else None
    source = None
    if any(name in frame and frame[name].notna().any() for name in _alternative_columns(predictor)):
        missing = []
        whole = None
    if whole is not None and (missing or names == [TEXT]):
        # From Python, MLflow turns {"text": [a, b]} into one row that holds the list.
        source = frame[whole].explode().fillna("").astype(str).tolist()
    if missing and (source is None or (TEXT in columns and not all("\t" in text for text in source))):
        raise InputError(f"the request has no column {listing(missing)}. The model reads {listing(names)}.")
    if not len(frame):
        return []
    if source is None:
        are_texts = len(frame) == 1 and columns and all(column.is_text for column in columns.values())
        if are_texts and all(isinstance(frame[name].iloc[0], list) for name in names):
            frame = frame.explode(names)
        source = records_batch(frame.to_dict("records"))
    results, table = predictor.results(source)
    if table.context.unreadable:  # such as a date in milliseconds, which no file would hold
        raise InputError(f"{table.context.unreadable[0]} Send it as text, or null for a gap.")
    records = to_records(*results)
    report = table.context.report
    by_line = {record.get("line"): record for record in records}
    for text, lines in (report.remarks | report.skipped).items():
        for line in lines:
            by_line.get(line, records[0]).setdefault(WARNINGS, []).append(text)
    return records


def signature(predictor: Predictor, example: list[Record]) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, DataType, Schema
    from pandas import DataFrame

    columns = request_columns(predictor)
    names = list(columns) or [TEXT]
    # MLflow drops the columns that it isn't told of, and can't require either these or those. `answer` does.
    alternatives = _alternative_columns(predictor)
    either = _takes_text(predictor) and (names != [TEXT] or bool(alternatives))
    inputs = [
        ColSpec(DataType.string if each.is_text else AnyType(), name, not either) for name, each in columns.items()
    ]
    inputs += [ColSpec(AnyType(), name, False) for name in alternatives if name != TEXT]
    if either:
        inputs.insert(0, ColSpec(DataType.string, UNNAMED, False))  # first, as MLflow takes its place for its name
    if _takes_text(predictor) and TEXT not in columns:
        inputs.append(ColSpec(DataType.string, TEXT, not either))
    record = answer(predictor, DataFrame(example))[0]
    outputs = [ColSpec(_type_of(value), name, name not in names) for name, value in record.items() if name != WARNINGS]
    outputs.append(ColSpec(Array(DataType.string), WARNINGS, False))
    return ModelSignature(Schema(inputs) if inputs else None, Schema(outputs))


def _alternative_columns(predictor: Predictor) -> list[str]:
    """Return the columns of a model that needs no one of them in particular, as a chat model has."""
    if predictor.whole_table:
        return []
    fields = [predictor.input.fields[name] for name in predictor.input.from_columns]
    is_optional = all(set(field.reads()) <= set(field.optional_columns()) for field in fields)
    return [column for field in fields for column in field.reads()] if is_optional else []


def _takes_text(predictor: Predictor) -> bool:
    """Return whether a request may be whole examples as texts. A text has no heads for a dependency tree."""
    fields = predictor.input.needed.values() if predictor.takes_text else ()
    optional = {column for field in fields for column in field.optional_columns()}
    return predictor.takes_text and not optional & request_columns(predictor).keys()


def _type_of(value: Any) -> Any:
    from mlflow.types.schema import AnyType, Array, DataType, Map

    if isinstance(value, dict) and value:
        return Map(_type_of(next(iter(value.values()))))
    if isinstance(value, list) and value:
        return Array(_type_of(value[0]))
    plain = {str: DataType.string, float: DataType.double, int: DataType.long, bool: DataType.boolean}
    return plain.get(type(value)) or AnyType()

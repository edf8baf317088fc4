"""The columns that a served model reads, and its answer to a request."""

import functools
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ops.base.errors import InputError
from runner.data.series.clock import spelt
from runner.data.series.covariates import Covariate
from runner.data.series.loading import framing_of
from runner.fields.base import Field
from runner.fields.declared import is_derived
from runner.formats import reader_named
from runner.formats.columns import listing
from runner.formats.frames import frame_rows
from runner.formats.results import Record
from runner.inference.predicting import Predictor

TEXT = "text"  # a whole example, as `task=predict prompt=` takes it
UNNAMED = 0  # what MLflow calls the column of a request that is a bare list of such texts
STEPS = 4  # in the example of a series


@dataclass(frozen=True)
class RequestColumn:
    name: str
    kind: Literal["string", "double", "any"]  # `any` for a cell that may be a list
    example: Any


@functools.lru_cache(maxsize=8)
def request_columns(predictor: Predictor) -> list[RequestColumn]:
    """None for a model of running text, sentences or trees, whose files have no header."""
    data, fields, dialect = predictor.data, predictor.schema.fields, predictor.schema.dialect
    if data.horizon:
        return _of_series(predictor)
    form = (dialect and dialect.format) or data.format
    reader = reader_named(form) if form not in (None, "auto") else None
    if reader and not _heads(predictor) and (reader.token_column or reader.holds_trees or reader.is_one_text):
        return []
    specs, read = data.resolved_fields(), set(predictor.inputs)
    for name in reversed(specs):
        read |= {specs[name].of or name} if name in read else set()
    columns = [RequestColumn(data.series, "string", "a")] if data.series else []
    for name in (name for name in specs if name in read and not is_derived(specs[name])):
        columns += _of_field(fields[name], fields[name].columns or specs[name].columns)
    columns += [RequestColumn(name, "any", "0") for name in _heads(predictor)]
    columns += [RequestColumn(data.time, "any", 1)] if data.series and data.time else []
    return [column for at, column in enumerate(columns) if column.name not in (each.name for each in columns[:at])]


def takes_text(predictor: Predictor) -> bool:
    """Whether one text can hold a whole example."""
    fields = predictor.schema.fields.values()
    has_rows = predictor.data.horizon or predictor.data.series or _heads(predictor)
    return not (has_rows or any(each.takes_types and each.takes_columns for each in fields))


def answer(predictor: Predictor, frame: Any) -> list[Record]:
    """The records that `task=predict` writes as JSON Lines."""
    columns = request_columns(predictor)
    names = [column.name for column in columns] or [TEXT] * takes_text(predictor)
    missing, source = [name for name in names if name not in frame], None
    whole = next((name for name in (TEXT, UNNAMED) if name in frame), None) if takes_text(predictor) else None
    if whole is not None and (missing or names == [TEXT]):
        # From Python, MLflow turns {"text": [a, b]} into one row that holds the list.
        source = frame[whole].explode().fillna("").astype(str).tolist()
    if missing and (source is None or (TEXT in names and not all("\t" in text for text in source))):
        raise InputError(f"the request has no column {listing(missing)}. The model reads {listing(names)}.")
    if not len(frame):
        return []
    if source is None and len(frame) == 1 and columns and all(each.kind == "string" for each in columns):
        frame = frame.explode(names) if all(isinstance(frame[name].iloc[0], list) for name in names) else frame
    return list(predictor.results(frame_rows(frame) if source is None else source)[0].records)


def series_example(predictor: Predictor) -> list[Record]:
    """A few steps of one series, and then those whose inputs must be known ahead."""
    framing = framing_of(predictor.schema, predictor.data)
    row, names, clock = {each.name: each.example for each in _of_series(predictor)}, framing.columns, framing.clock
    if predictor.data.layout == "series_per_row":
        return [
            {names.series or "series": "a"}
            | {each.name: _of_covariate(each).example for each in framing.static}
            | {f"V{2 + at}": float(at) for at in range(STEPS)}
        ]
    counts, start = np.arange(STEPS + framing.horizon * bool(framing.known)) * clock.step, np.datetime64("2024-01-01")
    times = {
        "number": lambda: counts.tolist(),
        "microsecond": lambda: spelt(start + counts.astype("timedelta64[us]")),
        "weekday": lambda: np.busday_offset(start, counts).astype(str).tolist(),
        "month": lambda: (start.astype("datetime64[M]") + counts).astype("datetime64[D]").astype(str).tolist(),
    }[clock.unit]()
    return [
        row
        | ({names.time: time} if names.time else {})
        | dict.fromkeys(names.targets, float(at) if at < STEPS else None)
        for at, time in enumerate(times)
    ]


def _heads(predictor: Predictor) -> list[str]:
    """The columns that give the dependency trees that the model reads."""
    levels = {node.input_shapes[-1].level.name for node in predictor.nodes if node.op.reads_tree()}
    return [
        str(spec.heads) for name, spec in predictor.data.fields.items() if name in levels and spec.heads is not None
    ]


def _of_series(predictor: Predictor) -> list[RequestColumn]:
    if predictor.data.layout == "series_per_row":  # it has as many columns as steps
        return []
    framing = framing_of(predictor.schema, predictor.data)
    names = framing.columns
    columns = [RequestColumn(names.series, "string", "a")] if names.series else []
    columns += [RequestColumn(names.time, "any", 0)] if names.time else []
    columns += [RequestColumn(name, "double", 0.0) for name in names.targets]
    return columns + list(map(_of_covariate, (*framing.past, *framing.known, *framing.static)))


def _of_covariate(covariate: Covariate) -> RequestColumn:
    if covariate.classes is None:
        return RequestColumn(covariate.name, "double", covariate.mean)
    return RequestColumn(covariate.name, "string", next(iter(covariate.classes), "example"))


def _of_field(field: Field, names: list[str]) -> list[RequestColumn]:
    def kind(example: Any) -> Literal["string", "double", "any"]:
        if field.takes_lists or isinstance(example, list):
            return "any"
        return "string" if isinstance(example, str) else "double"

    return [RequestColumn(name, kind(cell), cell) for name, cell in zip(names, field.example(len(names)), strict=True)]

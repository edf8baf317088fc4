"""Reads what a model is to predict on: the training format without labels, or raw text."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.base.files import suffix
from runner.data.config import DataConfig
from runner.data.long_tables import gather_series
from runner.data.reading import dialect_of
from runner.fields.choosing import named_columns
from runner.fields.config import FieldConfig
from runner.fields.declared import is_derived, settle, type_of
from runner.fields.encoding import encode
from runner.fields.examples import Examples
from runner.fields.gather import gather, in_memory
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.fields.schema import Schema
from runner.formats import format_of, reader_named
from runner.formats.base import Content, Row
from runner.formats.bracketed import holds_only_trees
from runner.formats.columns import cells_in
from runner.formats.plain import TextLines
from runner.formats.report import ReadingNotes, rows_at


@dataclass(eq=False)
class Unlabelled:
    examples: Examples
    schema: Schema
    specs: Mapping[str, FieldConfig]  # every field of the training data
    raw: Raw
    rows: Sequence[Row]  # the whole input, with the rows that gave no example
    notes: list[str]
    path: Path | None = None
    copies_cells: bool = True  # whether a record repeats its row's cells
    step_cells: dict[str, list[list[Any]]] = field(default_factory=dict)  # of a long table, each series' times


def read_input(
    config: DataConfig,
    schema: Schema,
    source: Path | str | Content,
    targets: Collection[str],
    inputs: Collection[str] | None = None,
    unparsed: Collection[str] = (),
) -> Unlabelled:
    """`targets` are the fields to predict, and `inputs` those that the model reads: by default, all but labels.

    Of the trees in `unparsed`, only the words are read.
    """
    if not isinstance(source, Path | str):
        return _Request(config, schema, targets, inputs, unparsed, "input").from_content(source)
    path = Path(source).expanduser()
    unlabelled = _Request(config, schema, targets, inputs, unparsed, str(path)).from_file(path)
    if not unlabelled.examples.count:
        raise InputError(" ".join([f"{path}: it holds nothing to predict on.", *unlabelled.notes]))
    return replace(unlabelled, path=path)


def read_texts(
    config: DataConfig,
    schema: Schema,
    texts: list[str],
    targets: Collection[str],
    inputs: Collection[str] | None = None,
    unparsed: Collection[str] = (),
) -> Unlabelled:
    """One example for each text. The parts of a pair are separated by a tab."""
    return _Request(config, schema, targets, inputs, unparsed, "input").from_texts(enumerate(texts, 1))


class _Request:
    def __init__(
        self,
        config: DataConfig,
        schema: Schema,
        targets: Collection[str],
        inputs: Collection[str] | None,
        unparsed: Collection[str],
        source: str,
    ) -> None:
        self.config, self.schema = config, schema
        specs = settle(config.resolved_fields(), schema.fields)
        if inputs is None:
            others = [name for name in schema.fields if name in specs and not specs[name].optional]
            others = [name for name in others if not schema.fields[name].is_label]
            inputs = [name for name in others if name not in targets] or others
        if absent := [name for name in (*inputs, *targets) if name not in specs or name not in schema.fields]:
            raise InputError(f"the model uses the field {absent[0]!r}, which data={config.name} lacks.", "data.fields")
        self.levels_read = {schema.fields[name].shape.level.name for name in (*inputs, *targets)}
        needed = set(inputs)
        for name in reversed(specs):  # each field comes after the one that it follows
            if name in needed and specs[name].of:
                needed.add(str(specs[name].of))
        needed |= {name for name, spec in specs.items() if type_of(spec).shapes_owner and spec.of in needed}
        self.needed = {name: replace(spec, optional=False) for name, spec in specs.items() if name in needed}
        self.from_columns = [name for name, spec in self.needed.items() if not is_derived(spec)]
        self.intake = Intake(config, ReadingNotes(source), dialect_of(schema, config), {}, specs, schema.fields, True)
        self.intake.unparsed = unparsed

    def from_file(self, path: Path) -> Unlabelled:
        form = self._format(path)
        if form == TextLines.name:
            self.intake.report.notes.append(f"{path}: read as raw text, with one example on each line.")
            lines = TextLines.numbered(self.intake.reader_for(path, [], form).text(path))
            return self.from_texts(lines)
        self.needed = self._specs_for(form)
        unlabelled = self.from_content(self.intake.open(path, named_columns(self.needed, self.config), form))
        if format_of(path) != form:
            unlabelled.notes.insert(0, f"{path}: read as {self.intake.dialect()}.")
        return replace(unlabelled, copies_cells=reader_named(form).token_column is None)

    def from_content(self, content: Content, typed: bool = False) -> Unlabelled:
        intake, fields = self.intake, self.schema.fields
        intake.specs = {name: fields[name].to_predict(spec, typed) for name, spec in self.needed.items()}
        content = content if isinstance(content, Mapping) else list(map(in_memory, content))
        raw, steps = (
            gather_series(content, intake, False) if self.config.series else (gather(content, intake, {}), None)
        )
        if isinstance(content, Mapping):
            content = [(number + 1, {}) for number in range(len(next(iter(content.values()))))]
        notes = intake.report.summary()
        examples = encode(raw, self.schema, notes)
        for name in examples.fills:
            gaps = np.unique(np.nonzero(np.isnan(examples.values[name]))[0])
            if raw.lines is not None and raw.field_levels[name] == EXAMPLE.name:
                notes.append(
                    f"{raw.source}: in {rows_at(raw.lines[gaps].tolist())}, a gap in {name!r} takes the training mean."
                )
        unlabelled = Unlabelled(examples, self.schema, intake.declared, raw, content, notes)
        return unlabelled if steps is None else self._by_series(unlabelled, [content[at] for at in steps.tolist()])

    def from_texts(self, texts: Iterable[tuple[int, str]]) -> Unlabelled:
        names, fields = self.from_columns, self.schema.fields
        self.needed |= {name: replace(self.needed[name], column=name) for name in names}
        rows, originals = [], []
        for number, text in texts:
            parts = text.split("\t") if len(names) > 1 and text.strip() else [text] * len(names)
            if len(parts) != len(names):
                raise InputError(
                    f"{self.intake.report.source}:{number}: the model reads {', '.join(names)}. "
                    "Put them on one line with a tab between them, or give a table with the training columns."
                )
            original = dict(zip(names, parts, strict=True))
            originals.append((number, original))
            cells = {
                name: fields[name].from_text(name, original[name], self.intake, self.levels_read) for name in names
            }
            rows.append((number, cells))
        return replace(self.from_content(rows, typed=True), rows=originals)

    def _by_series(self, unlabelled: Unlabelled, steps: list[Row]) -> Unlabelled:
        """One row for each series, with its name."""
        series, time = str(self.config.series), self.config.time
        runs = [steps[start:stop] for start, stop in pairwise(next(iter(unlabelled.raw.offsets.values())))]
        rows = [(run[0][0], {series: cells_in(run[0][1], [series])[0]}) for run in runs]
        times = {time: [[cells_in(row, [time])[0] for _, row in run] for run in runs]} if time else {}
        return replace(unlabelled, rows=rows, step_cells=times)

    def _format(self, path: Path) -> str:
        """A setting decides, or a suffix other than the training file's. Else it is as in training, or raw text."""
        dialect, fields = self.intake.trained, self.schema.fields.values()
        trained, named = dialect.format or "csv", format_of(path)
        if self.config.format not in ("auto", trained):
            return self.config.format
        if (reader := reader_named(trained)).is_one_text:
            return trained if any(each.next_of for each in fields) else TextLines.name
        if not reader.yields_to_suffix:
            return trained
        if named is not None and (named == trained or suffix(path) != dialect.suffix):
            return named
        entries = (entry for each in fields if each.is_label and each.vocabulary for entry in each.vocabulary.entries)
        labels = {"_", *(entry for entry in entries if any(map(str.isalnum, entry)))}
        takes_trees = sum(self.schema.fields[name].is_structure for name in self.from_columns) == 1
        for form in (trained, *reader.stand_ins):
            candidate = self.intake.reader_for(path, named_columns(self._specs_for(form), self.config), form)
            if self.intake.unparsed and candidate.holds_trees and not holds_only_trees(candidate.text(path)):
                continue  # a sentence may well start with a bracket
            if (takes_trees or not candidate.holds_trees) and candidate.fits(path, labels):
                return form
        return named or TextLines.name

    def _specs_for(self, form: str) -> dict[str, FieldConfig]:
        """In another format of tokens than training's, the words are in that format's own column."""
        column = reader_named(form).token_column
        if column is None or form == self.intake.trained.format:
            return self.needed
        return self.needed | {name: replace(self.needed[name], column=column) for name in self.from_columns[:1]}

"""Reads what a model is to predict on: the training format without labels, or raw text."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.text import lines, read_text
from runner.data.config import LABEL_TYPES, DataConfig, FieldConfig
from runner.fields import Setting, tokens
from runner.fields.encode import encode
from runner.fields.examples import Examples
from runner.fields.gather import gather, named_columns
from runner.fields.raw import Raw
from runner.fields.schema import Schema
from runner.formats import format_of, open_reader
from runner.formats.base import Content, Row
from runner.formats.columns import fold, is_pattern
from runner.formats.delimited import HEADER_WITHIN
from runner.formats.numerals import Numerals
from runner.formats.report import Report
from runner.formats.trees import Tree

_TABLES = ("auto", "csv", "tsv", "jsonl", "parquet", "npz")
_TAG = re.compile(r"O|[BIES]-\S+|[A-Z$]{2,6}|\W+")
_TOKEN_COLUMN = {"conll": "1", "conllu": "form"}


@dataclass(eq=False)
class Unlabelled:
    examples: Examples
    schema: Schema
    specs: dict[str, FieldConfig]  # every field of the training data
    raw: Raw
    rows: Sequence[Row]  # the whole input, with the rows that gave no example
    format: str
    path: Path | None
    notes: list[str]


def read_input(
    config: DataConfig,
    schema: Schema,
    path: Path | str,
    targets: Collection[str],
    inputs: Collection[str] | None = None,
) -> Unlabelled:
    """`targets` are the fields to predict, and `inputs` those that the model reads: by default, all but labels."""
    path = Path(path).expanduser()
    request = _Request(config, schema, targets, inputs, Report(str(path)), path)
    form = _input_format(path, config, request.specs)
    if form is None:
        numbered = enumerate(lines(read_text(path, config.encoding, request.report.notes)), 1)
        unlabelled = request.from_texts((number, line) for number, line in numbered if line.strip())
    else:
        if form in _TOKEN_COLUMN and form != config.format:
            for name in request.columns[:1]:
                request.specs[name] = replace(request.specs[name], column=_TOKEN_COLUMN[form])
        reader = open_reader(path, replace(config, format=form), named_columns(request.specs), request.report)
        content = reader.read(path)
        unlabelled = request.from_content(content, form, reader.point_is_usual)
    if not unlabelled.examples.count:
        raise InputError(" ".join([f"{path}: it holds nothing to predict on.", *unlabelled.notes]))
    return unlabelled


def read_texts(
    config: DataConfig,
    schema: Schema,
    texts: list[str],
    targets: Collection[str],
    inputs: Collection[str] | None = None,
) -> Unlabelled:
    """One example for each text. The parts of a pair are separated by a tab."""
    return _Request(config, schema, targets, inputs, Report("input"), None).from_texts(enumerate(texts, 1))


class _Request:
    def __init__(
        self,
        config: DataConfig,
        schema: Schema,
        targets: Collection[str],
        inputs: Collection[str] | None,
        report: Report,
        path: Path | None,
    ) -> None:
        self.config, self.schema, self.report, self.path = config, schema, report, path
        specs = config.resolved_fields()
        if inputs is None:
            others = [name for name in schema.fields if name in specs and not specs[name].optional]
            others = [name for name in others if specs[name].type not in (*LABEL_TYPES, "next")]
            inputs = [name for name in others if name not in targets] or others
        if absent := [name for name in (*inputs, *targets) if name not in specs or name not in schema.fields]:
            raise InputError(f"the model uses the field {absent[0]!r}, which data={config.name} lacks.", "data.fields")
        self.used_levels = {schema.fields[name].shape.level.name for name in (*inputs, *targets)}
        needed = set(inputs)
        for name in reversed(specs):  # each field comes after the one that it follows
            if name in needed and specs[name].of:
                needed.add(str(specs[name].of))
        needed |= {name for name, spec in specs.items() if spec.type == "leaves" and spec.of in needed}
        self.specs = {name: replace(spec, optional=False) for name, spec in specs.items() if name in needed}
        self.columns = [name for name, spec in self.specs.items() if not spec.derived]

    def from_content(self, content: Content, form: str, point_is_usual: bool = True) -> Unlabelled:
        content = content if isinstance(content, Mapping) else list(content)
        numerals = Numerals(self.config.decimal, point_is_usual)
        setting = Setting(self.config, self.specs, numerals, self.report, self.schema, predicting=True)
        raw = gather(content, setting)
        if isinstance(content, Mapping):
            count = raw.count + sum(map(len, self.report.skipped.values()))
            content = [(number + 1, {}) for number in range(count)]
        notes = self.report.summary()
        examples = encode(raw, self.schema, notes)
        return Unlabelled(examples, self.schema, self.config.resolved_fields(), raw, content, form, self.path, notes)

    def from_texts(self, texts: Iterable[tuple[int, str]]) -> Unlabelled:
        for name in self.columns:
            spec, dims = self.specs[name], self.schema.fields[name].shape.dims
            shape = list(dims) if spec.type == "image" else None
            self.specs[name] = replace(spec, column=name, transitions=None, shape=shape)
        rows, originals = [], []
        for number, text in texts:
            parts = text.split("\t") if len(self.columns) > 1 and text.strip() else [text] * len(self.columns)
            if len(parts) != len(self.columns):
                raise InputError(
                    f"{self.report.source}:{number}: the model reads {', '.join(self.columns)}. "
                    "Put them on one line with a tab between them, or give a table with the training columns."
                )
            original = dict(zip(self.columns, parts, strict=True))
            originals.append((number, original))
            rows.append((number, {name: self._cell(name, part) for name, part in original.items()}))
        return replace(self.from_content(rows, "text"), rows=originals)

    def _cell(self, name: str, text: str) -> Any:
        field = self.schema.fields[name]
        if field.type == "tokens" and field.vocabulary is not None:
            return tokens.tokenise_like(text, field.vocabulary)
        if field.type == "number" and field.shape.width > 1:
            return Numerals(self.config.decimal, True).series(text)
        if field.type == "tree" and name not in self.used_levels and "(" not in text and text.strip():
            # A model that reads only the leaves doesn't need a parse.
            leaves = field.shape.level.leaves
            vocabulary = self.schema.fields[leaves.name].vocabulary if leaves else None
            tree = Tree([], [], [])
            words = tokens.tokenise_like(text, vocabulary) if vocabulary else tokens.split(text)
            tree.add(None, None, [tree.add(None, word) for word in words])
            return tree
        return text


def _input_format(path: Path, config: DataConfig, specs: dict[str, FieldConfig]) -> str | None:
    """None for raw text, one example a line."""
    if config.format == "text":
        return "text" if any(spec.type == "next" for spec in config.fields.values()) else None
    if config.format not in (*_TABLES, *_TOKEN_COLUMN, "trees"):
        return config.format
    if named := format_of(path):
        return named
    if config.format in ("parquet", "npz") and path.suffix.lower() != ".txt":
        return config.format
    top = list(islice(lines(read_text(path, config.encoding)), 1000))
    filled = [line.strip() for line in top if line.strip() and not re.match(r"# |#\w+ ?=", line)]
    if not filled:
        return None
    if config.format in _TOKEN_COLUMN:
        numbered = filled[0][0] == "1" and all(re.match(r"[0-9.-]+\t", line) for line in filled if line[0] != "#")
        words_are_numbers = all(_TAG.fullmatch(line.partition("\t")[2]) for line in filled)
        if numbered and (config.format == "conllu" or not words_are_numbers):
            return "conllu"
        return "conll" if _is_one_token_a_line(filled) else None
    if filled[0].startswith('{"'):
        return "jsonl"
    if config.format != "trees" and _has_header(filled, named_columns(specs)):
        return "csv"
    trees = sum(spec.type == "tree" for spec in specs.values())
    return "trees" if trees == 1 and any(line.startswith("(") for line in filled) else None


def _is_one_token_a_line(filled: list[str]) -> bool:
    """Tabs, single words, or columns between spaces whose last holds tags in capitals."""
    if all("\t" in line for line in filled) or not any(" " in line for line in filled):
        return True
    rows = [line.split() for line in filled]
    tagged = all(_TAG.fullmatch(row[-1]) for row in rows) and any(row[-1][0].isupper() for row in rows)
    return tagged and len(set(map(len, rows))) == 1


def _has_header(filled: list[str], wanted: list[str]) -> bool:
    names = {fold(name) for name in wanted if not is_pattern(name)}
    prefixes = tuple(fold(name[:-1]) for name in wanted if is_pattern(name))
    for index, line in enumerate(filled[:HEADER_WITHIN]):
        cells = {fold(cell.strip(' "')) for cell in re.split(r"[\t;,|]", line)}
        if prefixes and any(cell[:1].isalpha() and cell.startswith(prefixes) for cell in cells):
            return True
        if len(names) > 1 and names <= cells:
            return True
        # A raw sentence might hold one wanted name between commas, so the other lines must look like rows.
        if index == 0 and names and names <= cells:
            return len(cells) == 1 or any(all(mark in each for each in filled[:3]) for mark in "\t;,|")
    return False

"""Runs a reader's rows through the fields' collectors."""

from array import array
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, ranges
from runner.data.config import NUMBER_TYPES, FieldConfig
from runner.fields import COLLECTORS, Characters, Collector, Dependents, EmptyCellError, Setting
from runner.fields.raw import Raw, field_levels, pieces, to_offsets
from runner.fields.schema import normalise
from runner.formats import columns
from runner.formats.base import Content, Row
from runner.formats.numerals import LARGEST
from runner.formats.report import Report

SAMPLE = 500  # the rows that detection looks at


def gather(content: Content, setting: Setting) -> Raw:
    report, specs = setting.report, setting.specs
    if isinstance(content, Mapping):
        raw = _gather_arrays(content, setting)
    else:
        rows = iter(content)
        sample = list(islice(rows, SAMPLE))
        if not sample:
            raise _no_examples(report)
        chosen = _choose_columns(dict.fromkeys(name for _, row in sample for name in row), setting)
        raw = _gather_rows(chain(sample, rows), sample, chosen, setting, skip=())
    if raw.count == 0 and not setting.predicting:
        raise _no_examples(report)
    for name, spec in specs.items():
        if spec.type == "characters" and spec.of is not None:
            _spell(raw, name, spec.of, setting)
        elif spec.type in NUMBER_TYPES:
            raw.values[name] = _shaped(raw.values[name], name, spec, report)
    return raw


def _no_examples(report: Report) -> InputError:
    return InputError(" ".join([f"{report.source}: it holds no examples.", *report.summary()]))


def named_columns(specs: Mapping[str, FieldConfig]) -> list[str]:
    extras = [str(name) for spec in specs.values() for name in (spec.heads, spec.transitions) if name is not None]
    return [name for spec in specs.values() for name in spec.columns] + extras


def _choose_columns(present: Collection[str], setting: Setting) -> dict[str, list[str]]:
    """For each field that reads columns, their names as this file spells them."""
    chosen: dict[str, list[str]] = {}
    taken = named_columns(setting.specs)
    for name, spec in setting.specs.items():
        if spec.derived:
            continue
        stored = setting.schema.fields.get(name) if setting.schema else None
        patterns = any(map(columns.is_pattern, spec.columns))
        wanted = stored.columns if patterns and stored and stored.columns else spec.columns
        chosen[name] = []
        for column in wanted + ([] if spec.transitions is None else [str(spec.transitions)]):
            try:
                found = [match] if (match := columns.find(column, present)) else []
            except InputError as error:
                raise InputError(f"{setting.report.source}: {error}") from None
            if not found and columns.is_pattern(column) and spec.type in ("number", "image"):
                found = columns.expand(column, present, taken)
            if not found and setting.predicting and len(wanted) == 1 and name in present and not chosen[name]:
                found = [name]
            if not found and not spec.optional:
                key = f"data.{name}" if name in ("text", "label") else f"data.fields.{name}.column"
                raise InputError(
                    f"{setting.report.source}: there is no column {column!r} for the field {name!r}. It has "
                    f"{columns.listing(present)}. Set {key}= to one of them. A table with no header row needs "
                    "data.header=false, and then its columns are 1, 2, 3..."
                )
            chosen[name] += found or [column]
        if spec.heads is not None:
            chosen[name].append(columns.find(str(spec.heads), present) or str(spec.heads))
    return chosen


def _gather_rows(
    rows: Iterable[Row], sample: list[Row], chosen: dict[str, list[str]], setting: Setting, skip: Collection[str]
) -> Raw:
    report = setting.report
    collectors: dict[str, Collector] = {
        name: (COLLECTORS[spec.type] if spec.heads is None else Dependents)(name, setting)
        for name, spec in setting.specs.items()
        if name not in skip and spec.type != "next" and not (spec.type == "characters" and spec.of)
    }
    followers = [(name, each.spec.of) for name, each in collectors.items() if each.spec.of and name in chosen]
    lines, positions = array("q"), array("q")
    line, name = sample[0][0] if sample else 1, ""

    def located(error: InputError) -> InputError:
        column = f" (column {chosen[name][0]!r})" if len(chosen.get(name, ())) == 1 and len(chosen) > 1 else ""
        return InputError(f"{report.source}:{line}: {error.message}{column}")

    try:
        for name in collectors.keys() & chosen.keys():
            collectors[name].prepare([_cells(row, chosen[name]) for _, row in sample])
    except InputError as error:
        raise located(error) from None
    for position, (line, row) in enumerate(rows):
        parsed: dict[str, Any] = {}
        try:
            for name, collector in collectors.items():
                cells = _cells(row, chosen[name]) if name in chosen else (parsed[collector.spec.of or ""],)
                parsed[name] = collector.parse(cells)
            for name, collector in collectors.items():
                collector.add(parsed[name])
            for name, owner in followers:
                if (own := collectors[name].lengths[-1]) != (wanted := collectors[owner].lengths[-1]):
                    raise InputError(f"it has {own} {name} for {wanted} {owner}. Give one for each.")
        except EmptyCellError:
            report.skip(line, f"no value for {name!r}")
            continue
        except InputError as error:
            raise located(error) from None
        lines.append(line)
        positions.append(position)

    levels = field_levels(setting.specs)
    by_name = {EXAMPLE.name: EXAMPLE} | {
        each.name: each for level in levels.values() for each in (level.leaves, level) if each is not None
    }
    raw = Raw(len(lines), by_name, {name: level.name for name, level in levels.items()}, {}, source=report.source)
    raw.lines, raw.positions, raw.columns = np.asarray(lines), np.asarray(positions), chosen
    try:
        for name in collectors:
            collectors[name].finish(raw)
    except InputError as error:
        raise InputError(f"{report.source}: in the field {name!r}, {error.message}") from None
    return raw


def _cells(row: Mapping[str, Any], names: list[str]) -> list[Any]:
    try:
        return [row[name] for name in names]
    except KeyError:  # the objects of a JSON file need not agree on their keys
        return [row.get(columns.find(name, row) or name) for name in names]


def _gather_arrays(arrays: Mapping[str, Array], setting: Setting) -> Raw:
    """Blocks of numbers are kept as they are, without a copy. The other columns go row by row."""
    source, chosen = setting.report.source, _choose_columns(arrays, setting)
    used = {column: arrays[column] for names in chosen.values() for column in names if column in arrays}
    sizes = {column: len(values) if values.ndim and values.size else 0 for column, values in used.items()}
    if len(set(sizes.values())) != 1 or 0 in sizes.values():
        found = ", ".join(f"{column} has {size:,}" for column, size in sizes.items())
        raise InputError(f"{source}: each array needs one row for each example, but {found}.")
    blocks = {
        name: _block([used[column] for column in names])
        for name, names in chosen.items()
        if setting.specs[name].type in ("number", "image") and not setting.specs[name].missing
        if all(column in used and used[column].dtype.kind in "biuf" for column in names)
    }
    complete = np.ones(max(sizes.values()), bool)
    for name, block in blocks.items():
        for piece in pieces(block) if block.dtype.kind == "f" else ():
            flat = block[piece].reshape(len(block[piece]), -1)
            if len(wrong := np.flatnonzero((np.abs(flat) > np.float64(LARGEST)).any(1))):
                row = piece.start + wrong[0] + 1
                raise InputError(f"{source}:{row}: {name!r} holds a number that is infinite or too large. Correct it.")
            if not setting.specs[name].optional:
                complete[piece] &= ~np.isnan(flat).any(1)
    others = {column for name, names in chosen.items() if name not in blocks for column in names if column in used}

    def rows() -> Iterator[Row]:
        for row, whole in enumerate(complete.tolist()):
            if whole:
                yield row + 1, {column: used[column][row].tolist() for column in others}
            else:
                setting.report.skip(row + 1, "a number is NaN")

    remaining = rows()
    sample = list(islice(remaining, SAMPLE))
    raw = _gather_rows(chain(sample, remaining), sample, chosen, setting, skip=blocks)
    raw.positions = np.asarray(raw.lines) - 1
    raw.values |= {name: block if raw.count == len(block) else block[raw.positions] for name, block in blocks.items()}
    return raw


def _block(parts: list[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.column_stack([part.reshape(len(part), -1) for part in parts])


def _shaped(values: Array, name: str, spec: FieldConfig, report: Report) -> Array:
    dims = values.shape[1:]
    if spec.type != "image":
        return values.reshape(len(values), int(np.prod(dims)))
    if spec.shape is not None and len(dims) == 1 and dims[0] == np.prod(spec.shape, dtype=object):
        values = values.reshape(len(values), *spec.shape)
    elif len(dims) == 2:
        values = values[:, None]
    elif len(dims) == 3 and list(dims) != spec.shape and dims[2] in (1, 3, 4) and (spec.shape or dims[0] > 4):
        values = np.ascontiguousarray(values.transpose(0, 3, 1, 2))
    if len(values) and (values.ndim != 4 or spec.shape not in (None, list(values.shape[1:]))):
        raise InputError(
            f"{report.source}: each {name!r} holds {list(dims)} numbers. "
            f"Set data.fields.{name}.shape=[CHANNELS,HEIGHT,WIDTH] to a shape that fits them."
        )
    return values


def _spell(raw: Raw, name: str, words: str, setting: Setting) -> None:
    """The characters of each word. Each distinct word is spelt once, and then copied."""
    spelling = Characters(name, setting)
    for word in raw.entries[words]:
        spelling.add(normalise(word, lower=False) or " ")
    spelling.finish(raw)
    letters, starts, ids = raw.values[name], raw.offsets[name], raw.values[words]
    lengths = np.diff(starts)
    raw.offsets[name] = to_offsets(lengths[ids])
    parts = [letters[ranges(starts[part], lengths[part])] for part in np.array_split(ids, len(ids) // 50_000 + 1)]
    raw.values[name] = np.concatenate(parts)

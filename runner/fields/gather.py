"""Runs a reader's rows through the fields' collectors."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level
from runner.base.spill import Spool
from runner.base.text import LongText
from runner.fields.base import Collector, EmptyCellError
from runner.fields.choosing import choose_columns, find_column
from runner.fields.declared import is_derived, type_of
from runner.fields.intake import Intake
from runner.fields.keys import read_keys
from runner.fields.raw import Raw, pieces
from runner.formats.base import Content, Row
from runner.formats.cells import CellError
from runner.formats.columns import cells_in
from runner.formats.numerals import LARGEST
from runner.formats.stacks import ColumnStacks

SAMPLE = 500  # the rows that detection looks at
ROWS_HELD = 8192  # and those that are gathered before they may leave memory


def gather(content: Content, intake: Intake, keys: Mapping[str, str]) -> Raw:
    """`keys` names, by option, the columns that group and order the rows."""
    if isinstance(content, Mapping):
        raw = _gather_arrays(content, intake, keys)
    else:
        rows = iter(content)
        sample = list(islice(rows, SAMPLE))
        if not sample:
            raise intake.report.no_examples()
        if not all(type_of(spec).takes_long_text or is_derived(spec) for spec in intake.specs.values()):
            sample = list(map(in_memory, sample))
        present = dict.fromkeys(name for _, row in sample for name in row)
        found = {option: find_column(column, present, intake, f"data.{option}") for option, column in keys.items()}
        raw = _gather_rows(chain(sample, rows), sample, choose_columns(present, intake), found, intake)
    if raw.count == 0 and not intake.predicting:
        raise intake.report.no_examples()
    for name, spec in {**intake.specs, **raw.settled}.items():
        type_of(spec).complete(name, raw, intake)
    return raw


def in_memory(row: Row) -> Row:
    if not any(isinstance(cell, LongText) for cell in row[1].values()):
        return row
    return row[0], {name: str(cell) if isinstance(cell, LongText) else cell for name, cell in row[1].items()}


def _gather_rows(
    rows: Iterable[Row],
    sample: list[Row],
    chosen: dict[str, list[str]],
    keys: Mapping[str, str],
    intake: Intake,
    skip: Collection[str] = (),
) -> Raw:
    report, levels = intake.report, _levels(intake)
    made = {name: type_of(spec).collector(name, intake) for name, spec in intake.specs.items() if name not in skip}
    collectors = {name: each for name, each in made.items() if each is not None}
    followers = [(name, each.spec.of) for name, each in collectors.items() if each.spec.of and name in chosen]
    followers = [(name, owner) for name, owner in followers if levels[name] != EXAMPLE]
    lines, positions, key_cells, key_names = Spool("q"), Spool("q"), ColumnStacks(), list(keys.values())
    line, name = sample[0][0] if sample else 1, ""

    def located(error: InputError) -> InputError:
        column = f" (column {chosen[name][0]!r})" if len(chosen.get(name, ())) == 1 and len(chosen) > 1 else ""
        return InputError(f"{report.place(line)}: {error.message}{column}")

    try:
        for name in filter(chosen.__contains__, collectors):
            collectors[name].prepare([cells_in(row, chosen[name]) for _, row in sample])
    except InputError as error:
        raise located(error) from None
    for position, (line, row) in enumerate(rows):
        if position % ROWS_HELD == ROWS_HELD - 1:
            lines.put_away()
            positions.put_away()
            for collector in collectors.values():
                collector.put_away()
        parsed: dict[str, Any] = {}
        try:
            for name, collector in collectors.items():
                cells = cells_in(row, chosen[name]) if name in chosen else (parsed[collector.spec.of or ""],)
                parsed[name] = collector.parse(cells)
            for name, collector in collectors.items():
                collector.add(parsed[name])
            for name, owner in followers:
                if (own := collectors[name].lengths.recent[-1]) != (wanted := collectors[owner].lengths.recent[-1]):
                    raise InputError(f"it has {own} {name} for {wanted} {owner}. Give one for each.")
        except EmptyCellError:
            report.skip(line, f"no value for {name!r}")
            continue
        except InputError as error:
            raise located(error) from None
        lines.append(line)
        positions.append(position)
        if key_names:
            key_cells.add(cells_in(row, key_names))

    by_name = {EXAMPLE.name: EXAMPLE} | {
        each.name: each for level in levels.values() for each in (level.leaves, level) if each is not None
    }
    raw = Raw(len(lines), by_name, {name: level.name for name, level in levels.items()}, {}, source=report.source)
    raw.lines, raw.positions, raw.columns = np.asarray(lines), np.asarray(positions), chosen
    raw.files = report.files
    return _finish(raw, collectors, intake, keys, key_cells)


def _levels(intake: Intake) -> dict[str, Level]:
    levels: dict[str, Level] = {}
    for name, spec in intake.specs.items():
        levels[name] = type_of(spec).level_of(name, intake.specs, levels)
    return levels


def _finish(
    raw: Raw, collectors: Mapping[str, Collector], intake: Intake, keys: Mapping[str, str], key_cells: ColumnStacks
) -> Raw:
    assert raw.lines is not None
    keep, name = np.ones(raw.count, bool), ""
    try:
        for name, collector in collectors.items():
            collector.finish(raw)
            if (lacking := collector.lacking(raw)) is not None:
                for line in raw.lines[lacking & keep].tolist():
                    intake.report.skip(line, f"no value for {name!r}")
                keep &= ~lacking
        raw.keys = read_keys(keys, key_cells, intake)
    except CellError as error:
        raise InputError(f"{intake.report.place(raw.lines[error.index])}: {error.message}") from None
    except InputError as error:
        raise InputError(f"{raw.source}: in the field {name!r}, {error.message}", error.key) from None
    return raw.take(keep)


def _gather_arrays(arrays: Mapping[str, Array], intake: Intake, keys: Mapping[str, str]) -> Raw:
    """Blocks of numbers are kept as they are, without a copy. The other columns go row by row."""
    source, chosen = intake.report.source, choose_columns(arrays, intake)
    keys = {option: find_column(column, arrays, intake, f"data.{option}") for option, column in keys.items()}
    used = {column: arrays[column] for column in chain(*chosen.values(), keys.values()) if column in arrays}
    sizes = {column: len(values) if values.ndim and values.size else 0 for column, values in used.items()}
    if len(set(sizes.values())) != 1 or 0 in sizes.values():
        found = ", ".join(f"{column} has {size:,}" for column, size in sizes.items())
        raise InputError(f"{source}: each array needs one row for each example, but {found}.")
    blocks = {}
    complete = np.ones(max(sizes.values()), bool)
    for name, names in chosen.items():
        spec = intake.specs[name]
        if (
            used.keys() >= set(names)
            and (block := type_of(spec).block(spec, [used[each] for each in names])) is not None
        ):
            blocks[name] = block
            complete &= _whole_rows(block, name, source) | spec.optional
    others = used.keys() & chain(keys.values(), *(names for name, names in chosen.items() if name not in blocks))

    def rows() -> Iterator[Row]:
        for row, whole in enumerate(complete.tolist()):
            if whole:
                yield row + 1, {column: used[column][row].tolist() for column in others}
            else:
                intake.report.skip(row + 1, "a number is NaN")

    remaining = rows()
    sample = list(islice(remaining, SAMPLE))
    raw = _gather_rows(chain(sample, remaining), sample, chosen, keys, intake, skip=blocks)
    raw.positions, raw.has_lines = np.asarray(raw.lines) - 1, False
    raw.values |= {name: block if raw.count == len(block) else block[raw.positions] for name, block in blocks.items()}
    return raw


def _whole_rows(block: Array, name: str, source: str) -> Array:
    whole = np.ones(len(block), bool)
    for piece in pieces(block) if block.dtype.kind == "f" else ():
        flat = block[piece].reshape(len(block[piece]), -1)
        if len(wrong := np.flatnonzero((np.abs(flat) > np.float64(LARGEST)).any(1))):
            row = piece.start + wrong[0] + 1
            raise InputError(f"{source}:{row}: {name!r} holds a number that is infinite or too large. Correct it.")
        whole[piece] = ~np.isnan(flat).any(1)
    return whole

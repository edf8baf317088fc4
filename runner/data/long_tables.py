"""Long tables: the rows that share `data.series`, in the order of `data.time`, become one sequence."""

from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level
from runner.fields.declared import type_of, types_that
from runner.fields.gather import gather
from runner.fields.intake import Intake
from runner.fields.raw import Raw
from runner.formats.base import Content
from runner.formats.report import line_name


def gather_series(content: Content, intake: Intake, to_split: bool) -> tuple[Raw, Array]:
    """The series, and for each of their steps which of the reader's rows it is."""
    specs = intake.specs
    spanning = [name for name, spec in specs.items() if type_of(spec).spans_series]
    if not spanning:
        types = types_that(lambda kind: kind.spans_series)
        raise InputError(f"data.series needs a field of type {types}. Use +experiment=long_table.", "data.series")
    # A label may stand on just one row of its series.
    intake.specs = {
        name: replace(spec, optional=True) if type_of(spec).follows == "table" else spec for name, spec in specs.items()
    }
    keys = {option: column for option, column in intake.config.key_columns.items() if to_split or option != "group"}
    rows = gather(content, intake, keys)
    assert rows.lines is not None and rows.positions is not None
    order = np.lexsort([rows.keys[option] for option in ("time", "series") if option in keys])
    offsets = np.append(np.unique(rows.keys["series"][order], return_index=True)[1], len(order))
    steps, firsts = Level(spanning[0], EXAMPLE), order[offsets[:-1]]
    raw = replace(rows, count=len(firsts), levels=rows.levels | {steps.name: steps}, offsets={steps.name: offsets})
    raw.lines, raw.positions = rows.lines[firsts], np.arange(len(firsts))
    raw.keys = {option: values[firsts] for option, values in rows.keys.items() if option == "group"}
    keep = np.ones(raw.count, bool)
    for name, values in list(rows.values.items()):
        if rows.field_levels[name] != EXAMPLE.name:
            raise InputError(f"in a long table, the field {name!r} can't be a sequence of its own.", "data.series")
        if name in spanning or specs[name].of in spanning:
            raw.values[name], raw.field_levels[name] = values[order], steps.name
        else:
            raw.values[name], known = _one_for_each(values[order], offsets, rows.lines[order], name, raw, steps)
            keep &= known | specs[name].optional | (values.ndim == 1 and not type_of(specs[name]).is_label)
    for line in raw.lines[~keep].tolist():
        intake.report.skip(line, "its series has no label")
    if not keep.any():
        raise intake.report.no_examples()
    return raw.take(keep), rows.positions[order]


def _one_for_each(
    values: Array, offsets: Array, lines: Array, name: str, raw: Raw, steps: Level
) -> tuple[Array, Array]:
    """The value that the rows of each series agree on, and whether it has one."""
    filled = ~np.isnan(values).any(1) if values.ndim > 1 else values >= 0
    chosen = np.maximum.reduceat(np.where(filled, np.arange(len(values)), -1), offsets[:-1])
    known, chosen = chosen >= 0, np.maximum(chosen, offsets[:-1])
    others = chosen.repeat(np.diff(offsets))
    if len(wrong := np.flatnonzero(filled & (values != values[others]).reshape(len(values), -1).any(1))):
        one, other = (line_name(lines[row], raw.files) for row in (wrong[0], others[wrong[0]]))
        raise InputError(
            f"{raw.source}: lines {one} and {other} are of one series, but differ in "
            f"{name!r}. Give a series one value, or for one at each step set data.fields.{name}.of={steps.name} "
            "and use a model that doesn't pool."
        )
    return values[chosen], known

"""Works out what each column of a training table is, and tells the user."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array
from runner.fields.columns import COLUMN_TYPES, ClassColumn, Column, DateColumn, Identifier, NumberColumn, TextColumn
from runner.fields.raw import RawColumn
from runner.formats.cells import as_text
from runner.formats.dates import is_date, is_gap
from runner.formats.numerals import is_numeral
from runner.formats.stacks import blocks_of

_SAMPLE = 2000  # distinct cells
_FEWEST_NAMED = 20  # with fewer distinct values, a column names no row
_MOST_LISTED = 60  # columns
_NAMES_ROWS = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid|key|index|idx|row|no|nr|number|ref))\.?$|[a-z](Id|ID)$|^(?i:id)[\W_]"
)
_NAMES_CODES = re.compile(r"(?i:(^|[\W_])(id|zip|zipcode|postcode|code))$|[a-z](Id|ID|Code)$")
_DAY_NUMBER = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])(0[1-9]|[12][0-9]|3[01])")


def mostly(holds: Callable[[Any], Any], cells: Sequence[Any], weights: Sequence[int] | None = None) -> bool:
    """A stray word doesn't change what a column is."""
    return bool(cells and np.average([bool(holds(cell)) for cell in cells], weights=weights) >= 0.8)


def detect_type(name: str, cells: list[Any], counts: Array, is_time: bool, rows: int) -> type[Column]:
    """From its distinct cells, and how many rows have each. They may be of a sample of its `rows`."""
    step = len(cells) // _SAMPLE + 1
    filled = [at for at in range(0, len(cells), step) if not is_gap(cells[at])]
    sample, weights = [cells[at] for at in filled], counts[filled].tolist()
    if not sample:
        return ClassColumn
    different, share = len(filled) * step, len(filled) / sum(weights)  # 1 if no two rows are alike
    many = different >= _FEWEST_NAMED
    # One marker such as `unknown` may fill many rows, so the distinct cells get a say too.
    if mostly(is_numeral, sample, weights) or mostly(is_numeral, sample):
        texts = [as_text(cell).strip().removesuffix(".0") for cell in sample]
        if is_time or not all(text.isascii() and text.isdigit() and len(text) < 40 for text in texts):
            return NumberColumn
        if all(map(_DAY_NUMBER.fullmatch, texts)):
            return DateColumn
        numbers = list(map(int, texts))
        counts_rows = share == 1 and max(numbers) - min(numbers) < 1.5 * different * rows / counts.sum()
        is_long = share > 0.98 and min(map(len, texts)) > 13
        is_named = share > (0.1 if _NAMES_CODES.search(name) and name.lower().endswith("id") else 0.9)
        if many and (counts_rows or is_long or (is_named and _NAMES_ROWS.search(name))):
            return Identifier
        padded = any(len(text) > 2 and text[0] == "0" for text in texts)
        return ClassColumn if padded or _NAMES_CODES.search(name) else NumberColumn
    if mostly(is_date, sample[:300], weights[:300]) or mostly(is_date, sample[:300]):
        return DateColumn
    words = np.mean([len(cell) if isinstance(cell, tuple) else len(as_text(cell).split()) for cell in sample])
    if (
        words > 3
        and (different > 100 or share > 0.3)
        or words > 1.5
        and many
        and share > 0.1
        and _has_common_words(sample)
    ):
        return TextColumn
    return Identifier if many and share > (0.1 if _NAMES_ROWS.search(name) else 0.8) else ClassColumn


def _has_common_words(sample: Sequence[Any]) -> bool:
    """As short remarks have, and people's names don't."""
    words = [word for cell in sample for word in (cell if isinstance(cell, tuple) else as_text(cell).split())]
    return 4 * len(set(words)) < len(words) and 2 * sum(word.istitle() for word in words) <= len(words)


def column_table(table: Sequence[RawColumn], values: Array) -> str:
    rows = [["Column", "Type", "Gaps", ""]]
    for at, column in enumerate(table):
        kind, remarks, cells = COLUMN_TYPES[column.type], column.remarks, values[:, at]
        gaps = int(np.isnan(cells).sum())
        if not kind.is_input:
            remarks = ["left out, as it names a row and says nothing of it"]
        elif column.entries:
            remarks = [f"{_count_different(cells):,} different", *remarks]
        if len(rows) <= _MOST_LISTED or gaps or column.remarks or kind is not NumberColumn:
            rows.append([column.name, column.type, f"{gaps:,}" if gaps else "", "; ".join(remarks)])
    widths = [max(len(row[at]) for row in rows) for at in range(3)]
    lines = [
        f"  {row[0]:<{widths[0]}}  {row[1]:<{widths[1]}}  {row[2]:>{widths[2]}}  {row[3]}".rstrip() for row in rows
    ]
    if unlisted := len(table) + 1 - len(rows):
        lines.append(f"  and {unlisted:,} more columns of numbers")
    return "\n".join([*lines, f"data.types.COLUMN= changes a type: {', '.join(COLUMN_TYPES)}."])


def _count_different(cells: Array) -> int:
    found = np.unique(np.concatenate([np.unique(cells[rows]) for rows in blocks_of(len(cells))]))
    return int(np.count_nonzero(~np.isnan(found)))


def giveaways(columns: Mapping[int, RawColumn], values: Array, labels: Array) -> list[str]:
    """Warns of each column that alone settles the label: sorted by it, neighbours agree far more than by chance."""
    known = ~np.isnan(labels[:, 0]) if labels.ndim > 1 else labels >= 0
    rng = np.random.default_rng(0)
    rows = rng.permutation(np.flatnonzero(known))[:20_000]
    # Numbers are compared by rank, so that a logarithm or another currency is found too.
    labels = np.sort(labels[rows, 0]).searchsorted(labels[rows, 0]).astype(float) if labels.ndim > 1 else labels[rows]

    def disagreement(ordered: Array) -> float:
        steps = np.diff(ordered)
        return float(np.square(steps).sum() if ordered.dtype.kind == "f" else np.count_nonzero(steps))

    if len(rows) < 30 or not (chance := disagreement(labels)):
        return []
    warnings, classes = [], len(np.unique(labels))
    for at, column in columns.items():
        cells = values[rows, at]
        if column.entries:  # their ids follow the file's order, which may be the label's
            cells = np.append(rng.permutation(len(column.entries)), -1)[np.nan_to_num(cells, nan=-1).astype(int)]
        found = disagreement(labels[np.argsort(cells, kind="stable")])
        # Classes must change at least once each, and a class column's once for each of its entries.
        needed = min(max(classes - 1, len(column.entries)), 0.2 * chance)
        if found <= (0.01 * chance if labels.dtype.kind == "f" else 0.03 * chance + needed):
            warnings.append(
                f"Warning: the column {column.name!r} alone all but gives the label away. If it is not known when "
                f"you predict, leave it out with data.ignore=[{column.name.replace(' ', '_')}]."
            )
    return warnings

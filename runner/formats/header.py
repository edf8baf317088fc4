"""Finds a table's header among its first rows, and names its columns."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from runner.formats.cells import as_text, is_gap
from runner.formats.columns import UNNAMED, fold, is_pattern
from runner.formats.frames import index_name
from runner.formats.numbers import is_numeral
from runner.formats.times import is_date

Rows = Sequence[Sequence[Any]]
_MOST_LOWER_ROWS = 3  # of a header, below its first
_UNIT = re.compile(r"\(.*\)|\[.*\]")


def best_header(rows: Sequence[Sequence[str]], names: Collection[str], has_header: bool) -> tuple[tuple[int, ...], int]:
    """Return the score and the index of the row that shows most of `names`, or else starts the most regular table."""
    known = {fold(name) for name in names if has_header and not is_pattern(name)}
    widths = Counter(len(row) for row in rows if any(row))
    scores = []
    for index, row in enumerate(rows):
        if any(row):
            found = len(known.intersection(map(fold, row)))
            # A title that a spreadsheet padded to the table's width has few cells filled.
            full = 2 * sum(map(bool, row)) > len(row) or not has_header
            scores.append(((found, -index if found else 0, len(row) > 1, full, widths[len(row)], -index), index))
    score, start = max(scores, default=((-1,), 0))
    if has_header and start and not score[0]:
        # Rows of data may be more regular than their header, or fuller.
        above = [cell for cell in rows[start - 1] if cell]
        is_as_wide = len(above) > 1 and len(rows[start - 1]) >= len(rows[start]) - 1
        if is_as_wide and not any(map(_type_of, above)) and _is_like_next(rows[start:]):
            start -= 1
    return score, start


def is_data_row(rows: Rows) -> bool:
    """Whether the first row is plainly no header: it has dates or fractions, where the next row has them too."""
    is_plain = any(_type_of(cell) == "date" or (_type_of(cell) and not as_text(cell).isdigit()) for cell in rows[0])
    return is_plain and _is_like_next(rows)


def lower_header_rows(header: Sequence[str], below: Rows) -> int:
    """Count the rows below a header that are part of it, such as units, or the answers under a survey's question."""
    count = next((at for at, row in enumerate(below) if any(map(_type_of, row))), 0)
    if not 0 < count <= _MOST_LOWER_ROWS or len(header) < 2 or any(len(row) < 2 for row in below[:count]):
        return 0
    body = [[as_text(cell).strip() for cell in column] for column in _columns(below[count:], len(header))]
    filled = [[cell for cell in column if not is_gap(cell)] for column in body]
    typed = [bool(cells) and 10 * sum(map(bool, map(_type_of, cells))) > 9 * len(cells) for cells in filled]
    for index, row in enumerate(below[:count]):
        cells = {at: text for at, cell in enumerate(row[: len(header)]) if not is_gap(text := as_text(cell).strip())}
        misfits = [at for at in cells if typed[at]]  # words above numbers or dates
        others = [at for at in cells if not typed[at]]
        if index == 0 and any(typed) and any(at and not header[at] for at in cells):
            continue
        if not misfits or any(cells[at] in body[at] for at in others):
            return index
        if len(misfits) == 1 and others and not _UNIT.fullmatch(cells[misfits[0]]):
            return index
    return count


def column_names(header: Sequence[str], lower: Rows, body: Rows, requested: Collection[str]) -> dict[int, str]:
    """Name the columns that are read, by their places. One with no name is read if it has cells, or is `requested`."""
    groups = list(header)
    for at in range(1, len(groups) if lower else 0):
        groups[at] = groups[at] or groups[at - 1]
    names = list(header)
    for at, cells in enumerate(_columns(lower, len(header))):
        own = " ".join(filter(None, (as_text(cell).strip() for cell in cells)))
        if own and (not header[at] or groups.count(groups[at]) > 1):
            names[at] = f"{groups[at]} {own}".strip()
    last_named = max((at for at, name in enumerate(names) if name), default=-1)
    for at, cells in enumerate(_columns(body, len(header)) if "" in names else ()):
        filled = [cell for cell in cells if as_text(cell).strip()]
        # To the right of the table, a few cells are more likely the ends of texts that lack their quotes.
        has_cells = 2 * len(filled) > len(cells) if at > last_named else bool(filled)
        if names[at] or not (has_cells or f"{UNNAMED}{at}" in requested):
            continue
        is_time_index = at == 0 and has_cells and all(map(is_date, filled)) and f"{UNNAMED}0" not in requested
        names[at] = index_name(names) if is_time_index else f"{UNNAMED}{at}"
    return {at: name for at, name in enumerate(names) if name}


def _columns(rows: Rows, width: int) -> list[list[Any]]:
    return [[row[at] for row in rows if at < len(row)] for at in range(width)]


def _type_of(cell: Any) -> str | None:
    return "number" if is_numeral(cell) else "date" if is_date(cell) else None


def _is_like_next(rows: Rows) -> bool:
    """Whether the first two rows have numbers or dates, and in the same columns."""
    if len(rows) < 2:
        return False
    pairs = [pair for pair in zip(rows[0], rows[1], strict=False) if not any(map(is_gap, pair))]
    types = [(_type_of(first), _type_of(second)) for first, second in pairs]
    return all(first == second for first, second in types) and any(first for first, _ in types)

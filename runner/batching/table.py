"""A batch's schedule as text."""

from collections.abc import Sequence

import numpy as np

from ops.plan.structure import EXAMPLE, Batch, Layout, Level
from ops.plan.trees import heights, post_order
from runner.batching.strategies import Strategy
from runner.fields.examples import Examples

MOST_STEPS = 200


def table(strategy: Strategy, batch: Batch, tops: Sequence[Level], examples: Examples) -> str:
    """Return a table with one line for each example."""
    places = [examples.place(int(example)) for example in batch.origins[EXAMPLE.name]]
    trees = [level for level in tops if batch.layouts[level.name].steps is not None]
    parts = []
    for level in trees or tops:
        layout = batch.layouts[level.name]
        if strategy.follows_transitions:
            title = "transitions; SHIFT n pushes the n-th leaf, and each column's reduces are one call"
            cells = _transitions(layout)
        elif trees:
            title = "nodes of each height; each column is one call"
            cells = _heights(layout)
        else:
            title = "rows"
            cells = [[str(length)] for length in layout.lengths]
        parts += [f"{level.name}: {title}", _aligned([[place, *row] for place, row in zip(places, cells, strict=True)])]
    return "\n".join(parts or places)


def _transitions(layout: Layout) -> list[list[str]]:
    assert layout.parents is not None
    children = np.bincount(layout.parents[layout.parents >= 0], minlength=layout.rows)
    places = post_order(layout.parents)
    rows = []
    for run in layout.runs():
        counts = children[run]
        leaves = np.cumsum(counts == 0)
        names = [f"SHIFT {n}" if k == 0 else "REDUCE" if k == 2 else f"REDUCE {k}" for k, n in zip(counts, leaves)]
        rows.append([names[node] for node in np.argsort(places[run])])
    return rows


def _heights(layout: Layout) -> list[list[str]]:
    assert layout.parents is not None
    height = heights(layout.parents)
    return [[str(count) for count in np.bincount(height[run])] for run in layout.runs()]


def _aligned(rows: list[list[str]]) -> str:
    rows = [row if len(row) <= MOST_STEPS else [*row[:MOST_STEPS], "..."] for row in rows]
    widths = [max(len(row[column]) for row in rows if column < len(row)) for column in range(max(map(len, rows)))]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)

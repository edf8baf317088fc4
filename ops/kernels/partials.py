"""Sums that threads take apart, so that each reads only what its own core wrote.

Part 0 of such a call writes to the result, and each other part to its own block of `partials`. `add_partials` follows.
Its span is the start of `pending`, which holds 0, the rows in a block, and the number of blocks.
`out` is [rows, N], `partials` [blocks * rows, N], and `source` [terms, N] with an `index` for each term.
"""

from ops.base.arrays import Array
from ops.kernels.rows import scatter_add
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, add_to, columns, inline, load, prefetch, share, splat, store

ROWS, BLOCKS = 1, 2


@inline
def split_sum(work: Work, rows: int, terms: int, pending: Array) -> bool:
    """Whether `rows` of sums from each part are much less to move between cores than the `terms` that they add up."""
    split = work.parts > 1 and 2 * work.parts * rows <= terms
    if split and work.part == 0:
        pending[ROWS], pending[BLOCKS] = rows, work.parts - 1
    return split


def add_partials(work: Work, out: Array, partials: Array, pending: Array) -> None:
    for block in range(pending[BLOCKS]):
        for row in share(work):
            for column in columns(out):
                add_to(out, row, column, load(partials, block * work.stop + row, column))
    if work.part == 0:
        pending[ROWS] = 0


def scatter_add_apart(
    work: Work, out: Array, source: Array, index: Array, targets: Array, partials: Array, pending: Array
) -> None:
    """`scatter_add` into the span `targets` of `out`."""
    if not split_sum(work, targets[1], work.stop - work.start, pending):
        scatter_add(work, out, source, index)
        return
    sums, top = (partials, (work.part - 1) * targets[1]) if work.part else (out, 0)
    for row in range(top, top + targets[1] if work.part else 0):
        for column in columns(out):
            store(sums, row, column, splat(0.0))
    for row in share(work):
        for column in range(0, out.shape[1] if index[row] >= 0 else 0, LANES):
            prefetch(source, row + 2, column)
            add_to(sums, top + index[row], column, load(source, row, column))

"""The multiplies of `bfloat16` on Intel's matrix unit (AMX), which computes a square tile of sums at a time.

The right operand is in panels as wide as a tile, one below the other. A tile goes to the thread's rows of `sums`, and
only its real part from there to the result, so rows and columns past an operand's end may hold anything.
"""

from ops.base.arrays import Array
from ops.kernels.bfloat16 import pair_features
from ops.kernels.matmul import ADD, BIAS, GRADIENT_BLOCK, OVERWRITE, ROW_BLOCK
from ops.kernels.partials import split_sum
from ops.runtime.cpu import LANES
from ops.runtime.lanes import (
    AMX_SIDE,
    Work,
    amx_tile,
    begin_amx,
    end_amx,
    inline,
    load,
    pair,
    prefetch,
    share,
    splat,
    store,
    transpose,
)

PANEL_ROWS = GRADIENT_BLOCK + 1  # panels a power of two apart would fight over the same cache sets


@inline
def panels(width: int) -> int:
    return (width + AMX_SIDE - 1) // AMX_SIDE


@inline
def prefetch_tile(out: Array, top: int, left: int, rows: int) -> None:
    for row in range(top, top + rows):
        prefetch(out, row, left)
        prefetch(out, row, left + LANES)


@inline
def put_tile(out: Array, top: int, left: int, rows: int, sums: Array, own: int, bias: Array, mode: int) -> None:
    for column in range(left, min(left + AMX_SIDE, out.shape[1]), LANES):
        start = load(bias, 0, column) if mode == BIAS else splat(0.0)
        for row in range(rows):
            before = load(out, top + row, column) if mode == ADD else start
            store(out, top + row, column, before + load(sums, own + row, column - left))


def multiply_amx(
    work: Work, out: Array, x: Array, paired: Array, bias: Array, mode: int, scratch: int, words: Array, sums: Array
) -> None:
    """As `matmul.multiply`."""
    by_rows, own, depth = work.stop - work.start >= out.shape[1], work.slot * ROW_BLOCK, words.shape[1]
    mine = share(work) if by_rows else range(work.start, work.stop)
    part, parts = (0, 1) if by_rows else (work.part, work.parts)
    begin_amx()
    for top in range(mine.start, mine.stop, ROW_BLOCK):
        rows = min(ROW_BLOCK, mine.stop - top)
        pair_features(words, own, x, top, rows)
        for panel in range(panels(out.shape[1]) * part // parts, panels(out.shape[1]) * (part + 1) // parts):
            for row in range(0, rows, AMX_SIDE):
                place, height = top + row + work.shift * scratch, min(AMX_SIDE, rows - row)
                prefetch_tile(out, place, panel * AMX_SIDE, height)
                amx_tile(sums, work.slot * AMX_SIDE, words, own + row, paired, panel * depth, depth)
                put_tile(out, place, panel * AMX_SIDE, height, sums, work.slot * AMX_SIDE, bias, mode)
    end_amx()


@inline
def pair_rows_in_panels(words: Array, own: int, depth: int, x: Array, top: int, bottom: int, mine: range) -> None:
    """`depth` rows of each panel in `mine`, with zeros for what is past `bottom`."""
    for word in range(depth):
        row = top + 2 * word
        for column in range(mine.start * AMX_SIDE, min(mine.stop * AMX_SIDE, x.shape[1]), LANES):
            low = load(x, row, column) if row < bottom else splat(0.0)
            high = load(x, row + 1, column) if row + 1 < bottom else splat(0.0)
            store(words, own + column // AMX_SIDE * PANEL_ROWS + word, column % AMX_SIDE, pair(low, high))


def weight_gradient_amx(
    work: Work, gradient: Array, x: Array, d_out: Array,
    x_words: Array, d_words: Array, transposed: Array, sums: Array, partials: Array, pending: Array,
) -> None:  # fmt: skip
    """As `matmul.weight_gradient`. `transposed` holds one panel of `x_words`, transposed."""
    down, across, own = panels(len(gradient)), panels(gradient.shape[1]), work.slot * AMX_SIDE
    x_own, d_own = work.slot * down * PANEL_ROWS, work.slot * across * PANEL_ROWS
    apart = split_sum(work, len(gradient), work.stop - work.start, pending)
    mine = share(work) if apart else range(work.start, work.stop)
    part, parts = (0, 1) if apart else (work.part, work.parts)
    my_panels, fresh = range(down * part // parts, down * (part + 1) // parts), apart and work.part > 0
    out, out_top = (partials, (work.part - 1) * len(gradient)) if fresh else (gradient, 0)
    begin_amx()
    for top in range(mine.start, mine.stop if my_panels.stop > my_panels.start else 0, 2 * GRADIENT_BLOCK):
        bottom, mode = min(top + 2 * GRADIENT_BLOCK, mine.stop), OVERWRITE if fresh and top == mine.start else ADD
        depth = panels(bottom - top) * LANES
        pair_rows_in_panels(x_words, x_own, depth, x, top, bottom, my_panels)
        pair_rows_in_panels(d_words, d_own, depth, d_out, top, bottom, range(across))
        for panel in my_panels:
            for word in range(0, depth, LANES):
                for half in range(0, AMX_SIDE, LANES):
                    transpose(transposed, own + half, word, x_words, x_own + panel * PANEL_ROWS + word, half, LANES)
            place, height = out_top + panel * AMX_SIDE, min(AMX_SIDE, len(gradient) - panel * AMX_SIDE)
            for other in range(across):
                prefetch_tile(out, place, other * AMX_SIDE, height)
                amx_tile(sums, own, transposed, own, d_words, d_own + other * PANEL_ROWS, depth)
                put_tile(out, place, other * AMX_SIDE, height, sums, own, out, mode)
    end_amx()

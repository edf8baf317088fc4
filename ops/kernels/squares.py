"""The multiplies of `bfloat16`, for a processor with a matrix unit, which finds a whole square of sums at a time.

The right operand is in *strips* as wide as a square, one below the other. A square goes to the thread's rows of `sums`,
and only its real part from there to the result, so rows and columns past an operand's end may hold anything.
"""

from ops.base.arrays import Array
from ops.kernels.bfloat16 import pair_features
from ops.kernels.matmul import ADD, BIAS, GRADIENT_BLOCK, OVERWRITE, ROW_BLOCK
from ops.kernels.partials import split_sum
from ops.runtime.cpu import LANES
from ops.runtime.lanes import (
    SIDE,
    Work,
    begin_squares,
    end_squares,
    inline,
    load,
    pair,
    prefetch,
    share,
    splat,
    square,
    store,
    transpose,
)

STRIP_ROWS = GRADIENT_BLOCK + 1  # strips a power of two apart would fight over the same cache sets


@inline
def strips(width: int) -> int:
    return (width + SIDE - 1) // SIDE


@inline
def fetch_square(out: Array, top: int, left: int, rows: int) -> None:
    for row in range(top, top + rows):
        prefetch(out, row, left)
        prefetch(out, row, left + LANES)


@inline
def put_square(out: Array, top: int, left: int, rows: int, sums: Array, own: int, bias: Array, mode: int) -> None:
    for column in range(left, min(left + SIDE, out.shape[1]), LANES):
        start = load(bias, 0, column) if mode == BIAS else splat(0.0)
        for row in range(rows):
            before = load(out, top + row, column) if mode == ADD else start
            store(out, top + row, column, before + load(sums, own + row, column - left))


def multiply_squares(
    work: Work, out: Array, x: Array, paired: Array, bias: Array, mode: int, scratch: int, words: Array, sums: Array
) -> None:
    """As `matmul.multiply`."""
    by_rows, own, depth = work.stop - work.start >= out.shape[1], work.slot * ROW_BLOCK, words.shape[1]
    mine = share(work) if by_rows else range(work.start, work.stop)
    part, parts = (0, 1) if by_rows else (work.part, work.parts)
    begin_squares()
    for top in range(mine.start, mine.stop, ROW_BLOCK):
        rows = min(ROW_BLOCK, mine.stop - top)
        pair_features(words, own, x, top, rows)
        for strip in range(strips(out.shape[1]) * part // parts, strips(out.shape[1]) * (part + 1) // parts):
            for row in range(0, rows, SIDE):
                place, height = top + row + work.shift * scratch, min(SIDE, rows - row)
                fetch_square(out, place, strip * SIDE, height)
                square(sums, work.slot * SIDE, words, own + row, paired, strip * depth, depth)
                put_square(out, place, strip * SIDE, height, sums, work.slot * SIDE, bias, mode)
    end_squares()


@inline
def pair_rows_in_strips(words: Array, own: int, depth: int, x: Array, top: int, bottom: int, mine: range) -> None:
    """`depth` rows of each strip in `mine`, with zeros for what is past `bottom`."""
    for word in range(depth):
        row = top + 2 * word
        for column in range(mine.start * SIDE, min(mine.stop * SIDE, x.shape[1]), LANES):
            low = load(x, row, column) if row < bottom else splat(0.0)
            high = load(x, row + 1, column) if row + 1 < bottom else splat(0.0)
            store(words, own + column // SIDE * STRIP_ROWS + word, column % SIDE, pair(low, high))


def weight_gradient_squares(
    work: Work, gradient: Array, x: Array, d_out: Array,
    x_words: Array, d_words: Array, turned: Array, sums: Array, partials: Array, pending: Array,
) -> None:  # fmt: skip
    """As `matmul.weight_gradient`. `turned` holds one strip of `x_words`, transposed."""
    down, across, own = strips(len(gradient)), strips(gradient.shape[1]), work.slot * SIDE
    x_own, d_own = work.slot * down * STRIP_ROWS, work.slot * across * STRIP_ROWS
    apart = split_sum(work, len(gradient), work.stop - work.start, pending)
    mine = share(work) if apart else range(work.start, work.stop)
    part, parts = (0, 1) if apart else (work.part, work.parts)
    my_strips, fresh = range(down * part // parts, down * (part + 1) // parts), apart and work.part > 0
    out, out_top = (partials, (work.part - 1) * len(gradient)) if fresh else (gradient, 0)
    begin_squares()
    for top in range(mine.start, mine.stop if my_strips.stop > my_strips.start else 0, 2 * GRADIENT_BLOCK):
        bottom, mode = min(top + 2 * GRADIENT_BLOCK, mine.stop), OVERWRITE if fresh and top == mine.start else ADD
        depth = strips(bottom - top) * LANES
        pair_rows_in_strips(x_words, x_own, depth, x, top, bottom, my_strips)
        pair_rows_in_strips(d_words, d_own, depth, d_out, top, bottom, range(across))
        for strip in my_strips:
            for word in range(0, depth, LANES):
                for half in range(0, SIDE, LANES):
                    transpose(turned, own + half, word, x_words, x_own + strip * STRIP_ROWS + word, half, LANES)
            place, height = out_top + strip * SIDE, min(SIDE, len(gradient) - strip * SIDE)
            for other in range(across):
                fetch_square(out, place, other * SIDE, height)
                square(sums, own, turned, own, d_words, d_own + other * STRIP_ROWS, depth)
                put_square(out, place, other * SIDE, height, sums, own, out, mode)
    end_squares()

"""Multiplies by fixed weights in 8-bit integers. Dimensions are those of `matmul`.

A weight has signed bytes and a scale for each output. Activations get unsigned bytes as they are read, with a scale and
a zero point for each row's `BLOCK` of features, so that one outlier coarsens only its block. A word holds four terms of
a sum: the same lane of four neighbouring vectors.

`panels` is int32, stacked as in `matmul`. `scales` is [1 + blocks, N]: the weight's scales, and then each block's sums
of its bytes. Each thread has `ROW_BLOCK` rows of `words` and of `ranges`, and `TILE_ROWS` rows of `sums`.
"""

from ops.base.arrays import Array
from ops.kernels.matmul import ADD, BIAS, ROW_BLOCK, panel_share
from ops.runtime.cpu import LANES, TILE_ROWS
from ops.runtime.lanes import (
    Vector,
    Work,
    address,
    if_less,
    inline,
    largest,
    load,
    pack_bytes,
    share,
    splat,
    store,
    tile,
    total,
)

BLOCK = 512
BLOCK_WORDS = BLOCK // 4
STEPS = 254  # one fewer than a byte has, so that rounding the zero point can't push a value out of range
LEAST_RANGE = 1e-30
ROUNDER = 2.0**52


def packed_depth(depth: int) -> int:
    return -(-depth // (4 * LANES)) * LANES


@inline
def scaled(x: Array, row: int, column: int, factor: float, zero: float) -> Vector:
    return load(x, row, column) * factor + zero if column < x.shape[1] else splat(0.0)


@inline
def quantise(words: Array, ranges: Array, own: int, x: Array, row: int) -> None:
    """Write a row of `x` to the row `own` of `words`, and each block's scale and zero point to that of `ranges`."""
    for first in range(0, x.shape[1], BLOCK):
        stop = min(first + BLOCK, x.shape[1])
        low = high = poison = splat(0.0)
        for column in range(first, stop, LANES):
            value = load(x, row, column)
            low = if_less(value, low, value, low)
            high = if_less(high, value, value, high)
            poison += value - value  # a NaN must reach the output, as it does in float32
        below = largest(-low)
        scale = max(largest(high) + below, LEAST_RANGE) / STEPS
        factor = 1 / scale
        zero = below * factor + 0.5 + ROUNDER - ROUNDER  # rounded up, so that 0.0 is exact
        ranges[own, 2 * (first // BLOCK)] = scale + total(poison)
        ranges[own, 2 * (first // BLOCK) + 1] = zero
        for column in range(first, stop, 4 * LANES):
            packed = pack_bytes(
                scaled(x, row, column, factor, zero),
                scaled(x, row, column + LANES, factor, zero),
                scaled(x, row, column + 2 * LANES, factor, zero),
                scaled(x, row, column + 3 * LANES, factor, zero),
            )
            store(words, own, column // 4, packed)


@inline
def dequantise(
    out: Array, top: int, left: int, rows: int, vectors: int, sums: Array, sums_top: int,
    ranges: Array, ranges_top: int, scales: Array, block: int, bias: Array, mode: int,
) -> None:  # fmt: skip
    """Scale one tile of integer sums, and write it to `out` as `mode` says."""
    for column in range(left, left + vectors * LANES, LANES):
        weight_scale = load(scales, 0, column)
        weight_sum = load(scales, 1 + block, column)
        start = load(bias, 0, column) if mode == BIAS else splat(0.0)
        for row in range(rows):
            centred = load(sums, sums_top + row, column - left) - weight_sum * ranges[ranges_top + row, 2 * block + 1]
            before = load(out, top + row, column) if mode == ADD else start
            store(out, top + row, column, before + centred * (weight_scale * ranges[ranges_top + row, 2 * block]))


def multiply_int8(
    work: Work, out: Array, x: Array, panels: Array, bias: Array, mode: int, scratch: int,
    scales: Array, words: Array, ranges: Array, sums: Array,
) -> None:  # fmt: skip
    """Compute what `matmul.multiply` does, from quantised operands."""
    depth = words.shape[1]
    vectors = (out.shape[1] + LANES - 1) // LANES
    span = panels.shape[1] // LANES
    own = work.slot * ROW_BLOCK
    sums_top = work.slot * TILE_ROWS
    by_rows = work.stop - work.start >= out.shape[1]
    mine = share(work) if by_rows else range(work.start, work.stop)
    for top in range(mine.start, mine.stop, ROW_BLOCK):
        rows = min(ROW_BLOCK, mine.stop - top)
        for row in range(rows):
            quantise(words, ranges, own + row, x, top + row)
        for first in range(0, vectors, span):
            width = min(span, vectors - first)
            low, high = (0, rows) if by_rows else panel_share(work, vectors, first, width, rows)
            for word in range(0, depth, BLOCK_WORDS):
                count = min(BLOCK_WORDS, depth - word)
                panel_row = first // span * depth + word
                following = address(panels, panel_row + count, 0)
                for row in range(low, high, TILE_ROWS):
                    height = min(TILE_ROWS, high - row)
                    ahead = following + 64 * ((row - low) // TILE_ROWS % span)
                    tile(
                        sums, sums_top, 0, height, width, words, own + row, word, panels, panel_row, 0, count,
                        sums, -1, 0, ahead, panels.strides[0],
                    )  # fmt: skip
                    dequantise(
                        out, top + row + work.shift * scratch, first * LANES, height, width, sums, sums_top,
                        ranges, own + row, scales, word // BLOCK_WORDS, bias, ADD if word else mode,
                    )  # fmt: skip

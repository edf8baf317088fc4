"""Matrix multiplies that take bfloat16 and add up in float32.

A word holds two neighbouring terms of a sum. Weights are paired at each update, and activations as they are read.
Dimensions are those of `matmul`. `words` and its like are uint32, with a block of rows for each thread.
"""

from ops.base.arrays import Array
from ops.kernels.matmul import ADD, GRADIENT_BLOCK, OVERWRITE, ROW_BLOCK, multiply_slice, panel_vectors
from ops.kernels.partials import split_sum
from ops.runtime.cpu import LANES, TILE_ROWS
from ops.runtime.lanes import Work, address, columns, inline, load, narrow, pair, share, splat, store, tile, transpose


def pack_paired(work: Work, panels: Array, words: int, weight: Array, first_column: int) -> None:
    """As `matmul.pack`, into panels of `words` rows. `weight` has padded rows, and a span starts at an even row."""
    width = panels.shape[1]
    for word in share(Work(work.start // 2, (work.stop + 1) // 2, work.part, work.parts, 0, 0)):
        top, left = first_column // width * words + word, first_column % width
        for column in columns(weight):
            store(panels, top, left, pair(load(weight, 2 * word, column), load(weight, 2 * word + 1, column)))
            top, left = (top + words, 0) if left + LANES == width else (top, left + LANES)


def pack_paired_transposed(
    work: Work, panels: Array, words: int, weight: Array, outputs: int, first_row: int, block: Array
) -> None:
    """As `matmul.pack_transposed`, into panels of `words` rows. `block` has `LANES` rows for each thread."""
    width = panels.shape[1]
    own = work.slot * LANES
    for vector in share(Work(work.start // LANES, (work.stop + LANES - 1) // LANES, work.part, work.parts, 0, 0)):
        pair_features(block, own, weight, vector * LANES, LANES)
        top, left = vector * LANES // width * words + first_row // 2, vector * LANES % width
        for word in columns(block):
            transpose(panels, top + word, left, block, own, word, min(LANES, (outputs + 1) // 2 - word))


@inline
def pair_features(words: Array, own: int, x: Array, top: int, rows: int) -> None:
    for row in range(rows):
        for word in columns(words):
            high = load(x, top + row, 2 * word + LANES) if 2 * word + LANES < x.shape[1] else splat(0.0)
            store(words, own + row, word, narrow(load(x, top + row, 2 * word), high))


def multiply_paired(
    work: Work, out: Array, x: Array, paired: Array, bias: Array, mode: int, scratch: int, words: Array
) -> None:
    """As `matmul.multiply`."""
    by_rows, own = work.stop - work.start >= out.shape[1], work.slot * ROW_BLOCK
    mine = share(work) if by_rows else range(work.start, work.stop)
    part, parts = (0, 1) if by_rows else (work.part, work.parts)
    for top in range(mine.start, mine.stop, ROW_BLOCK):
        rows = min(ROW_BLOCK, mine.stop - top)
        pair_features(words, own, x, top, rows)
        block, shift = Work(own, own + rows, part, parts, work.slot, 0), top - own + work.shift * scratch
        multiply_slice(block, out, shift, words, paired, 0, words.shape[1], bias, mode)


@inline
def pair_rows(words: Array, own: int, x: Array, top: int, bottom: int, first: int, stop: int) -> None:
    for row in range(top, bottom, 2):
        for column in range(first // LANES * LANES, stop, LANES):
            high = load(x, row + 1, column) if row + 1 < bottom else splat(0.0)
            store(words, own + (row - top) // 2, column, pair(load(x, row, column), high))


def weight_gradient_paired(
    work: Work, gradient: Array, x: Array, d_out: Array,
    x_words: Array, x_words_transposed: Array, d_words: Array, partials: Array, pending: Array,
) -> None:  # fmt: skip
    """As `matmul.weight_gradient`."""
    depth, vectors, own = len(gradient), (gradient.shape[1] + LANES - 1) // LANES, work.slot * GRADIENT_BLOCK
    apart = split_sum(work, depth, work.stop - work.start, pending)
    mine = share(work) if apart else range(work.start, work.stop)
    low, high = (0, depth) if apart else (depth * work.part // work.parts, depth * (work.part + 1) // work.parts)
    fresh, span = apart and work.part > 0, panel_vectors(vectors)
    sums, sums_top = (partials, (work.part - 1) * depth) if fresh else (gradient, low)
    for top in range(mine.start, mine.stop if high > low else 0, 2 * GRADIENT_BLOCK):
        bottom, mode = min(top + 2 * GRADIENT_BLOCK, mine.stop), OVERWRITE if fresh and top == mine.start else ADD
        pair_rows(x_words, own, x, top, bottom, low, high)
        pair_rows(d_words, own, d_out, top, bottom, 0, d_out.shape[1])
        words, tiles = (bottom - top + 1) // 2, (high - low + TILE_ROWS - 1) // TILE_ROWS
        following = min(2 * GRADIENT_BLOCK, mine.stop - bottom)
        fetched, x_bytes, d_bytes = 0, following * x.strides[0], following * d_out.strides[0]
        step = min(64, (x_bytes + d_bytes) // (words * tiles * ((vectors + span - 1) // span)) + 1)
        for first in range(0, vectors, span):
            for index in range(tiles):
                row, end = (high - low) * index // tiles, (high - low) * (index + 1) // tiles
                ahead = (
                    address(x, bottom, 0) + fetched
                    if fetched < x_bytes
                    else address(d_out, bottom, 0) + fetched - x_bytes
                )
                tile(
                    sums, sums_top + row, first * LANES, end - row, min(span, vectors - first),
                    x_words_transposed, low + row, own, d_words, own, first * LANES, words,
                    sums, sums_top + row if mode == ADD else -1, 1, ahead, step,
                )  # fmt: skip
                fetched += words * step

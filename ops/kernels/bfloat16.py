"""Matrix multiplies that take bfloat16 and add up in float32.

A word holds two neighbouring terms of a sum. Weights are paired at each update, and activations as they are read.
Dimensions are those of `matmul`. `words` and its like are uint32, with a block of rows for each thread.
These multiplies take half the time, so waiting for memory counts for more, and they fetch what will be needed next:
`upcoming` has a row for each of some matrices, with its address and the bytes from one of its rows to the next.
"""

from ops.base.arrays import Array
from ops.kernels.matmul import ADD, BIAS, DEPTH_BLOCK, GRADIENT_BLOCK, OVERWRITE, ROW_BLOCK, panel_share, panel_vectors
from ops.kernels.partials import split_sum
from ops.runtime.cpu import CACHE_LINE, LANES, TILE_ROWS
from ops.runtime.lanes import (
    Work,
    address,
    columns,
    inline,
    load,
    narrow,
    outline,
    pair,
    share,
    splat,
    store,
    tile,
    transpose,
)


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


@inline
def upcoming_address(upcoming: Array, top: int, bottom: int, fetched: int) -> int:
    """Return the address that is `fetched` bytes into these rows of the upcoming matrices, or 0 past their end."""
    for index in range(len(upcoming)):
        stride: int = upcoming[index, 1]
        start: int = upcoming[index, 0] + top * stride
        if fetched < (bottom - top) * stride:
            return start + fetched
        fetched -= (bottom - top) * stride
    return 0


@outline
def sweep_fetching(
    c: Array, row: int, column: int, rows: int, vectors: int,
    a: Array, a_row: int, a_column: int, b: Array, b_row: int, b_column: int, depth: int,
    addend: Array, mode: int, following: int, upcoming: Array, top: int, bottom: int, fetched: int,
) -> int:  # fmt: skip
    """As `matmul.sweep`, but its spare tiles fetch rows of `upcoming`. Return how many bytes of those are fetched."""
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    least, taller = rows // tiles, rows % tiles
    done = 0
    for index in range(tiles):
        height = least + (index < taller)
        addend_row = row + done if mode == ADD else 0 if mode == BIAS else -1
        ahead, ahead_step = address(b, b_row, b_column), 0
        if following and index * CACHE_LINE < 4 * vectors * LANES:
            ahead, ahead_step = following + CACHE_LINE * index, b.strides[0]
        elif upcoming_address(upcoming, top, bottom, fetched):
            ahead, ahead_step = upcoming_address(upcoming, top, bottom, fetched), CACHE_LINE
            fetched += depth * CACHE_LINE
        tile(
            c, row + done, column, height, vectors, a, a_row + done, a_column, b, b_row, b_column, depth,
            addend, addend_row, mode == ADD, ahead, ahead_step,
        )  # fmt: skip
        done += height
    return fetched


def multiply_paired(
    work: Work, out: Array, x: Array, paired: Array, bias: Array, mode: int, scratch: int, words: Array, upcoming: Array
) -> None:
    """As `matmul.multiply`. Meanwhile it fetches the same rows of `upcoming`."""
    by_rows, own = work.stop - work.start >= out.shape[1], work.slot * ROW_BLOCK
    mine = share(work) if by_rows else range(work.start, work.stop)
    depth, vectors = words.shape[1], (out.shape[1] + LANES - 1) // LANES
    span, blocks = panel_vectors(vectors), (depth + DEPTH_BLOCK - 1) // DEPTH_BLOCK
    for top in range(mine.start, mine.stop, ROW_BLOCK):
        rows, fetched = min(ROW_BLOCK, mine.stop - top), 0
        pair_features(words, own, x, top, rows)
        for panel in range((vectors + span - 1) // span):
            first = panel * span
            width = min(span, vectors - first)
            low, high = (0, rows) if by_rows else panel_share(work, vectors, first, width, rows)
            for index in range(blocks if high > low else 0):
                k, k_end, how = depth * index // blocks, depth * (index + 1) // blocks, ADD if index else mode
                fetched = sweep_fetching(
                    out, top + low + work.shift * scratch, first * LANES, high - low, width, words, own + low, k,
                    paired, panel * depth + k, 0, k_end - k, bias if how == BIAS else out, how,
                    address(paired, panel * depth + k_end, 0), upcoming, top, top + rows, fetched,
                )  # fmt: skip


@inline
def pair_rows(words: Array, own: int, x: Array, top: int, bottom: int, first: int, stop: int) -> None:
    for row in range(top, bottom, 2):
        for column in range(first // LANES * LANES, stop, LANES):
            high = load(x, row + 1, column) if row + 1 < bottom else splat(0.0)
            store(words, own + (row - top) // 2, column, pair(load(x, row, column), high))


def weight_gradient_paired(
    work: Work, gradient: Array, x: Array, d_out: Array,
    x_words: Array, x_words_transposed: Array, d_words: Array, upcoming: Array, partials: Array, pending: Array,
) -> None:  # fmt: skip
    """As `matmul.weight_gradient`. While it multiplies one block of rows, it fetches the next from `upcoming`."""
    depth, vectors, own = len(gradient), (gradient.shape[1] + LANES - 1) // LANES, work.slot * GRADIENT_BLOCK // 2
    apart = split_sum(work, depth, work.stop - work.start, pending)
    mine = share(work) if apart else range(work.start, work.stop)
    low, high = (0, depth) if apart else (depth * work.part // work.parts, depth * (work.part + 1) // work.parts)
    fresh, span = apart and work.part > 0, panel_vectors(vectors)
    sums, sums_top = (partials, (work.part - 1) * depth) if fresh else (gradient, low)
    blocks = (mine.stop - mine.start + GRADIENT_BLOCK - 1) // GRADIENT_BLOCK
    for index in range(blocks if high > low else 0):
        block = share(Work(mine.start, mine.stop, index, blocks, 0, 0))
        top, bottom, fetched = block.start, block.stop, 0
        pair_rows(x_words, own, x, top, bottom, low, high)
        pair_rows(d_words, own, d_out, top, bottom, 0, d_out.shape[1])
        for first in range(0, vectors, span):
            fetched = sweep_fetching(
                sums, sums_top, first * LANES, high - low, min(span, vectors - first), x_words_transposed, low, own,
                d_words, own, first * LANES, (bottom - top + 1) // 2, sums, OVERWRITE if fresh and index == 0 else ADD,
                0, upcoming, bottom, min(bottom + GRADIENT_BLOCK, mine.stop), fetched,
            )  # fmt: skip

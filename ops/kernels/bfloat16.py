"""Matrix multiplies that take bfloat16 and add up in float32.

A word holds two terms of a sum. Any two will do, so long as both operands agree, and these need no shuffles: for a
sum over features, the same lane of two neighbouring vectors; for a sum over rows, two neighbouring rows.
Dimensions are those of `matmul`. `words` and its like are uint32, with a block of rows for each thread.
"""

from ops.base.arrays import Array
from ops.kernels.matmul import ADD, GRADIENT_BLOCK, OVERWRITE, ROW_BLOCK, multiply_slice, panel_vectors, sweep
from ops.kernels.partials import split_sum
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, address, columns, inline, load, pair, share, splat, store


def paired_depth(depth: int) -> int:
    return -(-depth // (2 * LANES)) * LANES


def pair_panels(work: Work, paired: Array, words: int, panels: Array, depth: int) -> None:
    """From panels of `depth` rows to panels of `words` rows and any width. The span counts `words` for each source."""
    width = paired.shape[1]
    for row in share(work):
        panel, word = row // words, row % words
        k = word // LANES * 2 * LANES + word % LANES
        top, left = panel * panels.shape[1] // width * words + word, panel * panels.shape[1] % width
        for column in columns(panels):
            low = load(panels, panel * depth + k, column) if k < depth else splat(0.0)
            high = load(panels, panel * depth + k + LANES, column) if k + LANES < depth else splat(0.0)
            if top < len(paired):  # the last source may have vectors to spare
                store(paired, top, left, pair(low, high))
            top, left = (top + words, 0) if left + LANES == width else (top, left + LANES)


@inline
def pair_features(words: Array, own: int, x: Array, top: int, rows: int) -> None:
    for row in range(rows):
        for word in columns(words):
            high = load(x, top + row, 2 * word + LANES) if 2 * word + LANES < x.shape[1] else splat(0.0)
            store(words, own + row, word, pair(load(x, top + row, 2 * word), high))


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
        for first in range(0, vectors, span):
            following = address(d_words, own, (first + span) * LANES)
            sweep(
                sums, sums_top, first * LANES, high - low, min(span, vectors - first), x_words_transposed, low, own,
                d_words, own, first * LANES, (bottom - top + 1) // 2, sums, mode, following,
            )  # fmt: skip

"""Attention in tiles, with a running softmax (Dao et al. 2022). No padding is computed and no square is stored.

Scores are held transposed, a key to a row and a query to a lane. The softmax then needs no sum across lanes, and keys
and values are read where they lie. Dimensions: Q queries and K keys of a tile, D a head's width.
`q`, `k`, `v`, `out` and their gradients are [rows, heads * STRIDE], and the rings are those of `ops.plan.history`.
`tiles` and `rows` are scratch: for each thread, `tile_rows` rows of Q, and 2 Q rows of STRIDE.
`words` is scratch for the products' operands in bfloat16: `SQUARES` for each thread. In float32 it has one column.
"""

from typing import NamedTuple

from ops.base.arrays import Array
from ops.kernels.maths import INFINITY, exp, log
from ops.kernels.matmul import ADD, OVERWRITE, sweep
from ops.kernels.random import mix
from ops.runtime.cpu import CACHE_LINE, LANES, TILE_ROWS, TILE_VECTORS
from ops.runtime.lanes import (
    Vector,
    Work,
    address,
    if_less,
    inline,
    keep,
    load,
    narrow,
    outline,
    pair,
    prefetch,
    splat,
    store,
    total,
    transpose,
    uniform,
)

QUERIES = max(32, TILE_VECTORS * LANES)
KEYS = 16 * TILE_ROWS * 32 // QUERIES  # so that a tile of scores takes 12 KB
FLOOR = -1e30  # the peak before any key is seen: finite, so that a masked score less it is no NaN
NO_LIMIT = 1 << 40

# The rows of `sizes`, which holds what is the same for every batch. HEAD is D, and STRIDE is D in whole vectors.
HEADS, KEY_HEADS, HEAD, STRIDE, BEHIND, AHEAD, RING_DEPTH, NODE = range(8)
# The rows of `runs`, which has a column for each sequence: where its queries, keys and earlier keys are, and
# its number in the whole batch of all ranks.
FIRST, COUNT, SOURCE_FIRST, SOURCE_COUNT, STREAM, SEEN, NUMBER = range(7)
# The first rows of each thread's `tiles`, all Q wide: each query's peak, sum and mean gradient, and a ramp.
PEAK, SUM, MEAN, RAMP, SCORES = range(5)
D_SCORES = SCORES + KEYS
COLUMNS = D_SCORES + KEYS  # three [D, Q] blocks follow
# Each thread's squares of `words`. The last four are rounded once for a tile, and serve all of its keys.
LEFT, WEIGHTS, Q_COLUMNS, D_OUT_COLUMNS, Q_ROWS, D_OUT_ROWS, SQUARES = range(7)


class Tile(NamedTuple):
    run: int
    head: int
    first: int  # the first query's place in the run
    queries: int
    top: int  # the thread's first row of `tiles`
    slot: int


class Keys(NamedTuple):
    place: int  # of the first, counted from the first key that the sequence ever had
    size: int
    row: int
    in_ring: bool
    lead: int  # how far the first key is after the tile's first query
    unseen: int  # this many of the tile's first queries, in whole vectors, see none of these keys


class Right(NamedTuple):
    """The right operand of a product: a block of a thread's own matrix, from `row` and `column` on."""

    top: int
    square: int  # of `words`, where `round_right` has put the block
    row: int
    column: int


def tile_rows(stride: int) -> int:
    return COLUMNS + 3 * stride


def describe_runs(
    work: Work, runs: Array, starts: Array, lengths: Array, source_starts: Array, source_lengths: Array,
    streams: Array, seen: Array, first_run: Array, one_query: int,
) -> None:  # fmt: skip
    for run in range(work.stop):
        runs[FIRST, run], runs[COUNT, run] = (run, 1) if one_query else (starts[run], lengths[run])
        runs[SOURCE_FIRST, run], runs[SOURCE_COUNT, run] = source_starts[run], source_lengths[run]
        runs[STREAM, run], runs[SEEN, run], runs[NUMBER, run] = streams[run], seen[run], first_run[0] + run


@inline
def effort(runs: Array, run: int, sizes: Array) -> int:
    keys = min(runs[SEEN, run] + runs[SOURCE_COUNT, run], sizes[BEHIND] + sizes[AHEAD])
    return (runs[COUNT, run] + LANES) * (keys + 2 * LANES)


@inline
def my_tasks(work: Work, runs: Array, count: int, sizes: Array, each: int) -> range:
    """Each run has `each` tasks. Parts take them in order, so mostly on the rows that they wrote, by equal effort."""
    whole = 0
    for run in range(count):
        whole += each * effort(runs, run, sizes)
    first = stop = done = 0
    for task in range(count * each):
        cost = effort(runs, task // each, sizes)
        part = (2 * done + cost) * work.parts // (2 * whole)
        first, stop, done = first + (part < work.part), stop + (part <= work.part), done + cost
    return range(first, stop)


@outline
def multiply_block(
    c: Array, row: int, column: int, rows: int, width: int,
    a: Array, a_row: int, a_column: int, b: Array, b_row: int, b_column: int, depth: int, mode: int,
) -> None:  # fmt: skip
    """Set the block of `c` at (row, column) to `a @ b`, or add that."""
    for done in range(0, width, TILE_VECTORS * LANES):
        vectors, near = min(TILE_VECTORS, (width - done + LANES - 1) // LANES), address(b, b_row, done)
        sweep(c, row, column + done, rows, vectors, a, a_row, a_column, b, b_row, b_column + done, depth, c, mode, near)


@outline
def pair_down(words: Array, top: int, x: Array, row: int, depth: int, first: int, stop: int, shift: int) -> None:
    """Pair the neighbours among `depth` rows of `x`. Its columns `first:stop` go `shift` places to the left."""
    for column in range(first, stop, LANES):
        for word in range(depth // 2):
            low, high = load(x, row + 2 * word, column), load(x, row + 2 * word + 1, column)
            store(words, top + word, column - shift, pair(low, high))
        if depth % 2:
            store(words, top + depth // 2, column - shift, pair(load(x, row + depth - 1, column), splat(0.0)))


@outline
def pair_across(words: Array, top: int, x: Array, row: int, column: int, rows: int, depth: int) -> None:
    """Pair the neighbours among `depth` columns of `x`."""
    for term in range(0, depth, 2 * LANES):
        rest = depth - term
        second = column + term + (LANES if rest > LANES else 0)
        for index in range(rows):
            low = keep(load(x, row + index, column + term), rest, 0.0)
            store(words, top + index, term // 2, narrow(low, keep(load(x, row + index, second), rest - LANES, 0.0)))


@inline
def in_bfloat16(tile: Tile, words: Array) -> bool:
    return words.shape[1] > 1 and tile.queries > LANES  # with few queries, rounding costs more than it saves


@inline
def square_top(tile: Tile, words: Array, square: int) -> int:
    return (tile.slot * SQUARES + square) * words.shape[1]


@inline
def round_right(tile: Tile, words: Array, b: Array, right: Right, depth: int, stop: int) -> None:
    """Make `depth` rows of a block ready for `multiply`, up to the column `stop`."""
    if in_bfloat16(tile, words):
        pair_down(words, square_top(tile, words, right.square), b, right.top, depth, right.column, stop, 0)


@outline
def multiply(
    tile: Tile, words: Array, c: Array, row: int, column: int, rows: int, width: int,
    a: Array, a_row: int, a_column: int, transposed: bool, b: Array, right: Right, depth: int, mode: int,
) -> None:  # fmt: skip
    """As `multiply_block`, in bfloat16 if there are `words`. If `transposed`, the block of `a` is [depth, rows]."""
    if not in_bfloat16(tile, words):
        top, left = (a_column, a_row) if transposed else (a_row, a_column)
        b_row = right.top + right.row
        multiply_block(
            c, row, column, rows, width, a.T if transposed else a, top, left, b, b_row, right.column, depth, mode
        )
        return
    own = square_top(tile, words, LEFT)
    if transposed:
        pair_down(words, own, a, a_row, depth, a_column, a_column + rows, a_column)
    else:
        pair_across(words, own, a, a_row, a_column, rows, depth)
    top, left = (0, own) if transposed else (own, 0)
    multiply_block(
        c, row, column, rows, width, words.T if transposed else words, top, left,
        words, square_top(tile, words, right.square) + right.row // 2, right.column, (depth + 1) // 2, mode,
    )  # fmt: skip


@inline
def next_tile(tile: Tile, runs: Array, sizes: Array) -> tuple[int, int]:
    """Return the head that mostly comes next, and its first query, counted from the start of this tile's run."""
    if tile.first + QUERIES < runs[COUNT, tile.run]:
        return tile.head, tile.first + QUERIES
    return (tile.head + 1, 0) if tile.head + 1 < sizes[HEADS] else (0, runs[COUNT, tile.run])


@outline
def fetch_next(tile: Tile, x: Array, origin: int, runs: Array, sizes: Array) -> None:
    """Fetch the next tile's part of `x`, whose rows are too far apart for the processor to foresee.

    `origin` is FIRST for a matrix with a row for each query, and SOURCE_FIRST for one of keys.
    """
    head, first = next_tile(tile, runs, sizes)
    left = head * (sizes[HEADS] if origin == FIRST else sizes[KEY_HEADS]) // sizes[HEADS] * sizes[STRIDE]
    top = runs[origin, tile.run] + first
    for column in range(left, left + sizes[STRIDE], CACHE_LINE // 4):
        for row in range(top, top + tile.queries):
            prefetch(x, row, column)


@outline
def take_block(
    tiles: Array,
    top: int,
    rows: Array,
    rows_top: int,
    x: Array,
    row: int,
    column: int,
    count: int,
    stride: int,
    scale: float,
) -> None:
    """Copy [Q, D] of `x`, scaled and filled up with zeros, to `rows`, and its transpose to `tiles`."""
    for left in range(0, count, LANES):
        for feature in range(0, stride, LANES):
            for index in range(left, left + LANES):
                value = load(x, row + index, column + feature) * scale if index < count else splat(0.0)
                store(rows, rows_top + index, feature, value)
            transpose(tiles, top + feature, left, rows, rows_top + left, feature, LANES)


@outline
def give_block(out: Array, row: int, column: int, count: int, stride: int, tiles: Array, top: int) -> None:
    """Transpose [D, Q] in `tiles` to [Q, D] in `out`."""
    for left in range(0, count, LANES):
        for feature in range(0, stride, LANES):
            transpose(out, row + left, column + feature, tiles, top + feature, left, min(LANES, count - left))


@inline
def clear(matrix: Array, row: int, rows: int, column: int, width: int) -> None:
    for index in range(row, row + rows):
        for left in range(column, column + width, LANES):
            store(matrix, index, left, splat(0.0))


@inline
def visible_keys(tile: Tile, runs: Array, sizes: Array) -> tuple[int, int]:
    """Return the range of the keys that some query of the tile can see."""
    seen = runs[SEEN, tile.run]
    last = min(seen + runs[SOURCE_COUNT, tile.run], seen + tile.first + tile.queries + sizes[AHEAD])
    return max(seen + tile.first - sizes[BEHIND], 0), last


@inline
def find_keys(tile: Tile, place: int, last: int, runs: Array, sizes: Array) -> Keys:
    """Return the next block of keys, from `place` on."""
    seen, depth = runs[SEEN, tile.run], sizes[RING_DEPTH]
    lead = place - seen - tile.first
    if place < seen:
        size = min(KEYS, seen - place, depth - place % depth)
        return Keys(place, size, runs[STREAM, tile.run] * depth + place % depth, True, lead, 0)
    size, hidden = min(KEYS, last - place), lead - sizes[AHEAD]
    if hidden < QUERIES // 2:  # a block starts in the middle of a causal tile, so that half of the queries can skip it
        size = min(size, QUERIES // 2 - hidden)
    return Keys(place, size, runs[SOURCE_FIRST, tile.run] + place - seen, False, lead, max(hidden, 0) // LANES * LANES)


@inline
def multiply_keys(
    tile: Tile, keys: Keys, tiles: Array, words: Array, top: int, x: Array, column: int, right: Right, depth: int
) -> None:
    """Set [K, Q] at the thread's row `top` to the keys' rows of `x`, times a [D, Q] block."""
    multiply(
        tile, words, tiles, tile.top + top, keys.unseen, keys.size, tile.queries - keys.unseen,
        x, keys.row, column, False, tiles, Right(right.top, right.square, 0, keys.unseen), depth, OVERWRITE,
    )  # fmt: skip


@inline
def add_to_queries(
    tile: Tile, keys: Keys, tiles: Array, words: Array, sums: int, x: Array, column: int, top: int, width: int
) -> None:
    """Add to [D, Q] at `sums` the transpose of the keys' rows of `x`, times [K, Q] at the thread's row `top`."""
    weights = Right(tile.top + top, WEIGHTS, 0, keys.unseen)
    round_right(tile, words, tiles, weights, keys.size, tile.queries)
    multiply(
        tile, words, tiles, sums, keys.unseen, width, tile.queries - keys.unseen,
        x, keys.row, column, True, tiles, weights, keys.size, ADD,
    )  # fmt: skip


@inline
def add_to_keys(
    tile: Tile,
    keys: Keys,
    tiles: Array,
    words: Array,
    sums: Array,
    column: int,
    top: int,
    rows: Array,
    right: Right,
    width: int,
) -> None:
    """Add to the keys' rows of `sums` [K, Q] at the thread's row `top`, times a [Q, D] block of `rows`."""
    multiply(
        tile, words, sums, keys.row, column, keys.size, width, tiles, tile.top + top, keys.unseen, False,
        rows, Right(right.top, right.square, keys.unseen, 0), tile.queries - keys.unseen, ADD,
    )  # fmt: skip


@outline
def mask(tile: Tile, keys: Keys, tiles: Array, sizes: Array) -> None:
    """Set SCORES to minus infinity where a query can't see a key."""
    top = tile.top + SCORES
    for key in range(keys.size):
        earliest, latest = keys.lead + key - sizes[AHEAD], keys.lead + key + sizes[BEHIND]
        for left in range(keys.unseen, tile.queries if latest < tile.queries - 1 else earliest, LANES):
            query, value = load(tiles, tile.top + RAMP, left), load(tiles, top + key, left)
            store(tiles, top + key, left, if_less(query, earliest, -INFINITY, if_less(latest, query, -INFINITY, value)))


@inline
def dropout_mask(dropout_key: int, place: int, query: int, rate: float) -> Vector:
    return if_less(uniform(mix(dropout_key, place), query), rate, 0.0, 1 / (1 - rate))


@inline
def dropout_key_of(tile: Tile, runs: Array, sizes: Array, random: Array) -> int:
    return mix(mix(mix(mix(sizes[NODE], random[0]), random[1]), runs[NUMBER, tile.run]), tile.head)


@outline
def weigh(tile: Tile, keys: Keys, tiles: Array, stride: int, dropout_key: int, rate: float) -> None:
    """Take one step of the running softmax: exponentiate the scores, and rescale the sums to the new maximum."""
    top, scores, sums = tile.top, tile.top + SCORES, tile.top + COLUMNS + stride
    for left in range(keys.unseen, tile.queries, LANES):
        old = load(tiles, top + PEAK, left)
        peak = other = old
        for key in range(0, keys.size, 2):
            a, b = load(tiles, scores + key, left), load(tiles, scores + min(key + 1, keys.size - 1), left)
            peak, other = if_less(a, peak, peak, a), if_less(b, other, other, b)
        peak = if_less(peak, other, other, peak)
        fade = exp(old - peak)
        summed = load(tiles, top + SUM, left) * fade
        for row in range(scores, scores + keys.size):
            power = exp(load(tiles, row, left) - peak)
            store(tiles, row, left, power)
            summed += power
        for key in range(keys.size if rate else 0):
            kept = dropout_mask(dropout_key, keys.place + key, tile.first + left, rate)
            store(tiles, scores + key, left, load(tiles, scores + key, left) * kept)
        for row in range(sums, sums + stride):
            store(tiles, row, left, load(tiles, row, left) * fade)
        store(tiles, top + PEAK, left, peak)
        store(tiles, top + SUM, left, summed)


def attend(
    work: Work, out: Array, log_sums: Array, q: Array, k: Array, v: Array, ring_k: Array, ring_v: Array,
    runs: Array, count: Array, sizes: Array, random: Array, rate: float, tiles: Array, rows: Array, words: Array,
) -> None:  # fmt: skip
    """Fill out[R, heads * STRIDE], and log_sums[R, heads] of each softmax. A query with no key gives zeros."""
    heads, stride, width = sizes[HEADS], sizes[STRIDE], sizes[HEAD]
    top = work.slot * (COLUMNS + 3 * stride)
    q_columns, sums = Right(top + COLUMNS, Q_COLUMNS, 0, 0), top + COLUMNS + stride
    for task in my_tasks(work, runs, count[1], sizes, heads):
        run, head = task // heads, task % heads
        column = head // (heads // sizes[KEY_HEADS]) * stride
        for first in range(0, runs[COUNT, run], QUERIES):
            tile = Tile(run, head, first, min(QUERIES, runs[COUNT, run] - first), top, work.slot)
            row = runs[FIRST, run] + first
            scale, dropout_key = sizes[HEAD] ** -0.5, dropout_key_of(tile, runs, sizes, random)
            take_block(
                tiles, top + COLUMNS, rows, work.slot * 2 * QUERIES, q, row, head * stride, tile.queries, stride, scale
            )
            round_right(tile, words, tiles, q_columns, width, tile.queries)
            fetch_next(tile, q, FIRST, runs, sizes)
            clear(tiles, sums, stride, 0, tile.queries)
            for left in range(0, tile.queries, LANES):
                store(tiles, top + PEAK, left, splat(FLOOR))
                store(tiles, top + SUM, left, splat(0.0))
            place, last = visible_keys(tile, runs, sizes)
            while place < last:
                keys = find_keys(tile, place, last, runs, sizes)
                place += keys.size
                k_rows, v_rows = (ring_k, ring_v) if keys.in_ring else (k, v)
                multiply_keys(tile, keys, tiles, words, SCORES, k_rows, column, q_columns, width)
                if place == last:
                    fetch_next(tile, k, SOURCE_FIRST, runs, sizes)
                mask(tile, keys, tiles, sizes)
                weigh(tile, keys, tiles, stride, dropout_key, rate)
                if place == last:
                    fetch_next(tile, v, SOURCE_FIRST, runs, sizes)
                add_to_queries(tile, keys, tiles, words, sums, v_rows, column, SCORES, width)
            fetch_next(tile, out, FIRST, runs, sizes)
            for left in range(0, tile.queries, LANES):
                summed = load(tiles, top + SUM, left)
                share = if_less(0.0, summed, 1.0 / summed, summed)
                for feature in range(sums, sums + sizes[HEAD]):
                    store(tiles, feature, left, load(tiles, feature, left) * share)
                store(tiles, top + PEAK, left, load(tiles, top + PEAK, left) + log(summed))
            for query in range(tile.queries):
                log_sums[row + query, head] = tiles[top + PEAK, query]
            give_block(out, row, head * stride, tile.queries, stride, tiles, sums)


@outline
def weigh_backward(tile: Tile, keys: Keys, tiles: Array, dropout_key: int, rate: float) -> None:
    """Turn SCORES into attention weights, and D_SCORES from the weights' gradients into those of the scores."""
    top = tile.top
    for left in range(keys.unseen, tile.queries, LANES):
        log_sum, mean = load(tiles, top + PEAK, left), load(tiles, top + MEAN, left)
        for key in range(keys.size):
            share = exp(load(tiles, top + SCORES + key, left) - log_sum)
            used = share * dropout_mask(dropout_key, keys.place + key, tile.first + left, rate) if rate else share
            store(tiles, top + SCORES + key, left, used)
            store(tiles, top + D_SCORES + key, left, used * load(tiles, top + D_SCORES + key, left) - share * mean)


@outline
def take_softmax(tile: Tile, tiles: Array, log_sums: Array, out: Array, d_out: Array, row: int, stride: int) -> None:
    """Fill PEAK and MEAN. The mean gradient of a query's shares is its output times the output's gradient."""
    peaks, means, logs = tiles[tile.top + PEAK], tiles[tile.top + MEAN], log_sums[row : row + tile.queries, tile.head]
    for query in range(tile.queries):
        products = splat(0.0)
        for column in range(tile.head * stride, (tile.head + 1) * stride, LANES):
            products += load(out, row + query, column) * load(d_out, row + query, column)
        peaks[query], means[query] = logs[query], total(products)


def attend_backward(
    work: Work, d_q: Array, d_k: Array, d_v: Array, d_out: Array, out: Array, log_sums: Array,
    q: Array, k: Array, v: Array, ring_k: Array, ring_v: Array,
    runs: Array, count: Array, sizes: Array, random: Array, rate: float, tiles: Array, rows: Array, words: Array,
) -> None:  # fmt: skip
    """Sets the gradients of the real rows. A task is one key head of one run, so that no two add to the same rows."""
    key_heads, group, stride, width = sizes[KEY_HEADS], sizes[HEADS] // sizes[KEY_HEADS], sizes[STRIDE], sizes[HEAD]
    top, scale = work.slot * (COLUMNS + 3 * stride), width**-0.5
    q_columns, d_out_columns = Right(top + COLUMNS, Q_COLUMNS, 0, 0), Right(top + COLUMNS + stride, D_OUT_COLUMNS, 0, 0)
    q_rows = Right(work.slot * 2 * QUERIES, Q_ROWS, 0, 0)
    d_out_rows = Right(q_rows.top + QUERIES, D_OUT_ROWS, 0, 0)
    d_q_columns = top + COLUMNS + 2 * stride
    for task in my_tasks(work, runs, count[1], sizes, key_heads):
        run, column = task // key_heads, task % key_heads * stride
        clear(d_k, runs[SOURCE_FIRST, run], runs[SOURCE_COUNT, run], column, stride)
        clear(d_v, runs[SOURCE_FIRST, run], runs[SOURCE_COUNT, run], column, stride)
        for head in range(task % key_heads * group, (task % key_heads + 1) * group):
            for first in range(0, runs[COUNT, run], QUERIES):
                queries, row, own = min(QUERIES, runs[COUNT, run] - first), runs[FIRST, run] + first, head * stride
                tile = Tile(run, head, first, queries, top, work.slot)
                dropout_key = dropout_key_of(tile, runs, sizes, random)
                take_block(tiles, q_columns.top, rows, q_rows.top, q, row, own, queries, stride, scale)
                round_right(tile, words, tiles, q_columns, width, queries)
                round_right(tile, words, rows, q_rows, queries, width)
                fetch_next(tile, q, FIRST, runs, sizes)
                take_block(tiles, d_out_columns.top, rows, d_out_rows.top, d_out, row, own, queries, stride, 1.0)
                round_right(tile, words, tiles, d_out_columns, width, queries)
                round_right(tile, words, rows, d_out_rows, queries, width)
                take_softmax(tile, tiles, log_sums, out, d_out, row, stride)
                clear(tiles, d_q_columns, stride, 0, queries)
                fetch_next(tile, out, FIRST, runs, sizes)
                place, last = visible_keys(tile, runs, sizes)
                while place < last:
                    keys = find_keys(tile, place, last, runs, sizes)
                    place += keys.size
                    k_rows, v_rows = (ring_k, ring_v) if keys.in_ring else (k, v)
                    multiply_keys(tile, keys, tiles, words, SCORES, k_rows, column, q_columns, width)
                    multiply_keys(tile, keys, tiles, words, D_SCORES, v_rows, column, d_out_columns, width)
                    if place == last:
                        fetch_next(tile, k, SOURCE_FIRST, runs, sizes)
                    mask(tile, keys, tiles, sizes)
                    weigh_backward(tile, keys, tiles, dropout_key, rate)
                    if place == last:
                        fetch_next(tile, v, SOURCE_FIRST, runs, sizes)
                    add_to_queries(tile, keys, tiles, words, d_q_columns, k_rows, column, D_SCORES, width)
                    if not keys.in_ring:
                        add_to_keys(tile, keys, tiles, words, d_v, column, SCORES, rows, d_out_rows, width)
                        add_to_keys(tile, keys, tiles, words, d_k, column, D_SCORES, rows, q_rows, width)
                fetch_next(tile, d_out, FIRST, runs, sizes)
                for feature in range(d_q_columns, d_q_columns + width):
                    for left in range(0, queries, LANES):
                        store(tiles, feature, left, load(tiles, feature, left) * scale)
                give_block(d_q, row, own, queries, stride, tiles, d_q_columns)

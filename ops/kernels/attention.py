"""Attention in tiles, with a running softmax (Dao et al. 2022). No padding is computed and no square is stored.

Scores are held transposed, a key to a row and a query to a lane. The softmax then needs no sum across lanes, and keys
and values are read where they lie. Dimensions: Q queries and K keys of a tile, D a head's width.
`q`, `k`, `v`, `out` and their gradients are [rows, heads * STRIDE], and the rings are those of `ops.plan.history`.
`tiles` and `rows` are scratch: for each thread, `tile_rows` rows of Q, and 2 Q rows of STRIDE.
`words` is scratch for the products' operands in bfloat16: two squares for each thread. In float32 it has one column.
"""

from typing import NamedTuple

from ops.base.arrays import Array
from ops.kernels.maths import INFINITY, exp, log
from ops.kernels.matmul import ADD, OVERWRITE, sweep
from ops.kernels.random import mix
from ops.runtime.cpu import LANES, TILE_ROWS, TILE_VECTORS
from ops.runtime.lanes import (
    Vector,
    Work,
    address,
    if_less,
    inline,
    keep,
    load,
    outline,
    pair,
    splat,
    store,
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


class Tile(NamedTuple):
    run: int
    head: int
    first: int  # the first query's place in the run
    queries: int
    top: int  # the thread's first row of `tiles`
    slot: int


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
    a: Array, a_row: int, a_column: int, b: Array, b_row: int, depth: int, mode: int,
) -> None:  # fmt: skip
    """Set the block of `c` at (row, column) to `a @ b`, or add that. `b` is a thread's own, and starts at column 0."""
    for done in range(0, width, TILE_VECTORS * LANES):
        vectors, near = min(TILE_VECTORS, (width - done + LANES - 1) // LANES), address(b, b_row, done)
        sweep(c, row, column + done, rows, vectors, a, a_row, a_column, b, b_row, done, depth, c, mode, near)


@outline
def pair_down(words: Array, top: int, x: Array, row: int, column: int, depth: int, width: int) -> None:
    """Pair each of `depth` rows of `x` with the row `LANES` below it."""
    for word in range(pairs_in(depth)):
        term = word // LANES * LANES + word
        for left in range(0, width, LANES):
            high = load(x, row + term + LANES, column + left) if term + LANES < depth else splat(0.0)
            store(words, top + word, left, pair(load(x, row + term, column + left), high))


@outline
def pair_across(words: Array, top: int, x: Array, row: int, column: int, rows: int, depth: int) -> None:
    """Pair each of `depth` columns of `x` with the column `LANES` to its right."""
    for term in range(0, depth, 2 * LANES):
        rest = depth - term - LANES
        for index in range(rows):
            high = keep(load(x, row + index, column + term + LANES), rest, 0.0) if rest > 0 else splat(0.0)
            store(words, top + index, term // 2, pair(load(x, row + index, column + term), high))


@inline
def pairs_in(depth: int) -> int:
    return depth // (2 * LANES) * LANES + min(depth % (2 * LANES), LANES)


@outline
def multiply(
    tile: Tile, words: Array, c: Array, row: int, column: int, rows: int, width: int,
    a: Array, a_row: int, a_column: int, transposed: bool, b: Array, b_row: int, depth: int, mode: int,
) -> None:  # fmt: skip
    """As `multiply_block`, in bfloat16 if there are `words`. If `transposed`, the block of `a` is [depth, rows]."""
    top, left = (a_column, a_row) if transposed else (a_row, a_column)
    if words.shape[1] == 1 or tile.queries <= LANES:  # with few queries, rounding costs more than it saves
        multiply_block(c, row, column, rows, width, a.T if transposed else a, top, left, b, b_row, depth, mode)
        return
    own = 2 * tile.slot * words.shape[1]
    right = own + words.shape[1]
    pair_down(words, right, b, b_row, 0, depth, width)
    if transposed:
        pair_down(words, own, a, a_row, a_column, depth, rows)
    else:
        pair_across(words, own, a, a_row, a_column, rows, depth)
    top, left = (0, own) if transposed else (own, 0)
    paired = words.T if transposed else words
    multiply_block(c, row, column, rows, width, paired, top, left, words, right, pairs_in(depth), mode)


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
def find_keys(run: int, place: int, last: int, runs: Array, sizes: Array) -> tuple[int, int, bool]:
    """Return the row of the key at `place`, how many keys to take from there, and whether they are in the ring."""
    seen, depth = runs[SEEN, run], sizes[RING_DEPTH]
    if place >= seen:
        return runs[SOURCE_FIRST, run] + place - seen, min(KEYS, last - place), False
    return runs[STREAM, run] * depth + place % depth, min(KEYS, seen - place, depth - place % depth), True


@outline
def score(
    tile: Tile, tiles: Array, words: Array, k: Array, row: int, column: int, keys: int, lead: int, sizes: Array
) -> None:
    """Fill SCORES[K, Q], with minus infinity for masked keys. The first key is `lead` after the first query."""
    top = tile.top + SCORES
    q_top = tile.top + COLUMNS
    multiply(
        tile, words, tiles, top, 0, keys, tile.queries, k, row, column, False, tiles, q_top, sizes[HEAD], OVERWRITE
    )
    for key in range(keys):
        earliest, latest = lead + key - sizes[AHEAD], lead + key + sizes[BEHIND]
        for left in range(0, tile.queries if earliest > 0 or latest < tile.queries - 1 else 0, LANES):
            query, value = load(tiles, tile.top + RAMP, left), load(tiles, top + key, left)
            store(tiles, top + key, left, if_less(query, earliest, -INFINITY, if_less(latest, query, -INFINITY, value)))


@inline
def dropout_mask(dropout_key: int, place: int, query: int, rate: float) -> Vector:
    return if_less(uniform(mix(dropout_key, place), query), rate, 0.0, 1 / (1 - rate))


@inline
def dropout_key_of(tile: Tile, runs: Array, sizes: Array, random: Array) -> int:
    return mix(mix(mix(mix(sizes[NODE], random[0]), random[1]), runs[NUMBER, tile.run]), tile.head)


@outline
def weigh(tile: Tile, tiles: Array, keys: int, place: int, stride: int, dropout_key: int, rate: float) -> None:
    """Take one step of the running softmax: exponentiate the scores, and rescale the sums to the new maximum."""
    top, sums = tile.top, tile.top + COLUMNS + stride
    for left in range(0, tile.queries, LANES):
        old = load(tiles, top + PEAK, left)
        peak = other = old
        for key in range(0, keys, 2):
            a, b = load(tiles, top + SCORES + key, left), load(tiles, top + SCORES + min(key + 1, keys - 1), left)
            peak, other = if_less(a, peak, peak, a), if_less(b, other, other, b)
        peak = if_less(peak, other, other, peak)
        fade = exp(old - peak)
        summed = load(tiles, top + SUM, left) * fade
        for row in range(top + SCORES, top + SCORES + keys):
            power = exp(load(tiles, row, left) - peak)
            store(tiles, row, left, power)
            summed += power
        for key in range(keys if rate else 0):
            row = top + SCORES + key
            store(
                tiles,
                row,
                left,
                load(tiles, row, left) * dropout_mask(dropout_key, place + key, tile.first + left, rate),
            )
        for row in range(sums, sums + stride):
            store(tiles, row, left, load(tiles, row, left) * fade)
        store(tiles, top + PEAK, left, peak)
        store(tiles, top + SUM, left, summed)


def attend(
    work: Work, out: Array, log_sums: Array, q: Array, k: Array, v: Array, ring_k: Array, ring_v: Array,
    runs: Array, count: Array, sizes: Array, random: Array, rate: float, tiles: Array, rows: Array, words: Array,
) -> None:  # fmt: skip
    """Fill out[R, heads * STRIDE], and log_sums[R, heads] of each softmax. A query with no key gives zeros."""
    heads, stride = sizes[HEADS], sizes[STRIDE]
    top = work.slot * (COLUMNS + 3 * stride)
    sums = top + COLUMNS + stride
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
            clear(tiles, sums, stride, 0, tile.queries)
            for left in range(0, tile.queries, LANES):
                store(tiles, top + PEAK, left, splat(FLOOR))
                store(tiles, top + SUM, left, splat(0.0))
            place, last = visible_keys(tile, runs, sizes)
            while place < last:
                at, keys, earlier = find_keys(run, place, last, runs, sizes)
                k_rows, v_rows = (ring_k, ring_v) if earlier else (k, v)
                score(tile, tiles, words, k_rows, at, column, keys, place - runs[SEEN, run] - first, sizes)
                weigh(tile, tiles, keys, place, stride, dropout_key, rate)
                multiply(
                    tile, words, tiles, sums, 0, sizes[HEAD], tile.queries,
                    v_rows, at, column, True, tiles, top + SCORES, keys, ADD,
                )  # fmt: skip
                place += keys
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
def weigh_backward(tile: Tile, tiles: Array, keys: int, place: int, dropout_key: int, rate: float) -> None:
    """Turn SCORES into attention weights, and D_SCORES from the weights' gradients into those of the scores."""
    top = tile.top
    for left in range(0, tile.queries, LANES):
        log_sum, mean = load(tiles, top + PEAK, left), load(tiles, top + MEAN, left)
        for key in range(keys):
            share, change = (
                exp(load(tiles, top + SCORES + key, left) - log_sum),
                load(tiles, top + D_SCORES + key, left),
            )
            used = share * dropout_mask(dropout_key, place + key, tile.first + left, rate) if rate else share
            store(tiles, top + SCORES + key, left, used)
            store(tiles, top + D_SCORES + key, left, used * change - share * mean)


@outline
def find_means(tile: Tile, tiles: Array, stride: int) -> None:
    """The mean gradient of a query's shares is its output times the output's gradient. The output is then cleared."""
    d_out, out = tile.top + COLUMNS + stride, tile.top + COLUMNS + 2 * stride
    for left in range(0, tile.queries, LANES):
        mean = splat(0.0)
        for feature in range(stride):
            mean += load(tiles, d_out + feature, left) * load(tiles, out + feature, left)
            store(tiles, out + feature, left, splat(0.0))
        store(tiles, tile.top + MEAN, left, mean)


def attend_backward(
    work: Work, d_q: Array, d_k: Array, d_v: Array, d_out: Array, out: Array, log_sums: Array,
    q: Array, k: Array, v: Array, ring_k: Array, ring_v: Array,
    runs: Array, count: Array, sizes: Array, random: Array, rate: float, tiles: Array, rows: Array, words: Array,
) -> None:  # fmt: skip
    """Sets the gradients of the real rows. A task is one key head of one run, so that no two add to the same rows."""
    key_heads, group, stride, width = sizes[KEY_HEADS], sizes[HEADS] // sizes[KEY_HEADS], sizes[STRIDE], sizes[HEAD]
    top, q_rows, scale = work.slot * (COLUMNS + 3 * stride), work.slot * 2 * QUERIES, width**-0.5
    d_out_rows, d_out_columns, d_q_columns = q_rows + QUERIES, top + COLUMNS + stride, top + COLUMNS + 2 * stride
    for task in my_tasks(work, runs, count[1], sizes, key_heads):
        run, column = task // key_heads, task % key_heads * stride
        clear(d_k, runs[SOURCE_FIRST, run], runs[SOURCE_COUNT, run], column, stride)
        clear(d_v, runs[SOURCE_FIRST, run], runs[SOURCE_COUNT, run], column, stride)
        for head in range(task % key_heads * group, (task % key_heads + 1) * group):
            for first in range(0, runs[COUNT, run], QUERIES):
                queries, row, own = min(QUERIES, runs[COUNT, run] - first), runs[FIRST, run] + first, head * stride
                tile = Tile(run, head, first, queries, top, work.slot)
                take_block(tiles, d_q_columns, rows, q_rows, out, row, own, queries, stride, 1.0)
                take_block(tiles, d_out_columns, rows, d_out_rows, d_out, row, own, queries, stride, 1.0)
                take_block(tiles, top + COLUMNS, rows, q_rows, q, row, own, queries, stride, scale)
                find_means(tile, tiles, stride)
                for query in range(queries):
                    tiles[top + PEAK, query] = log_sums[row + query, head]
                place, last = visible_keys(tile, runs, sizes)
                while place < last:
                    at, keys, earlier = find_keys(run, place, last, runs, sizes)
                    k_rows, v_rows = (ring_k, ring_v) if earlier else (k, v)
                    score(tile, tiles, words, k_rows, at, column, keys, place - runs[SEEN, run] - first, sizes)
                    multiply(
                        tile, words, tiles, top + D_SCORES, 0, keys, queries,
                        v_rows, at, column, False, tiles, d_out_columns, width, OVERWRITE,
                    )  # fmt: skip
                    weigh_backward(tile, tiles, keys, place, dropout_key_of(tile, runs, sizes, random), rate)
                    multiply(
                        tile, words, tiles, d_q_columns, 0, width, queries,
                        k_rows, at, column, True, tiles, top + D_SCORES, keys, ADD,
                    )  # fmt: skip
                    if not earlier:
                        multiply(
                            tile, words, d_v, at, column, keys, width,
                            tiles, top + SCORES, 0, False, rows, d_out_rows, queries, ADD,
                        )  # fmt: skip
                        multiply(
                            tile, words, d_k, at, column, keys, width,
                            tiles, top + D_SCORES, 0, False, rows, q_rows, queries, ADD,
                        )  # fmt: skip
                    place += keys
                for feature in range(d_q_columns, d_q_columns + width):
                    for left in range(0, queries, LANES):
                        store(tiles, feature, left, load(tiles, feature, left) * scale)
                give_block(d_q, row, own, queries, stride, tiles, d_q_columns)

"""Attention in tiles, with a running softmax (Dao et al. 2022). No padding is computed and no square is stored.

Scores are held transposed, a key to a row and a query to a lane. The softmax then needs no sum across lanes, and keys
and values are read where they lie. Dimensions: Q queries and K keys of a tile, D a head's width.
`q`, `k`, `v`, `out` and their gradients are [rows, heads * STRIDE], and the rings are those of `ops.plan.history`.
`tiles` and `rows` are scratch: for each thread, `tile_rows` rows of Q, and 2 Q rows of STRIDE.
"""

from typing import NamedTuple

from ops.base.arrays import Array
from ops.kernels.maths import INFINITY, exp, log
from ops.kernels.matmul import ADD, OVERWRITE, sweep
from ops.kernels.random import mix
from ops.runtime.cpu import LANES, TILE_ROWS, TILE_VECTORS
from ops.runtime.lanes import Vector, Work, address, if_less, inline, load, outline, splat, store, transpose, uniform

QUERIES = max(32, TILE_VECTORS * LANES)
KEYS = 16 * TILE_ROWS * 32 // QUERIES  # so that a tile of scores takes 12 KB
FLOOR = -1e30  # the peak before any key is seen: finite, so that a masked score less it is no NaN
NO_LIMIT = 1 << 40

# The rows of `sizes`, which holds what is the same for every batch. HEAD is D, and STRIDE is D in whole vectors.
HEADS, KEY_HEADS, HEAD, STRIDE, BEHIND, AHEAD, RING_DEPTH, NODE = range(8)
# The rows of `runs`, which has a column for each sequence: where its queries, keys and earlier keys are, and
# its number in the whole batch of all ranks.
FIRST, COUNT, SOURCE_FIRST, SOURCE_COUNT, LANE, SEEN, NUMBER = range(7)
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


def tile_rows(stride: int) -> int:
    return COLUMNS + 3 * stride


def describe_runs(
    work: Work, runs: Array, starts: Array, lengths: Array, source_starts: Array, source_lengths: Array,
    lanes: Array, seen: Array, first_run: Array, one_query: int,
) -> None:  # fmt: skip
    for run in range(work.stop):
        runs[FIRST, run], runs[COUNT, run] = (run, 1) if one_query else (starts[run], lengths[run])
        runs[SOURCE_FIRST, run], runs[SOURCE_COUNT, run] = source_starts[run], source_lengths[run]
        runs[LANE, run], runs[SEEN, run], runs[NUMBER, run] = lanes[run], seen[run], first_run[0] + run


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
def multiply(
    c: Array, row: int, column: int, rows: int, width: int,
    a: Array, a_row: int, a_column: int, b: Array, b_row: int, depth: int, mode: int,
) -> None:  # fmt: skip
    """The block of `c` at (row, column) becomes, or gains, `a @ b`. `b` is a thread's own, and starts at column 0."""
    for done in range(0, width, TILE_VECTORS * LANES):
        vectors, near = min(TILE_VECTORS, (width - done + LANES - 1) // LANES), address(b, b_row, done)
        sweep(c, row, column + done, rows, vectors, a, a_row, a_column, b, b_row, done, depth, c, mode, near)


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
    """From [D, Q] in `tiles` to [Q, D] in `out`."""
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
    """The places that some query of the tile can see."""
    seen = runs[SEEN, tile.run]
    last = min(seen + runs[SOURCE_COUNT, tile.run], seen + tile.first + tile.queries + sizes[AHEAD])
    return max(seen + tile.first - sizes[BEHIND], 0), last


@inline
def find_keys(run: int, place: int, last: int, runs: Array, sizes: Array) -> tuple[int, int, bool]:
    """The row of the key at `place`, how many to take from there, and whether they are in the ring."""
    seen, depth = runs[SEEN, run], sizes[RING_DEPTH]
    if place >= seen:
        return runs[SOURCE_FIRST, run] + place - seen, min(KEYS, last - place), False
    return runs[LANE, run] * depth + place % depth, min(KEYS, seen - place, depth - place % depth), True


@outline
def score(tile: Tile, tiles: Array, k: Array, row: int, column: int, keys: int, lead: int, sizes: Array) -> None:
    """SCORES[K, Q], less infinity where a query can't see a key. The first key is `lead` after the first query."""
    top = tile.top + SCORES
    multiply(tiles, top, 0, keys, tile.queries, k, row, column, tiles, tile.top + COLUMNS, sizes[HEAD], OVERWRITE)
    for key in range(keys):
        earliest, latest = lead + key - sizes[AHEAD], lead + key + sizes[BEHIND]
        for left in range(0, tile.queries if earliest > 0 or latest < tile.queries - 1 else 0, LANES):
            query, value = load(tiles, tile.top + RAMP, left), load(tiles, top + key, left)
            store(tiles, top + key, left, if_less(query, earliest, -INFINITY, if_less(latest, query, -INFINITY, value)))


@inline
def kept_share(secret: int, place: int, query: int, rate: float) -> Vector:
    return if_less(uniform(mix(secret, place), query), rate, 0.0, 1 / (1 - rate))


@inline
def secret_of(tile: Tile, runs: Array, sizes: Array, random: Array) -> int:
    return mix(mix(mix(mix(sizes[NODE], random[0]), random[1]), runs[NUMBER, tile.run]), tile.head)


@outline
def weigh(tile: Tile, tiles: Array, keys: int, place: int, stride: int, secret: int, rate: float) -> None:
    """Scores become exponentials under the new peak, and the sums so far are brought down to it."""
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
            store(tiles, row, left, load(tiles, row, left) * kept_share(secret, place + key, tile.first + left, rate))
        for row in range(sums, sums + stride):
            store(tiles, row, left, load(tiles, row, left) * fade)
        store(tiles, top + PEAK, left, peak)
        store(tiles, top + SUM, left, summed)


def attend(
    work: Work, out: Array, log_sums: Array, q: Array, k: Array, v_transposed: Array,
    ring_k: Array, ring_v_transposed: Array,
    runs: Array, count: Array, sizes: Array, random: Array, rate: float, tiles: Array, rows: Array,
) -> None:  # fmt: skip
    """out[R, heads * STRIDE], and log_sums[R, heads] of each softmax. A query with no key gives zeros."""
    heads, stride = sizes[HEADS], sizes[STRIDE]
    top = work.slot * (COLUMNS + 3 * stride)
    sums = top + COLUMNS + stride
    for task in my_tasks(work, runs, count[1], sizes, heads):
        run, head = task // heads, task % heads
        column = head // (heads // sizes[KEY_HEADS]) * stride
        for first in range(0, runs[COUNT, run], QUERIES):
            tile, row = Tile(run, head, first, min(QUERIES, runs[COUNT, run] - first), top), runs[FIRST, run] + first
            scale, secret = sizes[HEAD] ** -0.5, secret_of(tile, runs, sizes, random)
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
                score(tile, tiles, ring_k if earlier else k, at, column, keys, place - runs[SEEN, run] - first, sizes)
                weigh(tile, tiles, keys, place, stride, secret, rate)
                values = ring_v_transposed if earlier else v_transposed
                multiply(tiles, sums, 0, sizes[HEAD], tile.queries, values, column, at, tiles, top + SCORES, keys, ADD)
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
def weigh_backward(tile: Tile, tiles: Array, keys: int, place: int, secret: int, rate: float) -> None:
    """SCORES become the shares that were used, and D_SCORES, the gradients of those, the gradients of the scores."""
    top = tile.top
    for left in range(0, tile.queries, LANES):
        log_sum, mean = load(tiles, top + PEAK, left), load(tiles, top + MEAN, left)
        for key in range(keys):
            share, change = (
                exp(load(tiles, top + SCORES + key, left) - log_sum),
                load(tiles, top + D_SCORES + key, left),
            )
            used = share * kept_share(secret, place + key, tile.first + left, rate) if rate else share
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
    q: Array, k: Array, k_transposed: Array, v: Array, ring_k: Array, ring_k_transposed: Array, ring_v: Array,
    runs: Array, count: Array, sizes: Array, random: Array, rate: float, tiles: Array, rows: Array,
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
                tile = Tile(run, head, first, queries, top)
                take_block(tiles, d_q_columns, rows, q_rows, out, row, own, queries, stride, 1.0)
                take_block(tiles, d_out_columns, rows, d_out_rows, d_out, row, own, queries, stride, 1.0)
                take_block(tiles, top + COLUMNS, rows, q_rows, q, row, own, queries, stride, scale)
                find_means(tile, tiles, stride)
                for query in range(queries):
                    tiles[top + PEAK, query] = log_sums[row + query, head]
                place, last = visible_keys(tile, runs, sizes)
                while place < last:
                    at, keys, earlier = find_keys(run, place, last, runs, sizes)
                    score(
                        tile, tiles, ring_k if earlier else k, at, column, keys, place - runs[SEEN, run] - first, sizes
                    )
                    values, turned = (ring_v, ring_k_transposed) if earlier else (v, k_transposed)
                    multiply(
                        tiles,
                        top + D_SCORES,
                        0,
                        keys,
                        queries,
                        values,
                        at,
                        column,
                        tiles,
                        d_out_columns,
                        width,
                        OVERWRITE,
                    )
                    weigh_backward(tile, tiles, keys, place, secret_of(tile, runs, sizes, random), rate)
                    multiply(
                        tiles, d_q_columns, 0, width, queries, turned, column, at, tiles, top + D_SCORES, keys, ADD
                    )
                    if not earlier:
                        multiply(d_v, at, column, keys, width, tiles, top + SCORES, 0, rows, d_out_rows, queries, ADD)
                        multiply(d_k, at, column, keys, width, tiles, top + D_SCORES, 0, rows, q_rows, queries, ADD)
                    place += keys
                for feature in range(d_q_columns, d_q_columns + width):
                    for left in range(0, queries, LANES):
                        store(tiles, feature, left, load(tiles, feature, left) * scale)
                give_block(d_q, row, own, queries, stride, tiles, d_q_columns)

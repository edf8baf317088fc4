"""Matrix multiplies. A weight is stored as [inputs, outputs], and read in panels as wide as a register tile.

Dimensions: R rows of data, K the depth that is summed over, N output columns.
"""

from ops.base.arrays import Array
from ops.kernels.partials import split_sum
from ops.runtime.cpu import LANES, TILE_ROWS, TILE_VECTORS
from ops.runtime.lanes import Work, address, columns, inline, load, share, shared, store, tile, transpose

ROW_BLOCK = 16 * TILE_ROWS  # with one block of a panel, these rows stay in the second-level cache
DEPTH_BLOCK = 512
GRADIENT_BLOCK = 128  # this many rows of a panel stay in the first-level cache
OVERWRITE, ADD, BIAS = range(3)


@inline
def panel_vectors(vectors: int) -> int:
    """Even panels: five vectors go faster as 3 + 2 than as 4 + 1."""
    panels = (vectors + TILE_VECTORS - 1) // TILE_VECTORS
    return (vectors + panels - 1) // panels


@inline
def panel_share(work: Work, vectors: int, first: int, span: int, rows: int) -> tuple[int, int]:
    """This part's rows of one panel, when the parts take equal runs of a product panel by panel."""
    low = vectors * work.part - first * work.parts
    whole = span * work.parts
    return rows * min(max(low, 0), whole) // whole, rows * min(max(low + vectors, 0), whole) // whole


@shared()
def sweep(
    c: Array, row: int, column: int, rows: int, vectors: int,
    a: Array, a_row: int, a_column: int,
    b: Array, b_row: int, b_column: int, depth: int,
    addend: Array, mode: int, following: int,
) -> None:  # fmt: skip
    """Tiles of even height down one panel. Each fetches a slice of the block of `b` at the address `following`."""
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    least, taller = rows // tiles, rows % tiles
    lines = (vectors * LANES + 15) // 16
    done = 0
    for index in range(tiles):
        height = least + (index < taller)
        addend_row = row + done if mode == ADD else 0 if mode == BIAS else -1
        ahead, ahead_step = following + 64 * index, b.strides[0]
        if index >= lines:  # the rest fetch what comes next of `a`, if that is read down its columns
            ahead, ahead_step = address(a, a_row + done + 24, a_column), a.strides[1]
        tile(
            c, row + done, column, height, vectors, a, a_row + done, a_column, b, b_row, b_column, depth,
            addend, addend_row, mode == ADD, ahead, ahead_step,
        )  # fmt: skip
        done += height


@inline
def multiply_slice(
    work: Work, out: Array, shift: int, x: Array, panels: Array, k_first: int, k_stop: int, bias: Array, mode: int
) -> None:
    """This part's share of x[R, k_first:k_stop] @ panels, written `shift` rows further down `out`."""
    depth, vectors, count = x.shape[1], (out.shape[1] + LANES - 1) // LANES, k_stop - k_first
    span, blocks = panel_vectors(vectors), (count + DEPTH_BLOCK - 1) // DEPTH_BLOCK
    down, across = (0, span * LANES) if len(panels) == depth else (depth, 0)
    # Threads split the larger side, so that each reads only its share of it.
    by_rows = work.stop - work.start >= out.shape[1]
    mine = share(work) if by_rows else range(work.start, work.stop)
    for top in range(mine.start, mine.stop, ROW_BLOCK):
        rows = min(ROW_BLOCK, mine.stop - top)
        for panel in range((vectors + span - 1) // span):
            first = panel * span
            width = min(span, vectors - first)
            low, high = (0, rows) if by_rows else panel_share(work, vectors, first, width, rows)
            for index in range(blocks if high > low else 0):
                k, k_end = k_first + count * index // blocks, k_first + count * (index + 1) // blocks
                next_panel, next_k = (panel, k_end) if k_end < k_stop else (panel + 1, k_first)
                how = ADD if index else mode
                sweep(
                    out, top + low + shift, first * LANES, high - low, width, x, top + low, k,
                    panels, panel * down + k, panel * across, k_end - k,
                    bias if how == BIAS else out, how, address(panels, next_panel * down + next_k, next_panel * across),
                )  # fmt: skip


def multiply(work: Work, out: Array, x: Array, panels: Array, bias: Array, mode: int, scratch: int) -> None:
    """out[R, N] = x[R, K] @ panels, plus `out` or `bias` as `mode` says. The panels are stacked, or side by side."""
    multiply_slice(work, out, work.shift * scratch, x, panels, 0, x.shape[1], bias, mode)


@inline
def multiply_apart(
    work: Work, out: Array, x: Array, weight: Array, bias: Array, mode: int, partials: Array, pending: Array
) -> None:
    """`multiply`. With few rows, each thread reads only the part of the weight that it updates."""
    depth, part = x.shape[1], work.part
    mine, sums, top, terms, how = work, out, 0, range(0, depth), mode
    if split_sum(work, work.stop, depth, pending):
        mine, terms = Work(0, work.stop, 0, 1, work.slot, 0), share(Work(0, depth, part, work.parts, 0, 0))
        sums, top, how = (partials, (part - 1) * work.stop, OVERWRITE) if part else (out, 0, mode)
    multiply_slice(mine, sums, top, x, weight, terms.start, terms.stop, bias, how)


@inline
def weight_gradient(
    work: Work, gradient: Array, x_transposed: Array, d_out: Array, partials: Array, pending: Array
) -> None:
    """gradient[K, N] += x_transposed[K, R] @ d_out[R, N], with neither operand copied.

    Threads split K, as the optimiser and `pack` do, so that each part of a weight stays in one core's cache.
    With many rows they split R instead, so that each part of `d_out` does.
    """
    depth, vectors = len(gradient), (gradient.shape[1] + LANES - 1) // LANES
    apart = split_sum(work, depth, work.stop - work.start, pending)
    mine = share(work) if apart else range(work.start, work.stop)
    low, high = (0, depth) if apart else (depth * work.part // work.parts, depth * (work.part + 1) // work.parts)
    fresh = apart and work.part > 0
    sums, sums_top = (partials, (work.part - 1) * depth) if fresh else (gradient, low)
    span, rows = panel_vectors(vectors), mine.stop - mine.start
    blocks = (rows + GRADIENT_BLOCK - 1) // GRADIENT_BLOCK
    for index in range(blocks if high > low else 0):
        top, bottom = mine.start + rows * index // blocks, mine.start + rows * (index + 1) // blocks
        for first in range(0, vectors, span):
            last = first + span >= vectors
            following = address(d_out, bottom, 0) if last else address(d_out, top, (first + span) * LANES)
            sweep(
                sums, sums_top, first * LANES, high - low, min(span, vectors - first), x_transposed, low, top,
                d_out, top, first * LANES, bottom - top, sums, OVERWRITE if fresh and index == 0 else ADD, following,
            )  # fmt: skip


def pack(work: Work, panels: Array, depth: int, weight: Array, first_column: int) -> None:
    """Copy rows of weight[K, N] to the columns from `first_column` on."""
    width = panels.shape[1]
    first_top, first_left = first_column // width * depth, first_column % width
    for k in share(work):
        top, left = first_top + k, first_left
        for column in columns(weight):
            store(panels, top, left, load(weight, k, column))
            top, left = (top + depth, 0) if left + LANES == width else (top, left + LANES)


def pack_transposed(work: Work, panels: Array, depth: int, weight: Array, outputs: int, first_row: int) -> None:
    """Copy weight[K, N] transposed, K padded, to the rows from `first_row` on. A span starts at a whole vector."""
    width = panels.shape[1]
    for vector in share(Work(work.start // LANES, (work.stop + LANES - 1) // LANES, work.part, work.parts, 0, 0)):
        top, left = vector * LANES // width * depth + first_row, vector * LANES % width
        for n in range(0, outputs, LANES):
            transpose(panels, top + n, left, weight, vector * LANES, n, min(LANES, outputs - n))

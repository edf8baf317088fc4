"""Kernels that move, sum and normalise whole rows.

Matrices are [rows, N], of one width N. `index` has an entry for each row of the span, and `sums` is [threads, N].
"""

import math

from ops.base.arrays import Array
from ops.runtime.cpu import LANES
from ops.runtime.lanes import (
    Work,
    add_to,
    column_share,
    columns,
    inline,
    keep,
    load,
    prefetch,
    put,
    share,
    splat,
    store,
    total,
)

NORM_EPSILON = 1e-5


def fill_zero(work: Work, out: Array) -> None:
    for row in share(work):
        for column in columns(out):
            store(out, row, column, splat(0.0))


def zero_listed(work: Work, out: Array, listed: Array) -> None:
    for index in share(work):
        for column in columns(out):
            store(out, listed[index], column, splat(0.0))


def zero_padding(work: Work, out: Array, padding: Array, padding_span: Array) -> None:
    """Of this part's rows, those that `padding` lists in order."""
    mine, index, stop = share(work), 0, padding_span[1]
    while index < stop:
        middle = (index + stop) // 2
        index, stop = (middle + 1, stop) if padding[middle] < mine.start else (index, middle)
    while index < padding_span[1] and padding[index] < mine.stop:
        for column in columns(out):
            store(out, padding[index], column, splat(0.0))
        index += 1


def gather(work: Work, out: Array, source: Array, index: Array) -> None:
    """out[r] = source[index[r]], or zero where the index is negative."""
    for row in share(work):
        origin, later = index[row], index[min(row + 2, work.stop - 1)]
        for column in columns(out):
            prefetch(source, later, column)
            store(out, row, column, load(source, origin, column) if origin >= 0 else splat(0.0))


@inline
def scatter_add(work: Work, out: Array, source: Array, index: Array) -> None:
    """out[index[r]] += source[r]. Each part owns some rows of `out`, so no sum depends on timing."""
    for row in range(work.start, work.stop):
        target = index[row]
        if target < 0 or target % work.parts != work.part:
            continue
        following = row + 1
        while following < work.stop and index[following] % work.parts != work.part:
            following += 1
        for column in columns(out):
            prefetch(source, following, column)
            add_to(out, target, column, load(source, row, column))


def add_to_rows(work: Work, out: Array, source: Array, index: Array) -> None:
    """The same, where no index repeats."""
    for row in share(work):
        target = index[row]
        for column in range(0, out.shape[1] if target >= 0 else 0, LANES):
            add_to(out, target, column, load(source, row, column))


def copy_columns(work: Work, out: Array, first: int, source: Array, source_first: int, width: int, add: int) -> None:
    """Copy or add `width` columns, at any alignment. Copies to one `out` must go from left to right."""
    for row in share(work):
        whole = width // LANES * LANES
        for column in range(0, whole, LANES):
            put(out, row, first + column, load(source, row, source_first + column), add)
        if whole < width and not first and not add:  # a later multiply may have left NaN in the spare lanes
            store(out, row, whole, splat(0.0))
        for column in range(whole, width):
            out[row, first + column] = source[row, source_first + column] + (out[row, first + column] if add else 0)


def add_column_sums(work: Work, sums: Array, source: Array) -> None:
    """sums[slot] += the sum of this part's rows."""
    for row in share(work):
        for column in columns(source):
            add_to(sums, work.slot, column, load(source, row, column))


def collect(work: Work, gradient: Array, sums: Array) -> None:
    """Add each thread's copy of a gradient to it, and clear them."""
    for row in range(len(sums)):
        for column in column_share(work, gradient):
            add_to(gradient, row % len(gradient), column, load(sums, row, column))
            store(sums, row, column, splat(0.0))


def sum_runs(work: Work, out: Array, source: Array, firsts: Array) -> None:
    """out[r] = the sum of source[firsts[r] : firsts[r + 1]]."""
    for row in share(work):
        for column in columns(out):
            summed = splat(0.0)
            for part in range(firsts[row], firsts[row + 1]):
                summed += load(source, part, column)
            store(out, row, column, summed)


def look_up(work: Work, out: Array, table: Array, index: Array) -> None:
    """out[r] = table[index[r]], for integers."""
    for row in share(work):
        out[row] = table[index[row]]


@inline
def row_moments(x: Array, row: int) -> tuple[float, float]:
    """A row's mean, and the inverse of its deviation."""
    width, summed, squares = x.shape[1], splat(0.0), splat(0.0)
    for column in columns(x):
        summed += load(x, row, column)
    mean = total(summed) / width
    for column in columns(x):
        centred = keep(load(x, row, column) - mean, width - column, 0.0)
        squares += centred * centred
    return mean, 1 / math.sqrt(total(squares) / width + NORM_EPSILON)


def normalise(work: Work, out: Array, x: Array) -> None:
    for row in share(work):
        mean, scale = row_moments(x, row)
        for column in columns(x):
            store(out, row, column, keep((load(x, row, column) - mean) * scale, x.shape[1] - column, 0.0))


def normalise_backward(work: Work, d_x: Array, d_out: Array, x: Array) -> None:
    width = x.shape[1]
    for row in share(work):
        mean, scale = row_moments(x, row)
        plain, weighted = splat(0.0), splat(0.0)
        for column in columns(x):
            plain += load(d_out, row, column)
            weighted += load(d_out, row, column) * (load(x, row, column) - mean)
        shift, slope = total(plain) / width, total(weighted) * scale * scale / width
        for column in columns(x):
            change = load(d_out, row, column) - shift - (load(x, row, column) - mean) * slope
            store(d_x, row, column, keep(change * scale, width - column, 0.0))

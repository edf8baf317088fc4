"""The multiplies of a dense layer in training, which skip the zeros of a batch that has little else.

Such are pictures with a blank ground, counts of words, and many outputs of a ReLU. Dimensions are those of `matmul`.
`bits` is [threads, ROW_BLOCK], and has a bit for each element in a block of the left operand.
"""

from ops.base.arrays import Array
from ops.kernels.matmul import ADD, BIAS, OVERWRITE, ROW_BLOCK, multiply_apart, weight_gradient
from ops.kernels.partials import split_sum
from ops.runtime.cpu import LANES, SPARSE_VECTORS
from ops.runtime.lanes import BITS, Work, inline, nonzero_bits, prefetch, share, shared, sparse_row

LEAST_OUTPUTS, LEAST_INPUTS = 128, 64  # to pay for finding the zeros
SAMPLES, MOST_NONZERO = 96, 32


@inline
def mostly_zero(x: Array, top: int, rows: int, left: int, width: int) -> bool:
    """By a sample that is the same for every thread. Its strides are primes, so that no grid in the data hides."""
    found = 0
    for sample in range(SAMPLES):
        found += x[top + sample * 7919 % rows, left + sample * 104729 % width] != 0
        if found > MOST_NONZERO:
            return False
    return True


@shared(rows="range", terms="range", bits="int64:1")
def add_products(
    c: Array, shift: int, a: Array, rows: range, b: Array, terms: range, bias: Array, mode: int, bits: Array
) -> None:
    """c[rows + shift] = a[rows, terms] @ b[terms], plus what `mode` says."""
    vectors = (c.shape[1] + LANES - 1) // LANES
    panels = (vectors + SPARSE_VECTORS - 1) // SPARSE_VECTORS
    for top in range(rows.start, rows.stop, ROW_BLOCK):
        height = min(ROW_BLOCK, rows.stop - top)
        for k in range(terms.start, terms.stop, BITS):
            how = mode if k == terms.start else ADD
            addend = bias if how == BIAS else c
            for row in range(height):
                bits[row] = nonzero_bits(a, top + row, k, min(BITS, terms.stop - k))
            for index in range(panels):  # this much of `b` stays in the first-level cache
                first, stop = vectors * index // panels, vectors * (index + 1) // panels
                next_k, next_column = (k, stop * LANES) if stop < vectors else (k + BITS, 0)
                for row in range(height):
                    for column in range(0, (stop - first) * LANES, 16):
                        prefetch(b, next_k + row, next_column + column)
                    if bits[row] or how != ADD:
                        place = top + row + shift
                        start = place if how == ADD else 0 if how == BIAS else -1
                        sparse_row(c, place, first * LANES, stop - first, a, top + row, b, k, bits[row], addend, start)


def multiply_sparse(
    work: Work,
    out: Array,
    x: Array,
    weight: Array,
    bias: Array,
    mode: int,
    bits: Array,
    partials: Array,
    pending: Array,
) -> None:
    """As `matmul.multiply_apart`."""
    depth, part = x.shape[1], work.part
    if not mostly_zero(x, work.start, work.stop - work.start, 0, depth):
        multiply_apart(work, out, x, weight, bias, mode, partials, pending)
        return
    rows, terms, sums, shift, how = share(work), range(0, depth), out, 0, mode
    if depth >= LANES * work.parts and split_sum(work, work.stop, depth, pending):
        vectors = share(Work(0, (depth + LANES - 1) // LANES, part, work.parts, 0, 0))
        rows, terms = range(0, work.stop), range(vectors.start * LANES, min(vectors.stop * LANES, depth))
        sums, shift, how = (partials, (part - 1) * work.stop, OVERWRITE) if part else (out, 0, mode)
    add_products(sums, shift, x, rows, weight, terms, bias, how, bits[work.slot])


def weight_gradient_sparse(
    work: Work, gradient: Array, x_transposed: Array, d_out: Array, bits: Array, partials: Array, pending: Array
) -> None:
    """As `matmul.weight_gradient`."""
    depth, part = len(gradient), work.part
    if not mostly_zero(x_transposed, 0, depth, work.start, work.stop - work.start):
        weight_gradient(work, gradient, x_transposed, d_out, partials, pending)
        return
    rows, terms = share(Work(0, depth, part, work.parts, 0, 0)), range(work.start, work.stop)
    sums, shift, how = gradient, 0, ADD
    if split_sum(work, depth, work.stop - work.start, pending):
        rows, terms = range(0, depth), share(work)
        sums, shift, how = (partials, (part - 1) * depth, OVERWRITE) if part else (gradient, 0, ADD)
    add_products(sums, shift, x_transposed, rows, d_out, terms, sums, how, bits[work.slot])

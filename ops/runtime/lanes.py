"""What kernels are written in: vectors of `LANES` floats.

Each primitive's NumPy body is its definition, and runs under NUMBA_DISABLE_JIT=1; `lowering` gives its machine code.
Every float matrix has room to round its rows up to whole vectors. Those spare lanes are always zero.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ops.base.arrays import Array
from ops.runtime.cpu import LANES

AMX_SIDE = 2 * LANES  # of an `amx_tile`
BITS = 64  # in a word
Vector = Any
Function = TypeVar("Function", bound=Callable[..., Any])


class Work(NamedTuple):
    """The first argument of every kernel: this is call `part` of `parts` on the rows `start:stop`."""

    start: int
    stop: int
    part: int
    parts: int
    slot: int  # differs between all calls that run at once
    shift: int  # added to a row number in a scratch matrix, so that each step of a loop reuses the same memory


def inline(function: Function) -> Function:
    """Mark a function that kernels call."""
    function.inline = True  # type: ignore[attr-defined]
    return function


def outline(function: Function) -> Function:
    """Mark a function that kernels call, and that is too large to copy into each caller."""
    function.inline = False  # type: ignore[attr-defined]
    return function


def shared(**others: str) -> Callable[[Function], Function]:
    """Mark a helper that returns nothing, to be compiled once for all callers that pass the usual argument types.

    Those are integers and float matrices, as annotated. `others` names the arguments of other types.
    """

    def mark(function: Function) -> Function:
        usual = {name: "int64" if kind is int else "float32:2" for name, kind in function.__annotations__.items()}
        del usual["return"]
        vars(function).update(
            kinds=tuple((usual | others).values()), symbol=f"{function.__module__}.{function.__name__}"
        )
        return outline(function)

    return mark


@inline
def share(work: Work) -> range:
    """This part's rows."""
    rows = work.stop - work.start
    return range(work.start + rows * work.part // work.parts, work.start + rows * (work.part + 1) // work.parts)


@inline
def columns(matrix: Array) -> range:
    """The first column of each vector in a row."""
    return range(0, matrix.shape[1], LANES)


@inline
def column_share(work: Work, matrix: Array) -> range:
    """This part's columns, for kernels that sum over rows."""
    vectors = (matrix.shape[1] + LANES - 1) // LANES
    return range(vectors * work.part // work.parts * LANES, vectors * (work.part + 1) // work.parts * LANES, LANES)


@inline
def add_to(matrix: Array, row: int, column: int, value: Vector) -> None:
    store(matrix, row, column, load(matrix, row, column) + value)


@inline
def put(matrix: Array, row: int, column: int, value: Vector, add: int) -> None:
    store(matrix, row, column, value + load(matrix, row, column) if add else value)


def block(matrix: Array, row: int, rows: int, column: int, width: int) -> Array:
    """A view that may reach into the spare lanes."""
    return as_strided(matrix[row:, column:], (rows, width), matrix.strides)


def load(matrix: Array, row: int, column: int) -> Vector:
    return block(matrix, row, 1, column, LANES)[0].copy()


def store(matrix: Array, row: int, column: int, value: Vector) -> None:
    block(matrix, row, 1, column, LANES)[0].view(np.float32)[:] = value


def prefetch(matrix: Array, row: int, column: int) -> None:
    """A hint that this element will be read; it may lie outside the matrix."""


def transpose(out: Array, row: int, column: int, source: Array, source_row: int, source_column: int, rows: int) -> None:
    """Write `rows` rows, the first columns of a square block of `source`."""
    block(out, row, rows, column, LANES)[:] = block(source, source_row, LANES, source_column, LANES).T[:rows]


def splat(value: float) -> Vector:
    return np.full(LANES, value, np.float32)


def keep(value: Vector, count: int, fill: float) -> Vector:
    """The first `count` lanes, and `fill` in the rest."""
    return np.where(np.arange(LANES) < count, value, np.float32(fill))


def if_less(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.asarray(np.where(a < b, then, otherwise), np.float32)


def if_equal(a: Vector, b: Vector, then: Vector, otherwise: Vector) -> Vector:
    return np.asarray(np.where(a == b, then, otherwise), np.float32)


def sqrt(value: Vector) -> Vector:
    return np.sqrt(value)


def absolute(value: Vector) -> Vector:
    return np.abs(value)


def total(value: Vector) -> float:
    return float(value.sum())


def largest(value: Vector) -> float:
    return float(np.fmax.reduce(value))


def low_bits_as_exponent(value: Vector) -> Vector:
    return (value.view(np.uint32) << 23).view(np.float32)


def exponent(value: Vector) -> Vector:
    return ((value.view(np.int32) >> 23) - 127).astype(np.float32)


def mantissa(value: Vector) -> Vector:
    return ((value.view(np.int32) & 0x7FFFFF) | 0x3F800000).view(np.float32)


def pair(low: Vector, high: Vector) -> Vector:
    """Round two vectors to bfloat16, with ties to even, and put them in the two halves of each lane."""
    low, high = (each.view(np.uint32) for each in (low, high))
    low, high = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 for bits in (low, high))
    return (low | high << 16).view(np.float32)


def narrow(first: Vector, second: Vector) -> Vector:
    """Round two vectors to bfloat16 in order, so that each lane holds two neighbours."""
    both = np.concatenate([first, second])
    return pair(both[::2].copy(), both[1::2].copy())


def pack_bytes(first: Vector, second: Vector, third: Vector, fourth: Vector) -> Vector:
    """Round four vectors of numbers from 0 to 255, and put them in the four bytes of each lane."""
    rounded = [(each + np.float32(2**23)).view(np.uint32) & 0xFF for each in (first, second, third, fourth)]
    return (rounded[0] | rounded[1] << 8 | rounded[2] << 16 | rounded[3] << 24).view(np.float32)


def _byte_product(left: Array, right: Array) -> Array:
    products = ((left >> shift & 0xFF) @ (right << 24 - shift >> 24) for shift in range(0, 32, 8))
    return np.asarray(sum(products), np.float32)


def _halves(pairs: Array) -> list[Array]:
    return [(pairs << 16).view(np.float32), (pairs >> 16 << 16).view(np.float32)]


MIXERS = ((16, 0x7FEB352D), (15, 0x846CA68B))


def uniform(key: int, counter: int) -> Vector:
    """Numbers in [0, 1) that depend only on the 64-bit key and on `counter + lane`."""
    bits = ((counter + np.arange(LANES)) & 0xFFFFFFFF).astype(np.uint32)
    for half in (int(key) & 0xFFFFFFFF, (int(key) >> 32) & 0xFFFFFFFF):
        bits ^= np.uint32(half)
        for shift, factor in MIXERS:
            bits = (bits ^ (bits >> shift)) * np.uint32(factor)
    return (bits >> 8).astype(np.float32) * np.float32(2.0**-24)


def tile(
    c: Array, row: int, column: int, rows: int, vectors: int,
    a: Array, a_row: int, a_column: int,
    b: Array, b_row: int, b_column: int, depth: int,
    addend: Array, addend_row: int, addend_step: int,
    ahead: int, ahead_step: int,
) -> None:  # fmt: skip
    """A block of `c` becomes `a @ b`, plus rows of `addend` unless `addend_row` is negative.

    Matrices of uint32 hold what `pair` gives, and each half of `a` is multiplied with the same half of `b`.
    Matrices of int32 hold four bytes a word, unsigned in `a` and signed in `b`, whose products are summed exactly.
    A `b` of uint16 holds the upper halves of floats.
    Meanwhile memory is prefetched from the address `ahead`, moving on by `ahead_step` bytes for each row of `b`.
    """
    width = vectors * LANES
    left, right = block(a, a_row, rows, a_column, depth), block(b, b_row, depth, b_column, width)
    if b.dtype == np.uint16:
        right = (right.astype(np.uint32) << 16).view(np.float32)
    if b.dtype == np.int32:
        product = _byte_product(left, right)
    else:
        product = sum(map(np.matmul, _halves(left), _halves(right))) if b.dtype == np.uint32 else left @ right
    if addend_row >= 0:
        product += block(addend, addend_row, rows if addend_step else 1, column, width)
    block(c, row, rows, column, width)[:] = product


def nonzero_bits(matrix: Array, row: int, column: int, count: int) -> int:
    """A bit for each of `count` elements, from 1 to `BITS`. If they lie side by side, the first starts a vector."""
    found = np.flatnonzero(matrix[row, column : column + count]).astype(np.int64)
    return int(np.bitwise_or.reduce(1 << found))


def sparse_row(
    c: Array, row: int, column: int, vectors: int,
    a: Array, a_row: int, b: Array, k: int, bits: int, addend: Array, addend_row: int,
) -> None:  # fmt: skip
    """Compute a `tile` of one row from only the terms `k + i` for which bit `i` of `bits` is set."""
    terms, width = k + np.flatnonzero(bits >> np.arange(BITS) & 1), vectors * LANES
    product = a[a_row, terms] @ block(b, 0, len(b), column, width)[terms]
    block(c, row, 1, column, width)[:] = product + (
        block(addend, addend_row, 1, column, width) if addend_row >= 0 else 0
    )


def amx_tile(c: Array, row: int, a: Array, a_row: int, b: Array, b_row: int, depth: int) -> None:
    """Set `AMX_SIDE` rows of `c` to `a @ b`, for matrices of pairs, as in `tile`. `depth` is in whole vectors."""
    left, right = a[a_row : a_row + AMX_SIDE, :depth], b[b_row : b_row + depth]
    c[row : row + AMX_SIDE] = sum(map(np.matmul, _halves(left), _halves(right)))


def begin_amx() -> None:
    """Configure the matrix unit before a kernel's first `amx_tile`. It needs `cpu.has_matrix_unit()`."""


def end_amx() -> None:
    """Release the matrix unit after a kernel's last `amx_tile`."""


def address(matrix: Array, row: int, column: int) -> int:
    return int(matrix.ctypes.data + row * matrix.strides[0] + column * matrix.strides[1])

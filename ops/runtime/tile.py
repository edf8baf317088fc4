"""Machine code for `lanes.tile`: a block of a matrix product, summed in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ops.runtime import lanes
from ops.runtime.cpu import BFLOAT16, CACHE_LINE, LANES, TILE_ROWS, TILE_VECTORS, VNNI, WORD_VECTORS
from ops.runtime.lowering import FLOAT, FLOATS, I64, INTEGERS, POINTER, Emitter, integers, primitive

VECTOR_BYTES = I64(4 * LANES)
SHORTS = ir.VectorType(ir.IntType(16), 2 * LANES)
MULTIPLY_SHORTS = "llvm.x86." + {4: "sse2.pmadd.wd", 8: "avx2.pmadd.wd", 16: "avx512.pmaddw.d.512"}[LANES]
UNROLL, MOST_UNROLLED_SUMS = 4, 12  # a larger tile gains nothing from it, and compiles more slowly


def _add_floats(e: Emitter, left: Any, right: Any, summed: Any) -> Any:
    return e.call(f"llvm.fmuladd.v{LANES}f32", FLOATS, left, right, summed)


def _add_pairs(e: Emitter, left: Any, right: Any, summed: Any) -> Any:
    if BFLOAT16:  # as assembly, since llvmlite has no type for the intrinsic's operands
        kind = ir.FunctionType(FLOATS, [FLOATS] * 3)
        return e.ir.asm(kind, "vdpbf16ps $3, $2, $0", "=v,0,v,v", [summed, left, right], False)
    # What the instruction does, so that any machine can test the kernels round it.
    for half in (lambda bits: e.ir.and_(bits, integers(0xFFFF0000)), lambda bits: e.ir.shl(bits, integers(16))):
        a, b = (e.ir.bitcast(half(e.ir.bitcast(each, INTEGERS)), FLOATS) for each in (left, right))
        summed = _add_floats(e, a, b, summed)
    return summed


def _add_bytes(e: Emitter, left: Any, right: Any, summed: Any) -> Any:
    """Add four products of an unsigned and a signed byte to each lane. Every form gives the same integers."""
    left, right, summed = (e.ir.bitcast(each, INTEGERS) for each in (left, right, summed))
    if VNNI:
        summed = e.call(f"llvm.x86.avx512.vpdpbusd.{32 * LANES}", INTEGERS, summed, left, right)
    elif WORD_VECTORS:  # `pmaddubsw` would saturate, so the even and the odd bytes are widened to 16 bits
        left, right = (e.ir.bitcast(each, SHORTS) for each in (left, right))
        eight = SHORTS([8] * 2 * LANES)
        for a, b in ((e.ir.shl(left, eight), e.ir.shl(right, eight)), (left, right)):
            summed = e.ir.add(summed, e.call(MULTIPLY_SHORTS, INTEGERS, e.ir.lshr(a, eight), e.ir.ashr(b, eight)))
    else:
        for shift in range(0, 32, 8):
            a, b = (e.ir.shl(each, integers(shift)) for each in (left, right))
            summed = e.ir.add(summed, e.ir.mul(e.ir.lshr(a, integers(24)), e.ir.ashr(b, integers(24))))
    return e.ir.bitcast(summed, FLOATS)


@primitive(lanes.tile, types.none, "miiii" + "mii" + "miii" + "mii" + "ii")
def _tile(e: Emitter, *arguments: Any) -> None:
    c, row, column, rows, vectors, a, a_row, a_column, b, b_row, b_column, depth = arguments[:12]
    addend, addend_row, addend_step, ahead, ahead_step = arguments[12:]
    width = e.ir.add(e.ir.mul(e.ir.sub(vectors, I64(1)), I64(LANES)), I64(1))
    e.check(c, row, column, rows, width)
    e.check(a, a_row, a_column, rows, depth)
    e.check(b, b_row, b_column, depth, width)
    is_compact = e.argument_types[8].dtype == types.uint16
    c_at, b_at = e.at(c, row, column), e.at(b, b_row, b_column, I64(2 if is_compact else 4))
    a_at, addend_at = e.at(a, a_row, a_column, e.stride(a, 1)), e.at(addend, addend_row, column)
    addend_stride = e.ir.mul(e.stride(addend, 0), addend_step)
    ahead = e.ir.inttoptr(ahead, POINTER)
    add_product = {types.uint32: _add_pairs, types.int32: _add_bytes}.get(e.argument_types[8].dtype, _add_floats)

    def cell(start: Any, stride: Any, i: int, j: int) -> Any:
        return e.move(e.move(start, I64(i), stride), I64(j), VECTOR_BYTES)

    def read_right(start: Any, j: int) -> Any:
        if not is_compact:
            return e.read(e.move(start, I64(j), VECTOR_BYTES))
        halves = e.read(e.move(start, I64(j), I64(2 * LANES)), ir.VectorType(ir.IntType(16), LANES))
        return e.ir.bitcast(e.ir.shl(e.ir.zext(halves, INTEGERS), integers(16)), FLOATS)

    def multiply(height: int, span: int) -> None:
        cells = [(i, j) for i in range(height) for j in range(span)]
        sums = {at: cgutils.alloca_once_value(e.ir, FLOATS([0.0] * LANES)) for at in cells}
        for i, j in cells:
            if j * 4 * LANES % CACHE_LINE == 0:
                e.prefetch(cell(c_at, e.stride(c, 0), i, j))
        # Left to itself, LLVM finds each row of `a` by adding to the last: a chain as long as the multiplies.
        a_rows = [e.opaque(e.move(a_at, I64(i), e.stride(a, 0))) for i in range(height)]
        cursors = [cgutils.alloca_once_value(e.ir, start) for start in (I64(0), b_at, ahead)]

        def add_one_term() -> None:
            offset, b_k, ahead_k = map(e.ir.load, cursors)
            right = [read_right(b_k, j) for j in range(span)]
            e.prefetch(ahead_k, locality=2)
            for i in range(height):
                left = e.spread(e.read(e.ir.gep(a_rows[i], [offset]), FLOAT))
                for j in range(span):
                    e.ir.store(add_product(e, left, right[j], e.ir.load(sums[i, j])), sums[i, j])
            moved = e.ir.add(offset, e.stride(a, 1)), e.ir.gep(b_k, [e.stride(b, 0)]), e.ir.gep(ahead_k, [ahead_step])
            for value, cursor in zip(moved, cursors, strict=True):
                e.ir.store(e.opaque(value), cursor)

        unroll = UNROLL if len(cells) <= MOST_UNROLLED_SUMS else 1
        with cgutils.for_range(e.ir, e.ir.udiv(depth, I64(unroll))):
            for _ in range(unroll):
                add_one_term()
        if unroll > 1:
            with cgutils.for_range(e.ir, e.ir.urem(depth, I64(unroll))):
                add_one_term()
        for at in cells if add_product is _add_bytes else ():
            e.ir.store(e.ir.sitofp(e.ir.bitcast(e.ir.load(sums[at]), INTEGERS), FLOATS), sums[at])
        with e.ir.if_then(e.ir.icmp_signed(">=", addend_row, I64(0))):
            for at in cells:
                e.ir.store(e.ir.fadd(e.ir.load(sums[at]), e.read(cell(addend_at, addend_stride, *at))), sums[at])
        for at in cells:
            e.write(cell(c_at, e.stride(c, 0), *at), e.ir.load(sums[at]))

    done = e.ir.append_basic_block("tile.done")
    switch = e.ir.switch(e.ir.add(e.ir.mul(rows, I64(TILE_VECTORS)), vectors), done)
    for height in range(1, TILE_ROWS + 1):
        for span in range(1, TILE_VECTORS + 1):
            case = e.ir.append_basic_block(f"tile.{height}x{span}")
            switch.add_case(I64(height * TILE_VECTORS + span), case)
            e.ir.position_at_end(case)
            multiply(height, span)
            e.ir.branch(done)
    e.ir.position_at_end(done)

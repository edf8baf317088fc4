"""Machine code for `lanes.sparse_row` and `lanes.nonzero_bits`: a row of a product, from its nonzero terms."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ops.runtime import lanes
from ops.runtime.cpu import LANES, SPARSE_VECTORS
from ops.runtime.lowering import FLOAT, FLOATS, I64, Emitter, primitive

ZEROS, VECTOR_BYTES = FLOATS([0.0] * LANES), I64(4 * LANES)


@primitive(lanes.nonzero_bits, types.int64, "miii")
def _nonzero_bits(e: Emitter, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    e.check(matrix, row, column, width=count)
    stride = e.stride(matrix, 1)
    start, bits = e.at(matrix, row, column, stride), cgutils.alloca_once_value(e.ir, I64(0))

    def note(zeros: Any, width: int) -> None:
        with cgutils.for_range_slice(e.ir, I64(0), count, I64(width)) as (index, _):
            found = e.ir.fcmp_unordered("!=", e.read(e.move(start, index, stride), zeros.type), zeros)
            found = e.ir.zext(e.ir.bitcast(found, ir.IntType(width)), I64)
            e.ir.store(e.ir.or_(e.ir.load(bits), e.ir.shl(found, index)), bits)

    with e.ir.if_else(e.ir.icmp_signed("==", stride, I64(4))) as (side_by_side, apart):
        with side_by_side:
            note(ZEROS, LANES)
        with apart:
            note(FLOAT(0.0), 1)
    return e.ir.and_(e.ir.load(bits), e.ir.lshr(I64(-1), e.ir.sub(I64(lanes.BITS), count)))


@primitive(lanes.sparse_row, types.none, "miii" + "mi" + "mii" + "mi")
def _sparse_row(e: Emitter, *arguments: Any) -> None:
    c, row, column, vectors, a, a_row, b, k, bits, addend, addend_row = arguments
    e.check(c, row, column, width=e.ir.add(e.ir.mul(e.ir.sub(vectors, I64(1)), I64(LANES)), I64(1)))
    c_at, a_at, b_at = e.at(c, row, column), e.at(a, a_row, k, e.stride(a, 1)), e.at(b, k, column)
    addend_at = e.at(addend, addend_row, column)

    def multiply(span: int) -> None:
        sums = [cgutils.alloca_once_value(e.ir, ZEROS) for _ in range(span)]
        left = cgutils.alloca_once_value(e.ir, bits)
        test, body, end = (e.ir.append_basic_block(f"sparse_row.{name}") for name in ("test", "body", "end"))
        e.ir.branch(test)
        e.ir.position_at_end(test)
        e.ir.cbranch(e.ir.icmp_signed("!=", now := e.ir.load(left), I64(0)), body, end)
        e.ir.position_at_end(body)
        term = e.ir.cttz(now, cgutils.true_bit)
        e.check(b, e.ir.add(k, term), column)
        factor, b_k = e.spread(e.read(e.move(a_at, term, e.stride(a, 1)), FLOAT)), e.move(b_at, term, e.stride(b, 0))
        for j, summed in enumerate(sums):
            right = e.read(e.move(b_k, I64(j), VECTOR_BYTES))
            e.ir.store(e.call(f"llvm.fmuladd.v{LANES}f32", FLOATS, factor, right, e.ir.load(summed)), summed)
        e.ir.store(e.ir.and_(now, e.ir.sub(now, I64(1))), left)
        e.ir.branch(test)
        e.ir.position_at_end(end)
        with e.ir.if_then(e.ir.icmp_signed(">=", addend_row, I64(0))):
            for j, summed in enumerate(sums):
                e.ir.store(e.ir.fadd(e.ir.load(summed), e.read(e.move(addend_at, I64(j), VECTOR_BYTES))), summed)
        for j, summed in enumerate(sums):
            e.write(e.move(c_at, I64(j), VECTOR_BYTES), e.ir.load(summed))

    done = e.ir.append_basic_block("sparse_row.done")
    switch = e.ir.switch(vectors, done)
    for span in range(1, SPARSE_VECTORS + 1):
        switch.add_case(I64(span), case := e.ir.append_basic_block(f"sparse_row.{span}"))
        e.ir.position_at_end(case)
        multiply(span)
        e.ir.branch(done)
    e.ir.position_at_end(done)

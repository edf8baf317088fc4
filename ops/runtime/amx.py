"""Machine code for `lanes.amx_tile`, on Intel's matrix unit. Its eight registers each hold 16 vectors."""

import struct
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from ops.runtime import lanes
from ops.runtime.cpu import LANES
from ops.runtime.lowering import I64, Emitter, primitive

SHAPES = struct.pack("<B15x16H16B", 1, *[4 * LANES] * 8, *[0] * 8, *[LANES] * 8, *[0] * 8)  # as `ldtilecfg` reads them
QUARTERS = [(i, j) for i in range(2) for j in range(2)]
LEFT, RIGHT = 4, 6  # the first registers of `a` and of `b`. The four before them hold the sums.


def _run(e: Emitter, instruction: str, *operands: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
    e.ir.asm(kind, instruction, ",".join(["r"] * len(operands) + ["~{memory}"]), operands, True)


@primitive(lanes.begin_amx, types.none, "")
def _begin_amx(e: Emitter) -> None:
    _run(e, "ldtilecfg ($0)", cgutils.alloca_once_value(e.ir, cgutils.make_bytearray(SHAPES)))


@primitive(lanes.end_amx, types.none, "")
def _end_amx(e: Emitter) -> None:
    _run(e, "tilerelease")


@primitive(lanes.amx_tile, types.none, "mimimii")
def _amx_tile(e: Emitter, c: Any, row: Any, a: Any, a_row: Any, b: Any, b_row: Any, depth: Any) -> None:
    side = I64(lanes.AMX_SIDE)
    e.check(c, row, I64(0), side, side)
    e.check(a, a_row, I64(0), side, depth)
    e.check(b, b_row, I64(0), depth, side)
    for i, j in QUARTERS:
        _run(e, f"tilezero %tmm{2 * i + j}")
    with cgutils.for_range_slice(e.ir, I64(0), depth, I64(LANES)) as (k, _):
        for i, j in QUARTERS:
            if j == 0:
                start = e.at(a, e.ir.add(a_row, I64(i * LANES)), k)
                _run(e, f"tileloadd ($0,$1,1), %tmm{LEFT + i}", start, e.stride(a, 0))
            if i == 0:
                start = e.at(b, e.ir.add(b_row, k), I64(j * LANES))
                _run(e, f"tileloadd ($0,$1,1), %tmm{RIGHT + j}", start, e.stride(b, 0))
            _run(e, f"tdpbf16ps %tmm{RIGHT + j}, %tmm{LEFT + i}, %tmm{2 * i + j}")
    for i, j in QUARTERS:
        start = e.at(c, e.ir.add(row, I64(i * LANES)), I64(j * LANES))
        _run(e, f"tilestored %tmm{2 * i + j}, ($0,$1,1)", start, e.stride(c, 0))

"""The kernels and arguments that stand in for those of `products` under bfloat16 or int8."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.kernels import amx, bfloat16, int8
from ops.kernels.attention import SQUARES
from ops.kernels.matmul import GRADIENT_BLOCK, ROW_BLOCK, panel_vectors
from ops.plan.node_plan import NodePlan
from ops.plan.weights import Weight
from ops.runtime import cpu
from ops.runtime.buffers import padded
from ops.runtime.cache import Kernel
from ops.runtime.lanes import AMX_SIDE
from ops.runtime.program import Call, span

MOST_UPCOMING = 6  # matrices, which is more than a multiply has time to fetch


def bfloat16_panels(plan: NodePlan, weights: Sequence[Weight], depth: int, vectors: int, backward: bool) -> Array:
    """Return the weights' panels in pairs, and plan the calls that fill them."""
    words = _paired_depth(depth)
    width = AMX_SIDE if cpu.has_matrix_unit() else panel_vectors(vectors) * cpu.LANES
    panels = plan.matrix(-(-vectors * cpu.LANES // width) * words, width).view(np.uint32)
    first = 0
    for weight in weights:
        rows, columns = weight.data.shape
        if backward == weight.table:
            copy = Call(bfloat16.pack_paired, span(rows), (panels, words, weight.whole, first), columns)
        else:
            block = _words(plan, "packing", cpu.LANES, -(-columns // 2))
            arguments = (panels, words, weight.whole, columns, first, block)
            copy = Call(bfloat16.pack_paired_transposed, span(rows), arguments, columns)
        plan.add_packing(replace(copy, parallel_group="packing"), weight)
        first += padded(weight.shape[0])
    return panels


def bfloat16_multiply(plan: NodePlan, call: Call, depth: int) -> Call:
    """Return the call that stands in for one of `matmul.multiply`."""
    call = replace(call, cost=call.cost // 2)
    words = _words(plan, "left", ROW_BLOCK, _paired_depth(depth))
    if cpu.has_matrix_unit():
        sums = _scratch(plan, "sums", AMX_SIDE, AMX_SIDE)
        return replace(call, kernel=amx.multiply_amx, arguments=(*call.arguments, words, sums))
    upcoming = np.zeros((MOST_UPCOMING, 2), np.int64)
    arguments = (*call.arguments, words, upcoming)
    return replace(call, kernel=bfloat16.multiply_paired, arguments=arguments, upcoming=upcoming)


def bfloat16_weight_gradient(
    plan: NodePlan, gradient: Array, left: Array, right: Array
) -> tuple[Kernel, Sequence[Any]]:
    widths = {"left": left.shape[1], "right": right.shape[1]}
    if not cpu.has_matrix_unit():
        x_words, d_words = (_words(plan, side, GRADIENT_BLOCK // 2, width) for side, width in widths.items())
        upcoming = np.array([(each.ctypes.data, each.strides[0]) for each in (left, right)], np.int64)
        return bfloat16.weight_gradient_paired, (gradient, left, right, x_words, x_words.T, d_words, upcoming)
    panels = [_words(plan, side, amx.panels(width) * amx.PANEL_ROWS, AMX_SIDE) for side, width in widths.items()]
    transposed = _words(plan, "transposed", AMX_SIDE, GRADIENT_BLOCK)
    sums = _scratch(plan, "sums", AMX_SIDE, AMX_SIDE)
    return amx.weight_gradient_amx, (gradient, left, right, *panels, transposed, sums)


def attention_words(plan: NodePlan, side: int) -> Array:
    """Return attention's `words`. Its tiles are too small for a matrix unit, and Intel's vector units gain nothing."""
    if plan.whole.compute.precision == "bfloat16" and not cpu.has_matrix_unit():
        return _words(plan, "attention", SQUARES * side, side)
    return plan.matrix(1, 1)  # of floats, so that no second tile is compiled


def int8_scratch(plan: NodePlan, depth: int) -> tuple[Array, Array, Array]:
    """Return the last three arguments of `int8.multiply_int8`."""
    words = _scratch(plan, "left", ROW_BLOCK, int8.packed_depth(depth)).view(np.int32)
    ranges = _scratch(plan, "ranges", ROW_BLOCK, 2 * -(-depth // int8.BLOCK))
    return words, ranges, _scratch(plan, "sums", cpu.TILE_ROWS, cpu.TILE_VECTORS * cpu.LANES)


def _scratch(plan: NodePlan, role: str, rows: int, width: int) -> Array:
    """Return a scratch matrix with `rows` for each thread."""
    return plan.whole.memory.scratch(plan.path, role, plan.threads * rows, width)


def _words(plan: NodePlan, role: str, rows: int, width: int) -> Array:
    return _scratch(plan, role, rows, width).view(np.uint32)


def _paired_depth(depth: int) -> int:
    words = -(-depth // 2)
    return padded(words) if cpu.has_matrix_unit() else words

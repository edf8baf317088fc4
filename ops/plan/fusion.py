"""Fuses row-wise calls across nodes: multiplies, and the norms, biases, activations, sums and dropout between them.

A thread takes a block of rows through the whole chain, so each call reads what the last one left in the cache, and
no thread waits between them. It goes by what calls say of themselves, so it applies to any graph.
"""

from collections.abc import Sequence

import numpy as np

from ops.base.arrays import Array
from ops.kernels.matmul import ROW_BLOCK
from ops.runtime.program import Call, Chain, Entry

ROWS_PER_WIDTH = 4  # with fewer rows than a quarter of a width, threads do better to split the weights than the rows
SMALL_FLOPS = 32_768
FEW_ROWS = 16


def fuse(entries: Sequence[Entry]) -> list[Entry]:
    fused: list[Entry] = []
    chain: list[Call] = []
    late: list[Call] = []
    joining = chain
    for entry in entries:
        if not isinstance(entry, Call) or entry.order == "strict":
            fused += [*_close(chain), *late, entry]
            chain = []
            late = []
            joining = fused  # type: ignore[assignment]
            continue
        if entry.order == "by_row" and chain and entry.span is not chain[0].span:
            fused += _close(chain)
            chain = []
        joining = {"by_row": chain, "late": late, "joins": joining}[entry.order]
        joining.append(entry)
    return [*fused, *_close(chain), *late]


def _close(calls: Sequence[Call]) -> list[Entry]:
    if not _worth_fusing(calls):
        return list(calls)
    _list_upcoming(calls)
    widest = max(matrix.shape[1] for call in calls for matrix in _matrices(call))
    return [Chain(calls, ROW_BLOCK, max(ROW_BLOCK, widest // ROWS_PER_WIDTH + 1), _between_large_weights(calls))]


def _matrices(call: Call) -> list[Array]:
    return [each for each in call.arguments if isinstance(each, np.ndarray) and each.ndim == 2]


def _list_upcoming(calls: Sequence[Call]) -> None:
    """Tell each multiply which values the chain first uses after it, up to the end of the next multiply."""
    seen: set[int] = set()
    free_rows: list[Array] = []
    height = 0  # of a matrix that has a row for each of the chain's
    for call in calls:
        for matrix in _matrices(call):
            if free_rows and matrix.ctypes.data not in seen and matrix.dtype == np.float32 and len(matrix) == height:
                free_rows.pop(0)[:] = matrix.ctypes.data, matrix.strides[0]
            seen.add(matrix.ctypes.data)
        if call.upcoming is not None:
            free_rows = list(call.upcoming)
            height = len(call.arguments[0])


def _between_large_weights(calls: Sequence[Call]) -> list[Call | Chain]:
    """Chain the calls between large weights. Even with few rows, each thread can read all of a small one."""
    entries: list[Call | Chain] = []
    small: list[Call] = []
    for call in calls:
        if call.flops > SMALL_FLOPS or (call.order == "joins" and not small):
            entries += [*_chained(small), call]
            small = []
        else:
            small.append(call)
    return [*entries, *_chained(small)]


def _chained(calls: list[Call]) -> Sequence[Call | Chain]:
    return [Chain(calls, ROW_BLOCK, FEW_ROWS)] if _worth_fusing(calls) else calls


def _worth_fusing(calls: Sequence[Call]) -> bool:
    return sum(call.cost > 0 and call.order == "by_row" for call in calls) > 1

"""Keeps fixed weights at half their size for multiplies, where that loses nothing.

Language models are published in bfloat16, so the lower 16 bits of each float32 are zero. Generating a token reads every
weight once, and is bound by the speed of memory. The tile widens the halves again, so results are the same bit for bit.
"""

import numpy as np

from ops.base.arrays import Array
from ops.kernels.matmul import panel_vectors
from ops.plan.node_plan import NodePlan
from ops.plan.plan import Plan
from ops.plan.weights import Weight
from ops.runtime.buffers import aligned, padded
from ops.runtime.cpu import LANES

LEAST_FLOATS = 50_000  # a smaller weight stays in the cache anyway


def compact_panels(plan: NodePlan, weight: Weight, backward: bool) -> Array | None:
    """Return a weight's panels as uint16, or None if it may change or needs all its bits.

    They are kept with the weight, so every plan and network shares them.
    """
    trains = plan.training and plan.trains and weight not in plan.fixed
    if trains or weight.update_threads is not None or plan.whole.bfloat16 or weight.data.size < LEAST_FLOATS:
        return None
    transposed = backward != weight.table
    if transposed not in weight.compact:
        weight.compact[transposed] = _panels(weight.data.view(np.uint32), transposed)
    if weight.compact[transposed] is not None:
        plan.whole.compacted.append((weight, weight.compact))
    return weight.compact[transposed]


def is_outdated(plan: Plan) -> bool:
    """Return whether a weight that a plan reads in compact form has been set, or been given to an optimiser."""
    return any(weight.compact is not read or weight.update_threads is not None for weight, read in plan.compacted)


def _panels(bits: Array, transposed: bool) -> Array | None:
    if any(np.bitwise_or.reduce(part, axis=None) & 0xFFFF for part in (bits[0], bits)):  # one row usually shows it
        return None
    bits = bits.T if transposed else bits
    depth, columns = bits.shape
    width = panel_vectors(padded(columns) // LANES) * LANES
    count = -(-columns // width)
    panels = aligned(count * depth * width, np.uint16).reshape(count, depth, width)
    for panel, first in zip(panels, range(0, columns, width), strict=True):
        panel[:, : columns - first] = bits[:, first : first + width] >> 16
    return panels.reshape(count * depth, width)

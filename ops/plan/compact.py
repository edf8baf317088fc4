"""Smaller copies of fixed weights, laid out for multiplies: in int8 if that is asked for, else in bfloat16 if exact.

Language models are published in bfloat16, so the lower 16 bits of each float32 are zero. Generating a token reads every
weight once, and is bound by the speed of memory. The tile widens the halves again, so results are the same bit for bit.

A copy is kept with its weight, so that every plan and network shares it, until the weight is set or trained.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.kernels import int8
from ops.kernels.matmul import panel_vectors
from ops.plan.node_plan import NodePlan
from ops.plan.plan import Plan
from ops.plan.weights import Weight
from ops.runtime.buffers import aligned, matrix, padded
from ops.runtime.cpu import LANES

LEAST_FLOATS = 50_000  # a smaller weight stays in the cache anyway


class Compact(NamedTuple):
    panels: Array
    scales: Array | None = None  # if the panels are in int8, as `ops.kernels.int8` describes


def compact_copy(plan: NodePlan, weights: Sequence[Weight], backward: bool) -> Compact | None:
    """Return the right operand of a `product` in compact form, or None if it may change or must keep all its bits."""
    whole = plan.whole
    precision = whole.compute.precision
    if precision == "bfloat16" or sum(weight.data.size for weight in weights) < LEAST_FLOATS:
        return None
    if precision == "float32" and len(weights) > 1:
        return None
    if whole.training and any(weight in whole.trained for weight in weights):
        return None
    has_optimizer = any(weight.update_threads is not None for weight in weights)
    make = _quantised if precision == "int8" else _halved
    if not has_optimizer:
        found = _cached(weights, (precision, backward, *map(id, weights)), lambda: make(_operand(weights, backward)))
    elif whole.training and precision == "int8":
        # An earlier stage trained it. A resumed run can't know that, and must round alike.
        found = make(_operand(weights, backward))
    else:
        return None
    if found is not None:
        whole.compacted.append([(weight, weight.compact, weight.update_threads) for weight in weights])
    return found


def is_outdated(plan: Plan) -> bool:
    """Return whether a weight that a plan reads in compact form has been set, or been given to an optimiser."""
    return any(
        weight.compact is not copies or weight.update_threads != threads
        for operand in plan.compacted
        for weight, copies, threads in operand
    )


def _cached(weights: Sequence[Weight], key: Any, make: Any) -> Compact | None:
    if not all(key in weight.compact for weight in weights):
        made = make()
        for weight in weights:
            weight.compact[key] = made
    found: Compact | None = weights[0].compact[key]
    return found


def _operand(weights: Sequence[Weight], backward: bool) -> Array:
    """Return the [depth, columns] matrix that the weights form. Each starts at a whole vector."""
    parts = [weight.data.T if weight.table else weight.data for weight in weights]
    for weight in weights:
        weight.wait()
    spaced = [np.pad(part, [(0, 0), (0, -part.shape[1] % LANES)]) for part in parts[:-1]]
    joined = np.hstack([*spaced, parts[-1]]) if spaced else parts[0]
    return joined.T if backward else joined


def _empty_panels(depth: int, columns: int, dtype: Any) -> Array:
    width = panel_vectors(padded(columns) // LANES) * LANES
    count = -(-columns // width)
    return aligned(count * depth * width, dtype).reshape(count, depth, width)


def _halved(operand: Array) -> Compact | None:
    bits = operand.view(np.uint32)
    if any(np.bitwise_or.reduce(part, axis=None) & 0xFFFF for part in (bits[0], bits)):  # one row usually shows it
        return None
    depth, columns = bits.shape
    panels = _empty_panels(depth, columns, np.uint16)
    width = panels.shape[2]
    for panel, first in zip(panels, range(0, columns, width), strict=True):
        panel[:, : columns - first] = bits[:, first : first + width] >> 16
    return Compact(panels.reshape(-1, width))


def _quantised(operand: Array) -> Compact | None:
    """Return None for a weight that isn't finite, so that its outputs show it."""
    depth, columns = operand.shape
    scales = matrix(1 + -(-depth // int8.BLOCK), columns)
    scales[0] = np.maximum(operand.max(0), -operand.min(0)) / 127
    if not np.isfinite(scales[0]).all():
        return None
    words = int8.packed_depth(depth)
    panels = _empty_panels(words, columns, np.int32)
    width = panels.shape[2]
    divisors = np.maximum(scales[0], np.finfo(np.float32).tiny)
    for panel, first in zip(panels, range(0, columns, width), strict=True):
        own = slice(first, first + width)
        rounded = np.rint(operand[:, own] / divisors[own])
        scales[1:, own] = np.add.reduceat(rounded, np.arange(0, depth, int8.BLOCK))
        levels = np.zeros((4 * words, width), np.int8)
        levels[:depth, : columns - first] = rounded
        by_byte = panel.view(np.int8).reshape(-1, LANES, width, 4)
        for byte in range(4):
            by_byte[..., byte] = levels.reshape(-1, 4, LANES, width)[:, byte]
    return Compact(panels.reshape(-1, width), scales)

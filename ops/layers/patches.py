"""Convolution as a matrix multiply: each output row gets its window's input rows side by side."""

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.layers.base import images
from ops.plan.levels import Rows
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.plan.value import Value
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, add_to, columns, keep, load, share, splat, store


def empty_patches(plan: NodePlan, x: Value, rows: Rows, taps: int) -> Value:
    # Whole vectors are written at any column, so a row needs room for one more.
    width = taps * x.width
    return Value(rows, width, x.requires_grad, plan.matrix(rows.capacity, width + LANES)[:, :width])


def patch_cost(x: Value, taps: int) -> int:
    return 4 * taps * -(-x.width // LANES)


# `x` and `d_x` are [input rows, N], `patches` and `d_patches` [output rows, taps * N], and `origins` [rows, taps].
# `origins[r, t]` is the input row under tap `t` of output row `r`, or negative. With a `spread`, the table is for one
# image of `group` output rows and `spread` input rows, and repeats.


def gather_patches(work: Work, patches: Array, x: Array, origins: Array, group: int, spread: int) -> None:
    width = x.shape[1]
    for row in share(work):
        image = row // group if spread else 0
        for tap in range(origins.shape[1]):  # each tap overwrites the spare lanes of the one before
            origin = origins[row - image * group, tap]
            for column in columns(x):
                value = load(x, image * spread + origin, column) if origin >= 0 else splat(0.0)
                store(patches, row, tap * width + column, value)


def scatter_patches(work: Work, d_x: Array, d_patches: Array, origins: Array, group: int, spread: int) -> None:
    """Windows overlap, so threads take whole images."""
    width, images = d_x.shape[1], work.stop // group
    for row in range(images * work.part // work.parts * group, images * (work.part + 1) // work.parts * group):
        image = row // group
        for tap in range(origins.shape[1]):
            origin = origins[row - image * group, tap]
            for column in range(0, width if origin >= 0 else 0, LANES):
                value = keep(load(d_patches, row, tap * width + column), width - column, 0.0)
                add_to(d_x, image * spread + origin, column, value)


def window_origins(plan: NodePlan, x: Shape, kernel: int, stride: int, padding: int) -> Array:
    """Return, for each output pixel, the input pixel under each tap, or -1 outside the image."""
    origins = plan.integers(windowed(x, 1, kernel, stride, padding).pixels, kernel * kernel)
    if any(origins.strides):  # else it is a stand-in for what can't fit in memory
        pixels = np.pad(np.arange(x.pixels).reshape(x.dims[1:]), padding, constant_values=-1)
        windows = np.lib.stride_tricks.sliding_window_view(pixels, (kernel, kernel))[::stride, ::stride]
        origins.reshape(windows.shape)[...] = windows
    return origins


def windowed(x: Shape, channels: int, kernel: int, stride: int, padding: int) -> Shape:
    sides = [(side + 2 * padding - kernel) // stride + 1 for side in images(x).dims[1:]]
    if min(sides) < 1:
        raise InputError(f"its kernel of {kernel} is larger than its input {x}.", "kernel")
    return Shape(x.level, (channels, *sides))

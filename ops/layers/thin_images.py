"""The patches of images with few channels, which would leave most of a vector empty.

In a tight copy of an image, with its padding, each row of a window is one run of numbers.
`x` is [images * pixels, channels], `tight` [threads, all its numbers], and `patches` [output rows, taps * channels].
"""

import numpy as np

from ops.base.arrays import Array
from ops.kernels.scalars import element, set_element
from ops.plan.node_plan import NodePlan
from ops.plan.structure import Shape
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, keep, load, share, store


def add_gathering(
    plan: NodePlan, x: Array, shape: Shape, kernel: int, stride: int, padding: int, patches: Array
) -> None:
    channels, height, width = shape.dims
    down, across = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
    line = (width + 2 * padding) * channels
    tight = plan.matrix(plan.threads, (height + 2 * padding) * line + LANES)
    sizes = np.array([height, width, down, across, kernel, stride, padding], np.int64)
    cost = shape.pixels * channels + 2 * down * across * kernel * -(-kernel * channels // LANES)
    plan.call(gather_thin, plan.level(shape.level).rows, patches, x, tight, sizes, cost=cost)


def gather_thin(work: Work, patches: Array, x: Array, tight: Array, sizes: Array) -> None:
    height, width, down, across = sizes[0], sizes[1], sizes[2], sizes[3]
    kernel, stride, padding, channels = sizes[4], sizes[5], sizes[6], x.shape[1]
    line, run = (width + 2 * padding) * channels, kernel * channels
    for image in share(work):
        for channel in range(channels):
            for y in range(height):
                first, pixel = (y + padding) * line + padding * channels + channel, (image * height + y) * width
                for step in range(width):
                    set_element(tight, work.slot, first + step * channels, element(x, pixel + step, channel))
        for y in range(down):
            top = (image * down + y) * across
            for tap in range(kernel):
                for column in range(0, run, LANES):  # each vector overwrites the spare lanes of the one before
                    first = (y * stride + tap) * line + column
                    for step in range(across):
                        value = load(tight, work.slot, first + step * stride * channels)
                        store(patches, top + step, tap * run + column, keep(value, run - column, 0.0))

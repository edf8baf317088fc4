"""How NumPy arrays enter and leave a plan."""

import math

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.node_plan import NodePlan
from ops.plan.structure import UNLABELLED, UNSEEN, Picked, Shape
from ops.plan.value import Value
from ops.runtime.cpu import LANES
from ops.runtime.lanes import Work, inline, prefetch, share, splat, store
from ops.runtime.program import Call, Program

FEW = 32  # ids, which Python compares sooner than a kernel starts


class FieldInput:
    """A field's buffer. Whatever the padding holds stops here."""

    def __init__(self, plan: NodePlan, name: str) -> None:
        self.name = name
        self.shape = (shape := plan.shape)
        self.level = plan.level(plan.shape.level)
        rows = self.level.rows
        if shape.classes is not None:
            self.value = Value(rows, 1, False, plan.integers(rows.capacity))
        else:
            self.value = plan.value(rows, math.prod(shape.dims))
        self._buffer = self.value.data
        self._range = np.zeros(2, np.int64)
        ids = [Call(find_range, rows.span, (self._range, self._buffer), 0)] if shape.classes is not None else []
        self._find_range = Program(ids, threads=1)
        self._threads = plan.threads
        self._picking: tuple[Picked, Program] | None = None
        if len(shape.dims) > 1:
            self.value = _as_image(plan, self.value, shape)

    def pick(self, picked: Picked) -> Program:
        """Return the program that copies the picked rows, on a level with no padding."""
        source = picked.source
        rows = self.level.rows
        buffer = self._buffer
        if self._picking is None or self._picking[0].source is not source or self._picking[0].scale != picked.scale:
            assert source.shape[1:] == self.shape.dims and source.flags.c_contiguous
            own = picked._replace(rows=np.zeros(rows.capacity, np.int64))
            arguments = (buffer, source.reshape(len(source), -1), own.rows, float(own.scale))
            self._picking = own, Program([Call(pick_rows, rows.span, arguments, 2 * buffer.shape[1])], self._threads)
        own, program = self._picking
        own.rows[: len(picked.rows)] = picked.rows
        return program

    def load(self, values: Array, rows: int) -> None:
        classes = self.shape.classes
        buffer = self._buffer[:rows]
        ids = classes is not None
        if values.shape != (rows, *self.shape.dims) or values.dtype.kind not in ("iu" if ids else "fiub"):
            expected = f"{'whole numbers' if ids else 'numbers'} of shape {[rows, *self.shape.dims]}"
            raise InputError(f"{self.name!r} needs {expected}, not {values.dtype} of shape {list(values.shape)}.")
        buffer[...] = values.reshape(buffer.shape)
        if self.level.padding_span[1]:
            buffer[self.level.padding_rows] = UNLABELLED if ids else 0
        if classes is not None and rows:
            if rows > FEW:  # after a step, NumPy's reductions would have to be fetched from memory
                self._find_range.run()
            low, high = min(ends := (self._range if rows > FEW else buffer).tolist()), max(ends)
            if low < UNSEEN or high >= classes:
                bad = low if low < UNSEEN else high
                raise InputError(f"{self.name!r} holds the id {bad}, but its ids are 0 to {classes - 1}.")


def pick_rows(work: Work, out: Array, source: Array, rows: Array, scale: float) -> None:
    """out[R, N] = source[rows[R], N] * scale."""
    for row in share(work):
        into, given, later = out[row], source[rows[row]], rows[min(row + 2, work.stop - 1)]
        for word in range(0, source.strides[0] // 4, 16):  # the rows are scattered over the whole data set
            prefetch(source, later, word)
        for column in range(len(into)):
            into[column] = np.float32(given[column]) * np.float32(scale)


def find_range(work: Work, ends: Array, ids: Array) -> None:
    ends[0] = ends[1] = ids[0]
    for row in range(work.stop):
        ends[0], ends[1] = min(ends[0], ids[row]), max(ends[1], ids[row])


def shown(stored: Array, shape: Shape, rows: int) -> Array:
    """Return a view of a buffer as `[rows, *dims]`."""
    if len(shape.dims) <= 1:
        return stored[:rows]
    return np.moveaxis(stored[: rows * shape.pixels].reshape(rows, *shape.dims[1:], shape.width), -1, 1)


def read(value: Value, shape: Shape, rows: int, gradient: bool = False) -> Array:
    """Return a copy of a value or of its gradient, from whichever form the plan computed."""
    if value.planar is not None:
        return read(value.planar, Shape(shape.level, (value.planar.width,)), rows, gradient).reshape(rows, *shape.dims)
    stored = value.gradient if gradient else value.stored
    if stored is not None:
        return shown(stored, shape, rows).copy()
    if value.distinct is None or gradient:
        return np.zeros((rows, *shape.dims), np.float32)
    distinct, index = value.distinct
    return distinct.data[index[:rows]]


def _as_image(plan: NodePlan, planar: Value, shape: Shape) -> Value:
    def make() -> Array:
        pixels = plan.matrix(image.rows.capacity, shape.width)
        plan.call(planes_to_pixels, planar.rows, pixels, False, planar.data, cost=planar.width)
        return pixels

    def backward(gradient: Array) -> None:
        d_planes, add = plan.gradient_to_put(planar)
        plan.call(pixels_to_planes, planar.rows, d_planes, add, gradient, cost=planar.width)

    image = Value(plan.rows(shape), shape.width, planar.requires_grad, make=make, planar=planar)
    plan.on_backward(image, backward)
    return image


@inline
def clear_last_vector(matrix: Array, row: int) -> None:
    """Zero a row's last vector. A multiply that added to it in the last batch may have left NaN in its spare lanes."""
    store(matrix, row, (matrix.shape[1] - 1) // LANES * LANES, splat(0.0))


# `planes` is [images, channels * pixels], and `pixels` [images * pixels, channels].


def planes_to_pixels(work: Work, pixels: Array, add: int, planes: Array) -> None:
    count = planes.shape[1] // pixels.shape[1]
    for image in share(work):
        for pixel in range(count if pixels.shape[1] % LANES and not add else 0):
            clear_last_vector(pixels, image * count + pixel)
        for channel in range(pixels.shape[1]):
            for pixel in range(count):
                row = image * count + pixel
                pixels[row, channel] = planes[image, channel * count + pixel] + (pixels[row, channel] if add else 0)


def pixels_to_planes(work: Work, planes: Array, add: int, pixels: Array) -> None:
    count = planes.shape[1] // pixels.shape[1]
    for image in share(work):
        if not add:
            clear_last_vector(planes, image)
        for channel in range(pixels.shape[1]):
            for pixel in range(count):
                column = channel * count + pixel
                planes[image, column] = pixels[image * count + pixel, channel] + (planes[image, column] if add else 0)

"""The memory layouts of values with several axes, and the index expressions by which generated code finds them.

The matrices that users see are flat, in the cell's order of axes. In a kernel's own memory, the axis that fills the
SIMD lanes comes last, and is rounded up to whole vectors.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ops.base.arrays import Array
from ops.cells.sizes import Axis
from ops.runtime.buffers import padded
from ops.runtime.cpu import LANES

SKEW = 16  # floats between values, so that large ones don't all start in the same cache set


@dataclass(frozen=True)
class Access:
    matrix: str
    row: str
    start: str  # the column of the first number
    strides: Mapping[str, int]
    own: bool  # in the kernel's own memory, whose spare lanes may hold anything
    by_vectors: bool  # whether whole vectors can be read and written

    def at(self, indexes: Mapping[str, str]) -> str:
        """Return the arguments of `load`. Axes without an index are at their start."""
        steps = [(indexes[axis], stride) for axis, stride in self.strides.items() if axis in indexes]
        terms = [self.start, *(index if stride == 1 else f"({index}) * {stride}" for index, stride in steps)]
        return f"{self.matrix}, {self.row}, {' + '.join(term for term in terms if term != '0') or '0'}"

    def on_row(self, row: str) -> "Access":
        return replace(self, row=row)


@dataclass
class Layouts:
    """The layouts of a kernel that works on one slice, which starts at `first` along the axis `sliced`."""

    priority: Sequence[str]  # the first of these that a value has fills its lanes
    extents: Mapping[str, int]  # of each axis, within a slice
    sliced: str | None = None
    used: dict[str, int] = field(default_factory=dict)  # floats in a row of each of the kernel's own matrices

    def lane(self, axes: Sequence[Axis]) -> str | None:
        return next((name for name in self.priority if name in dict(axes)), None)

    def allocate(self, matrix: str, row: str, axes: Sequence[Axis], spare_lanes: bool = False) -> Access:
        """Reserve room for a value in the kernel's own memory. With `spare_lanes`, each number gets a vector."""
        strides, size = self._strides(axes, None if spare_lanes else self.lane(axes))
        start = self.used.get(matrix, 0)
        self.used[matrix] = start + size + (SKEW if size % 256 == 0 else 0)
        return Access(matrix, row, str(start), strides, own=True, by_vectors=True)

    def lanes_last(self, matrix: str, row: str, axes: Sequence[Axis]) -> Access:
        """Return the access to a whole matrix that is laid out as the kernel's own memory is."""
        return Access(matrix, row, "0", self._strides(axes, self.lane(axes))[0], own=True, by_vectors=True)

    def columns(self, axes: Sequence[Axis]) -> tuple[Array, int]:
        """Return the column that `lanes_last` gives each of a value's numbers, and the width of such a matrix."""
        strides, size = self._strides(axes, self.lane(axes))
        indexes = np.indices([axis.width for axis in axes]).reshape(len(axes), -1)
        return np.array([strides[axis.name] for axis in axes], np.int64) @ indexes, size

    def _strides(self, axes: Sequence[Axis], lane: str | None) -> tuple[dict[str, int], int]:
        strides, size = ({lane: 1}, padded(self.extents[lane])) if lane else ({}, LANES)
        for name in (axis.name for axis in reversed(axes) if axis.name != lane):
            strides[name], size = size, size * self.extents[name]
        return strides, size

    def flat(self, matrix: str, row: str, axes: Sequence[Axis]) -> Access:
        strides = {axis.name: math.prod(later.width for later in axes[n + 1 :]) for n, axis in enumerate(axes)}
        start = f"first * {strides[self.sliced]}" if self.sliced in strides else "0"
        by_vectors = True
        if lane := self.lane(axes):
            ends_the_row = self.extents[lane] == math.prod(axis.width for axis in axes)
            by_vectors = strides[lane] == 1 and (self.extents[lane] % LANES == 0 or ends_the_row)
        return Access(matrix, row, start, strides, own=False, by_vectors=by_vectors)

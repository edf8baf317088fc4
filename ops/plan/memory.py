"""Allocates a plan's buffers, and keeps count of them."""

import math
from collections import defaultdict

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ops.base.arrays import Array
from ops.runtime import buffers


class Memory:
    """Past the machine's limit, buffers are stand-ins, so that the refusal can give the whole estimate."""

    def __init__(self) -> None:
        self.bytes: dict[str, int] = defaultdict(int)  # by the path of the node that asked
        self._left = buffers.memory_limit()

    def matrix(self, path: str, rows: int, width: int) -> Array:
        if self._fits(path, 4 * rows * buffers.row_stride(width)):
            return buffers.matrix(rows, width)
        return as_strided(np.zeros(1, np.float32), (rows, width), (0, 0))

    def integers(self, path: str, *shape: int) -> Array:
        if self._fits(path, 8 * math.prod(shape)):
            return np.zeros(shape, np.int64)
        return as_strided(np.zeros(1, np.int64), shape, [0] * len(shape))

    def _fits(self, path: str, size: int) -> bool:
        self.bytes[path] += size
        self._left -= size
        return self._left >= 0

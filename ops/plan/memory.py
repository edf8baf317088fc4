"""Allocates a plan's buffers, and keeps count of them."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ops.base.arrays import Array
from ops.plan.levels import Rows
from ops.runtime import buffers


class Memory:
    """A plan's allocator. Past the machine's limit it gives stand-ins, so that the refusal has the whole estimate."""

    def __init__(self) -> None:
        self.bytes: dict[str, int] = defaultdict(int)  # by the path of the node that asked
        self._left = buffers.memory_limit()
        self._lent: dict[int, tuple[Array, Hashable]] = {}  # by the buffer's id, with its kind
        self._returned: list[tuple[Array, Hashable]] = []
        self._free: dict[Hashable, list[Array]] = defaultdict(list)
        self._scratch: dict[Hashable, Array] = {}

    def borrow(self, path: str, rows: Rows, width: int) -> Array:
        """Return a matrix that may have served another value of this shape, and so is likely to be in the cache."""
        free = self._free[rows, width]
        buffer = free.pop() if free else self.matrix(path, rows.capacity, width)
        self._lent[id(buffer)] = buffer, (rows, width)
        return buffer

    def give_back(self, buffer: Array | None) -> None:
        """Release a borrowed buffer, which no later call may read. Any other buffer is left as it is."""
        if lent := self._lent.pop(id(buffer), None):
            self._returned.append(lent)

    def keep_only(self, needed: Iterable[Array | None]) -> None:
        kept = set(map(id, needed))
        for buffer, _ in list(self._lent.values()):
            if id(buffer) not in kept:
                self.give_back(buffer)

    def settle(self) -> None:
        """Make released buffers available. Call it where every call so far must end before any later one starts."""
        for buffer, kind in self._returned:
            self._free[kind].append(buffer)
        self._returned.clear()

    def scratch(self, path: str, role: str, rows: int, width: int) -> Array:
        """Return a matrix that the next call is done with. All that ask for its like share it, so it stays cached."""
        if (role, rows, width) not in self._scratch:
            self._scratch[role, rows, width] = self.matrix(path, rows, width)
        return self._scratch[role, rows, width]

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

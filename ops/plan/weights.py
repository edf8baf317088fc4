"""Parameters, stored as the kernels want them and shown as PyTorch lays them out."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.runtime.buffers import matrix, padded
from ops.runtime.lanes import block
from ops.runtime.program import finish, span


@dataclass(eq=False)
class ChangeCount:
    """Counts the writes to some weights, so that a network knows when to pack them again."""

    value: int = 0


_SHARED_COUNT = ChangeCount()


class Weight:
    """A table is stored as [entries, size], a vector as one row, and anything else as [inputs, outputs]."""

    def __init__(self, shape: tuple[int, ...], table: bool = False) -> None:
        self.shape = shape
        self.table = table and len(shape) == 2
        rows, width = stored_shape(shape, self.table)
        self.whole = matrix(padded(rows), width)  # with zero rows, so that it can be transposed in square blocks
        self.data = self.whole[:rows]
        self.grad = matrix(rows, width)
        # Lookups add to `row_grads`, where row `i` is for the entry `touched[i]`, so that a step reaches little
        # memory. `place` is `i + 1` for each entry that has such a row. The whole gradient is that plus `grad`.
        self.row_grads = matrix(rows if self.table else 1, width)
        self.place, self.touched = np.zeros((2, len(self.row_grads)), np.int64)
        self.touched_span = span()
        self.changes = _SHARED_COUNT
        self.update_threads: int | None = None  # those of its optimiser, which may still be at work between steps
        self.compact: dict[Any, Any] = {}  # see ops/plan/compact.py

    def wait(self) -> None:
        """Let the latest update end. Whatever reads or writes the values outside a training step calls this first."""
        if self.update_threads is not None:
            finish(self.update_threads)

    def shown(self, stored: Array) -> Array:
        """Return a view, in PyTorch's layout, of an array that is stored like this weight."""
        if self.table or len(self.shape) < 2:
            return stored if self.table else stored[0].reshape(self.shape)
        return np.moveaxis(stored.reshape(*self.shape[2:], self.shape[1], self.shape[0]), (-1, -2), (0, 1))

    def get(self) -> Array:
        return self.view().copy()

    def view(self) -> Array:
        """Return the values without a copy. The next step changes them."""
        self.wait()
        return self.shown(self.data)

    def gradient(self) -> Array:
        self.wait()
        gradient = self.shown(self.grad).copy()
        count = self.touched_span[1]
        if count:
            gradient[self.touched[:count]] += self.row_grads[:count]
        return gradient

    def set(self, values: Array) -> None:
        if np.shape(values) != self.shape:
            raise InputError(
                f"a weight of shape {list(self.shape)} can't take values of shape {list(np.shape(values))}."
            )
        self.view()[...] = values
        self.changes.value += 1
        self.compact = {}

    def add_gradient(self, values: Array) -> None:
        self.wait()
        if not self.table:
            self.shown(self.grad)[...] += values
            return
        self.touched[self.touched_span[1] :] = np.flatnonzero(self.place == 0)
        self.place[self.touched] = np.arange(len(values)) + 1
        self.touched_span[1] = len(values)
        self.row_grads += values[self.touched]

    def zero_gradient(self) -> None:
        self.wait()
        for stored in (self.grad, self.row_grads):
            whole = block(stored, 0, len(stored), 0, padded(stored.shape[1]))  # a NaN reaches the spare lanes too
            whole[whole.any(1)] = 0  # rows that were never written stay unmapped
        self.place[:] = self.touched_span[1] = 0

    def clone(self) -> Weight:
        copy = Weight(self.shape, self.table)
        copy.view()[...] = self.view()
        return copy


def stored_shape(shape: tuple[int, ...], table: bool) -> tuple[int, int]:
    if table and len(shape) == 2:
        return shape[0], shape[1]
    return math.prod(shape[1:]), shape[0] if shape else 1

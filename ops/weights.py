"""Parameters, stored as the kernels want them and shown as PyTorch lays them out."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterable, Mapping
from typing import ClassVar

import numpy as np

from ops.errors import InputError, suggest
from ops.kernels.buffers import matrix, padded, require_memory, row_stride
from ops.kernels.lanes import block
from ops.kernels.program import span
from ops.node import Node
from ops.structure import Array

COPIES_IN_TRAINING = 7  # the values, gradient, two moments, two packed forms and a checkpoint


class Weight:
    """A table is stored as [entries, size], a vector as one row, and anything else as [inputs, outputs]."""

    changes: ClassVar[int] = 0  # counts writes to any weight, so that a network knows when to pack again

    def __init__(self, shape: tuple[int, ...], table: bool = False) -> None:
        self.shape, self.table = shape, table and len(shape) == 2
        rows, width = _stored_shape(shape, self.table)
        self.whole = matrix(padded(rows), width)  # with zero rows, so that it can be transposed in square blocks
        self.data, self.grad = self.whole[:rows], matrix(rows, width)
        # Lookups add to `row_grads`, where row `i` is for the entry `touched[i]`, so that a step reaches little
        # memory. `place` is `i + 1` for each entry that has such a row. The whole gradient is that plus `grad`.
        self.row_grads = matrix(rows if self.table else 1, width)
        self.place, self.touched = np.zeros((2, len(self.row_grads)), np.int64)
        self.touched_span = span()

    def shown(self, stored: Array) -> Array:
        """A view, in PyTorch's layout, of an array that is stored like this weight."""
        if self.table or len(self.shape) < 2:
            return stored if self.table else stored[0].reshape(self.shape)
        return np.moveaxis(stored.reshape(*self.shape[2:], self.shape[1], self.shape[0]), (-1, -2), (0, 1))

    def get(self) -> Array:
        return self.shown(self.data).copy()

    def gradient(self) -> Array:
        gradient, count = self.shown(self.grad).copy(), self.touched_span[1]
        if count:
            gradient[self.touched[:count]] += self.row_grads[:count]
        return gradient

    def set(self, values: Array) -> None:
        if np.shape(values) != self.shape:
            raise InputError(
                f"a weight of shape {list(self.shape)} can't take values of shape {list(np.shape(values))}."
            )
        self.shown(self.data)[...] = values
        Weight.changes += 1

    def add_gradient(self, values: Array) -> None:
        if not self.table:
            self.shown(self.grad)[...] += values
            return
        self.touched[self.touched_span[1] :] = np.flatnonzero(self.place == 0)
        self.place[self.touched], self.touched_span[1] = np.arange(len(values)) + 1, len(values)
        self.row_grads += values[self.touched]

    def zero_gradient(self) -> None:
        for stored in (self.grad, self.row_grads):
            whole = block(stored, 0, len(stored), 0, padded(stored.shape[1]))  # a NaN reaches the spare lanes too
            whole[whole.any(1)] = 0  # rows that were never written stay unmapped
        self.place[:] = self.touched_span[1] = 0

    def clone(self) -> Weight:
        copy = Weight(self.shape, self.table)
        copy.data[...] = self.data
        return copy


class Weights(dict[str, Weight]):
    """By `NODE.PARAM`."""

    @staticmethod
    def create(nodes: Iterable[Node], seed: int, existing: Mapping[str, Weight] | None = None) -> Weights:
        """Each weight has its own random stream, so changing one node leaves the others as they were."""
        uses = [(node, name, parameter) for node in nodes for name, parameter in node.parameters.items()]
        uses.sort(key=lambda use: use[0].share is not None)  # an owner's initialiser comes before a sharer's
        tables = {node.weight_name(name) for node, name, parameter in uses if parameter.kind == "table"}
        floats: dict[str, int] = {}
        for node, name, parameter in uses:
            rows, width = _stored_shape(parameter.shape, node.weight_name(name) in tables)
            floats[node.weight_name(name)] = rows * row_stride(width)
        if floats:
            largest = max(floats, key=floats.__getitem__)
            advice = f"Its largest weight is {largest!r}: lower that node's size, or shrink its input."
            key = f"model.nodes.{largest.rpartition('.')[0]}"
            require_memory(4 * COPIES_IN_TRAINING * sum(floats.values()), "training this model", advice, key)
        weights = Weights()
        for node, name, parameter in uses:
            if (full := node.weight_name(name)) in weights:
                continue
            if existing and full in existing:
                weights[full] = existing[full]
                continue
            weights[full] = Weight(parameter.shape, full in tables)
            rng = np.random.default_rng([seed % 2**64, zlib.crc32(full.encode())])
            weights[full].set(node.init.get(name, parameter.init).draw(parameter.shape, rng))
        return weights

    def arrays(self) -> dict[str, Array]:
        return {name: weight.get() for name, weight in self.items()}

    def assign(self, arrays: Mapping[str, Array]) -> None:
        """Set all of the given weights, or none."""
        for name, values in arrays.items():
            if name not in self:
                raise InputError(f"the model has no weight {name!r}.{suggest(name, self)}")
            if np.shape(values) != self[name].shape:
                raise InputError(f"weight {name!r} has shape {list(self[name].shape)}, not {list(np.shape(values))}.")
        for name, values in arrays.items():
            self[name].set(values)

    def clone(self) -> Weights:
        return Weights({name: weight.clone() for name, weight in self.items()})

    def zero_gradients(self) -> None:
        for weight in self.values():
            weight.zero_gradient()


def _stored_shape(shape: tuple[int, ...], table: bool) -> tuple[int, int]:
    if table and len(shape) == 2:
        return shape[0], shape[1]
    return math.prod(shape[1:]), shape[0] if shape else 1

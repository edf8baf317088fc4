"""All the weights of a graph's nodes, by name."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError, suggest
from ops.network.node import Node, trained_kinds
from ops.plan.weights import ChangeCount, Weight, stored_shape
from ops.runtime.buffers import require_memory, row_stride

COPIES_IN_TRAINING = 8  # the values, gradient, two moments, two packed forms, the best so far and a checkpoint
COPIES_IN_USE = 3  # the values, their packed form and the checkpoint


class Weights(dict[str, Weight]):
    """By `NODE.PARAM`."""

    @staticmethod
    def create(
        nodes: Iterable[Node], seed: int, existing: Mapping[str, Weight] | None = None, training: bool = True
    ) -> Weights:
        """Each weight has its own random stream, so changing one node leaves the others as they were."""
        uses = [(node, name, parameter) for node in nodes for name, parameter in node.parameters.items()]
        uses.sort(key=lambda use: use[0].share is not None)  # an owner's initialiser comes before a sharer's
        tables = {node.weight_name(name) for node, name, parameter in uses if parameter.kind == "table"}
        floats: dict[str, int] = {}
        for node, name, parameter in uses:
            rows, width = stored_shape(parameter.shape, node.weight_name(name) in tables)
            floats[node.weight_name(name)] = rows * row_stride(width)
        if floats:
            largest = max(floats, key=floats.__getitem__)
            advice = f"Its largest weight is {largest!r}: lower that node's size, or shrink its input."
            key = f"model.nodes.{largest.rpartition('.')[0]}"
            trained = trained_kinds(node for node, _, _ in uses) if training else {}
            total = sum(
                size * (COPIES_IN_TRAINING if name in trained else COPIES_IN_USE) for name, size in floats.items()
            )
            require_memory(4 * total, "training this model" if training else "this model", advice, key)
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

    def checksum(self) -> str:
        value = 0
        for name in sorted(self):
            self[name].wait()
            value = zlib.crc32(np.ascontiguousarray(self[name].data).data, value)
        return f"{value:08x}"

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

    def use_own_change_count(self) -> None:
        """Keep writes to these weights and to all others from making each other's networks pack again."""
        changes = ChangeCount()
        for weight in self.values():
            weight.changes = changes

    def zero_gradients(self) -> None:
        for weight in self.values():
            weight.zero_gradient()

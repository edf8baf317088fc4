"""Runs a network over examples, and puts each head's predictions back in their order."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.network.network import Network
from ops.plan.structure import Batch
from runner.data.predictions import Prediction
from runner.fields.examples import Examples
from runner.inference.heads import Head


def predict_rows(
    network: Network, heads: Sequence[Head], examples: Examples, batches: Iterable[Batch]
) -> dict[str, Prediction]:
    if not examples.count:  # every row was empty, and each still gets its record
        return {head.node.path: _no_rows(head) for head in heads}
    found: dict[str, list[Any]] = {}
    network.reset_state()
    for batch in batches:
        network.forward(batch)
        for head in heads:
            parts = head.predict(network, network.weights, batch)
            if head.node.path not in found:
                found[head.node.path] = [_room_for(part, _rows(examples, head.level)) for part in parts]
            for whole, part in zip(found[head.node.path], parts, strict=True):
                if whole is not None:
                    whole[batch.origins[head.level]] = part
    return {head.node.path: Prediction(head.target, *found[head.node.path]) for head in heads}


def _no_rows(head: Head) -> Prediction:
    shape = head.node.input_shapes[-1]
    if shape.classes is None:
        return Prediction(head.target, np.zeros((0, shape.width), np.float32), None)
    return Prediction(head.target, np.zeros(0, np.int64), np.zeros((0, shape.classes), np.float32))


def _rows(examples: Examples, level: str) -> int:
    return int(examples.offsets[level][-1]) if level in examples.offsets else examples.count


def _room_for(part: Array | None, rows: int) -> Array | None:
    if part is None:
        return None
    return np.zeros((rows, *part.shape[1:]), np.float32 if part.dtype.kind == "f" else part.dtype)

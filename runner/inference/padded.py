"""Packed rows as the padded arrays that an ONNX export takes and gives."""

from collections.abc import Mapping

import numpy as np

from ops.base.arrays import Array
from ops.network.onnx_graph import LENGTHS, fields_with_lengths
from ops.plan.structure import Batch, Layout, Level, Shape


def padded_inputs(batch: Batch, fields: Mapping[str, Shape]) -> dict[str, Array]:
    arrays = {}
    for name, shape in fields.items():
        level = shape.level
        rows = batch.values[name].astype(np.float32 if shape.classes is None else np.int64)
        arrays[name] = padded(rows, level, batch.layouts)
        while level.parent is not None:
            lengths = padded(batch.layouts[level.name].lengths, level.parent, batch.layouts)
            arrays |= {each + LENGTHS: lengths for each in fields_with_lengths(fields, level)}
            level = level.parent
    return arrays


def padded(rows: Array, level: Level, layouts: Mapping[str, Layout]) -> Array:
    """With an axis of at least one step for each level below the example, and zeros after each sequence."""
    while level.parent is not None:
        layout = layouts[level.name]
        real = np.arange(layout.lengths.max(initial=1)) < layout.lengths[:, None]
        spread = np.zeros((*real.shape, *rows.shape[1:]), rows.dtype)
        spread[real] = rows[layout.real]
        rows, level = spread, level.parent
    return rows

"""Runs an ONNX export in ONNX Runtime, on made-up input, beside Treadle's own kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ops.base.errors import RunError
from ops.layers.abilities import length_limits
from ops.network.network import Network
from ops.network.node import Node
from ops.plan.structure import Batch, Layout, Level, Shape
from runner.inference.arrays import padded, padded_inputs

TOLERANCE = 1e-4  # of an output's largest value, or of 1 if that is more
EXAMPLES = 3
LONGEST = 7


def open_session(content: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3  # it warns of each optional input
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


def check_export(
    content: bytes,
    network: Network,
    fields: Mapping[str, Shape],
    outputs: Mapping[str, str],
    scaling: str | None = None,
) -> float:
    """Return the largest difference. `outputs` has the name in the file of each node to compare."""
    batch = _made_up(fields, list(network.nodes.values()))
    worst = 0.0
    network.forward(batch)
    inputs = padded_inputs(batch, fields) | ({scaling: np.ones((EXAMPLES, 3))} if scaling else {})
    try:
        results = open_session(content).run(list(outputs.values()), inputs)
    except Exception as error:  # its errors share no other base
        raise RunError(f"ONNX Runtime can't run the export, so it was not written: {error}") from None
    for path, found in zip(outputs, results, strict=True):
        expected = padded(network.value(path), network.shapes[path].level, batch.layouts)
        finite = np.isfinite(expected)  # made-up numbers may lie outside a formula's domain
        difference = np.abs(found[finite] - expected[finite]).max(initial=0) / np.abs(expected[finite]).max(initial=1)
        if not difference <= TOLERANCE:
            problem = f"ONNX Runtime differs from Treadle at node {path!r} by {difference:.1e}, past {TOLERANCE:.0e}"
            raise RunError(f"{problem}, so the export was not written. Find the first such node with node=PATH.")
        worst = max(worst, float(difference))
    return worst


def _made_up(fields: Mapping[str, Shape], nodes: Sequence[Node]) -> Batch:
    rng = np.random.default_rng(0)
    batch = Batch({}, {})
    longest = min([LONGEST, *length_limits(node.op for node in nodes)])

    def rows(level: Level) -> int:
        if level.name not in batch.layouts:
            lengths = rng.integers(1, longest + 1, rows(level.parent)) if level.parent else [EXAMPLES]
            batch.layouts[level.name] = Layout.packed(lengths)
        return batch.layouts[level.name].rows

    for name, shape in fields.items():
        size = (rows(shape.level), *shape.dims)
        batch.values[name] = rng.integers(0, shape.classes, size) if shape.classes else rng.random(size, np.float32)
    return batch

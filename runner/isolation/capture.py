"""What each node reads in a real batch.

The values come from the float64 references, so capturing compiles and runs no kernel.
"""

import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.structure import Batch, Layout, add_strided
from runner.graph.graph import Graph
from runner.isolation import rows
from runner.isolation.case import Case, alone, weights_of
from runner.isolation.writing import write_case

EXAMPLES = 2
LONGEST_SEQUENCE = 12
MOST_WEIGHTS = 1_000_000  # in one logged config; the checkpoint has the rest
MOST_IN_ALL = 5_000_000  # or the configs of a large model would be another copy of it


def write_configs(graph: Graph, weights: Weights, batch: Batch, folder: Path) -> None:
    """One config for each node, with the output that it should give."""
    left = MOST_IN_ALL
    for case in capture(graph, weights, batch, graph.nodes):
        size = sum(array.size for array in case.weights.values())
        if size <= min(MOST_WEIGHTS, left):
            left -= size
            write_case(case, folder)
        else:
            fresh = dataclasses.replace(case, weights={}, expected=None)
            write_case(fresh, folder, "The trained weights are too large to log, so this runs with fresh ones.")


def capture(graph: Graph, weights: Weights, batch: Batch, paths: Iterable[str]) -> Iterator[Case]:
    """A case for each of these nodes, on a few short examples of the batch."""
    paths = list(paths)
    nodes = graph.needed_for(paths)
    fields = {name: graph.fields[name] for node in nodes for name in node.inputs if name in graph.fields}
    small, _ = rows.select(batch, fields, rows.small_examples(batch, fields, EXAMPLES), longest=LONGEST_SEQUENCE)
    values = dict(small.values)
    for node in nodes:
        case = case_from(node, weights, [values[name] for name in node.inputs], small.layouts)
        output = _output(case)
        if node.path in paths:
            yield dataclasses.replace(case, expected=output)
        if output is None:  # the checks will say why, and the nodes after it shouldn't fail for it
            output = rows.generate_values(node.shape, case.output_size[0], np.random.default_rng(0))
        values[node.path] = output
        add_strided(small.layouts, [node.shape.level])


def _output(case: Case) -> Array | None:
    try:
        with np.errstate(over="ignore"):
            output = case.reference(*case.float64()).astype(np.float32)
    except Exception:  # a plug-in's code may raise anything
        return None
    return output if output.shape == case.output_size and np.isfinite(output).all() else None


def case_from(node: Node, weights: Weights, inputs: list[Array], layouts: dict[str, Layout]) -> Case:
    """`inputs` and `layouts` have no padding."""
    arrays, node = weights_of(node, weights), alone(node)
    if {parameter.kind for parameter in node.parameters.values()} == {"table"} and node.input_shapes[0].classes:
        # Only the rows that are read: a table can be hundreds of megabytes.
        used, ids = np.unique(inputs[0], return_inverse=True)
        shape = dataclasses.replace(node.input_shapes[0], classes=len(used))
        node, inputs = dataclasses.replace(node, input_shapes=(shape,)), [ids]
        arrays = {name: table[used] for name, table in arrays.items()}
    used_layouts = {name: layouts[name] for name in rows.levels_of(node.input_shapes)}
    return Case(node, arrays, Batch(dict(zip(node.inputs, inputs, strict=True)), used_layouts))

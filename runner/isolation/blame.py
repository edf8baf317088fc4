"""Finds the node where a step stopped being finite, by running the step again."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import Loss
from ops.network.network import Network
from ops.network.node import Node
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout
from runner.base.paths import command_line, shown
from runner.base.plugins import plugin_of
from runner.graph.graph import Graph
from runner.isolation import rows
from runner.isolation.capture import case_from
from runner.isolation.case import Case, Kernels, differentiable_inputs
from runner.isolation.equations import failing_equation
from runner.isolation.writing import write_case


def blame(
    graph: Graph,
    weights: Weights,
    network: Network,
    batches: Sequence[Batch],
    step: int,
    folder: Path,
    training: bool = True,
) -> str:
    """Names the first node to give NaN or infinity, and writes its config in `folder/isolation`.

    `network` must carry the recurrent state that the step began with.
    """
    read = {name: shape for name, shape in graph.fields.items() if name in network.shapes}
    graph = dataclasses.replace(graph, nodes=network.nodes, fields=read)  # a node that feeds no loss never ran
    before = weights.arrays()  # a pass in training mode moves running statistics
    try:
        with np.errstate(all="ignore"):
            found = _search(graph, weights.clone(), network, batches, step, training)
    finally:
        weights.assign(before)
    if found is None:
        return "Every node's output and gradients are finite, but too large to add up."
    case, sentence = found
    if case.node.op.carries() != "nothing" and any(_continues(layout) for layout in case.batch.layouts.values()):
        sentence += " It went on from the state of the batch before, which its isolation config lacks."
    try:
        path = write_case(case, folder / "isolation", f"This node stopped a run with {step} steps done.")
    except OSError as error:
        return f"{sentence} Its isolation config couldn't be written: {error.strerror}."
    command = ["task=isolate", f"isolation_file={shown(path)}"]
    if plugin := plugin_of(type(case.node.op)):
        command.append(f"plugins=[{plugin}]")
    return f"{sentence}\nTo run it alone on the same inputs: {command_line(*command)}"


def _search(
    graph: Graph, weights: Weights, network: Network, batches: Sequence[Batch], step: int, training: bool
) -> tuple[Case, str] | None:
    for index, batch in enumerate(batches):
        carried = network.state()
        network.forward(batch, training, step * len(batches) + index)  # the dropout masks of `accumulate`
        # Every node's value joins the fields, so that one selection strips the padding from all.
        shapes = {name: graph.shape(name) for name in [*graph.fields, *graph.nodes]}
        values = {name: network.value(name) if name in graph.nodes else batch.values[name] for name in shapes}
        real, _ = rows.select(Batch(values, batch.layouts), shapes, range(batch.layouts[EXAMPLE.name].rows))
        for name, layout in real.layouts.items():
            streams = batch.layouts[name]
            real.layouts[name] = dataclasses.replace(layout, carry_in=streams.carry_in, carry_out=streams.carry_out)
        found = _forward(graph, weights, real) or (_backward(graph, weights, real, carried) if training else None)
        if found:
            return found
    return None


def _forward(graph: Graph, weights: Weights, real: Batch) -> tuple[Case, str] | None:
    for node in graph.nodes.values():
        if not _finite(real.values[node.path]):
            case = _case(node, weights, real)
            sources = {f"its input {name!r}": case.batch.values[name] for name in differentiable_inputs(case.node)}
            sources |= {f"its weight {name!r}": array for name, array in case.weights.items()}
            cause = next((f", as is {name}" for name, array in sources.items() if not _finite(array)), "")
            sentence = f"{_named(node)} is the first whose output is NaN or infinite{cause}."
            return case, sentence + failing_equation(case, backward=False)
    return None


def _backward(graph: Graph, weights: Weights, real: Batch, carried: dict[str, Array]) -> tuple[Case, str] | None:
    """Find the first bad gradient. Each node runs alone, as a network keeps only sums over a value's readers."""
    gradients: dict[str, Array] = {}
    for node in reversed(list(graph.nodes.values())):
        if isinstance(node.op, Loss):
            seed = node.op.reported_weight / (node.count_targets(real) or 1)
            gradients[node.path] = np.full_like(real.values[node.path], seed)
        if node.path not in gradients or not _needs_gradient(graph, node.path):
            continue
        case = dataclasses.replace(_case(node, weights, real), output_gradient=gradients[node.path])
        (kernels := Kernels(case)).network.set_state(carried)
        outputs = kernels.run(case.batch, gradients[node.path], training=True)
        made = {} if node.frozen else {f"its weight {n!r}": array for n, array in outputs.weight_gradients.items()}
        for name, own_name in zip(node.inputs, case.node.inputs, strict=True):
            if own_name in outputs.input_gradients and _needs_gradient(graph, name):
                gradients[name] = made[f"its input {name!r}"] = (
                    gradients.get(name, 0) + outputs.input_gradients[own_name]
                )
        for name, array in made.items():
            if not _finite(array):
                sentence = f"{_named(node)} is the first, going backward, to give a gradient that is NaN or infinite"
                return case, f"{sentence}: that of {name}.{failing_equation(case, backward=True)}"
    return None


def _continues(layout: Layout) -> bool:
    return layout.carry_in is not None and bool((layout.carry_in >= 0).any())


def _needs_gradient(graph: Graph, name: str) -> bool:
    return any(node.parameters and not node.frozen for node in graph.needed_for([name]))


def _case(node: Node, weights: Weights, real: Batch) -> Case:
    return case_from(node, weights, [real.values[name] for name in node.inputs], real.layouts)


def _named(node: Node) -> str:
    return f"Node {node.path!r} ({node.op.name})"


def _finite(array: Array) -> bool:
    return bool(np.isfinite(array).all())

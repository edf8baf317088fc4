"""Writes a model as one ONNX file, with what its user needs to know in the metadata."""

import json
from importlib.util import find_spec
from pathlib import Path

from ops.base.atomic import replacing
from ops.base.errors import InputError
from ops.network.network import Network
from ops.network.onnx_graph import OnnxGraph
from runner.export.onnx_check import check_export
from runner.graph.pretrained.source import head_names
from runner.inference.model import Model
from runner.inference.predicting import Predictor

FORMAT = 1


def export_onnx(model: Model, target: Path, node: str | None = None) -> tuple[OnnxGraph, float | None]:
    """Also gives the largest difference from ONNX Runtime, or None where that is not installed."""
    predictor = model.predictor(node)
    outputs = predictor.scored
    network = Network(model.graph.needed_for(outputs), model.parameters, keep=outputs)
    # Finding a whole sequence takes a search, which is left to the file's user.
    losses = [head.node for head in predictor.heads if head.op.predicts(head.node.input_shapes) != "sequences"]
    scaling = predictor.whole_table.scaling_input if predictor.whole_table and losses else None
    nodes = [*network.nodes.values(), *losses]
    graph = OnnxGraph(nodes, model.parameters.arrays(), outputs, scaling, head_names(model.graph.blocks))
    if find_spec("onnx") is None:
        raise InputError("writing ONNX needs the package onnx. Install it with: pip install onnx onnxruntime", "output")
    from runner.export.onnx_file import serialise

    content = serialise(graph, _metadata(predictor, graph))
    difference = None
    if find_spec("onnxruntime"):
        difference = check_export(content, network, graph.fields, graph.output_names, scaling)
    with replacing(target) as partial:
        partial.write_bytes(content)
    return graph, difference


def _metadata(predictor: Predictor, graph: OnnxGraph) -> dict[str, str]:
    targets = {head.node.path: head.target for head in predictor.heads}
    described = json.loads(predictor.schema.to_json())["fields"]
    entries = {
        "treadle_format": FORMAT,
        "fields": {name: field for name, field in described.items() if name in (*graph.fields, *targets.values())},
        "targets": targets,
        "states": {f"{name}_in": f"{name}_out" for name in graph.states},
        "window": predictor.batching.chosen.context,
    }
    return {key: json.dumps(value) for key, value in entries.items()}

"""An ONNX graph as the bytes of a file. This alone imports `onnx`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ops.base.errors import InputError
from ops.network.onnx_graph import OnnxGraph, Port
from ops.onnx.builder import Body, Operation

OPSET = 21
IR_VERSION = 10  # ONNX Runtime refuses the newest that `onnx` would write
MOST_BYTES = 2**31 - 2**24  # protobuf's limit, less room for all but the weights


def serialise(graph: OnnxGraph, metadata: Mapping[str, str]) -> bytes:
    used = set(graph.outputs)
    operations = _nodes(graph.builder.operations, used)
    arrays = {name: array for name, array in graph.builder.constants.items() if name in used}
    if (size := sum(array.nbytes for array in arrays.values())) > MOST_BYTES:
        raise InputError(f"the weights take {size / 2**30:.1f} GiB, and an ONNX file holds less than 2.")
    # An input that is also an initializer may be left out.
    arrays |= {name: port.default for name, port in graph.inputs.items() if port.default is not None}
    initializers = [numpy_helper.from_array(array, name) for name, array in arrays.items()]
    model = helper.make_model(
        helper.make_graph(operations, "treadle", _ports(graph.inputs), _ports(graph.outputs), initializers),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="treadle",
    )
    helper.set_model_props(model, dict(metadata))
    return model.SerializeToString()


def _nodes(operations: Iterable[Operation], used: set[str]) -> list[Any]:
    """Those that `used` depends on. It gains all that they read."""
    nodes = []
    for each in reversed(list(operations)):
        if used.intersection(each.outputs):
            used.update(each.inputs)
            attributes = {
                key: _body(value, used) if isinstance(value, Body) else value for key, value in each.attributes.items()
            }
            nodes.append(helper.make_node(each.kind, each.inputs, each.outputs, each.outputs[0], **attributes))
    return nodes[::-1]


def _body(body: Body, used: set[str]) -> Any:
    used.update(body.outputs)
    inputs = [helper.make_empty_tensor_value_info(name) for name in body.inputs]
    outputs = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * body.rank) for name in body.outputs]
    return helper.make_graph(_nodes(body.operations, used), "step", inputs, outputs)


def _ports(ports: Mapping[str, Port]) -> list[Any]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype)), port.dims)
        for name, port in ports.items()
    ]

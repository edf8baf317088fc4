"""Every op's ONNX form in ONNX Runtime, against the op's float64 reference, with NaN in the padding."""

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.cells.functions import FUNCTIONS
from ops.layers.base import Context, Loss
from ops.network.onnx_graph import OnnxGraph
from ops.plan.structure import EXAMPLE, Layout
from runner.export.onnx_check import open_session
from runner.inference.arrays import padded, padded_inputs
from tests.ops.cells.test_random_cells import random_cell
from tests.ops.harness import CELLS, WORDS, assert_close, cell, graph, random_batch, random_weights, reference, vectors
from tests.ops.layers.test_references import CASES, FIELDS

pytest.importorskip("onnxruntime")
onnx = pytest.importorskip("onnx")

FIELDS = FIELDS | {"even": vectors(WORDS, 8), "start": vectors(EXAMPLE, 8)}
SEQUENCE_CELLS = [path.stem for path in sorted(CELLS.glob("*.yaml")) if cell(path.stem).links in ((), ("prev",))]
ODD_CELL = {
    "axes": {"n": 3, "m": 2},
    "inputs": ["x", "y"],
    "state": {"s": ["size", "n"], "total": []},
    "output": "out",
    "matrices": {"W": ["n"], "V": ["size", "m"], "U": ["size"], "Y": ["size"]},
    "vectors": {"b": {"axes": ["n", "m"], "value": 0}},
    "equations": {
        "s": "zoneout(tanh(layer_norm(prev.s + x * (W @ x)) + Y @ y), prev.s, 0.2)",
        "total": "prev.total * 0.5 + mean(sum(s, n), size) / n + sum(0.25, m)",
        "out": "softmax(V @ s, m) * b + erf(total) ** 2 + gelu_exact(U @ dropout(prev.s, 0.1)) + abs(x) ** 1.5",
    },
}
ATTENDING = {
    "inputs": ["x", "source"],
    "attends": ["source"],
    "state": ["h"],
    "matrices": ["W", "K", "V"],
    "equations": {"a": "softmax(sum((K @ source) * prev.h, size))", "h": "tanh(W @ x + V @ sum(a * source))"},
}
MORE = [
    ("recurrence", "x everywhere", {"cell": Cell.from_mapping("attending", ATTENDING), "size": 6, "layers": 2}),
    ("dense", "x", {"size": 4, "adapter": 2}),
    ("attention", "even", {"heads": 4, "key_heads": 2, "rotary": True, "bias": True, "window": 3}),
    ("attention", "x letters", {"heads": 2, "size": 6}),
    ("attention", "sentence x", {"heads": 2, "size": 6, "bias": True}),
    ("attention", "letters", {"causal": True}),
    ("positions", "letters", {"kind": "sinusoidal"}),
    ("formula", "image image", {"formula": "layer_norm(x) * softmax(y, size)"}),
    ("concat", "letters x", {}),
    ("crf", "letters letter_tag", {}),
    ("recurrence", "even start", {"cell": "lstm", "size": 8, "initial": "<last>"}),
    ("recurrence", "x even", {"cell": "lstm", "size": 8, "initial": {"c": "<last>"}, "output": "f"}),
    ("recurrence", "even sentence", {"cell": Cell.from_mapping("odd", ODD_CELL), "size": 8, "direction": "both"}),
]
STREAMED = [
    ("attention", "even", {"heads": 2, "key_heads": 1, "causal": True, "rotary": True}),
    ("attention", "even", {"causal": True, "window": 3}),
    ("attention", "even", {"causal": True, "window": 1}),
    ("positions", "even", {"length": 9}),
    ("positions", "even", {"kind": "sinusoidal"}),
    ("conv1d", "even", {"size": 3, "kernel": 4, "causal": True}),
    ("conv1d", "even", {"size": 3, "dilation": 2, "causal": True}),
    ("recurrence", "even", {"cell": "gru", "size": 5, "layers": 2, "initial": "learned"}),
    *(
        ("recurrence", "even", {"cell": name, "size": 8})
        for name in SEQUENCE_CELLS
        if cell(name).inputs == ("x",) and "x" not in cell(name).declared
    ),
]
FIELDS["letter_tag"] = type(FIELDS["tag"])(FIELDS["letters"].level, (), 5)


def exported(op, inputs, options, seed=0):
    from runner.export.onnx_file import serialise

    rng = np.random.default_rng(seed)
    if isinstance(options.get("cell"), str):
        options = options | {"cell": cell(options["cell"])}
    [node] = graph(FIELDS, node=(op, inputs, options))
    weights = random_weights([node], rng).arrays()
    built = OnnxGraph([node], weights, [] if isinstance(node.op, Loss) else ["node"])
    content = serialise(built, {})
    onnx.checker.check_model(content, full_check=True)
    batch = random_batch(FIELDS, rng, [4, 1, 9, 2, 6], Layout.packed)
    batch.values["steps"] = np.abs(batch.values["steps"]) + 1  # they count ahead, and ops take their root
    feeds = padded_inputs(batch, built.fields)
    for name, shape in built.fields.items():
        real = padded(np.ones(len(batch.values[name]), bool), shape.level, batch.layouts)
        feeds[name][~real] = 10**9 if shape.classes else np.nan
    return node, weights, batch, built, open_session(content), feeds


def compare(op, inputs, options, seed=0):
    node, weights, batch, _, session, feeds = exported(op, inputs, options, seed)
    if isinstance(node.op, Loss):
        own = {name: weights[node.weight_name(name)] for name in node.parameters}
        results = node.op.predict(batch.values[node.inputs[0]], own, Context(node.input_shapes, batch.layouts))
        expected, level = [each for each in results if each is not None], node.input_shapes[-1].level
    else:
        expected, level = [reference([node], batch.values | weights, batch.layouts)["node"]], node.shape.level
    found = session.run(None, feeds)
    assert len(found) >= len(expected)
    for each, wanted in zip(found, expected):
        assert_close(each, padded(wanted, level, batch.layouts), 2e-5)


@pytest.mark.parametrize(("op", "inputs", "options"), [*CASES, *MORE, *STREAMED], ids=lambda each: str(each)[:20])
def test_an_op_gives_its_reference_or_is_refused_by_name(op, inputs, options):
    if op in ("recursion", "transition_loss") or options.get("mode") == "root":
        with pytest.raises(InputError, match="node 'node' .* trees"):
            exported(op, inputs, options)
    elif op == "ctc":  # its prediction is a search, so an export ends at the scores before it
        with pytest.raises(InputError, match="node 'node' .* no ONNX form"):
            exported(op, inputs, options)
    elif op not in ("contrastive", "loss"):  # with no target, they predict nothing
        compare(op, inputs, options)


@pytest.mark.parametrize("seed", range(25))
def test_a_random_cell(seed):
    made = random_cell(np.random.default_rng(seed), ["prev"], tied=seed % 3 == 0)
    direction = ("forward", "both")[seed % 2]
    compare("recurrence", "even", {"cell": made, "size": 8 if seed % 3 == 0 else 5, "direction": direction}, seed)


@pytest.mark.parametrize(("op", "inputs", "options"), STREAMED, ids=lambda each: str(each)[:20])
def test_a_sequence_in_pieces_gives_what_it_gives_whole(op, inputs, options):
    *_, built, session, feeds = exported(op, inputs, options)
    [whole], lengths = session.run(["node"], feeds), feeds["even_lengths"]
    assert built.states and [each.name for each in session.get_inputs()] == ["even", "even_lengths"]
    done, states = np.zeros(5, np.int64), {}
    for sizes in ([1, 0, 2, 2, 3], [2, 1, 1, 0, 1], [1, 0, 6, 0, 2]):
        places = np.minimum(done[:, None] + np.arange(max(sizes)), 8)
        piece = {"even": feeds["even"][np.arange(5)[:, None], places], "even_lengths": np.array(sizes)}
        out, *finals = session.run(None, piece | states)
        states = {f"{name}_in": final for name, final in zip(built.states, finals, strict=True)}
        for row, size in enumerate(sizes):
            np.testing.assert_allclose(out[row, :size], whole[row, done[row] :][:size], atol=2e-5)
        done += sizes
    assert (done == lengths).all()


def test_what_follows_a_look_ahead_offers_no_state():
    options = {"cell": cell("gru"), "size": 3}
    nodes = graph(
        FIELDS, a=("recurrence", "x", options), b=("conv1d", "a", {"size": 3}), c=("recurrence", "b", options)
    )
    assert list(OnnxGraph(nodes, random_weights(nodes, np.random.default_rng(0)).arrays(), ["c"]).states) == ["a.h"]


def test_every_function_that_a_cell_can_call_has_a_form():
    for name, function in FUNCTIONS.items():
        assert callable(function.onnx) or onnx.defs.has(function.onnx or "") or not function.callable_by_name, name


EXPORTABLE = [
    (op, inputs, options)
    for op, inputs, options in [*CASES, *MORE]
    if op not in ("recursion", "transition_loss", "ctc", "contrastive", "loss") and options.get("mode") != "root"
]


@pytest.mark.parametrize(("op", "inputs", "options"), EXPORTABLE, ids=lambda each: str(each)[:20])
def test_a_batch_of_no_examples_gives_no_rows(op, inputs, options):
    *_, session, feeds = exported(op, inputs, options)
    for found, whole in zip(session.run(None, {name: x[:0] for name, x in feeds.items()}), session.run(None, feeds)):
        assert found.shape[0] == 0 and found.ndim == whole.ndim

"""Every op against its NumPy reference and finite differences, packed and with NaN in the padding."""

import numpy as np
import pytest

from ops.plan.structure import EXAMPLE, Layout, Shape
from tests.ops.harness import CHARS, NODES, OPS, WORDS, cell, check, graph, ids, random_batch, vectors

FIELDS = {
    "x": vectors(WORDS, 19),
    "y": vectors(WORDS, 19),
    "wide": vectors(WORDS, 600),
    "sentence": vectors(EXAMPLE, 19),
    "partner": vectors(EXAMPLE, 19),
    "counts": vectors(WORDS, 19),
    "units": vectors(EXAMPLE, 2),
    "letters": vectors(CHARS, 5),
    "everywhere": vectors(NODES, 7),
    "tree": ids(NODES, 1),
    "tag": ids(WORDS, 19),
    "flag": ids(WORDS, 2),
    "one": vectors(WORDS, 1),
    "image": Shape(EXAMPLE, (3, 9, 8)),
    "deep": Shape(EXAMPLE, (17, 5, 5)),
    "moves": vectors(NODES, 2),
    "spelling": ids(NODES, 19),
    "place": ids(CHARS, 6),
    "steps": vectors(WORDS, 1),
}
CASES = [
    ("embedding", "tag", {"size": 21}),
    ("embedding", "tag", {"one_hot": True}),
    ("dense", "x", {"size": 70, "activation": "tanh"}),
    ("dense", "wide", {"size": 150, "bias": False}),
    *(
        (name, "x", {})
        for name in ("sigmoid", "tanh", "relu", "softplus", "gelu", "gelu_exact", "silu", "softmax", "layer_norm")
    ),
    ("formula", "x y", {"formula": "max(x, y) / sqrt(1 + y * y) - log(1 + abs(x)) * exp(min(x, 0.5))"}),
    ("formula", "x x", {"formula": "layer_norm(x) * y"}),
    ("add", "x y sentence", {}),
    ("multiply", "x y", {}),
    ("concat", "one x sentence x", {}),
    ("concat", "image image", {}),
    ("dropout", "x", {"rate": 0.0}),
    ("rocket", "x", {"dilations": [1, 2, 5], "kernels": 3}),
    ("rocket", "letters", {"dilations": [1]}),
    ("batch_norm", "x", {}),
    ("batch_norm", "image", {}),
    *(("pool", "x", {"mode": mode}) for mode in ("last", "first", "ends", "mean", "max", "sum", "attention")),
    *(("pool", "letters", {"mode": mode}) for mode in ("ends", "mean", "max", "attention")),
    ("pool", "everywhere", {"mode": "root"}),
    ("conv1d", "x", {"size": 6, "kernel": 4}),
    ("conv1d", "letters", {"size": 17, "causal": True}),
    ("conv1d", "x", {"size": 19, "kernel": 4, "causal": True, "depthwise": True, "activation": "silu"}),
    ("conv1d", "letters", {"size": 5, "depthwise": True, "bias": False}),
    ("conv1d", "x", {"size": 6, "kernel": 4, "dilation": 3, "stride": 2}),
    ("conv1d", "letters", {"size": 5, "dilation": 2, "stride": 3, "causal": True, "depthwise": True}),
    ("attention", "x", {"heads": 2, "head_size": 4, "size": 5, "scale": 0.9}),
    ("layer_norm", "image", {"eps": 0.3}),
    ("attention", "x", {"causal": True}),
    ("attention", "x", {"heads": 2, "head_size": 6, "head_norm": 0.1, "bias": True, "output_bias": False}),
    ("attention", "x", {"head_size": 8, "rotary": True, "rotary_scaling": [8, 1, 4, 100]}),
    ("positions", "x", {"length": 9}),
    ("rms_norm", "x", {"eps": 0.3}),
    ("conv2d", "image", {"size": 5, "stride": 2, "padding": 1, "activation": "relu"}),
    ("conv2d", "deep", {"size": 18, "kernel": 2}),
    ("pool2d", "image", {}),
    ("pool2d", "deep", {"kernel": 3, "stride": 1}),
    ("pool2d", "image", {"mode": "mean", "kernel": 3, "stride": 2}),
    ("flatten", "image", {}),
    ("select", "x place", {}),
    ("select", "letters spelling", {}),
    ("ctc", "x spelling", {}),
    ("cross_entropy", "x tag", {}),
    ("cross_entropy", "x tag", {"class_weights": list(np.linspace(0, 2, 19))}),
    ("crf", "x tag", {}),
    ("cross_entropy", "x tag", {"label_smoothing": 0.1, "class_weights": list(np.linspace(0, 2, 19))}),
    *((name, "x y", {}) for name in ("mse", "mae", "huber", "smape")),
    ("focal", "x tag", {"gamma": 1.5}),
    ("poisson", "x counts", {}),
    ("negative_binomial", "x one counts", {}),
    ("gaussian", "x y counts", {}),
    ("distillation", "x y", {}),
    ("contrastive", "sentence partner", {"scale": 5}),
    ("loss", "x y", {"formula": "sum(exp(y) + x ** 2 - y, size)"}),
    ("transition_loss", "moves tree", {}),
    ("quantile", "x one", {"quantiles": [at / 20 for at in range(1, 20)]}),
    ("dense_steps", "sentence y", {"steps": 7}),
    ("rescale", "x units", {}),
    ("extrapolate", "units units steps", {}),
    ("calibrated_forecast", "x units units steps one", {}),
    ("forecast_error", "x one y", {}),
    ("binary_cross_entropy", "x y", {"positive_weight": 2.5}),
    ("binary_cross_entropy", "one flag", {}),
    *(
        ("recurrence", "x", {"cell": name, "size": 17})
        for name in ("lstm", "gru", "peephole", "layer_norm_lstm", "rnn")
    ),
    ("recurrence", "letters", {"cell": "gru", "size": 7, "direction": "both", "layers": 2, "initial": "learned"}),
    ("recurrence", "x", {"cell": "lstm", "size": 150, "direction": "backward", "initial": 0.3}),
    *(
        ("recursion", inputs, {"cell": name, "size": 17})
        for name in ("treelstm", "childsum", "recursive")
        for inputs in ("x tree", "everywhere")
    ),
]


@pytest.mark.parametrize(("make", "threads", "training"), [(Layout.packed, 1, False), (Layout.padded, 2, True)])
@pytest.mark.parametrize(("op", "inputs", "options"), CASES, ids=[f"{n}-{op}" for n, (op, _, _) in enumerate(CASES)])
def test_op(op, inputs, options, make, threads, training):
    rng, most_children = np.random.default_rng(0), 4 if options.get("cell") == "childsum" else 2
    if "cell" in options:
        options = options | {"cell": cell(options["cell"])}
    batch = random_batch(FIELDS, rng, [4, 1, 9, 2, 6], make, most_children)
    batch.values["tag"][2] = batch.values["flag"][1] = -1
    batch.values["counts"] = np.abs(batch.values["counts"]) * 3
    batch.values["steps"] = np.abs(batch.values["steps"]) + 1
    check(graph(FIELDS, node=(op, inputs, options)), batch, rng, threads, training)


def test_every_op_has_a_case():
    shipped = {name for name, op in OPS.items() if op.__module__.startswith("ops.")}
    assert shipped == {op for op, _, _ in CASES} | {"calibration"}  # by chance in training: see test_calibration.py


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_a_graph_with_fan_out_shortcuts_and_tied_weights(threads):
    rng = np.random.default_rng(1)
    nodes = graph(
        FIELDS,
        embed=("embedding", "tag", {"size": 40}),
        rnn=("recurrence", "embed", {"cell": cell("lstm"), "size": 40}),
        again=("recurrence", "rnn", {"cell": cell("lstm"), "size": 40, "share": "rnn"}),
        total=("add", "embed rnn again", {}),
        logits=("dense", "total", {"size": 19, "bias": False, "share": "embed"}),
        loss=("cross_entropy", "logits tag", {}),
    )
    batch = random_batch(FIELDS, rng, rng.integers(1, 9, 14))
    batch.values["tag"][[2, 5]] = -1, -2
    check(nodes, batch, rng, threads, exact=False)


def test_a_stack_of_image_ops():
    rng = np.random.default_rng(2)
    nodes = graph(
        FIELDS,
        conv=("conv2d", "image", {"size": 20, "padding": 1}),
        norm=("batch_norm", "conv", {}),
        pool=("pool2d", "norm", {}),
        flat=("flatten", "pool", {}),
        out=("dense", "flat", {"size": 3}),
    )
    check(nodes, random_batch(FIELDS, rng, [1] * 30), rng, 2)

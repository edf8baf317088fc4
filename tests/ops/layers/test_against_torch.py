"""From the same weights: loss and gradients within 1e-5 of the largest value, weights after 20 steps within 1e-3."""

import numpy as np
import pytest

from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan.structure import EXAMPLE, Shape
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import WORDS, assert_close, cell, graph, ids, random_batch, random_weights, vectors

torch = pytest.importorskip("torch")
F = torch.nn.functional
torch.set_num_threads(1)

GATES = {"lstm": "ifuo", "gru": "rzn"}
TEXT = {"chars": ids(WORDS, 23), "next": ids(WORDS, 23)}
OPTIMIZERS = [
    ("sgd", "SGD", {"lr": 0.3}),
    ("sgd", "SGD", {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.01}),
    ("sgd", "SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True}),
    ("adam", "Adam", {"lr": 0.01}),
    ("adam", "Adam", {"lr": 0.01, "weight_decay": 0.01}),
    ("adamw", "AdamW", {"lr": 0.01, "weight_decay": 0.1}),
    ("adagrad", "Adagrad", {"lr": 0.05}),
    ("rmsprop", "RMSprop", {"lr": 0.003}),
    ("rmsprop", "RMSprop", {"lr": 0.001, "momentum": 0.5}),
]


def tensors(arrays):
    return {name: torch.tensor(array, requires_grad=array.dtype.kind == "f") for name, array in arrays.items()}


def builtin_rnn(kind, w, x, lengths, layers=1, both=False):
    """PyTorch's own module on our parameters, with its redundant biases held at zero."""
    size = w["rnn.U_" + GATES[kind][0]].shape[0]
    module = getattr(torch.nn, kind.upper())(x.shape[1], size, layers, bidirectional=both)
    given = {}
    for layer in range(layers):
        for way in ["", "_reverse"][: 1 + both]:
            ours, theirs = (f"_l{layer}" if layer else "") + way, f"_l{layer}{way}"
            for name, letter in (("weight_ih", "W"), ("weight_hh", "U"), ("bias_ih", "b")):
                given[name + theirs] = torch.cat([w[f"rnn.{letter}_{gate}{ours}"] for gate in GATES[kind]])
            last = w.get(f"rnn.b_hn{ours}", torch.zeros(size))
            given["bias_hh" + theirs] = torch.cat([torch.zeros(size * (len(GATES[kind]) - 1)), last])
    packed = torch.nn.utils.rnn.pack_sequence(x.split(lengths), enforce_sorted=False)
    return torch.cat(torch.nn.utils.rnn.unpack_sequence(torch.func.functional_call(module, given, (packed,))[0]))


@pytest.mark.parametrize("kind", GATES)
@pytest.mark.parametrize(("name", "theirs", "options"), OPTIMIZERS)
def test_twenty_steps_of_a_character_model(kind, name, theirs, options):
    rng, lengths = np.random.default_rng(0), [12] * 6
    nodes = graph(
        TEXT,
        embed=("embedding", "chars", {"size": 10}),
        rnn=("recurrence", "embed", {"cell": cell(kind), "size": 37}),
        logits=("dense", "rnn", {"size": 23}),
        loss=("cross_entropy", "logits next", {}),
    )
    weights = random_weights(nodes, rng)
    network, w = Network(nodes, weights, compute=2), tensors(weights.arrays())
    ours = Optimizer(named_optimizer(name=name, **options), weights, nodes, threads=2, clip_norm=0.3)
    optimizer = getattr(torch.optim, theirs)(w.values(), **options)
    for step in range(20):
        batches = [random_batch(TEXT, rng, lengths[: 6 - 3 * part]) for part in range(1 + step % 2)]
        total, count = network.accumulate(batches, step)["loss"]
        chars, following = (torch.tensor(np.concatenate([batch.values[field] for batch in batches])) for field in TEXT)
        hidden = builtin_rnn(kind, w, w["embed.weight"][chars], [12] * (len(chars) // 12))
        loss = F.cross_entropy(F.linear(hidden, w["logits.weight"], w["logits.bias"]), following)
        optimizer.zero_grad()
        loss.backward()
        if step == 0:
            assert_close(total / count, loss.item())
            for key in w:
                assert_close(weights[key].gradient(), w[key].grad, what=key)
        assert_close(ours.step(options["lr"]), torch.nn.utils.clip_grad_norm_(w.values(), 0.3).item(), 1e-3)
        optimizer.step()
    for key in w:
        assert_close(weights[key].get(), w[key].detach(), 1e-3, key)


LENGTHS = [5, 1, 7]
FIELDS = {
    "x": vectors(WORDS, 6),
    "y": vectors(WORDS, 6),
    "tag": ids(WORDS, 6),
    "image": Shape(EXAMPLE, (3, 9, 8)),
}


def each(x, function):
    return torch.cat([function(sequence) for sequence in x.split(LENGTHS)])


def norm(x, w):
    return F.batch_norm(
        x, w["rnn.running_mean"].detach(), w["rnn.running_var"].detach(), w["rnn.weight"], w["rnn.bias"], True
    )


CASES = [
    *(
        (
            "recurrence",
            "x",
            {"cell": cell(k), "size": 9, "layers": 2, "direction": "both"},
            lambda w, k=k: builtin_rnn(k, w, w["x"], LENGTHS, 2, True),
        )
        for k in GATES
    ),
    ("layer_norm", "x", {}, lambda w: F.layer_norm(w["x"], (6,), w["rnn.weight"], w["rnn.bias"])),
    ("batch_norm", "x", {}, lambda w: norm(w["x"], w)),
    ("batch_norm", "image", {}, lambda w: norm(w["image"], w)),
    ("gelu", "x", {}, lambda w: F.gelu(w["x"], approximate="tanh")),
    *((name, "x", {}, lambda w, name=name: getattr(F, name)(w["x"])) for name in ("silu", "softplus", "relu", "tanh")),
    ("softmax", "x", {}, lambda w: w["x"].softmax(1)),
    ("pool", "x", {"mode": "max"}, lambda w: each(w["x"], lambda s: s.amax(0, True))),
    ("pool", "x", {"mode": "mean"}, lambda w: each(w["x"], lambda s: s.mean(0, True))),
    (
        "conv1d",
        "x",
        {"size": 4},
        lambda w: each(w["x"], lambda s: F.conv1d(s.T, w["rnn.weight"], w["rnn.bias"], padding=1).T),
    ),
    (
        "conv2d",
        "image",
        {"size": 4, "stride": 2, "padding": 1},
        lambda w: F.conv2d(w["image"], w["rnn.weight"], w["rnn.bias"], 2, 1),
    ),
    ("pool2d", "image", {}, lambda w: F.max_pool2d(w["image"], 2)),
    ("pool2d", "image", {"mode": "mean", "kernel": 3, "stride": 2}, lambda w: F.avg_pool2d(w["image"], 3, 2)),
    ("flatten", "image", {}, lambda w: w["image"].flatten(1)),
    ("mse", "x y", {}, lambda w: F.mse_loss(w["x"], w["y"], reduction="none").mean(1, True)),
    (
        "binary_cross_entropy",
        "x y",
        {"positive_weight": 3.0},
        lambda w: F.binary_cross_entropy_with_logits(
            w["x"], w["y"].detach(), reduction="none", pos_weight=torch.tensor(3.0)
        ).mean(1, True),
    ),
]


@pytest.mark.parametrize(("op", "inputs", "options", "theirs"), CASES, ids=[case[0] for case in CASES])
def test_op(op, inputs, options, theirs):
    rng, nodes = np.random.default_rng(0), graph(FIELDS, rnn=(op, inputs, options))
    weights, batch = random_weights(nodes, rng), random_batch(FIELDS, rng, LENGTHS)
    network, w = Network(nodes, weights, input_gradients=True), tensors(weights.arrays() | batch.values)
    network.forward(batch, training=True)
    expected = theirs(w)
    assert_close(network.value("rnn"), expected.detach())
    seed = rng.normal(size=expected.shape).astype(np.float32)
    network.backward({"rnn": seed})
    expected.backward(torch.tensor(seed))
    assert_close(network.gradient(inputs.split()[0]), w[inputs.split()[0]].grad)
    for name, weight in weights.items():
        if "running" in name:
            assert_close(weight.get(), w[name].detach(), what=name)
        else:
            assert_close(weight.gradient(), w[name].grad, what=name)


def test_class_weights_and_unlabelled_rows():
    rng, class_weights = np.random.default_rng(0), [0.5, 1, 2, 0, 3, 1]
    nodes = graph(FIELDS, loss=("cross_entropy", "x tag", {"class_weights": class_weights}))
    batch, network = random_batch(FIELDS, rng, LENGTHS), Network(nodes, {}, input_gradients=True)
    batch.values["tag"][[1, 4]] = -1
    total, count = network.accumulate([batch], 0)["loss"]
    w = tensors(batch.values)
    loss = F.cross_entropy(w["x"], w["tag"], torch.tensor(class_weights), ignore_index=-1)
    loss.backward()
    assert_close(total / count, loss.item())
    assert_close(network.gradient("x"), w["x"].grad)

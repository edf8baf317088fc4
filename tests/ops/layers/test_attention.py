"""Attention and what surrounds it, against the references, PyTorch, and itself in other batches."""

from dataclasses import replace

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Batch, Layout, Level
from tests.ops.harness import CHARS, WORDS, assert_close, check, graph, random_batch, random_weights, vectors

SOURCE = Level("source", EXAMPLE)
FIELDS = {"x": vectors(WORDS, 30), "sentence": vectors(EXAMPLE, 6), "letters": vectors(CHARS, 6)}
BOTH = FIELDS | {"memory": vectors(SOURCE, 7)}
CASES = [
    ("x", {"heads": 3, "bias": True}),
    ("x", {"heads": 2, "size": 64, "causal": True}),
    ("x", {"heads": 6, "key_heads": 2, "size": 36, "causal": True, "rotary": True, "window": 5}),
    ("x", {"heads": 1, "size": 70, "window": 40, "rotary": True, "rotary_base": 50}),
    ("x", {"heads": 5, "key_heads": 1, "causal": True, "window": 1}),
    ("x memory", {"heads": 2, "bias": True}),
    ("sentence x", {"heads": 2}),
    ("letters", {"heads": 2, "causal": True}),
    ("x letters", {"heads": 3}),
]


def make_batch(rng, make=Layout.packed, lengths=(4, 1, 131, 33, 7)):
    batch = random_batch(FIELDS, rng, list(lengths), make)
    batch.layouts["source"] = layout = make([3, 120, 0, 17, 1][: len(lengths)])
    batch.values["memory"] = np.where(layout.mask[:, None], rng.normal(size=(layout.rows, 7)), np.nan).astype("f")
    return batch


@pytest.mark.parametrize(("make", "threads", "training"), [(Layout.packed, 1, False), (Layout.padded, 3, True)])
@pytest.mark.parametrize(("inputs", "options"), CASES)
def test_it_agrees_with_its_reference(inputs, options, make, threads, training):
    rng = np.random.default_rng(0)
    check(graph(BOTH, node=("attention", inputs, options)), make_batch(rng, make), rng, threads, training)


@pytest.mark.parametrize(("inputs", "options"), CASES[:6])
def test_it_agrees_with_pytorch(inputs, options):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(1)
    [node], batch = graph(BOTH, node=("attention", inputs, options)), make_batch(rng)
    weights, op = random_weights([node], rng), node.op
    arrays = {name.removeprefix("node."): array for name, array in weights.arrays().items()}
    w = {
        name: torch.tensor(array, dtype=torch.float64, requires_grad=True)
        for name, array in (arrays | batch.values).items()
    }
    width, outputs = node.shape.width // op.heads, []

    def heads(name, x):
        x = torch.nn.functional.linear(x, w[f"W_{name}"], w.get(f"b_{name}")).unflatten(1, (-1, width)).transpose(0, 1)
        if not op.rotary or name == "v":
            return x
        angles = torch.outer(
            torch.arange(x.shape[1]).double(), op.rotary_base ** (-torch.arange(0, width, 2).double() / width)
        )
        first, second = x.chunk(2, 2)
        return torch.cat(
            [first * angles.cos() - second * angles.sin(), second * angles.cos() + first * angles.sin()], 2
        )

    for own, other in zip(batch.layouts["words"].runs(), batch.layouts[node.input_shapes[-1].level.name].runs()):
        x, source = w["x"][own], w[node.inputs[-1]][other]
        behind = torch.arange(len(x))[:, None] - torch.arange(len(source))
        mask = (behind.abs() < (op.window or 1000)) & (behind >= (0 if op.causal else -1000))
        mixed = torch.nn.functional.scaled_dot_product_attention(
            heads("q", x), heads("k", source), heads("v", source), mask, enable_gqa=True
        )
        outputs.append(torch.nn.functional.linear(mixed.transpose(0, 1).flatten(1), w["W_o"], w.get("b_o")))
    seed = rng.normal(size=(len(w["x"]), node.shape.width)).astype(np.float32)
    torch.cat(outputs).backward(torch.tensor(seed).double())
    network = Network([node], weights, input_gradients=True)
    network.forward(batch, True)
    assert_close(network.value("node"), torch.cat(outputs).detach().numpy())
    network.backward({"node": seed})
    found = {name: weights[f"node.{name}"].gradient() for name in arrays} | {
        n: network.gradient(n) for n in node.inputs
    }
    scale = max(np.abs(gradient).max() for gradient in found.values())
    for name, gradient in found.items():
        np.testing.assert_allclose(gradient, w[name].grad, rtol=0, atol=1e-5 * scale, err_msg=name)


def test_an_empty_source_gives_zeros():
    rng = np.random.default_rng(2)
    nodes, batch = graph(BOTH, node=("attention", "x memory", {"heads": 2})), make_batch(rng)
    network = Network(nodes, random_weights(nodes, rng))
    network.forward(batch)
    runs = [network.value("node")[run] for run in batch.layouts["words"].runs()]
    assert [not run.any() for run in runs] == [False, False, True, False, False]


def test_dropout_has_the_mean_of_evaluation_and_the_gradient_of_its_mask():
    rng = np.random.default_rng(3)
    nodes, batch = (
        graph(FIELDS, node=("attention", "x", {"heads": 2, "dropout": 0.3})),
        make_batch(rng, lengths=[40, 9]),
    )
    network = Network(nodes, random_weights(nodes, rng), input_gradients=True)

    def run(step, training=True, change=0):
        network.forward(Batch({"x": batch.values["x"] + change}, batch.layouts), training, step)
        return network.value("node").astype(float)

    assert np.array_equal(run(0), run(0)) and np.abs(run(0) - run(1)).max() > 0.05
    draws = np.array([run(step) for step in range(400)])
    assert (np.abs(draws.mean(0) - run(0, False)) < 5 * draws.std(0) / np.sqrt(len(draws))).all()
    seed, direction = rng.normal(size=(2, 49, 30)).astype(np.float32)
    slope = ((run(5, change=0.01 * direction) - run(5, change=-0.01 * direction)) * seed).sum() / 0.02
    run(5)
    network.backward({"node": seed})
    assert (network.gradient("x") * direction).sum() == pytest.approx(slope, rel=5e-3)


CARRYING = [
    ("attention", {"heads": 3, "causal": True, "rotary": True}),
    ("attention", {"heads": 3, "key_heads": 1, "causal": True, "rotary": True, "window": 11}),
    ("positions", {"kind": "sinusoidal"}),
    ("positions", {"length": 200}),
    ("conv1d", {"size": 9, "kernel": 4, "causal": True}),
    ("conv1d", {"size": 30, "kernel": 4, "causal": True, "depthwise": True}),
]


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(("op", "options"), CARRYING)
def test_pieces_with_carried_state_give_the_whole_sequences_values_and_gradients(op, options, training):
    rng = np.random.default_rng(4)
    nodes, x = graph(FIELDS, node=(op, "x", options)), rng.normal(size=(2, 150, 30)).astype(np.float32)
    whole, pieces = (
        Network(nodes, random_weights(nodes, np.random.default_rng(5)), input_gradients=True) for _ in "ab"
    )

    def run(network, first, stop, **carries):
        layouts = {"example": Layout.flat(2), "words": replace(Layout.packed([stop - first] * 2), **carries)}
        network.forward(Batch({"x": x[:, first:stop].reshape(-1, 30)}, layouts), training)
        return network.value("node").reshape(2, stop - first, -1)

    expected, lanes, edges = run(whole, 0, 150), np.array([2, 0]), [0, 1, 2, 9, 70, 71, 140, 150]
    for first, stop in zip(edges, edges[1:]):
        found = run(pieces, first, stop, carry_in=lanes if first else lanes * 0 - 1, carry_out=lanes)
        assert_close(found, expected[:, first:stop])
        if stop == 9:
            pieces.set_state(pieces.state())
    if training:  # the last piece's rows reach no earlier output, so their gradients are whole
        seed = rng.normal(size=expected.shape).astype(np.float32)
        whole.backward({"node": seed.reshape(300, -1)})
        pieces.backward({"node": seed[:, 140:].reshape(20, -1)})
        assert_close(pieces.gradient("x").reshape(2, 10, 30), whole.gradient("x").reshape(2, 150, 30)[:, 140:])


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ("x", {"heads": 4}, "4 heads don't divide the width 30. Set heads to 1, 2, 3, 5, 6, 10, 15 or 30"),
        ("x", {"heads": 6, "key_heads": 4}, "Set key_heads to 1, 2, 3 or 6"),
        ("x", {"heads": 2, "rotary": True}, "a head has 15 features"),
        ("x", {"rotary_base": 5}, "does nothing without"),
        ("letters memory", {}, "unrelated"),
        ("x memory", {"causal": True}, "its source is another"),
        ("sentence", {}, "needs a sequence"),
    ],
)
def test_what_cannot_work_is_refused_with_the_fix(inputs, options, message):
    with pytest.raises(InputError, match=message):
        graph(BOTH, node=("attention", inputs, options))


def test_a_sequence_longer_than_the_learned_positions_is_refused():
    rng = np.random.default_rng(6)
    nodes = graph(FIELDS, where=("positions", "x", {"length": 130}))
    with pytest.raises(InputError, match="131 rows, and node 'where' has learned 130 positions"):
        Network(nodes, random_weights(nodes, rng)).forward(make_batch(rng))


@pytest.mark.parametrize("options", [{"length": 131}, {"kind": "sinusoidal"}])
def test_positions_agree_with_their_reference(options):
    rng = np.random.default_rng(7)
    check(
        graph({"x": vectors(WORDS, 19)}, node=("positions", "x", options)),
        random_batch({"x": vectors(WORDS, 19)}, rng, [4, 131], Layout.padded),
        rng,
        2,
    )

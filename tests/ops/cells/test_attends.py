"""Cells that attend to another sequence."""

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.cells.cell import Cell
from ops.layers.base import Context
from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Batch, Layout, Level
from tests.ops.harness import WORDS, assert_close, cell, check, graph, random_weights, vectors

SOURCE, THIRD = Level("source", EXAMPLE), Level("third", EXAMPLE)
FIELDS = {"x": vectors(WORDS, 3), "memory": vectors(SOURCE, 6), "notes": vectors(THIRD, 2)}
TWO = {
    "axes": {"head": 2, "key": 3},
    "inputs": ["x", "a", "b"],
    "attends": ["a", "b"],
    "state": ["h"],
    "matrices": {"Q": ["head", "key"], "K": ["head", "key"], "V": ["head", "key"], "W": None, "A": None, "B": None},
    "equations": {
        "shares": "softmax(sum((K @ a) * (Q @ prev.h), key), a)",
        "h": "tanh(W @ x + A @ sum(shares * (V @ a), a) + sum(tanh(B @ log(abs(b)) + prev.h), b))",
    },
}


def batch(words=(3, 0, 2, 1), source=(2, 1, 4, 0), make=Layout.padded):
    rng, layouts = np.random.default_rng(0), {"words": make(words), "source": make(source), "third": make(words[::-1])}
    values = {name: rng.normal(size=(layouts[s.level.name].rows, s.width)) for name, s in FIELDS.items()}
    return Batch({n: v.astype("f") for n, v in values.items()}, layouts | {"example": Layout.flat(len(words))})


def decoder(made, inputs="x memory", **options):
    return graph(FIELDS, rnn=("recurrence", inputs, {"cell": made, "size": 6, **options}))


def test_machine_code_on_threads_and_a_later_batch_with_more_pairs():
    nodes = decoder(cell("luong"))
    network = check(nodes, batch([9, 1, 1, 1], [1, 9, 1, 1], Layout.packed), np.random.default_rng(0), threads=2)
    fresh, more = Network(nodes, network.weights), batch([9, 1, 1, 1], [9, 1, 1, 1], Layout.packed)
    for each in (network, fresh):
        each.forward(more)
    assert_close(network.value("rnn"), fresh.value("rnn"))


def test_two_layers_with_padding_and_empty_sequences(uncompiled):
    check(decoder(cell("bahdanau"), layers=2, direction="backward"), batch(), np.random.default_rng(0))


def test_two_sources_and_heads(uncompiled):
    nodes, data = decoder(Cell.from_mapping("two", TWO), "x memory notes"), batch()
    weights = check(nodes, data, np.random.default_rng(0), tolerance=1e-4).weights.arrays()
    context = Context(nodes[0].input_shapes, data.layouts)
    maps = nodes[0].op.attention_maps(list(data.values.values()), {n[4:]: w for n, w in weights.items()}, context)
    assert maps[2].shape == (2, 2, 4)
    assert_close(maps[2].sum(-1), np.ones((2, 2)))


def test_a_step_at_a_time_with_carried_state(uncompiled):
    nodes, data, lane = decoder(cell("luong")), batch([3], [4]), np.zeros(1, int)
    network = Network(nodes, random_weights(nodes, np.random.default_rng(0)))
    network.forward(data)
    for x, expected in zip(data.values["x"], network.value("rnn")):
        layout = Layout(1, lane, lane + 1, carry_in=lane, carry_out=lane)
        network.forward(Batch(data.values | {"x": x[None]}, data.layouts | {"words": layout}))
        assert_close(network.value("rnn")[0], expected)


def luong(w, x, source, state):
    h, c, out = state
    i, f, o, u = (w[f"W_{g}"] @ x + w[f"U_{g}"] @ h + w[f"V_{g}"] @ out + w[f"b_{g}"] for g in "ifou")
    c = f.sigmoid() * c + i.sigmoid() * u.tanh()
    h = o.sigmoid() * c.tanh()
    return h, c, (w["W_c"] @ ((source @ h).softmax(0) @ source) + w["W_h"] @ h).tanh()


def bahdanau(w, x, source, state):
    h = state[0]
    context = ((w["W_a"] @ h + source @ w["U_a"].T + w["b_a"]).tanh() @ w["v"]).softmax(0) @ source

    def gate(g, h):
        return w[f"W_{g}"] @ x + w[f"U_{g}"] @ h + w[f"C_{g}"] @ context + w[f"b_{g}"]

    h = h.lerp(gate("n", gate("r", h).sigmoid() * h).tanh(), gate("z", h).sigmoid())
    return h, gate("o", h).tanh()


@pytest.mark.parametrize("step", [luong, bahdanau])
def test_against_torch(step, uncompiled):
    torch = pytest.importorskip("torch")
    data = batch([3, 2], [2, 4], Layout.packed)
    network = check(decoder(cell(step.__name__)), data, np.random.default_rng(0))
    w = {name[4:]: torch.tensor(each.get(), requires_grad=True) for name, each in network.weights.items()}
    x, memory = (torch.tensor(data.values[name], requires_grad=True) for name in ("x", "memory"))
    outputs = []
    for rows, source in zip(x.split([3, 2]), memory.split([2, 4])):
        state = [torch.zeros(6)] * 3
        outputs += [(state := step(w, row, source, state))[-1] for row in rows]
    torch.stack(outputs).backward(torch.tensor(network.gradient("rnn")))
    assert_close(network.value("rnn"), torch.stack(outputs).detach())
    assert_close(network.gradient("memory"), memory.grad)
    for name, each in w.items():
        assert_close(network.weights[f"rnn.{name}"].gradient(), each.grad, 1e-4, name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("sum(a * b)", "rows of a and of b"),
        ("a + sum(b)", "for each row of a"),
        ("sum(a, b)", "over the rows of b"),
        ("sum(dropout(a, 0.1))", "one mask a step"),
    ],
)
def test_mistakes(text, words):
    with pytest.raises(InputError, match=words):
        Cell.from_mapping("bad", TWO | {"matrices": [], "equations": {"h": text}})


def test_the_source_is_another_sequence():
    with pytest.raises(InputError, match="another sequence"):
        decoder(cell("bahdanau"), "x x")

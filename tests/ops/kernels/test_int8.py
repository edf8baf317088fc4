"""`test_backend.py` also runs these for processors without VNNI, and as plain Python."""

import numpy as np
import pytest

from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan import compact
from ops.plan.compute import Compute
from ops.plan.structure import EXAMPLE, Batch, Layout
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import WORDS, cell, graph, ids, random_batch, random_weights, vectors


@pytest.fixture(autouse=True)
def small_weights_too(monkeypatch):
    monkeypatch.setattr(compact, "LEAST_FLOATS", 1)


def dense(inputs, outputs, **options):
    nodes = graph({"x": vectors(EXAMPLE, inputs)}, y=("dense", "x", {"size": outputs, **options}))
    return nodes, random_weights(nodes, np.random.default_rng(0))


def run(network, x, training=False):
    network.forward(Batch({"x": x.astype("f")}, {"example": Layout.flat(len(x))}), training)
    return network.value("y")


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs", "threads"),
    [(1, 3, 2, 1), (7, 150, 70, 2), (201, 19, 33, 3), (13, 1100, 130, 2), (3, 513, 1100, 3)],
)
def test_both_passes_through_a_frozen_weight_stay_near_float32(rows, inputs, outputs, threads):
    nodes, weights = dense(inputs, outputs, frozen=True)
    weight = weights["y.weight"].get()
    rng = np.random.default_rng(1)
    row_sizes = 10.0 ** rng.integers(0, 6, (rows, 1))
    x = rng.normal(1, 1, (rows, inputs)) * row_sizes
    d_y = rng.normal(size=(rows, outputs))
    network = Network(nodes, weights, Compute(threads, "int8"), input_gradients=True)
    found = run(network, x, training=True) - weights["y.bias"].get()
    assert 1e-4 < error(found / row_sizes, x @ weight.T / row_sizes) < 0.02
    network.backward({"y": d_y})
    assert 1e-4 < error(network.gradient("x"), d_y @ weight) < 0.02


def test_the_largest_bytes_are_summed_exactly():
    nodes, weights = dense(700, 40, bias=False)
    rng = np.random.default_rng(1)
    weight = rng.choice([-127, 127], (40, 700)) * 2.0 ** rng.integers(-9, 9, (40, 1))
    weight[0], weight[1], weight[2] = 127, -127, 0
    x = np.stack([np.full(700, 254), np.full(700, -254), np.zeros(700), rng.choice([-54, 0, 200], 700)])
    weights["y.weight"].set(weight)
    np.testing.assert_allclose(run(Network(nodes, weights, Compute(1, "int8")), x), x @ weight.T, rtol=1e-6)


def test_a_row_is_the_same_in_any_batch_and_only_its_own_gaps_spoil_it():
    nodes, weights = dense(70, 37)
    x = np.random.default_rng(1).normal(size=(100, 70))
    x[0, 5], x[1, 69], x[2] = np.nan, np.inf, 1e-42
    together = run(Network(nodes, weights, Compute(2, "int8")), x)
    assert not np.isfinite(together[:2]).any()
    assert np.array_equal(together[2], weights["y.bias"].get())
    assert np.array_equal(together[50:51], run(Network(nodes, weights, Compute(1, "int8")), x[50:51]))


def test_weights_that_train_stay_in_float32_and_copies_follow_every_change():
    nodes, weights = dense(70, 37)
    frozen, _ = dense(70, 37, frozen=True)
    x = np.random.default_rng(1).normal(size=(9, 70))
    exact, rounded = Network(nodes, weights), Network(nodes, weights, Compute(1, "int8"))
    assert np.array_equal(run(rounded, x, training=True), run(exact, x, training=True))
    run(rounded, x)
    weights["y.weight"].set(-weights["y.weight"].get())
    assert 1e-4 < error(run(rounded, x), run(exact, x)) < 0.02
    weights["y.weight"].add_gradient(np.ones((37, 70), "f"))
    Optimizer(named_optimizer("sgd"), weights, nodes).step(1.0)
    assert np.array_equal(run(rounded, x), run(exact, x))
    later_stage, resumed = (Network(frozen, each, Compute(1, "int8")) for each in (weights, weights.clone()))
    assert np.array_equal(run(later_stage, x, training=True), run(resumed, x, training=True))


def test_cells_and_tied_tables_stay_near_float32():
    fields = {"tag": ids(WORDS, 19)}
    nodes = graph(
        fields,
        embed=("embedding", "tag", {"size": 20, "frozen": True}),
        first=("dense", "embed", {"size": 20}),
        rnn=("recurrence", "first", {"cell": cell("lstm"), "size": 20, "frozen": True}),
        logits=("dense", "rnn", {"size": 19, "bias": False, "share": "embed", "frozen": True}),
        loss=("cross_entropy", "logits tag", {}),
    )
    batch = random_batch(fields, np.random.default_rng(1), [4, 9, 7, 6])
    gradients = []
    for precision in ("float32", "int8"):
        weights = random_weights(nodes, np.random.default_rng(2))
        Network(nodes, weights, Compute(2, precision)).accumulate([batch], 0)
        gradients.append(weights["first.weight"].gradient())
    assert 1e-4 < error(*gradients) < 0.05

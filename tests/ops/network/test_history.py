"""What a network ran before, even a batch that was refused or not finite, never changes a result."""

import weakref
from dataclasses import replace

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan.structure import EXAMPLE, Layout, Shape
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import NODES, WORDS, assert_close, cell, graph, ids, random_batch, random_weights, vectors

FIELDS = {
    "x": vectors(WORDS, 5),
    "tag": ids(WORDS, 5),
    "label": ids(EXAMPLE, 5),
    "tree": ids(NODES, 1),
    "image": Shape(EXAMPLE, (3, 4, 4)),
}
FIRST = ("dense", "x", {"size": 5})
MODELS = {
    "stacked": {"last": ("recurrence", "x", {"cell": cell("lstm"), "size": 5, "layers": 2, "initial": "learned"})},
    "both ways": {"last": ("recurrence", "x", {"cell": cell("gru"), "size": 5, "layers": 2, "direction": "both"})},
    "flat fan out": {
        "a": ("conv2d", "image", {"size": 3}),
        "b": ("conv2d", "a", {"size": 3, "kernel": 1}),
        "flat": ("flatten", "a", {}),
        "other": ("flatten", "b", {}),
        "last": ("multiply", "flat other", {}),
    },
    "normalised fan out": {
        "a": FIRST,
        "b": ("dense", "a", {"size": 5}),
        "joined": ("concat", "a b", {}),
        "last": ("layer_norm", "joined", {}),
    },
    "normalised": {"a": FIRST, "b": ("layer_norm", "a", {}), "last": ("conv1d", "b", {"size": 5})},
    "trees": {"a": FIRST, "last": ("recursion", "a tree", {"cell": cell("childsum"), "size": 5})},
    "crf": {"a": FIRST, "last": ("crf", "a tag", {})},
    "attention": {"a": FIRST, "b": ("pool", "a", {"mode": "attention"}), "last": ("cross_entropy", "b label", {})},
    "images": {
        "a": ("conv2d", "image", {"size": 3}),
        "b": ("batch_norm", "a", {}),
        "flat": ("flatten", "a", {}),
        "other": ("flatten", "b", {}),
        "last": ("multiply", "flat other", {}),
    },
}


def train(network, optimizer, batch):
    network.forward(batch, True)
    network.backward({"last": 1.0})
    return optimizer.step(0.1)


@pytest.mark.parametrize("name", MODELS)
def test_earlier_batches_leave_no_trace(name):
    nodes, results = graph(FIELDS, **MODELS[name]), []
    for history in ([], [[6, 7, 6], [9] * 7]):
        rng, weights = np.random.default_rng(0), random_weights(nodes, np.random.default_rng(0))
        network, optimizer = Network(nodes, weights, 2), Optimizer(named_optimizer(), weights, nodes, 2)
        batch = random_batch(FIELDS, rng, [2, 5, 1], Layout.padded)
        for lengths in history:
            broken = random_batch(FIELDS, rng, lengths)
            broken.values["x"][:] = broken.values["image"][:] = np.nan
            assert np.isnan(train(network, optimizer, broken))
            weights.zero_gradients()
        assert np.isfinite(train(network, optimizer, batch))
        results.append(weights.arrays())
    np.testing.assert_equal(*results)


def carrying(batch):
    lanes = np.arange(batch.layouts["example"].rows)
    batch.layouts["words"] = replace(batch.layouts["words"], carry_in=lanes, carry_out=lanes)
    return batch


@pytest.mark.parametrize("first", [True, False])
def test_a_batch_refused_for_its_size_leaves_the_network_usable(first):
    nodes, rng = graph(FIELDS, **MODELS["stacked"]), np.random.default_rng(0)
    weights, batch = random_weights(nodes, rng), carrying(random_batch(FIELDS, rng, [3, 2]))
    huge = replace(batch, layouts=batch.layouts | {"words": Layout.packed([10**11, 1])})
    refusing, plain = Network(nodes, weights), Network(nodes, weights)
    for turn in range(3):
        if turn == (0 if first else 1):
            with pytest.raises(InputError, match="GiB"):
                refusing.forward(huge)
        refusing.forward(batch)
        plain.forward(batch)
        np.testing.assert_array_equal(refusing.value("last"), plain.value("last"))


def test_release_frees_the_buffers_and_the_carried_state():
    nodes, rng = graph(FIELDS, **MODELS["stacked"]), np.random.default_rng(0)
    network, batch = Network(nodes, random_weights(nodes, rng)), carrying(random_batch(FIELDS, rng, [3, 2]))
    network.forward(batch, True)
    expected, buffer = network.value("last"), weakref.ref(network._ran().values["last"].data)
    network.backward({"last": 1.0})
    network.release()
    assert buffer() is None and not network.state()
    network.forward(batch, True)
    np.testing.assert_array_equal(network.value("last"), expected)


def test_a_node_named_like_a_layer_of_another_carries_its_own_state():
    def outputs(name):
        options = {"cell": cell("rnn"), "size": 5}
        specs = {"rnn": ("recurrence", "x", options | {"layers": 2}), name: ("recurrence", "rnn", options)}
        nodes, rng = graph(FIELDS, **specs), np.random.default_rng(0)
        network, batch = Network(nodes, random_weights(nodes, rng)), carrying(random_batch(FIELDS, rng, [3, 2]))
        network.forward(batch)
        network.set_state(network.state())
        network.forward(batch)
        return network.value(name)

    assert_close(outputs("rnn_l1"), outputs("other"))


def test_carried_state_of_another_size_is_refused():
    nodes, rng = graph(FIELDS, **MODELS["stacked"]), np.random.default_rng(0)
    network, batch = Network(nodes, random_weights(nodes, rng)), carrying(random_batch(FIELDS, rng, [3, 2]))
    network.forward(batch)
    network.set_state({key: array[:, :2] if array.ndim == 2 else array for key, array in network.state().items()})
    with pytest.raises(InputError, match="carried state"):
        network.forward(batch)

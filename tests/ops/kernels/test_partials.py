import numpy as np
import pytest

from ops.network.network import Network
from ops.plan.structure import Batch, Layout
from tests.ops.harness import WORDS, assert_close, cell, graph, ids, random_weights

FIELDS = {"words": ids(WORDS, 5)}
NODES = graph(
    FIELDS,
    embed=("embedding", "words", {"size": 8}),
    rnn=("recurrence", "embed", {"cell": cell("lstm"), "size": 40}),
    wide=("dense", "rnn", {"size": 300}),
    out=("dense", "wide", {"size": 130}),
)


def results(network, batch, seed):
    network.weights.zero_gradients()
    network.forward(batch, True)
    value = network.value("out")
    network.backward({"out": seed})
    return {"out": value, **{name: weight.gradient() for name, weight in network.weights.items()}}


@pytest.mark.parametrize("threads", [2, 3])
def test_how_a_sum_is_split_changes_no_result_and_no_later_batch(threads):
    rng = np.random.default_rng(threads)
    weights = random_weights(NODES, rng)
    alone, used = Network(NODES, weights, 1), Network(NODES, weights, threads)
    for lengths in ([90] * 24, [3, 9], [0], [70] * 5, [20, 21], [1], [95] * 24):
        layouts = {"example": Layout.flat(len(lengths)), "words": Layout.packed(lengths)}
        batch = Batch({"words": rng.integers(0, 5, sum(lengths))}, layouts)
        seed = rng.normal(size=(sum(lengths), 130))
        expected, actual = results(alone, batch, seed), results(used, batch, seed)
        fresh = results(Network(NODES, weights, threads), batch, seed)
        for name in expected:
            assert_close(actual[name], expected[name], what=name)
            np.testing.assert_array_equal(actual[name], fresh[name], name)  # as exact resuming needs

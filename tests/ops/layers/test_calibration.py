import numpy as np

from ops.network.network import Network
from ops.plan.structure import Layout
from tests.ops.harness import WORDS, graph, random_batch, random_weights, vectors


def test_training_takes_one_input_for_each_row_and_evaluation_weighs_them_all():
    rng = np.random.default_rng(0)
    fields = dict.fromkeys("abc", vectors(WORDS, 19))
    nodes = graph(fields, node=("calibration", "a b c", {}))
    weights = random_weights(nodes, rng)
    network = Network(nodes, weights, input_gradients=True)
    batch = random_batch(fields, rng, [200, 100], Layout.packed)
    inputs = np.stack([batch.values[name] for name in fields], -1)
    network.forward(batch)
    np.testing.assert_allclose(network.value("node"), inputs @ weights["node.scales"].get(), atol=1e-5)

    network.forward(batch, True)
    chosen = (inputs == network.value("node")[..., None]).all(1)
    assert (chosen.sum(1) == 1).all() and chosen.sum(0).min() > 75
    seed = rng.normal(size=inputs.shape[:2]).astype(np.float32)
    network.backward({"node": seed})
    for name, own in zip(fields, chosen.T, strict=True):
        np.testing.assert_array_equal(network.gradient(name), seed * own[:, None])

import numpy as np
import pytest

from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Batch, Layout
from tests.ops.harness import assert_close, graph, random_weights, vectors


def layer(inputs, outputs, rng, threads=1, bias=True):
    nodes = graph({"x": vectors(EXAMPLE, inputs)}, y=("dense", "x", {"size": outputs, "bias": bias}))
    return Network(nodes, random_weights(nodes, rng), threads, input_gradients=True)


def forward(network, x):
    network.forward(Batch({"x": x}, {"example": Layout.flat(len(x))}), training=True)
    return network.value("y")


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_every_edge_of_the_blocks_at_every_density(threads):
    rng = np.random.default_rng(threads)
    shapes = [(rows, inputs) for rows in (1, 2, 63, 64, 65, 97, 530) for inputs in (64, 65, 127, 200, 1100)]
    for rows, inputs in shapes:
        outputs, bias = int(rng.choice([128, 129, 163, 400])), bool(rng.integers(2))
        network = layer(inputs, outputs, rng, threads, bias)
        weight, wanted = network.weights["y.weight"], 0.0
        offset = network.weights["y.bias"].get() if bias else 0.0
        for density in (0.33, 1.0, 0.0, 0.1):  # one plan takes each way in turn, and gradients add up
            x = rng.normal(size=(rows, inputs)) * (rng.random((rows, inputs)) < density)
            assert_close(forward(network, x), x @ weight.get().T + offset)
            network.backward({"y": (d_y := rng.normal(size=(rows, outputs)))})
            assert_close(weight.gradient(), wanted := wanted + d_y.T @ x)


def test_zeros_are_skipped_only_where_they_are_most_and_nan_is_not_a_zero():
    network = layer(100, 128, np.random.default_rng(0))
    network.weights["y.weight"].data[7] = np.inf  # any product with it would show
    blank, full = np.zeros((5, 100)), np.ones((5, 100))
    blank[3, 99], full[:, 7] = np.nan, 0
    assert np.isnan(forward(network, blank)).any(axis=1).tolist() == [False, False, False, True, False]
    assert np.isnan(forward(network, full)).all()

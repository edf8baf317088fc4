import numpy as np
import pytest

from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Batch, Layout
from tests.ops.harness import assert_close, graph, random_weights, vectors


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_every_edge_of_the_tiles_and_blocks(threads, training):
    rng = np.random.default_rng(threads)
    sizes = [1, 2, 5, 7, 16, 17, 48, 65, 97, 130, 257, 530, 1100]
    for rows, inputs, outputs in rng.choice(sizes, (40, 3)).tolist():
        nodes = graph({"x": vectors(EXAMPLE, inputs)}, y=("dense", "x", {"size": outputs}))
        weights, x, d_y = random_weights(nodes, rng), rng.normal(size=(rows, inputs)), rng.normal(size=(rows, outputs))
        network = Network(nodes, weights, threads, input_gradients=True)
        network.forward(Batch({"x": x}, {"example": Layout.flat(rows)}), training)
        network.backward({"y": d_y})
        assert_close(network.value("y"), x @ weights["y.weight"].get().T + weights["y.bias"].get())
        assert_close(network.gradient("x"), d_y @ weights["y.weight"].get())
        assert_close(weights["y.weight"].gradient(), d_y.T @ x)

"""Much of what depends on the processor, from few kernels: an emulator takes seconds to compile each."""

import numpy as np

from ops.network.network import Network
from tests.ops.harness import WORDS, assert_close, cell, graph, random_batch, random_weights, reference, vectors


def test_a_cell_of_several_widths_on_two_threads():
    fields, rng = {"x": vectors(WORDS, 19)}, np.random.default_rng(0)
    for size in (3, 37):
        nodes = graph(fields, rnn=("recurrence", "x", {"cell": cell("lstm"), "size": size}))
        weights, batch = random_weights(nodes, rng), random_batch(fields, rng, list(range(1, 14)) + [40] * 4)
        network = Network(nodes, weights, compute=2)
        network.forward(batch)
        arrays = {name: values.astype(float) for name, values in (batch.values | weights.arrays()).items()}
        assert_close(network.value("rnn"), reference(nodes, arrays, batch.layouts)["rnn"], 2e-5)

"""Ways that are only quicker agree with the references."""

import itertools

import numpy as np
import pytest

from ops.network.network import Network
from ops.plan.structure import EXAMPLE, Layout, Shape
from tests.ops.harness import NODES, WORDS, cell, check, graph, ids, random_batch, vectors

FIELDS = {"x": vectors(WORDS, 9), "tree": ids(NODES, 2)}
CELLS = {
    "stacked": ("recurrence", "in", {"cell": cell("lstm"), "size": 10, "direction": "both", "layers": 2}),
    "tree": ("recursion", "in tree", {"cell": cell("treelstm"), "size": 10}),
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", CELLS)
def test_a_cell_multiplies_no_padding_where_it_expects_some(name, threads):
    rng, nodes = np.random.default_rng(0), graph(FIELDS, **{"in": ("dense", "x", {"size": 7})}, rnn=CELLS[name])
    for make in (Layout.padded, Layout.packed):
        network = check(nodes, random_batch(FIELDS, rng, [1, 40, 2, 9], make), rng, threads, exact=False, padded=True)
    batch = random_batch(FIELDS, rng, [9, 1], Layout.padded)
    plain = Network(nodes, network.weights, threads)
    assert network.profile(batch, 1)["rnn"].flops < 0.9 * plain.profile(batch, 1)["rnn"].flops


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 8])
def test_convolutions_over_few_channels(channels):
    rng, fields = np.random.default_rng(channels), {"image": Shape(EXAMPLE, (channels, 9, 7))}
    for kernel, stride, padding in itertools.product([1, 2, 7], [1, 3], [0, 1, 6]):
        if padding < kernel:
            options = {"size": 3, "kernel": kernel, "stride": stride, "padding": padding}
            check(graph(fields, y=("conv2d", "image", options)), random_batch(fields, rng, [1] * 5), rng, threads=2)

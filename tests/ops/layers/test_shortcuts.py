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


@pytest.mark.parametrize("make", [Layout.packed, Layout.padded])
@pytest.mark.parametrize("channels", [1, 3, 17])
def test_threads_may_divide_a_convolved_sequence_anywhere(channels, make):
    rng, fields = np.random.default_rng(channels), {"x": vectors(WORDS, channels)}
    for kernel, causal in itertools.product([2, 9], [False, True]):
        window = ("conv1d", "x", {"size": channels, "kernel": kernel, "causal": causal})
        nodes = graph(fields, a=window, b=window, y=("concat", "a b", {}))  # one puts its gradient, and one adds
        check(nodes, random_batch(fields, rng, [1, 3000, 2, 0, 700], make), rng, threads=3)


@pytest.mark.parametrize(("make", "threads"), [(Layout.packed, 1), (Layout.padded, 2)])
def test_a_sum_of_embeddings_trains_without_writing_out_its_rows(make, threads):
    rng = np.random.default_rng(0)
    fields = {"code": ids(WORDS, 30)}
    nodes = graph(fields, embed=("embedding", "code", {"size": 21}), total=("pool", "embed", {"mode": "sum"}))
    check(nodes, random_batch(fields, rng, [5, 900, 1, 40], make), rng, threads, training=True, exact=False)

"""Nothing that a batch holds may reach a kernel unchecked."""

from dataclasses import replace

import numpy as np
import pytest

from ops.base.errors import InputError
from ops.layers import OPS
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import Layout
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import NODES, WORDS, cell, graph, ids, random_batch, random_weights

FIELDS = {"word": ids(WORDS, 9), "tree": ids(NODES, 1)}


def tree_model(size=5):
    return graph(
        FIELDS,
        embed=("embedding", "word", {"size": 4}),
        rnn=("recurrence", "embed", {"cell": cell("lstm"), "size": size}),
        up=("recursion", "rnn tree", {"cell": cell("treelstm"), "size": 6}),
        root=("pool", "up", {"mode": "root"}),
    )


def test_fuzzed_batches_give_a_result_or_a_clear_error():
    rng, nodes, refused = np.random.default_rng(0), tree_model(), 0
    network = Network(nodes, random_weights(nodes, rng), compute=2)
    for _ in range(600):
        batch = random_batch(FIELDS, rng, rng.integers(1, 6, 3), [Layout.packed, Layout.padded][rng.integers(2)])
        level, part = (
            rng.choice(["example", "words", "nodes"]),
            rng.choice(["starts", "lengths", "parents", "steps", "carry_in", "carry_out", "word"]),
        )
        layout = batch.layouts[level]
        array = batch.values["word"] if part == "word" else getattr(layout, part)
        array = np.zeros(layout.rows if part == "steps" else 3, int) if array is None else array.copy()
        array[rng.integers(len(array))] = rng.choice([-9, -1, 0, 1, 2, 5, 40])
        array = array[: len(array) - (rng.random() < 0.1)]
        if part == "word":
            batch.values["word"] = array
        else:
            batch.layouts[level] = replace(layout, **{part: array})
        try:
            network.forward(batch, True)
            network.backward({"root": 1.0})
            assert np.isfinite(network.value("root")).all()
        except InputError:
            refused += 1
    assert 100 < refused < 550


def test_what_cannot_fit_is_refused_with_an_estimate():
    with pytest.raises(InputError, match=r"about [\d,.]+ GiB.*'rnn\.U_"):
        Weights.create(tree_model(10**6), 0)
    nodes, batch = tree_model(), random_batch(FIELDS, np.random.default_rng(0), [2])
    batch.layouts["words"] = Layout.packed([10**11])
    with pytest.raises(InputError, match=r"about [\d,.]+ GiB.*batching.size"):
        Network(nodes, Weights.create(nodes, 0)).forward(batch)


def test_ids_are_checked_against_an_empty_vocabulary():
    nodes = graph({"word": ids(WORDS, 0)}, embed=("embedding", "word", {"size": 4}))
    with pytest.raises(InputError, match="holds the id"):
        Network(nodes, Weights.create(nodes, 0)).forward(random_batch(FIELDS, np.random.default_rng(0), [9]))


@pytest.mark.parametrize("owner", [named_optimizer, OPS["batch_norm"]])
@pytest.mark.parametrize("eps", [0.0, 1e-40])
def test_an_eps_that_kernels_take_as_zero_is_refused(owner, eps):
    with pytest.raises(InputError, match="eps (must be at least|>= 1e-37)"):
        owner(eps=eps)


def test_warming_up_leaves_no_trace():
    fields = {"word": ids(WORDS, 9)}
    nodes = graph(
        fields,
        embed=("embedding", "word", {"size": 4}),
        norm=("batch_norm", "embed", {}),
        rnn=("recurrence", "norm", {"cell": cell("gru"), "size": 9}),
        loss=("cross_entropy", "rnn word", {}),
    )

    def trained(warm):
        rng = np.random.default_rng(0)
        weights, batches = random_weights(nodes, rng), [random_batch(fields, rng, [3, 4]) for _ in range(3)]
        network, lanes = Network(nodes, weights), np.arange(2)
        for batch in batches:
            batch.layouts["words"] = replace(batch.layouts["words"], carry_in=lanes, carry_out=lanes)
        network.forward(batches[0])
        if warm:
            network.warm_up(batches[1])
        network.accumulate([batches[2]], 0)
        return weights.arrays(), {name: weight.gradient() for name, weight in weights.items()}, network.state()

    np.testing.assert_equal(trained(True), trained(False))


@pytest.mark.parametrize("class_weights", [[0] * 9, [1] * 8, [-1] + [1] * 8, [float("nan")] * 9])
def test_class_weights_that_cannot_work_are_refused(class_weights):
    with pytest.raises(InputError, match="class_weights"):
        graph(
            FIELDS,
            embed=("embedding", "word", {"size": 9}),
            loss=("cross_entropy", "embed word", {"class_weights": class_weights}),
        )

"""What a reference can't show."""

import itertools

import numpy as np
import pytest

from ops.layers.base import Context
from ops.network.network import Network
from ops.network.optimizer import Optimizer
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import WORDS, assert_close, graph, ids, random_batch, random_weights, vectors


def test_crf_agrees_with_listing_every_path():
    fields, rng = {"x": vectors(WORDS, 3), "tag": ids(WORDS, 3)}, np.random.default_rng(0)
    nodes = graph(fields, crf=("crf", "x tag", {}))
    weights, batch = random_weights(nodes, rng), random_batch(fields, rng, [5])
    w, x = {name.removeprefix("crf."): array for name, array in weights.arrays().items()}, batch.values["x"]
    paths = np.array(list(itertools.product(range(3), repeat=5)))
    scores = x[range(5), paths].sum(1) + w["transitions"][paths[:, 1:], paths[:, :-1]].sum(1)
    chances = np.exp(scores + w["start"][paths[:, 0]] + w["end"][paths[:, -1]])
    chances /= chances.sum()
    network = Network(nodes, weights)
    network.forward(batch)
    assert_close(network.losses()["crf"], (-np.log(chances[(paths == batch.values["tag"]).all(1)][0]), 5))
    labels, marginals = nodes[0].op.predict(x, w, Context(nodes[0].input_shapes, batch.layouts))
    assert labels.tolist() == paths[chances.argmax()].tolist()
    assert_close(marginals, np.tensordot(chances, paths[:, :, None] == np.arange(3), 1))


def test_dropout_is_unbiased_repeatable_and_the_same_backward():
    fields, rng = {"x": vectors(WORDS, 70)}, np.random.default_rng(0)
    nodes, batch = (
        graph(fields, a=("dropout", "x", {"rate": 0.3}), b=("dropout", "x", {"rate": 0.3})),
        random_batch(fields, rng, [900]),
    )
    batch.values["x"][:] = 1

    def mask(path="a", step=0, **options):
        network = Network(nodes, {}, input_gradients=True, **options)
        network.forward(batch, True, step)
        network.backward({path: batch.values["x"]})
        np.testing.assert_array_equal(network.gradient("x"), network.value(path))
        return network.value(path)

    first = mask()
    assert first.mean() == pytest.approx(1, abs=0.01) and (first == 0).mean() == pytest.approx(0.3, abs=0.01)
    np.testing.assert_array_equal(first, mask(compute=2))
    for other in (mask("b"), mask(step=1), mask(seed=1), np.roll(first, 1, 0), np.roll(first, 1, 1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.02


def test_frozen_weights_and_a_step_that_is_not_finite_change_nothing():
    fields, rng = {"word": ids(WORDS, 9), "y": vectors(WORDS, 4)}, np.random.default_rng(0)
    nodes = graph(
        fields,
        embed=("embedding", "word", {"size": 4}),
        norm=("batch_norm", "embed", {"frozen": True}),
        loss=("mse", "norm y", {}),
    )
    weights, batch = random_weights(nodes, rng), random_batch(fields, rng, [5])
    network, optimizer = Network(nodes, weights), Optimizer(named_optimizer("adagrad"), weights, nodes)

    def changed():
        before = weights.arrays()
        network.accumulate([batch], 0)
        norm = optimizer.step(0.1)
        return norm, [name for name, array in weights.arrays().items() if not np.array_equal(array, before[name])]

    assert changed()[1] == ["embed.weight"]
    batch.values["y"][0] = np.inf
    norm, names = changed()
    assert not np.isfinite(norm) and names == []

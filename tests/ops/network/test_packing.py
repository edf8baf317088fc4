"""Packing with the update, and beside the making of the next batch, changes no result."""

import gc
import weakref

import numpy as np
import pytest

from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan.compute import Compute
from ops.plan.structure import Layout
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import WORDS, cell, graph, ids, random_batch, random_weights, vectors

FIELDS = {"word": ids(WORDS, 300), "tag": ids(WORDS, 300)}
NODES = graph(
    FIELDS,
    embed=("embedding", "word", {"size": 70}),
    fixed=("dense", "embed", {"size": 41, "frozen": True}),
    rnn=("recurrence", "fixed", {"cell": cell("lstm"), "size": 90, "direction": "both"}),
    narrow=("dense", "rnn", {"size": 70}),
    # Its weight is packed, although sgd and adagrad update only the rows that the embedding read.
    logits=("dense", "narrow", {"size": 300, "bias": False, "share": "embed", "frozen": True}),
    loss=("cross_entropy", "logits tag", {}),
)


def trainer(name, threads, precision="float32"):
    weights = random_weights(NODES, np.random.default_rng(0))
    network = Network(NODES, weights, Compute(threads, precision))
    return network, Optimizer(named_optimizer(name), weights, NODES, threads, clip_norm=0.5)


@pytest.mark.parametrize(
    ("name", "threads", "precision"),
    [("adam", 1, "float32"), ("adagrad", 2, "float32"), ("sgd", 16, "float32"), ("adam", 3, "bfloat16")],
)
def test_the_weights_are_those_of_plain_steps_bit_for_bit(name, threads, precision):
    def trained(fused):
        (network, optimizer), rng, losses = trainer(name, threads, precision), np.random.default_rng(1), []
        for step in range(12):
            batch = random_batch(FIELDS, rng, [3 + 9 * (step // 4)] * 6, Layout.padded)  # it outgrows its plan
            if fused:
                losses.append(optimizer.train(network, [batch], step, 0.05))
            else:
                losses.append((network.accumulate([batch], step), optimizer.step(0.05)))
            if step == 5:  # a change that is not the optimiser's, to a weight that it leaves alone
                optimizer.finish()
                network.weights["fixed.weight"].set(rng.normal(size=(41, 70)))
            if step == 9:  # another plan, with copies of its own
                network.forward(batch)
                losses.append(network.losses())
        optimizer.finish()
        return losses, network.weights.arrays(), optimizer.state()

    np.testing.assert_equal(trained(True), trained(False))


def test_the_optimizer_keeps_no_dropped_plan_alive():
    network, optimizer = trainer("adam", 2)
    optimizer.train(network, [random_batch(FIELDS, np.random.default_rng(0), [4, 2])], 0, 0.1)
    panels = weakref.ref(network.packing.copies_of(network.weights["rnn.U_o"])[0].arguments[0])
    optimizer.finish()
    network.release()
    gc.collect()
    assert panels() is None


@pytest.mark.parametrize("batches", [1, 2])
def test_a_loss_that_overflows_stops_the_update_although_its_gradient_is_finite(batches):
    fields = {"x": vectors(WORDS, 3), "y": vectors(WORDS, 1)}
    nodes = graph(fields, out=("dense", "x", {"size": 1}), loss=("mse", "out y", {"weight": 1e-20}))
    weights, batch = random_weights(nodes, rng := np.random.default_rng(0)), random_batch(fields, rng, [4])
    before, batch.values["y"][0] = weights.arrays(), 1e20
    _, norm = Optimizer(named_optimizer(), weights, nodes).train(Network(nodes, weights), [batch] * batches, 0, 0.1)
    assert np.isnan(norm) and np.isfinite(weights["out.weight"].gradient()).all()
    np.testing.assert_equal(weights.arrays(), before)

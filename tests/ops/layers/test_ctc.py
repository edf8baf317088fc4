import itertools
from collections import defaultdict

import numpy as np
import pytest

from ops.layers import OPS
from ops.layers.base import log_softmax
from ops.network.network import Network
from ops.network.weights import Weights
from ops.plan.structure import EXAMPLE, Batch, Layout, Level, Shape
from tests.ops.harness import graph

CLASSES = 5
FIELDS = {"x": Shape(Level("frames", EXAMPLE), (CLASSES,)), "y": Shape(Level("labels", EXAMPLE), (), CLASSES)}
# A target that just fits, one that is a blank short, an empty one, a long one, and one with no frames.
FRAMES, TARGETS = [7, 4, 3, 3, 300, 0], [[0, 1, 1, 3], [2, 2, 0], [2, 2, 0], [], [0, 1, 2, 3] * 20, [1]]


def losses_and_gradient(scores, make, threads):
    frames, labels = make(FRAMES), make([len(target) + 1 for target in TARGETS])
    x, y = np.zeros((frames.rows, CLASSES), np.float32), np.full(labels.rows, -1)
    x[frames.real], y[labels.real] = scores, [label for target in TARGETS for label in (*target, CLASSES - 1)]
    nodes = graph(FIELDS, loss=("ctc", "x y", {}))
    network = Network(nodes, Weights.create(nodes, 0), threads, input_gradients=True)
    layouts = {"example": Layout.flat(len(FRAMES)), "frames": frames, "labels": labels}
    network.forward(Batch({"x": x, "y": y}, layouts), training=True)
    losses = network.value("loss")[:, 0]
    network.backward({"loss": 1.0})
    return losses, network.gradient("x")[frames.real]


@pytest.mark.parametrize(("make", "threads", "scale"), [(Layout.packed, 1, 1), (Layout.padded, 2, 40)])
def test_values_and_gradients_agree_with_pytorch(make, threads, scale):
    torch = pytest.importorskip("torch")
    scores = np.random.default_rng(0).normal(size=(sum(FRAMES), CLASSES)).astype(np.float32) * scale
    losses, gradient = losses_and_gradient(scores, make, threads)
    leaf = torch.tensor(scores, dtype=torch.float64, requires_grad=True)
    chances = torch.nn.utils.rnn.pad_sequence(leaf.log_softmax(1).split(FRAMES))
    labels, lengths = torch.tensor(list(itertools.chain(*TARGETS))), list(map(len, TARGETS))
    expected = torch.nn.functional.ctc_loss(chances, labels, FRAMES, lengths, CLASSES - 1, "none", zero_infinity=True)
    expected.sum().backward()
    np.testing.assert_allclose(losses, expected.detach(), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(gradient, leaf.grad, atol=1e-5)


def test_targets_that_cannot_align_are_known_beforehand_and_add_nothing():
    losses, gradient = losses_and_gradient(np.zeros((sum(FRAMES), CLASSES)), Layout.packed, 1)
    ids = np.array([label for target in TARGETS for label in (*target, CLASSES - 1)], np.int8)
    needed = OPS["ctc"]().rows_needed(ids, np.cumsum([0, *(len(target) + 1 for target in TARGETS)]), CLASSES)
    assert needed.tolist() == [5, 4, 4, 0, 80, 1]
    assert (losses == 0).tolist() == (needed > FRAMES).tolist()
    assert np.isfinite(gradient).all() and not gradient[11:14].any()


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_prefix_beam_sums_every_alignment(seed):
    scores = np.random.default_rng(seed).normal(size=(5, 3))
    chances, sums = np.exp(log_softmax(scores)), defaultdict(float)
    for path in itertools.product(range(3), repeat=5):
        sums[tuple(label for label, _ in itertools.groupby(path) if label != 2)] += chances[range(5), path].prod()
    found = OPS["ctc"]().transcribe(scores, 100)
    assert [tuple(labels) for labels, _ in found] == sorted(sums, key=sums.get, reverse=True)
    ((greedy, score),) = OPS["ctc"]().transcribe(scores, 1)
    assert greedy == [label for label, _ in itertools.groupby(scores.argmax(1)) if label != 2]
    for labels, chance in [*found, (greedy, score)]:
        assert np.exp(chance) == pytest.approx(sums[tuple(labels)])

import numpy as np
import pytest

from ops.network.network import Network
from ops.network.optimizer import Optimizer
from ops.plan import compact
from runner.graph.optimizers import named_optimizer
from tests.ops.harness import WORDS, graph, ids, random_batch, random_weights

FIELDS = {"word": ids(WORDS, 150), "tag": ids(WORDS, 150)}
NODES = graph(
    FIELDS,
    embed=("embedding", "word", {"size": 70, "frozen": True}),
    first=("dense", "embed", {"size": 41}),
    adapted=("dense", "first", {"size": 70, "adapter": 2}),
    logits=("dense", "adapted", {"size": 150, "bias": False, "share": "embed", "frozen": True}),
    loss=("cross_entropy", "logits tag", {}),
)


def scores_along_the_way(threads):
    """Return the scores before training, after it, and after a fixed weight is set. Also how many were compact."""
    rng = np.random.default_rng(0)
    weights = random_weights(NODES, rng)
    for weight in weights.values():
        weight.set((weight.get().view(np.uint32) & 0xFFFF0000).view(np.float32))
    batch = random_batch(FIELDS, rng, [3, 9, 1])
    evaluating = Network(NODES, weights, threads, keep=["logits"])
    scores, counts = [], []

    def evaluate():
        evaluating.forward(batch)
        scores.append(evaluating.value("logits"))
        counts.append(len(evaluating._last.plan.compacted))

    evaluate()
    training = Network(NODES, weights, threads)
    optimizer = Optimizer(named_optimizer("adam"), weights, NODES, threads)
    for step in range(3):
        training.accumulate([batch], step)
        optimizer.step(0.01)
    optimizer.finish()
    evaluate()
    weights["adapted.weight"].set(weights["adapted.weight"].get() * 1.001)
    evaluate()
    return scores, counts


@pytest.mark.parametrize("threads", [1, 3])
def test_compact_weights_change_no_bit_and_follow_every_change(threads, monkeypatch):
    plain, counts = scores_along_the_way(threads)
    assert counts == [0, 0, 0]
    monkeypatch.setattr(compact, "LEAST_FLOATS", 1000)
    scores, counts = scores_along_the_way(threads)
    assert counts == [3, 2, 1]
    assert np.array_equal(scores, plain) and not np.array_equal(plain[0], plain[1])

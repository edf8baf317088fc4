"""A ratio means something only if both sides train the same model."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from benchmarks.peer import find
from benchmarks.workloads import WORKLOADS, load
from ops.network.network import Network
from ops.plan.structure import Batch, Layout
from tests.ops.harness import NODES, WORDS, assert_close, cell, forest, graph, ids, random_weights, vectors

torch = pytest.importorskip("torch")
from benchmarks.peers import with_torch, with_torch_tuned  # noqa: E402


@pytest.mark.parametrize("name", ["tagger", "tree"])
def test_the_tuned_peer_trains_as_the_plain_one_does(name, data_root):
    def losses(peer):
        torch.manual_seed(0)
        data = load(WORKLOADS[name], data_root)
        step = getattr(peer, name)(WORKLOADS[name], data)
        return [step(batch) for batch in data.batches[:4]]

    np.testing.assert_allclose(losses(with_torch_tuned), losses(with_torch), rtol=2e-3)


def is_matrix(shape):
    """Treadle stores the scan's rates flat, and BERT's two token types as the one vector that is used."""
    return np.prod(shape) >= 4096 or (len(shape) > 1 and shape[0] > 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_each_experiment_has_the_matrices_of_its_peer(name, data_root, run_cli, monkeypatch):
    workload, trained = WORKLOADS[name], []
    peer = find("torch", workload.kind)
    monkeypatch.setitem(peer.__globals__, "stepper", lambda _, optimizers, *rest: trained.extend(optimizers))
    peer(workload, load(workload, data_root))
    theirs = sum(p.numel() for each in trained for p in each.param_groups[0]["params"] if is_matrix(p.shape))
    quick = ("trainer.max_steps=1", "tracking.enabled=false", f"data_root={data_root}", "batching.size=2")
    quick += ("data.valid_fraction=0.001",) if workload.kind in ("char", "transformer", "scan") else ()
    ours = load_file(run_cli(f"+experiment=bench_{name}", *quick).folder / "weights.safetensors")
    # Treadle's vocabularies have one more entry, and the peer's peephole vectors are one matrix.
    assert sum(array.size for array in ours.values() if is_matrix(array.shape)) == pytest.approx(theirs, abs=500)


@pytest.mark.parametrize("linear", ["plain_linear", "held_linear"])
def test_the_thin_stack_peer_has_treadles_loss_and_gradients(linear, data_root):
    from benchmarks.peers import spinn_torch

    rng, data = np.random.default_rng(0), load(WORKLOADS["spinn"], data_root)
    orders = sorted(map(spinn_torch.post_order, data.batches[0][:6]), key=len, reverse=True)
    fields = {"x": vectors(WORDS, 300), "tree": ids(NODES, 1), "label": ids(NODES, 5)}
    [rnn] = graph(fields, rnn=("recursion", "x tree", {"cell": cell("treelstm"), "size": 150, "tracker": cell("lstm")}))
    nodes = [rnn, rnn.part("transitions")]
    nodes += graph(
        fields | {each.path: each.shape for each in nodes},
        logits=("dense", "rnn", {"size": 5}),
        loss=("cross_entropy", "logits label", {}),
        parse=("transition_loss", "rnn.transitions tree", {}),
    )
    weights, table = random_weights(nodes, rng), rng.normal(size=(data.vocabulary, 300)).astype(np.float32)
    parents = [{child: row for row, node in enumerate(order) for child in node.children} for order in orders]
    layouts = {"example": Layout.flat(6), "words": Layout.packed([(len(order) + 1) // 2 for order in orders])}
    layouts["nodes"] = forest([np.array([up.get(node, -1) for node in order]) for up, order in zip(parents, orders)])
    labels = np.array([node.label for order in orders for node in order])
    x = table[[node.word for order in orders for node in order if not node.children]]
    sums = Network(nodes, weights).accumulate([Batch({"x": x, "tree": 0 * labels, "label": labels}, layouts)], 0)

    def as_theirs(named):
        def stacked(pattern, gates):
            return np.concatenate([named["rnn." + pattern.format(gate)] for gate in gates])

        branch = [stacked("L_{}", "iolru"), stacked("R_{}", "iolru")]
        return {
            "tracker.weight": np.hstack([stacked(f"tracker_{kind}_{{}}", "ifuo") for kind in "WU"]),
            "tracker.bias": stacked("tracker_b_{}", "ifuo"),
            "leaf.weight": stacked("W_{}", "iou"),
            "leaf.bias": stacked("b_{}", "iou"),
            "branch.weight": np.hstack(branch),
            "fed.weight": stacked("W_{}_branch", "iofu"),
            "branch.bias": stacked("b_{}", "ioffu"),
            "labels.weight": named["logits.weight"],
            "labels.bias": named["logits.bias"],
            "moves.weight": named["rnn.W_transitions"],
            "moves.bias": named["rnn.b_transitions"],
        }

    model, arrays = spinn_torch.Model(getattr(spinn_torch, linear)), as_theirs(weights.arrays())
    model.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
    distinct, *batch = spinn_torch.prepared([order[-1] for order in orders])
    (loss := model(torch.tensor(table)[distinct], *batch)).backward()
    assert loss.item() == pytest.approx(sum(total / count for total, count in sums.values()), rel=1e-5)
    ours = as_theirs({name: weight.gradient() for name, weight in weights.items()})
    for name in ours.keys() - {"leaf.bias", "branch.bias"}:  # Treadle ties these
        assert_close(ours[name], model.get_parameter(name).grad, 1e-4, name)

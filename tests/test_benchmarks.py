"""A ratio means something only if both sides train the same model."""

import numpy as np
import pytest
from safetensors.numpy import load_file

from benchmarks.peer import find
from benchmarks.workloads import WORKLOADS, load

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


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_each_experiment_has_the_matrices_of_its_peer(name, data_root, run_cli, monkeypatch):
    workload, trained = WORKLOADS[name], []
    peer = find("torch", workload.kind)
    monkeypatch.setitem(peer.__globals__, "stepper", lambda _, optimizers, *rest: trained.extend(optimizers))
    peer(workload, load(workload, data_root))
    theirs = sum(p.numel() for p in trained[0].param_groups[0]["params"] if p.ndim > 1)
    quick = ("trainer.max_steps=1", "tracking.enabled=false", f"data_root={data_root}", "batching.size=25")
    ours = load_file(run_cli(f"+experiment=bench_{name}", *quick).folder / "weights.safetensors")
    # Treadle's vocabularies have one more entry, and the peer's peephole vectors are one matrix.
    assert sum(array.size for array in ours.values() if array.ndim > 1) == pytest.approx(theirs, abs=500)

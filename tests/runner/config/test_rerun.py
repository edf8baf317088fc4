import shutil

import pytest

from runner.store.checkpoint import load_checkpoint
from tests.tiny import TINY, job_results, write_tiny

OWN_FILES = {
    "conf/cell/mine.yaml": "state: [h]\nmatrices: [W, U]\nequations:\n  h: tanh(W @ x + U @ prev.h)\n",
    "conf/block/outer.yaml": "inputs: [x]\nargs: {size: 8}\n"
    "nodes:\n  r: {op: recurrence, input: x, cell: mine, size: $size}\n  last: {op: own, input: r}\n",
    "conf/op/own.yaml": "output: y\nequations:\n  y: 2 * x\n",
    "conf/optimizer/plain.yaml": "lr: 0.1\nequations:\n  w: prev.w - lr * sign(g)\n",
}


def weights(folder):
    return {name: array.tobytes() for name, array in load_checkpoint(folder).weights.items()}


@pytest.fixture
def shared(run_cli, tmp_path):
    """A colleague's run, in another place and without the files that defined it."""
    write_tiny(tmp_path)
    for path, text in OWN_FILES.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)
    first = run_cli(*TINY, "model.nodes.rnn={block:outer}", "seed=7", "optimizer=plain", "tracking.send_data=true")
    assert first.status == 0, first.output
    for name in ("conf", "experiments"):
        shutil.rmtree(tmp_path / name)
    return first.folder.rename(tmp_path / "shared")


def test_a_run_repeats_from_its_folder_alone(run_cli, shared, tmp_path):
    again = run_cli("rerun=shared")
    assert again.status == 0 and again.folder != shared and "Warning" not in again.output, again.output
    assert weights(again.folder) == weights(shared) == weights(run_cli("rerun=last").folder)
    assert not load_checkpoint(again.folder).config["tracking"]["send_data"]
    (tmp_path / "tiny.txt").rename(tmp_path / "moved.txt")
    assert weights(run_cli("rerun=shared", "data.train=moved.txt").folder) == weights(shared)


def test_overrides_reach_a_blocks_arguments_and_sizes_follow_other_data(run_cli, shared, tmp_path):
    (tmp_path / "other.txt").write_text("abc " * 400)
    changed = run_cli("rerun=shared", "model.nodes.rnn.size=3", "data.train=other.txt")
    assert changed.status == 0 and "the data has changed" in changed.output, changed.output
    assert load_checkpoint(changed.folder).weights["logits.weight"].shape[1] == 3


def test_a_sweep_repeats_the_run_that_was_last_when_it_began(run_cli, shared):
    first = run_cli("rerun=shared")
    sweep = run_cli("-m", "rerun=last", "optimizer.lr=0.5,0.001", "seed=choice(7)")
    assert sweep.status == 0 and f"rerun={first.folder}" in sweep.result["words"]
    assert "Already finished" in run_cli("-m", "resume=last").output and len(job_results(sweep.folder)) == 2


def test_a_run_that_began_from_a_checkpoint_begins_there_again(run_cli, shared, tmp_path):
    second = run_cli("checkpoint=shared", "threads=1", "trainer.max_steps=3")
    assert weights(run_cli(f"rerun={second.folder}").folder) == weights(second.folder) != weights(shared)
    shared.rename(tmp_path / "elsewhere")
    assert "began from a checkpoint" in run_cli(f"rerun={second.folder}").output
    assert weights(run_cli(f"rerun={second.folder}", "checkpoint=elsewhere").folder) == weights(second.folder)


def test_a_bad_rerun_is_refused_and_the_run_is_kept(run_cli, shared):
    before = weights(shared)
    for words, message in {
        ("rerun=nowhere",): "doesn't exist",
        ("rerun=shared", "resume=shared"): "not both",
        ("rerun=shared", "hydra.run.dir=shared"): "a folder of its own",
        ("rerun=shared", "task=evaluate"): "It is for task=train",
    }.items():
        refused = run_cli(*words)
        assert refused.status == 2 and message in refused.output, refused.output
    assert weights(shared) == before

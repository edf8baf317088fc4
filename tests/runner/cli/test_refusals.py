"""A refused command changes nothing."""

import pytest

from runner.store.claims import claimed
from tests.tiny import TINY, write_tiny


def contents(folder):
    """Less the locks, which hold nothing."""
    paths = (path for path in folder.rglob("*") if path.name not in (".claim", ".lock"))
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}


@pytest.fixture
def finished(run_cli, tmp_path):
    write_tiny(tmp_path)
    return run_cli(*TINY, "hydra.run.dir=m").folder


def test_whatever_is_wrong(run_cli, finished, tmp_path):
    before = contents(finished), (tmp_path / "outputs/last.json").read_bytes()
    for words in [
        [*TINY, "model.nodes.rn.size=3"],
        [*TINY, "data.train=absent.txt"],
        [*TINY, "sede=1"],
        [*TINY, "plugins=[absent.py]", "hydra.job.chdir=true"],
        [*TINY, "task=graph", "output=graph.unknown"],
        ["resume=m", "model.nodes.rnn.size=3"],
        ["task=predict", "checkpoint=m", "input=absent.txt"],
    ]:
        assert run_cli(*words, "hydra.run.dir=m").status == 2, words
        assert (contents(finished), (tmp_path / "outputs/last.json").read_bytes()) == before, words


def test_a_job_that_the_lock_turns_away(run_cli, finished):
    (finished / "result.json").unlink()  # as while it trains
    before = contents(finished)
    with claimed(finished):
        outcome = run_cli(*TINY, "hydra.run.dir=m")
    assert outcome.status == 2 and "another process" in outcome.output and contents(finished) == before


def test_another_task_leaves_a_run_its_own_record(run_cli, finished):
    before = contents(finished)
    outcome = run_cli("task=evaluate", "checkpoint=m", "trainer.max_steps=6", "hydra.run.dir=m")  # as it was trained
    assert (outcome.status, outcome.folder) == (0, finished / "evaluate")
    assert before.items() < contents(finished).items()


def test_a_sweep_whose_every_job_is_refused(run_cli, tmp_path):
    write_tiny(tmp_path)
    folder = run_cli("-m", *TINY, "seed=1", "hydra.sweep.dir=s").folder
    before = contents(folder)
    for wrong in "model.nodes.rnn.sise=3", "trainer.epcohs=3":
        assert run_cli("-m", "resume=s", wrong).status == 2 and contents(folder) == before

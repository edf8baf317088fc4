"""A folder is searched while runs save into it, and each save's scratch folder comes and goes."""

import os
from contextlib import closing, nullcontext
from pathlib import Path

import pytest

from ops.base.atomic import PARTIAL
from runner.store import claims
from runner.tracking.journal import VERSION, Journal, find_runs
from tests.conftest import observe


@pytest.fixture
def jobs(tmp_path, monkeypatch):
    """Each has a scratch folder that is listed, and is gone by the time it is opened."""
    folders, scandir = [tmp_path / "0", tmp_path / "lr=1" / "seed=2"], os.scandir
    for folder in folders:
        (folder / f"{PARTIAL}x").mkdir(parents=True)

    def too_late(path):
        if not isinstance(path, int) and Path(path).name.startswith(PARTIAL):
            os.rmdir(path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", too_late)
    return folders


def test_a_stopping_sweep_waits_for_every_job(jobs, tmp_path, monkeypatch):
    for folder in jobs:
        (folder / claims.STARTED).touch()
    waited = []
    monkeypatch.setattr(claims, "locked", lambda path, seconds: nullcontext(waited.append(path.parent)))
    claims.wait_for_jobs(tmp_path)
    assert sorted(waited) == jobs


def test_sync_finds_every_run(jobs, tmp_path):
    for folder in jobs:
        with closing(Journal(folder)) as journal:
            journal.append("start", version=VERSION, uri="sqlite:///mlflow.db")
    assert sorted(folder for folder, _ in find_runs(tmp_path)) == jobs


def test_the_tests_find_a_result(jobs, tmp_path):
    def start():
        (jobs[1] / "result.json").write_text("{}")
        return 0, ""

    assert observe(tmp_path, start).folder == jobs[1]

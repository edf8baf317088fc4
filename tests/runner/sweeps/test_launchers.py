"""Sweeps in real processes. A plug-in sends the signals, so that each lands on a known step."""

import os
import signal
import socket
import subprocess
import sys
import time

import pytest

from runner.base.process.cores import default_threads
from runner.store.checkpoint import load_checkpoint, read_config
from runner.tracking import dashboard, store
from tests.tiny import TINY, files_holding, job_results, write_tiny

DEADLINE = 300
PARALLEL = ("hydra/launcher=joblib", "hydra.launcher.n_jobs=2")
AT_STEP_3 = """
import os, signal, time
from pathlib import Path
from ops.network.network import Network

accumulate = Network.accumulate

def hooked(self, batches, step, *rest):
    if step == 3:
        {}
    return accumulate(self, batches, step, *rest)

Network.accumulate = hooked
"""


@pytest.fixture(autouse=True)
def tiny(tmp_path):
    write_tiny(tmp_path)


def weights(folder):
    return {name: array.tobytes() for name, array in load_checkpoint(folder).weights.items()}


def wait_for_two_jobs(folder, process):
    deadline = time.monotonic() + DEADLINE
    while len(list(folder.glob("at-*"))) < 2 and process.poll() is None:
        if time.monotonic() > deadline:
            end_of(process, 0)
        time.sleep(0.05)


def end_of(process, seconds=DEADLINE):
    try:
        process.communicate(timeout=seconds)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        raise


@pytest.mark.slow
def test_four_jobs_share_a_fresh_store_and_an_empty_kernel_cache(run_process, tmp_path):
    words = ["-m", "+experiment=tiny", "seed=1,2", "model.nodes.rnn.size=3,5", *PARALLEL, "hydra.launcher.n_jobs=4"]
    words.append("model.nodes.rnn.op=dense")  # quicker to compile
    sweep = run_process(*words, env={"TREADLE_CACHE": str(tmp_path / "cache")})
    assert sweep.status == 0, sweep.output
    assert read_config(sweep.folder / "0")["threads"] == default_threads(4)
    client = store.open_client(f"sqlite:///{tmp_path}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    assert {(run.data.tags["sweep"], run.info.status) for run in runs} == {(sweep.result["name"], "FINISHED")}
    names = {run.info.run_name for run in runs if run.info.run_id != sweep.result["run_id"]}
    assert names == {f"seed={seed} rnn.size={size}" for seed in (1, 2) for size in (3, 5)}
    assert {"ranking.png", "ranking.json"} <= {file.path for file in client.list_artifacts(sweep.result["run_id"])}


@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_an_interrupted_sweep_saves_and_goes_on(run_cli, tmp_path, send, number):
    # A worker waits at step 3 until the sweep has been told to stop, and then long enough to hear of it.
    wait = f"Path(f'at-{{os.getpid()}}').touch(); deadline = time.monotonic() + {DEADLINE}"
    wait += "\n        while not Path('s/.stop').exists() and time.monotonic() < deadline: time.sleep(0.05)"
    (tmp_path / "hook.py").write_text(AT_STEP_3.format(wait + "\n        time.sleep(2)"))
    words = ["-m", *TINY, "seed=1,2,3", *PARALLEL, "plugins=[hook.py]", "hydra.sweep.dir=s"]
    with subprocess.Popen([sys.executable, "-m", "runner", *words], cwd=tmp_path, start_new_session=True) as process:
        wait_for_two_jobs(tmp_path, process)
        send(process.pid, number)
        end_of(process)
    assert process.returncode == 1
    stopped = job_results(tmp_path / "s")
    assert [(job["status"], 0 < job["steps"] < 6) for job in stopped.values()] == [("interrupted", True)] * 2
    resumed = run_cli("-m", "resume=last", "hydra.launcher.n_jobs=1", "plugins=[]")
    assert resumed.status == 0 and list(job_results(tmp_path / "s")) == ["0", "1", "2"]
    assert weights(tmp_path / "s/1") == weights(run_cli(*TINY, "seed=2").folder)


def test_the_workers_of_a_killed_sweep_save_and_end(tmp_path):
    (tmp_path / "hook.py").write_text(AT_STEP_3.format("Path(f'at-{os.getpid()}').touch()"))
    words = ["-m", *TINY, "seed=1,2,3", *PARALLEL, "plugins=[hook.py]", "hydra.sweep.dir=s"]
    command = [sys.executable, "-m", "runner", *words, "trainer.max_steps=1000000000"]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, stdout=subprocess.PIPE) as process:
        wait_for_two_jobs(tmp_path, process)
        process.kill()
        end_of(process)  # the pipe closes when the last process that inherited it ends
    jobs = job_results(tmp_path / "s")
    assert [job["status"] for job in jobs.values()] == ["interrupted"] * 2
    assert all(load_checkpoint(tmp_path / "s" / name, "last").step == job["steps"] for name, job in jobs.items())


def test_a_job_that_kills_its_worker_does_not_stop_the_rest(run_process, tmp_path):
    (tmp_path / "die.py").write_text("import os, signal\nos.kill(os.getpid(), signal.SIGKILL)")
    sweep = run_process("-m", *TINY, "plugins=[],[die.py]", "seed=1,2", *PARALLEL)
    statuses = [job["status"] for job in job_results(sweep.folder).values()]
    assert (sweep.status, statuses) == (1, ["finished", "finished", "failed", "failed"]), sweep.output
    assert "its process died" in sweep.result["failures"][0]["error"]


def test_a_preempted_job_resumes_and_logs_to_a_shared_server(run_cli, run_process, tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    preempt = "print('pre-empting'); signal.raise_signal(signal.SIGUSR2)"
    (tmp_path / "hook.py").write_text(AT_STEP_3.format(preempt))
    with socket.create_server(("127.0.0.1", 0)) as unused:  # the usual port may go to a test running beside this one
        port = unused.getsockname()[1]
    with dashboard.serve(f"sqlite:///{tmp_path}/shared.db", port, tmp_path / "server.log"):
        uri = f"tracking.uri=http://me:hunter22@127.0.0.1:{port}"
        words = ["-m", "+experiment=tiny", "threads=1", "seed=1,2", uri, "plugins=[hook.py]"]
        sweep = run_process(*words, "hydra/launcher=submitit_local")
        assert sweep.status == 0, sweep.output
        client = store.open_client(f"http://127.0.0.1:{port}")
        runs = client.search_runs([client.get_experiment_by_name("tiny").experiment_id])
    ids = [job["run_id"] for job in job_results(sweep.folder).values()] + [sweep.result["run_id"]]
    assert sorted((run.info.run_id, run.info.status) for run in runs) == sorted((id, "FINISHED") for id in ids)
    # Had it started again rather than resumed, it would have passed step 3 twice.
    assert (sweep.folder / "0/output.log").read_text().count("pre-empting") == 1
    assert all("Requeued" in log.read_text() for log in sweep.folder.glob(".submitit/*/*_log.out"))
    assert weights(sweep.folder / "1") == weights(run_cli(*TINY, "seed=2").folder)
    assert not files_holding("hunter22", tmp_path)

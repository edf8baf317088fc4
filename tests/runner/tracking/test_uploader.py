"""The tracker with its real helper process."""

import signal
import socket
import subprocess
import sys

from runner.tracking import store
from runner.tracking.config import TrackingConfig
from runner.tracking.tracker import Tracker
from tests.runner.tracking.helpers import eventually, next_line

ENDLESS_RUN = """
import sys, time
from pathlib import Path
from runner.tracking.config import TrackingConfig
from runner.tracking.tracker import Tracker
tracker = Tracker.start(TrackingConfig(uri=sys.argv[1]), Path(sys.argv[2]), "name", "experiment")
tracker.metrics({"loss": 1.0}, 1)
tracker.ready()
print("mlflow" in sys.modules, flush=True)
time.sleep(600)
"""


def test_four_jobs_share_a_fresh_store(tmp_path):
    config = TrackingConfig(uri=f"sqlite:///{tmp_path}/new é/mlflow.db")
    trackers = [Tracker.start(config, tmp_path / str(job), f"job {job}", "experiment") for job in range(4)]
    for job, tracker in enumerate(trackers):
        tracker.metrics({"job": job}, 1)
    for tracker in trackers:
        tracker.finish("finished")
    client = store.open_client(config.address)
    runs = [client.get_run(tracker.run_id) for tracker in trackers]
    assert [(run.info.status, run.data.metrics["job"]) for run in runs] == [("FINISHED", job) for job in range(4)]
    assert len({run.info.experiment_id for run in runs}) == 1


def test_curves_appear_during_a_run_and_a_killed_run_is_marked(config, client, tmp_path):
    command = [sys.executable, "-c", ENDLESS_RUN, config.uri, tmp_path / "run"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert next_line(process) == "False\n", "the training process imported MLflow"
            (run,) = eventually(lambda: client.search_runs(["1"], "metrics.loss = 1"))
            assert run.info.status == "RUNNING"
        finally:
            process.send_signal(signal.SIGKILL)
    eventually(lambda: client.get_run(run.info.run_id).info.status == "KILLED")


def test_a_silent_server_is_reported_at_the_start_without_its_password(tmp_path, capsys):
    with socket.create_server(("127.0.0.1", 0)) as silent:  # accepts, and never answers
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        uri = f"http://ann:hunter2@{address}"
        tracker = Tracker.start(TrackingConfig(uri=uri), tmp_path, "name", "experiment")
        assert "unreachable: timed out" in eventually(lambda: capsys.readouterr().err)
        tracker.params({"tracking": {"uri": uri}})
        tracker.text("config.yaml", f"uri: {uri}")
        tracker.provenance(["run", f"tracking.uri={uri}"], None)
        tracker.finish("finished")
    assert f"run task=sync tracking.uri=http://{address}" in capsys.readouterr().err
    assert tracker.run_id is None
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]

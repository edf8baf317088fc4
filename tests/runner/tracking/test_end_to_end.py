"""A shared server and a served model, each as a real process on loopback."""

import json
import os
import shutil
import sys
import urllib.request
from pathlib import Path

import pytest

from runner.isolation.checks import check
from runner.isolation.reading import load_case
from runner.tracking import dashboard, store
from runner.tracking.config import TrackingConfig
from runner.tracking.tracker import Tracker
from tests.conftest import run_in
from tests.runner.tracking.helpers import DEADLINE, TRAIN, artifacts, eventually, running, unused_port, write_reviews
from tests.tiny import files_holding


def test_a_run_saved_before_mlflow_answered_resumes_by_id_without_its_folder(run_cli, tmp_path, monkeypatch):
    write_reviews(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Tracker, "_start_helper", lambda self: None)
        first = run_cli(*TRAIN, "trainer.max_steps=2")
    assert run_cli("task=sync").status == 0
    client = store.open_client(TrackingConfig().address)
    [run] = client.search_runs([client.get_experiment_by_name("classify_text").experiment_id])
    shutil.rmtree(first.folder)
    resumed = run_cli(f"resume={run.info.run_id}", "trainer.max_steps=4", "hydra.run.dir=resumed")
    assert (resumed.result["steps"], resumed.result["run_id"]) == (4, run.info.run_id), resumed.output


def test_what_a_server_missed_is_sent_by_sync(config, client, tmp_path, run_cli, capfd):
    port, log = unused_port(), tmp_path / "server.log"
    url = f"http://127.0.0.1:{port}"
    with dashboard.serve(config.address, port, log):
        tracker = Tracker.start(TrackingConfig(uri=url), tmp_path / "run", "name", "experiment")
        tracker.metrics({"loss": 2.0}, 1)
        eventually(lambda: tracker.run_id)
    tracker.metrics({"loss": 1.0}, 2)
    tracker.text("samples/late.txt", "late")
    tracker.finish("finished")
    assert f"run task=sync tracking.uri={url}" in capfd.readouterr().err
    assert tracker.link() == f"{url}/#/experiments/1/runs?workflowType=machine_learning"
    assert f"run task=sync tracking.uri={url}" in run_cli("task=sync").output
    assert run_cli("task=sync", f"tracking.uri={url}").status == 1

    with dashboard.serve(config.address, port, log):
        sent = [run_cli("task=sync", f"tracking.uri={url}").result["metrics"]["sync/runs"] for _ in range(2)]
        assert sent == [1, 0]
        for asks in (False, True):
            other = Tracker.start(TrackingConfig(uri=url, send_data=asks), tmp_path / str(asks), "name", "experiment")
            other.text("valid/worst_predictions.html", "a row")
            other.finish("finished")
            assert bool(store.open_client(url).list_artifacts(other.run_id)) == asks
        late = store.open_client(url).download_artifacts(tracker.run_id, "samples/late.txt", str(tmp_path))
        assert Path(late).read_text() == "late"
        assert tracker.link() in run_cli("task=ui", f"tracking.uri={url}").output
    assert [point.step for point in client.get_metric_history(tracker.run_id, "loss")] == [1, 2]
    assert client.get_run(tracker.run_id).info.status == "FINISHED"


PLUGIN_STORE = """
import pandas  # which the uploader would otherwise keep MLflow from loading


def open_store(store_uri, artifact_uri):
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    class Store(SqlAlchemyStore):
        def log_inputs(self, *given, **named):
            raise NotImplementedError

    return Store("sqlite:///" + store_uri.partition("://")[2], "remote")
"""


@pytest.mark.slow
def test_a_plug_in_store_is_used_and_gets_rows_of_the_data_only_when_asked(config, client, tmp_path, run_process):
    (info := tmp_path / "site/lab_store-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: lab-store\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[mlflow.tracking_store]\nlab = lab_store:open_store\n")
    (tmp_path / "site/lab_store.py").write_text(PLUGIN_STORE)
    write_reviews(tmp_path)
    environment = {"PYTHONPATH": str(tmp_path / "site"), "MLFLOW_TRACKING_URI": f"lab://{tmp_path}/mlflow.db"}
    trained = run_process(*TRAIN, "trainer.max_steps=1", "optimizer.lr=1e-9", env=environment)
    run = client.get_run(trained.result["run_id"])
    assert run.info.status == "FINISHED" and "missing" not in trained.output
    names = set(artifacts(client, run))
    assert {"checkpoint/weights.safetensors", "valid/confusion.svg"} <= names
    assert not [name for name in names if "worst" in name or "isolation" in name]
    assert not files_holding("reviews.csv:", tmp_path / "remote") and files_holding("reviews.csv:", trained.folder)
    assert "tracking.send_data=true" in run.data.tags["mlflow.note.content"]
    assert run_process("task=sync", "tracking.send_data=true", env=environment).status == 0
    assert {"valid/worst_predictions.html", "isolation/rnn.yaml"} <= set(artifacts(client, run))


@pytest.mark.slow
def test_a_served_model_answers_as_predict_does(tmp_path, run_cli):
    write_reviews(tmp_path)
    texts = ["so good", "a bad, unheard-of day", "", "NA", "123"]
    (tmp_path / "texts.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    (tmp_path / "pyproject.toml").write_text("private")
    assert run_cli(*TRAIN, "trainer.max_steps=5", "tracking.enabled=false").status == 0
    assert run_cli("task=predict", "checkpoint=last", "input=texts.jsonl", "output=labels.jsonl").status == 0
    assert run_cli("task=export", "checkpoint=last", "output=outputs").status == 2
    exported = run_in(tmp_path, "task=export", "checkpoint=last", "output=model")
    assert exported.status == 0 and "Warning" not in exported.output, exported.output
    assert not [file for file in (tmp_path / "model").rglob("*") if file.suffix in (".pkl", ".toml")]
    assert "treadle_format: 2" in (tmp_path / "model" / "MLmodel").read_text()
    (tmp_path / "reviews.csv").unlink()
    shutil.rmtree(tmp_path / "outputs")
    (tmp_path / "model").rename(tmp_path / "moved")

    port = unused_port()
    url = f"http://127.0.0.1:{port}"
    command = ["-m", "mlflow", "models", "serve", "-m", "moved", "--env-manager", "local", "--port", str(port)]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with running(command, tmp_path, env=environment) as server:
        eventually(lambda: server.poll() is not None or dashboard.answers(port))
        body = json.dumps({"inputs": {"text": texts}}).encode()
        request = urllib.request.Request(f"{url}/invocations", body, {"Content-Type": "application/json"})
        with urllib.request.urlopen(request, timeout=DEADLINE) as answer:
            served = json.load(answer)["predictions"]
    assert served[2].pop("warnings") == ["no value for 'text'"]  # the task prints this
    assert served == [json.loads(line) for line in (tmp_path / "labels.jsonl").read_text().splitlines()]
    assert served[0]["label"] in ("yes", "no")


def test_ui_without_a_store_says_what_to_do(run_cli):
    outcome = run_cli("task=ui")
    assert outcome.status == 2 and "Train a model in this folder first" in outcome.output


def test_a_run_logs_no_secret_and_configs_that_replay_elsewhere(config, client, tmp_path, run_cli, monkeypatch):
    write_reviews(tmp_path)
    monkeypatch.setenv("LAB_TOKEN", "hunter2hunter2")
    tracked = f"tracking.uri={config.uri}"
    trained = run_cli(*TRAIN, "trainer.max_steps=3", tracked, "tracking.experiment=lab-hunter2hunter2")
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and b"hunter2" in file.read_bytes()]
    run = client.get_run(trained.result["run_id"])
    assert run.data.metrics["final/valid/loss"] == pytest.approx(trained.result["metrics"]["valid/loss"])
    folder = Path(client.download_artifacts(run.info.run_id, "isolation", str(tmp_path)))
    shutil.rmtree(tmp_path / "outputs")
    (tmp_path / "reviews.csv").unlink()

    reports = {path.stem: check(load_case(path)) for path in folder.glob("*.yaml")}
    assert {"embed", "rnn", "pool", "logits", "loss"} <= set(reports)
    assert all(report.findings["expected"].passed and not report.failures for report in reports.values())
    replay = run_cli("task=isolate", f"isolation_file={folder / 'rnn.yaml'}", tracked).result["run_id"]
    assert client.get_run(replay).data.metrics["isolate/failed"] == 0
    assert json.loads(Path(client.download_artifacts(replay, "isolation.json")).read_text())["data"][0][0] == "rnn"
    assert run_cli("task=predict", f"checkpoint={run.info.run_id}", "prompt=so good", tracked).status == 0

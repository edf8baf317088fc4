"""Nothing is lost in the store, whatever happens to it."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from ops.base.errors import RunError
from runner.tracking import dashboard, database, delivery, store
from runner.tracking.config import TrackingConfig
from runner.tracking.delivery import Delivery
from runner.tracking.tracker import Tracker
from tests.runner.tracking.helpers import artifacts, curve, deliver, log_steps

pytestmark = pytest.mark.usefixtures("no_helper")


def log_text(config, folder, text, experiment="experiment", **options):
    tracker = Tracker.start(config, folder, "name", experiment, **options)
    tracker.metrics({"train/loss": 1.0}, len(text))
    tracker.text("a.txt", text)
    tracker.finish("finished")
    return folder


def stored_text(client, run):
    return Path(client.get_run(run.info.run_id).info.artifact_uri.removeprefix("file://"), "a.txt")


def query(file, statement):
    with closing(sqlite3.connect(file)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.mark.parametrize("how", [shutil.move, shutil.copytree])
def test_artifacts_follow_the_project(tmp_path, empty_database, how):
    (old := tmp_path / "old").mkdir()
    config = TrackingConfig(uri=f"sqlite:///{shutil.copy(empty_database, old / 'mlflow.db')}")
    first = deliver(config, log_text(config, old / "first", "one"))
    how(old, new := tmp_path / "new")
    config = TrackingConfig(uri=f"sqlite:///{new}/mlflow.db")
    second = deliver(config, log_text(config, new / "second", "two"))
    files = [stored_text(store.open_client(config.address), run) for run in (first, second)]
    assert [(file.is_relative_to(new), file.read_text()) for file in files] == [(True, "one"), (True, "two")]
    assert len(list(old.glob("mlartifacts/**/a.txt"))) == (how is shutil.copytree)


def test_a_store_copied_alone_keeps_its_artifacts_where_they_are(config, tmp_path):
    run = deliver(config, log_text(config, tmp_path / "run", "one"))
    (tmp_path / "other").mkdir()
    copy = shutil.copy(tmp_path / "mlflow.db", tmp_path / "other")
    assert stored_text(store.open_client(f"sqlite:///{copy}"), run).read_text() == "one"


def test_sync_sends_what_was_waiting_when_the_project_moved(tmp_path, empty_database, run_cli):
    (old := tmp_path / "old").mkdir()
    log_text(TrackingConfig(uri=f"sqlite:///{shutil.copy(empty_database, old / 'mlflow.db')}"), old / "run", "one")
    old.rename(tmp_path / "new")
    assert run_cli("task=sync", "tracking.uri=sqlite:///new/mlflow.db").result["metrics"]["sync/runs"] == 1


@pytest.mark.parametrize("restored_while_it_runs", [True, False])
def test_a_deleted_run_is_whole_when_it_is_restored(config, client, tmp_path, restored_while_it_runs):
    tracker = Tracker.start(config, tmp_path / "run", "name", "experiment")
    run_id = deliver(config, tmp_path / "run").info.run_id
    client.delete_run(run_id)
    tracker.metrics({"train/loss": 1.0}, 1)
    with pytest.raises(RunError, match="deleted"):
        Delivery(tmp_path / "run", config.address).send(live=True)
    if restored_while_it_runs:
        client.restore_run(run_id)
    tracker.metrics({"train/loss": 0.5}, 2)
    tracker.finish("finished")
    stage = deliver(config, tmp_path / "run").info.lifecycle_stage
    assert stage == ("active" if restored_while_it_runs else "deleted")
    client.restore_run(run_id)
    run = client.get_run(run_id)
    assert (run.info.status, curve(client, run)) == ("FINISHED", [(1, 1.0), (2, 0.5)])


def test_an_experiment_made_in_the_dashboard_keeps_its_artifacts(config, client, tmp_path):
    client.create_experiment("clicked", "mlflow-artifacts:/7")
    (model := tmp_path / "model").mkdir()
    (model / "MLmodel").write_text("flavors: {}")
    tracker = Tracker.start(config, tmp_path / "run", "name", "clicked")
    tracker.text("a.txt", "kept")
    tracker.model(model, "model", 3)
    tracker.finish("finished")
    run = deliver(config, tmp_path / "run")
    assert stored_text(client, run).read_text() == "kept"
    assert len(list(tmp_path.glob("mlartifacts/7/models/*/artifacts/MLmodel"))) == 1


@pytest.mark.parametrize("second", ["first", "second"])
def test_a_failing_artifact_store_holds_up_no_metric(config, client, tmp_path, second):
    (blocked := tmp_path / "mlartifacts").write_text("a file, where a folder should be")
    for folder, text, options in (("first", "old", {}), (second, "newer", {"continues": tmp_path / "first"})):
        sending = Delivery(log_text(config, tmp_path / folder, text, **options), config.address)
        with pytest.raises(OSError):
            sending.send()
    run = client.get_run(sending.receipt.run_id)
    assert (run.info.status, [step for step, _ in curve(client, run)]) == ("FINISHED", [3, 5])
    blocked.unlink()
    deliver(config, tmp_path / second)
    deliver(config, tmp_path / "first")
    assert stored_text(client, run).read_text() == "newer"


def test_a_live_run_uploads_seldom_and_large_files_once(config, client, tmp_path, monkeypatch):
    monkeypatch.setattr(delivery, "LARGEST_LIVE_UPLOAD", 10)
    tracker = Tracker.start(config, tmp_path / "run", "name", "experiment")
    sending = Delivery(tmp_path / "run", config.address)
    for text in ("first", "second"):
        tracker.text("a.txt", text)
        tracker.text("large.txt", text * 5)
        sending.send(live=True)
    run = client.get_run(sending.receipt.run_id)
    assert (artifacts(client, run), stored_text(client, run).read_text()) == (["a.txt"], "first")
    tracker._journal.close()  # as a kill does
    sending.send()
    assert (artifacts(client, run), stored_text(client, run).read_text()) == (["a.txt", "large.txt"], "second")


def test_an_older_store_is_copied_before_it_is_upgraded(tmp_path):
    store.import_mlflow()
    from alembic import command
    from mlflow.store.db import utils

    older, address = "867495a8f9d4", f"sqlite:///{tmp_path}/mlflow.db"  # the schema of MLflow 2.13
    utils.InitialBase.metadata.create_all(database._engine(address))
    command.upgrade(utils._get_alembic_config(address), older)
    query(tmp_path / "mlflow.db", "INSERT INTO experiments (name, lifecycle_stage) VALUES ('mine', 'active')")
    notices = []
    assert store.open_client(address, notices.append).get_experiment_by_name("mine")
    copy = tmp_path / f"mlflow.db.{older}.bak"
    assert len(notices) == 1 and str(copy) in notices[0]
    assert query(copy, "SELECT * FROM alembic_version") == [(older,)]
    assert ("mine",) in query(copy, "SELECT name FROM experiments")


def test_a_newer_store_is_left_alone(config, tmp_path):
    query(file := tmp_path / "mlflow.db", "UPDATE alembic_version SET version_num = 'future'")
    before = file.read_bytes()
    with pytest.raises(ConnectionError, match="a newer MLflow made it"):
        store.open_client(config.address)
    assert file.read_bytes() == before and not list(tmp_path.glob("*.bak"))


def test_an_experiment_is_found_among_thousands(config, tmp_path):
    first = deliver(config, log_steps(config, tmp_path / "first", [1])).info.experiment_id
    query(
        tmp_path / "mlflow.db",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 1100) "
        "INSERT INTO experiments (name, lifecycle_stage, creation_time) SELECT 'e' || i, 'active', 9e12 + i FROM n",
    )
    assert deliver(config, log_steps(config, tmp_path / "second", [1])).info.experiment_id == first
    for name in ("experiment", None):
        assert dashboard.view_to_show(config.address, name, None).experiment_ids == [first]

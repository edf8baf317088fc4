"""A team's set-up on loopback: an MLflow server with basic authentication, PostgreSQL, and an S3 store."""

import contextlib
import importlib.util
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

import pytest

from runner.tracking import dashboard, store
from tests.runner.tracking.helpers import DEADLINE, artifacts, curve, eventually, running, unused_port
from tests.tiny import files_holding

pytestmark = pytest.mark.slow
PASSWORD, WRONG = "made-up-password-1", "made-up-mistake-2"
TRAIN = ("+experiment=table", "tracking.enabled=true", "optimizer=sgd", "optimizer.lr=0.01")


@contextlib.contextmanager
def postgres():
    """Debian keeps its programs off the PATH, and they refuse to run as root."""
    path = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    if not (initdb := shutil.which("initdb", path=path)):
        pytest.skip("PostgreSQL is not installed")
    user, port = {"user": "nobody"} if os.geteuid() == 0 else {}, unused_port()
    programs = Path(initdb).resolve().parent
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, **user)
        create = [initdb, "-D", "data", "-U", "mlflow", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run(create, cwd=folder, check=True, capture_output=True, timeout=DEADLINE, **user)
        serve = ["-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder, "-F"]
        with running(serve, folder, programs / "postgres", **user):
            ask = [programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port), "-U", "mlflow", "-d", "postgres"]
            eventually(lambda: subprocess.run(ask, timeout=DEADLINE).returncode == 0)
            yield f"postgresql+psycopg2://mlflow@127.0.0.1:{port}/postgres"


@contextlib.contextmanager
def s3():
    """With made-up credentials and its own address, so that no client looks for any elsewhere."""
    port = unused_port()
    environment = {
        "AWS_ACCESS_KEY_ID": "made-up-id",
        "AWS_SECRET_ACCESS_KEY": "made-up-secret",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "MLFLOW_S3_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "NO_PROXY": "127.0.0.1",
    }
    others = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    with mock.patch.dict(os.environ, others | environment, clear=True):
        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
        server.start()
        try:
            bucket = boto3.resource("s3", endpoint_url=environment["AWS_ENDPOINT_URL"]).create_bucket(Bucket="runs")
            yield bucket
        finally:
            server.stop()


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    for package in ("moto", "boto3", "psycopg2", "flask_wtf"):
        if not importlib.util.find_spec(package):
            pytest.skip(f"{package} is not installed")
    folder, port = tmp_path_factory.mktemp("server"), unused_port()
    (folder / "auth.ini").write_text(
        f"[mlflow]\ndefault_permission = READ\ndatabase_uri = sqlite:///{folder}/auth.db\n"
        f"admin_username = ann\nadmin_password = {PASSWORD}\n"
        "auth_cache_ttl_seconds = 600\n"  # else each request takes half a second
    )
    with postgres() as database, s3() as bucket:
        environment = os.environ | store.ENVIRONMENT
        environment |= {
            "MLFLOW_AUTH_CONFIG_PATH": str(folder / "auth.ini"),
            "MLFLOW_FLASK_SERVER_SECRET_KEY": "made-up",
        }
        environment |= {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_ENABLE_AI_GATEWAY": "false"}
        command = ["-m", "mlflow", "server", "--app-name", "basic-auth", "--backend-store-uri", database]
        command += ["--artifacts-destination", "s3://runs", "--host", "127.0.0.1", "--port", port, "--workers", 1]
        with running(command, folder, env=environment) as server:
            eventually(lambda: server.poll() is not None or dashboard.answers(port))
            assert server.poll() is None
            yield f"http://127.0.0.1:{port}", bucket


@pytest.fixture
def client(team, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", team[0])
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ann")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    return store.open_client(team[0])


def test_train_resume_and_register(team, client, run, tmp_path):
    from mlflow import register_model
    from mlflow.pyfunc import load_model

    first = run(*TRAIN, "trainer.max_steps=10")
    run_id = first.result["run_id"]
    assert "Warning" not in first.output
    shutil.rmtree(tmp_path / "outputs")  # as on a colleague's machine
    assert run(f"resume={run_id}", "trainer.max_steps=20").result["run_id"] == run_id
    saves = [name for name in artifacts(client, client.get_run(run_id)) if "step-" in name]
    assert saves == ["checkpoint/checkpoints/step-20.safetensors"]
    assert any(each.key.endswith(saves[0]) for each in team[1].objects.all())

    # A server can't take points back, so a copy without the abandoned steps takes the run's place.
    run("resume=last", "optimizer.lr=30", "trainer.max_steps=39", status=1)
    mended = client.get_run(run("resume=last", "optimizer.lr=0.001").result["run_id"])
    points = curve(client, mended)
    assert [step for step, _ in points] == list(range(1, 40)) and max(loss for _, loss in points) < 100
    assert (mended.info.status, "error" in mended.data.tags) == ("FINISHED", False)
    assert client.get_run(run_id).data.tags["treadle.status"] == "abandoned"

    exported = run("task=export", "checkpoint=last")
    assert exported.result["run_id"] == mended.info.run_id
    version = register_model(exported.output.partition("ready to register: ")[2].split()[0], "signs").version
    model = load_model(f"models:/signs/{version}")
    assert model.predict(model.input_example)[0]["sign"]
    assert not files_holding(PASSWORD, tmp_path)


@pytest.mark.parametrize("in_uri", [False, True])
def test_a_wrong_password_is_named_kept_secret_and_loses_nothing(team, client, run, tmp_path, monkeypatch, in_uri):
    with monkeypatch.context() as patch:
        if in_uri:
            patch.delenv("MLFLOW_TRACKING_USERNAME")
            patch.delenv("MLFLOW_TRACKING_PASSWORD")
        else:
            patch.setenv("MLFLOW_TRACKING_PASSWORD", WRONG)
        uri = f"tracking.uri={team[0].replace('://', f'://ann:{WRONG}@') if in_uri else team[0]}"
        outcomes = [run(*TRAIN, "trainer.max_steps=3", uri, f"tracking.experiment=wrong{in_uri}")]
        outcomes.append(run("task=sync", uri, status=1))
    for outcome in outcomes:
        assert "refused the user name or password" in outcome.output and WRONG not in outcome.output
    assert not files_holding(WRONG, tmp_path)
    assert run("task=sync").result["metrics"]["sync/runs"] == 1
    [sent] = client.search_runs([client.get_experiment_by_name(f"wrong{in_uri}").experiment_id])
    assert (sent.info.status, len(curve(client, sent))) == ("FINISHED", 3)
    assert "checkpoint/weights.safetensors" in artifacts(client, sent)

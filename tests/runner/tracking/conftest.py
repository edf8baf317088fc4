import shutil

import pytest

from runner.tracking import store
from runner.tracking.config import TrackingConfig
from runner.tracking.tracker import Tracker
from tests.runner.tracking.helpers import deliver


@pytest.fixture(scope="session")
def empty_database(tmp_path_factory):
    file = tmp_path_factory.mktemp("store") / "empty.db"
    store.open_client(f"sqlite:///{file}")
    return file


@pytest.fixture
def config(tmp_path, empty_database):
    """An empty store, copied because MLflow's migration takes a second."""
    return TrackingConfig(uri=f"sqlite:///{shutil.copy(empty_database, tmp_path / 'mlflow.db')}")


@pytest.fixture
def client(config):
    return store.open_client(config.address)


@pytest.fixture
def no_helper(monkeypatch):
    """Trackers only write their journals, and the test delivers them."""
    monkeypatch.setattr(Tracker, "_start_helper", lambda self: None)


@pytest.fixture
def track(run, config, no_helper):
    """Runs a command that logs to the store. Gives its outcome, and its run as the store then has it."""

    def tracked(*words, status=0):
        outcome = run(*words, "tracking.enabled=true", f"tracking.uri={config.uri}", status=status)
        return outcome, deliver(config, outcome.folder)

    return tracked

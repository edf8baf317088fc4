import shutil

import pytest

from runner.tracking import store
from runner.tracking.config import TrackingConfig
from runner.tracking.tracker import Tracker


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

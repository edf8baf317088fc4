"""`treadle.load`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from runner.api.model import Model
from runner.base.plugins import load_plugins
from runner.config.locate import find_run
from runner.graph.trained import open_trained
from runner.tracking.config import TrackingConfig


def load(checkpoint: str | Path, plugins: Iterable[str | Path] = (), tracking_uri: str | None = None) -> Model:
    """The best weights of a run, given its output folder, its MLflow run id, or "last"."""
    load_plugins([plugins] if isinstance(plugins, str | Path) else plugins)
    folder = find_run(str(checkpoint), TrackingConfig(uri=tracking_uri, enabled=False))
    stored, graph = open_trained(folder)
    return Model.restore(stored, graph)

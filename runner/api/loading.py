"""`treadle.load`."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ops.plan.compute import Compute, PrecisionSetting, chosen_precision
from runner.api.model import Model
from runner.base.options import parse
from runner.base.plugins import load_plugins
from runner.config.locate import find_run
from runner.graph.trained import open_trained
from runner.tracking.config import TrackingConfig


def load(
    checkpoint: str | Path,
    plugins: Iterable[str | Path] = (),
    tracking_uri: str | None = None,
    precision: str = "float32",
) -> Model:
    """Return a run's best model, given its output folder, its MLflow run id, or "last".

    With `precision="int8"` it predicts faster, and a little less exactly.
    """
    chosen = chosen_precision(parse(PrecisionSetting, precision, "precision"), training=False)
    load_plugins([plugins] if isinstance(plugins, str | Path) else plugins)
    folder = find_run(str(checkpoint), TrackingConfig(uri=tracking_uri, enabled=False))
    stored, graph = open_trained(folder)
    model = Model.restore(stored, graph)
    model.compute = Compute(precision=chosen)
    return model

"""The metrics. Importing this package registers, in `METRICS`, those of every file in it."""

import importlib
import pkgutil

from runner.inference.metrics.base import METRICS, metric_named

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["METRICS", "metric_named"]

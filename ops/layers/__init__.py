"""The ops. Importing this package registers, in `OPS`, those of every file in it."""

import importlib
import pkgutil

from ops.layers.base import OPS

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")

__all__ = ["OPS"]

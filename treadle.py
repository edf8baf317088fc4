"""Treadle's Python API: open a trained model, and write plug-ins. docs/python-api.md describes all of it.

Names load on first use, so that `import treadle` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

# Now, since MLflow puts an exported model's own, older copies of these first on the path.
import ops  # noqa: F401
import runner  # noqa: F401

if TYPE_CHECKING:
    from ops.base.errors import InputError, RunError
    from ops.layers.base import Context, Parameter, option
    from ops.layers.numpy_op import NumpyOp
    from ops.plan.initialisers import Init
    from ops.plan.structure import Shape
    from runner.api.loading import load
    from runner.formats import Reader
    from runner.inference.arrays import Tree
    from runner.inference.metrics.base import Metric
    from runner.inference.model import Model

__all__ = [
    "Context",
    "Init",
    "InputError",
    "Metric",
    "Model",
    "NumpyOp",
    "Parameter",
    "Reader",
    "RunError",
    "Shape",
    "Tree",
    "load",
    "option",
]

_HOMES = {
    "ops.base.errors": ("InputError", "RunError"),
    "ops.plan.initialisers": ("Init",),
    "ops.layers.base": ("Context", "Parameter", "option"),
    "ops.layers.numpy_op": ("NumpyOp",),
    "ops.plan.structure": ("Shape",),
    "runner.api.loading": ("load",),
    "runner.inference.model": ("Model",),
    "runner.inference.metrics.base": ("Metric",),
    "runner.formats": ("Reader",),
    "runner.inference.arrays": ("Tree",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'treadle' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

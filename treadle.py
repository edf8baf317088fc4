"""Treadle's Python API: open a trained model, and write plug-ins. docs/python-api.md describes all of it.

Names load on first use, so that `import treadle` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ops.errors import InputError, RunError
    from ops.initialisers import Init
    from ops.layers.base import Context, Parameter, option
    from ops.layers.numpy_op import NumpyOp
    from ops.structure import Shape
    from runner.api import Model, load
    from runner.data.readers import Reader
    from runner.graph.arrays import Tree

__all__ = [
    "Context",
    "Init",
    "InputError",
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
    "ops.errors": ("InputError", "RunError"),
    "ops.initialisers": ("Init",),
    "ops.layers.base": ("Context", "Parameter", "option"),
    "ops.layers.numpy_op": ("NumpyOp",),
    "ops.structure": ("Shape",),
    "runner.api": ("Model", "load"),
    "runner.data.readers": ("Reader",),
    "runner.graph.arrays": ("Tree",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(module), name)
    raise AttributeError(f"module 'treadle' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

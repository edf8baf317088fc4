"""Treadle's Python API: train a model, use one, and write plug-ins. docs/python-api.md describes all of it.

Names load on first use, so that `import treadle` costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ops.base.errors import InputError, RunError
    from ops.layers.base import Context, Parameter, option
    from ops.layers.numpy_op import Loss, NumpyOp
    from ops.plan.initialisers import Init
    from ops.plan.structure import Shape
    from runner.api.estimators import Classifier, Regressor
    from runner.api.loading import load
    from runner.api.model import Model
    from runner.api.run import Run
    from runner.api.training import train
    from runner.fields.base import Field, learned
    from runner.fields.values import Values
    from runner.fields.vocabulary import Vocabulary
    from runner.formats import Reader
    from runner.inference.arrays import Tree
    from runner.inference.metrics.base import Metric
    from runner.training.callback import Callback, TrainingRun

__all__ = [
    "Callback",
    "Classifier",
    "Context",
    "Field",
    "Init",
    "InputError",
    "Loss",
    "Metric",
    "Model",
    "NumpyOp",
    "Parameter",
    "Reader",
    "Regressor",
    "Run",
    "RunError",
    "Shape",
    "TrainingRun",
    "Tree",
    "Values",
    "Vocabulary",
    "learned",
    "load",
    "option",
    "train",
]

_HOMES = {
    "ops.base.errors": ("InputError", "RunError"),
    "ops.plan.initialisers": ("Init",),
    "ops.layers.base": ("Context", "Parameter", "option"),
    "ops.layers.numpy_op": ("Loss", "NumpyOp"),
    "ops.plan.structure": ("Shape",),
    "runner.api.loading": ("load",),
    "runner.api.model": ("Model",),
    "runner.api.estimators": ("Classifier", "Regressor"),
    "runner.api.run": ("Run",),
    "runner.api.training": ("train",),
    "runner.inference.metrics.base": ("Metric",),
    "runner.training.callback": ("Callback", "TrainingRun"),
    "runner.fields.base": ("Field", "learned"),
    "runner.fields.values": ("Values",),
    "runner.fields.vocabulary": ("Vocabulary",),
    "runner.formats": ("Reader",),
    "runner.inference.arrays": ("Tree",),
}


if not TYPE_CHECKING:  # so that a type checker reports a misspelt name

    def __getattr__(name: str) -> Any:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module 'treadle' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

"""Writes a checkpoint as an MLflow model that needs no installed Treadle."""

import os
import re
import shutil
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from ops.base.atomic import replacing_folder
from ops.plan.structure import EXAMPLE
from runner.export.example import example_text
from runner.inference.model import Model
from runner.store.checkpoint import MODEL, Checkpoint, write_model
from runner.tracking import store

FORMAT = 1
SCRIPT = "served_model.py"
ENVIRONMENT = {
    # Else MLflow copies the working directory's pyproject.toml, and lists the names of API keys that it saw.
    "MLFLOW_UV_AUTO_DETECT": "false",
    "MLFLOW_LOG_UV_FILES": "false",
    "MLFLOW_RECORD_ENV_VARS_IN_MODEL_LOGGING": "false",
}


def export_model(checkpoint: Checkpoint, plugins: Sequence[Path], target: Path) -> None:
    """`target` is absent, empty or an earlier export, and is replaced only by a complete model."""
    model = Model.restore(checkpoint)
    os.environ.update(ENVIRONMENT)
    store.import_mlflow()
    from mlflow.pyfunc import save_model
    from pandas import DataFrame

    # The warnings, which MLflow shows whatever the filters say, are on inferring a signature. We give it one.
    with replacing_folder(target) as partial, warnings.catch_warnings(record=True):
        scratch = partial.parent
        write_model(checkpoint, scratch / MODEL)
        artifacts = {"checkpoint": str(scratch / MODEL)}
        for number, plugin in enumerate(plugins):  # numbered, as two may have one name
            artifacts[f"plugin{number:03}"] = str(shutil.copyfile(plugin, scratch / f"{number}_{plugin.name}"))
        save_model(
            str(partial),
            python_model=str(Path(__file__).with_name(SCRIPT)),
            artifacts=artifacts,
            signature=_signature(model),
            input_example=DataFrame({"text": [example_text(model)]}),
            metadata={"treadle_format": FORMAT},
            # Treadle is on no package index, so a requirement by that name could only fetch a stranger's code.
            code_paths=_source_paths(),
            pip_requirements=_requirements(),
        )


def _signature(model: Model) -> Any:
    from mlflow.models import ModelSignature
    from mlflow.types.schema import Array, ColSpec, DataType, Schema

    columns, targets = [], [head.target for head in model.heads]
    for head in model.heads:
        field = model.schema.fields[head.target]
        kind = DataType.string if field.vocabulary else DataType.double
        for repeats in (field.shape.width > 1, field.shape.level != EXAMPLE):
            kind = Array(kind) if repeats else kind
        columns.append(ColSpec(kind, head.target if targets.count(head.target) == 1 else head.node.path))
    return ModelSignature(Schema([ColSpec(DataType.string, "text")]), Schema(columns))


def _source_paths() -> list[str]:
    root = Path(__file__).parents[2]
    return [str(root / name) for name in ("ops", "runner", "treadle.py")]


def _requirements() -> list[str]:
    """Treadle's own, at the versions that are installed."""
    names = [re.split(r"[^\w.-]", line)[0] for line in metadata.requires("treadle") or [] if "extra ==" not in line]
    return [f"{name}=={metadata.version(name)}" for name in names]

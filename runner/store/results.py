"""Output folders, the result that every task leaves in one, and the curves that reports read without MLflow."""

import itertools
import json
import math
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from ops.base.atomic import replacing
from ops.base.errors import InputError
from runner.base.yaml_files import load_yaml, to_yaml
from runner.store import results
from runner.store.checkpoint import is_run

RESULT = "result.json"
CONFIG_FOLDER = ".hydra"
CONFIG_FILES = ("config.yaml", "overrides.yaml", "hydra.yaml")
FORMAT = 1
Status = Literal["finished", "failed", "interrupted", "pruned"]
CURVES = "curves.json"
Points = dict[str, list[list[float]]]  # by metric: pairs of step and value


@dataclass
class Result:
    """A task's outcome. It is filled in as the task goes, so that a failure still reports how far it came.

    A task that returns has finished, unless it set another status. One that raises has failed.
    """

    status: Status = "finished"
    run_id: str | None = None
    steps: int = 0
    items_per_s: float = 0.0
    metrics: dict[str, float] = field(default_factory=dict)
    error: str | None = None
    objective: float | None = None  # the monitored validation value, by which sweeps rank
    objective_name: str | None = None  # such as "valid/loss"
    maximise: bool = False  # whether a larger objective is better


def make_folder(chosen: Path | None, parent: str) -> Path:
    """Create the folder that the user chose, or else a new one that is named by the time."""
    stem = Path(parent, datetime.now().strftime("%Y-%m-%d/%H-%M-%S"))
    for number in itertools.count(1):
        folder = chosen or (stem if number == 1 else stem.with_name(f"{stem.name}_{number}"))
        try:
            folder.mkdir(parents=True, exist_ok=chosen is not None)
            break
        except OSError as error:
            if chosen or not folder.is_dir():
                key = "hydra.run.dir" if parent == "outputs" else "hydra.sweep.dir"
                raise InputError(
                    f"can't create the output folder {folder}: {error.strerror}. "
                    f"Work in a folder that you can write to, or set {key}=FOLDER."
                ) from None
    return folder.absolute()


def write_json(path: Path, record: dict[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(_strict({"format": FORMAT, **record}), indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return None
    return record if isinstance(record, dict) and record.pop("format", None) == FORMAT else None


def write_result(folder: Path, result: Result) -> None:
    write_json(folder / RESULT, vars(result))


def read_result(folder: Path) -> Result | None:
    record = read_json(folder / RESULT)
    return Result(**{key: value for key, value in record.items() if key in vars(Result())}) if record else None


def write_config(folder: Path, config: dict[str, Any], overrides: list[str], hydra: dict[str, Any] | None) -> None:
    """Write the files of `.hydra/` in place of Hydra, which would keep passwords in them."""
    for name, data in zip(CONFIG_FILES, (config, overrides, hydra)):
        if data is None:
            (folder / name).unlink(missing_ok=True)
            continue
        with replacing(folder / name) as partial:
            partial.write_text(to_yaml(data), encoding="utf-8")


def read_overrides(folder: Path) -> list[str]:
    path = folder / CONFIG_FOLDER / "overrides.yaml"
    words = load_yaml(path) if path.is_file() else None
    return [str(word) for word in words] if isinstance(words, list) else []


def record_paths(folder: Path, subfolder: str | None) -> list[Path]:
    """Return the paths that every job writes, whatever its task."""
    config = [folder / subfolder, *(folder / subfolder / name for name in CONFIG_FILES)] if subfolder else []
    return [folder / RESULT, *config]


def holds_work(folder: Path) -> bool:
    """Return whether the folder holds more than the record of a refused command."""
    result = read_result(folder)
    is_empty = result is not None and result.status == "failed" and not result.steps and not result.metrics
    return is_run(folder) or ((folder / RESULT).exists() and not is_empty)


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, and knows no NumPy scalars."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    value = value.item() if hasattr(value, "item") else value
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_curves(folder: Path) -> Points:
    return (results.read_json(folder / CURVES) or {}).get("curves", {})


def write_curves(folder: Path, points: Points) -> None:
    results.write_json(folder / CURVES, {"curves": points})

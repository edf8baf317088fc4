"""The curves that a run keeps in its folder, for reports that need no MLflow."""

from pathlib import Path

from runner.store import results

CURVES = "curves.json"
Points = dict[str, list[list[float]]]  # by metric: pairs of step and value


def read_curves(folder: Path) -> Points:
    return (results.read_json(folder / CURVES) or {}).get("curves", {})


def write_curves(folder: Path, points: Points) -> None:
    results.write_json(folder / CURVES, {"curves": points})

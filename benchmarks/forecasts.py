"""The forecasts' scores and times. Run: python -m benchmarks.forecasts published|wide|held_out [PATH...]

`published DATA_ROOT` trains on ETTh1 and M4's hourly series. `wide` predicts more and more target columns.
`held_out FOLDER...` scores the defaults on each folder's test.csv, which continues its train.csv (id, time, truth).
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

RUN = Path(__file__).resolve().parent.parent / "run"


def seconds(*words: str) -> float:
    start = time.perf_counter()
    subprocess.run([RUN, *words, "tracking.enabled=false"], check=True, capture_output=True)
    return time.perf_counter() - start


def published(work: Path, paths: list[Path]) -> None:
    for name, metric in (("forecast_ett", "mse"), ("forecast_m4", "smape")):
        taken = seconds(f"+experiment={name}", f"data_root={paths[0]}", "threads=2", f"hydra.run.dir={work / name}")
        scores = json.loads((work / name / "result.json").read_text())["metrics"]
        print(f"| `{name}` | `{metric}` {scores[f'test/{metric}']:.4f} | {taken:.0f} s |", flush=True)


def wide(work: Path, paths: list[Path]) -> None:
    for columns in (500, 2_500, 5_000, 10_000):
        table, model = work / f"{columns}.csv", work / str(columns)
        pd.DataFrame(np.random.default_rng(0).normal(size=(150, columns)).round(1)).add_prefix("x").to_csv(
            table, index=False
        )
        settings = [f"data.train={table}", "data.target=*", "data.horizon=48", "data.valid_fraction=0"]
        seconds("+experiment=forecast", *settings, "trainer.max_steps=3", f"hydra.run.dir={model}")
        taken = seconds(
            "task=predict", f"checkpoint={model}", f"input={table}", f"output={model}.next.csv", "threads=1"
        )
        print(f"| {columns:,} columns | {taken:.1f} s |", flush=True)


def held_out(work: Path, paths: list[Path]) -> None:
    for folder in paths:
        past, future = (pd.read_csv(folder / f"{split}.csv") for split in ("train", "test"))
        task = json.loads((folder / "task.json").read_text())
        changes = past.groupby("id").truth.diff(task["season"]).abs().groupby(past.id).mean()
        for name in ("forecast", "forecast_intervals"):
            model = work / f"{folder.name}_{name}"
            settings = [f"data.train={folder}/train.csv", "data.series=id", "data.target=truth", "threads=1"]
            taken = seconds(
                f"+experiment={name}", *settings, f"data.horizon={task['horizon']}", f"hydra.run.dir={model}"
            )
            taken += seconds("task=predict", f"checkpoint={model}", f"input={folder}/train.csv", f"output={model}.csv")
            both = future.merge(pd.read_csv(f"{model}.csv"), on=["id", "time"], suffixes=("", "_said"))
            mase = ((both.truth - both.truth_said).abs().groupby(both.id).mean() / changes).mean()
            inside = f"{both.truth.between(both.truth_q10, both.truth_q90).mean():.1%}" if "truth_q10" in both else ""
            print(f"| {folder.name} | `{name}` | MASE {mase:.3f} | {inside} | {taken:.0f} s |", flush=True)


if __name__ == "__main__":
    topics = {"published": published, "wide": wide, "held_out": held_out}
    if len(sys.argv) < 2 or sys.argv[1] not in topics:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        topics[sys.argv[1]](Path(folder), [Path(path).resolve() for path in sys.argv[2:]])

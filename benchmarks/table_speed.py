"""Loading and predicting on a large CSV file, against `pandas.read_csv`. Run: python -m benchmarks.table_speed

The table has eight mixed columns. Each time is the best of a few, after a run for start-up. Treadle has one thread.
pandas may use all the cores, unless the command is held to one, as with `taskset -c 0`.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

from benchmarks.large_data import ROOT, write_table

LINEAR = """
model:
  nodes:
    scores: {op: dense, input: features, size: label.size}
    loss: {op: auto, input: scores, target: label}
data:
  name: linear
  fields:
    features: {type: features, column: "*"}
    label: {type: target, column: churn}
batching: {strategy: rows, size: 128}
trainer: {max_steps: 20}
"""


def best_of(repeats: int, job: Callable[[], object], clock: Callable[[], float]) -> float:
    times = []
    for _ in range(repeats + 1):
        start = clock()
        job()
        times.append(clock() - start)
    return min(times[1:])


def measure(rows: int, repeats: int, clock: Callable[[], float]) -> dict[str, float]:
    """Time each job in the working directory."""
    import pandas

    from runner.base.options import parse
    from runner.base.yaml_files import load_yaml
    from runner.cli import main as run
    from runner.data.config import DataConfig
    from runner.data.load import load

    write_table(Path("table.csv"), rows)
    write_table(Path("small.csv"), 20_000)
    Path("experiments").mkdir()
    Path("experiments/linear.yaml").write_text(LINEAR)
    quiet = ["threads=1", "tracking.enabled=false"]
    settings = load_yaml(ROOT / "conf/data/tabular.yaml") | {"train": "table.csv", "label": "churn"}

    def command(*words: str) -> None:
        if run([*words, *quiet]):
            raise SystemExit(Path("log.txt").read_text())

    jobs: dict[str, Callable[[], object]] = {
        "`pandas.read_csv`": lambda: pandas.read_csv("table.csv"),
        "Loading and encoding for `tabular`": lambda: load(parse(DataConfig, settings, "data")),
        "Predicting to Parquet with a linear model": lambda: command(
            "task=predict", "checkpoint=model", "input=table.csv", "output=scored.parquet"
        ),
    }
    with open("log.txt", "w", buffering=1) as log, redirect_stdout(log), redirect_stderr(log):
        command("+experiment=linear", "data.train=small.csv", "hydra.run.dir=model")
        return {name: best_of(repeats, job, clock) for name, job in jobs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--cpu", action="store_true", help="count CPU seconds, for a busy machine")
    options = parser.parse_args()
    os.environ["TREADLE_CACHE_GB"] = "0"  # or only the first load would read the file
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        times = measure(options.rows, options.repeats, time.process_time if options.cpu else time.perf_counter)
    print(f"| {options.rows:,} rows | Seconds | Times pandas' |\n| --- | --- | --- |")
    for name, seconds in times.items():
        print(f"| {name} | {seconds:.2f} | {seconds / next(iter(times.values())):.1f} |")


if __name__ == "__main__":
    main()

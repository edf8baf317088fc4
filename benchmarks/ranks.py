"""Two ranks against one: `python -m benchmarks.ranks --data-root DATA`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import ROOT

WINDOWS, WINDOW = 4, 512  # in a batch of bench_transformer_long, and the characters in each


def train(ranks: int, windows: int, data_root: Path) -> tuple[float, dict[str, float]]:
    """The seconds of a whole batch's step, and the run's traffic."""
    launcher = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)] if ranks > 1 else []
    words = ["+experiment=bench_transformer_long", "threads=1", f"batching.size={windows}", f"data_root={data_root}"]
    words.append("data.valid_fraction=0.002")  # the closing validation is not timed
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [*launcher, sys.executable, "-m", "runner", *words, "hydra.run.dir=out"],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(ROOT), "MLFLOW_TRACKING_URI": ""},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        speed = json.loads(Path(folder, "out/result.json").read_text())["items_per_s"]
        return windows * WINDOW / speed, json.loads(Path(folder, "out/traffic.json").read_text()) if launcher else {}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-root", type=Path, required=True, help="the folder that holds the data sets")
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    kinds = [(1, WINDOWS), (2, WINDOWS)]
    rounds = [[train(*kind, given.data_root.resolve()) for kind in kinds] for _ in range(given.repeats)]
    one, two = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    traffic = [runs[-1][1] for runs in rounds]
    dense, rows, waited = (
        statistics.median(each[key] / each["steps"] for each in traffic)
        for key in ("dense_bytes", "row_bytes", "seconds")
    )

    print("| Measured, with one thread a rank | |\n| --- | --- |")
    print(f"| A step on one rank | {1e3 * one:.0f} ms |")
    print(f"| A step on two ranks | {1e3 * two:.0f} ms, {one / two:.2f} times as fast |")
    print(f"| Of that, sending and waiting after the backward pass | {1e3 * waited:.1f} ms |")
    print(f"| Added up in a step | {dense / 1e6:.1f} MB dense, {rows / 1e6:.2f} MB as rows |")


if __name__ == "__main__":
    main()

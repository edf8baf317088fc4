"""Two ranks against one, and an estimate for more machines: `python -m benchmarks.ranks --data-root DATA`."""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measure import ROOT

WINDOWS, WINDOW = 4, 512  # in a batch of bench_transformer_long, and the characters in each
PAYING = 1.5  # the least that doubling the machines must gain
LATENCY = 30e-6  # seconds for one message; assumed
GIGABITS = (10, 100)


@dataclass(frozen=True)
class Step:
    window_s: float  # forward and backward, for one window on one core
    fixed_s: float  # the update and the packing of weights, which every rank repeats
    bytes: float

    def seconds(self, windows: int, cores: int, machines: int, gigabits: float) -> float:
        """An all-reduce sends each byte twice, less a machine's own part. None of it is taken to overlap."""
        sending = 2 * (machines - 1) / machines * 8 * self.bytes / (gigabits * 1e9)
        waiting = 2 * math.log2(machines) * LATENCY * (3 + self.bytes / 2**20)  # three small sums, then the buckets
        return (self.window_s * math.ceil(windows / machines) + self.fixed_s) / cores + sending + waiting

    def paying_machines(self, windows: int, cores: int, gigabits: float) -> tuple[int, float]:
        """The last doubling that pays, and its speed against one machine."""
        times = [self.seconds(windows, cores, 2**power, gigabits) for power in range(windows.bit_length() + 1)]
        power = next(power for power, time in enumerate(times) if time < PAYING * times[power + 1])
        return 2**power, times[0] / times[power]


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
    kinds = [(1, WINDOWS), (1, WINDOWS // 2), (2, WINDOWS)]
    rounds = [[train(*kind, given.data_root.resolve()) for kind in kinds] for _ in range(given.repeats)]
    one, half, two = (statistics.median(seconds for seconds, _ in runs) for runs in zip(*rounds, strict=True))
    traffic = [runs[-1][1] for runs in rounds]
    dense, rows, waited = (
        statistics.median(each[key] / each["steps"] for each in traffic)
        for key in ("dense_bytes", "row_bytes", "seconds")
    )
    fixed = min(max(2 * half - one, 0), one)
    step = Step((one - fixed) / WINDOWS, fixed, dense + rows)

    print("| Measured, with one thread a rank | |\n| --- | --- |")
    print(f"| A step on one rank | {1e3 * one:.0f} ms |")
    print(f"| A step on two ranks | {1e3 * two:.0f} ms, {one / two:.2f} times as fast |")
    print(f"| Of that, sending and waiting after the backward pass | {1e3 * waited:.1f} ms |")
    print(f"| Half the batch on one rank | {1e3 * half:.0f} ms |")
    print(f"| So each window costs, and each step besides | {1e3 * step.window_s:.0f} ms, {1e3 * fixed:.0f} ms |")
    print(f"| Added up in a step | {dense / 1e6:.1f} MB dense, {rows / 1e6:.2f} MB as rows |")
    print("\n| Estimate: windows in a batch | Cores a machine | " + " | ".join(f"{g} Gbit/s" for g in GIGABITS) + " |")
    print("| --- " * (2 + len(GIGABITS)) + "|")
    for windows, cores in ((WINDOWS, 1), (WINDOWS, 16), (64, 16), (1024, 16)):
        found = (step.paying_machines(windows, cores, gigabits) for gigabits in GIGABITS)
        cells = [f"{machines} machine{'s' * (machines > 1)}, {gain:.1f} times" for machines, gain in found]
        print(f"| {windows:,} | {cores} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()

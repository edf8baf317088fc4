"""Eight members of `tabular` on one thread and on more, and the cost of a member on a tiny table.

.venv/bin/python benchmarks/members.py [THREADS]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

EPOCHS = {50: 100, 40_000: 20}  # by rows


def write_table(path: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(rows, 10))
    classes = random.integers(5, size=(rows, 3))
    labels = numbers[:, 0] * numbers[:, 1] + classes[:, 0] + random.normal(size=rows) > 2
    lines = [",".join([*(f"x{index}" for index in range(13)), "label"])]
    for own, codes, label in zip(numbers, classes, labels, strict=True):
        lines.append(",".join([*(f"{each:.4f}" for each in own), *(f"c{each}" for each in codes), str(label)]))
    path.write_text("\n".join(lines))


def seconds(folder: Path, epochs: int, threads: int) -> tuple[float, float]:
    """Return the time of the whole command, and its items per second."""
    words = ["+experiment=tabular", "data.train=table.csv", "data.label=label", "tracking.enabled=false"]
    words += ["trainer.members=8", "trainer.patience=null", f"trainer.epochs={epochs}", f"threads={threads}"]
    output = tempfile.mkdtemp(dir=folder)
    began = time.perf_counter()
    command = [sys.executable, "-m", "runner", *words, f"hydra.run.dir={output}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, json.loads(Path(output, "result.json").read_text())["items_per_s"]


def main() -> None:
    threads = int(sys.argv[1]) if len(sys.argv) > 1 else 2
    for rows, epochs in EPOCHS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_table(folder / "table.csv", rows)
            seconds(folder, 1, 1)  # fills the caches
            one, one_speed = seconds(folder, epochs, 1)
            many, many_speed = seconds(folder, epochs, threads)
        print(
            f"{rows:,} rows, {epochs} epochs: {one:.1f} s on one thread, {many:.1f} s on {threads}. "
            f"Ratio {many / one:.2f} for the command, and {one_speed / many_speed:.2f} for the steps."
        )


if __name__ == "__main__":
    main()

"""The private memory of training on data that needn't fit in it. Run: python benchmarks/large_data.py [text] [table]

Each file is generated and trained on twice: with an empty cache, and again. It needs Linux, and 15 GB of disk under
--folder, all of which it frees.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BLOCK = 100_000


def write_text(path: Path, megabytes: int) -> None:
    """One character beyond 16 bits would make Python hold the whole text at four bytes each: the worst case."""
    rng = np.random.default_rng(0)
    letters = np.frombuffer(b"abcdefghijklmnopqrstuvwxyz     ,.\n", np.uint8)
    with path.open("wb") as file:
        for _ in range(megabytes):
            file.write(
                "\N{GRINNING FACE}".encode() + letters[rng.integers(0, len(letters), 999_996, np.uint8)].tobytes()
            )


def write_table(path: Path, rows: int) -> None:
    """An identifier, numbers that nearly all differ, gaps, two columns of classes and a date."""
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("id,amount,score,age,plan,shop,day,churn\n")
        for start in range(0, rows, BLOCK):
            count = min(BLOCK, rows - start)
            amount, score, plan = rng.lognormal(4, 1, count), rng.normal(size=count), rng.integers(0, 4, count)
            columns = [
                range(start, start + count),
                amount.round(4).tolist(),
                score.round(7).tolist(),
                np.where(rng.random(count) < 0.05, "", rng.integers(18, 90, count).astype(str)).tolist(),
                np.array(["free", "basic", "plus", "team"])[plan].tolist(),
                [f"s{each}" for each in rng.integers(0, 500, count).tolist()],
                (np.datetime64("2020-01-01") + rng.integers(0, 1500, count)).astype(str).tolist(),
                np.where(score + plan + rng.normal(size=count) > 2, "yes", "no").tolist(),
            ]
            file.writelines(map("{},{},{},{},{},{},{},{}\n".format, *columns))


def private_megabytes(pid: int) -> float:
    """What the system can't give back to a file: anonymous pages and shared memory, and what was swapped of them."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(map(int, re.findall(r"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)", status))) * 1024 / 1e6


def train(arguments: list[str], folder: Path) -> str:
    """The process's peak, looked at every 5 ms, and its times, as cells of a table."""
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TREADLE_CACHE": str(folder / "cache")}
    command = [sys.executable, "-m", "runner", *arguments, "trainer.max_steps=200", "threads=1"]
    began, peak = time.perf_counter(), 0.0
    with (folder / "output.txt").open("w+") as output:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            peak = max(peak, private_megabytes(process.pid))
            time.sleep(0.005)
        process.returncode = ended[1]
        output.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{output.read()}")
    return f"{peak:,.0f} MB | {time.perf_counter() - began:.0f} s | {ended[2].ru_utime + ended[2].ru_stime:.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["text", "table"])
    parser.add_argument("--megabytes", type=int, default=2000, help="of the text")
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the table")
    parser.add_argument("--folder", default=".", help="on a disk, which /tmp may not be")
    options = parser.parse_args()
    # A tenth of the text would take longer to score than all the rest does.
    text = ["+experiment=lstm_char", "data.train=text.txt", f"data.valid_fraction={min(0.1, 1 / options.megabytes):f}"]
    table = ["+experiment=tabular", "data.train=table.csv", "data.label=churn"]
    table += ["model=tabular_small", "trainer.members=1"]
    kinds = {
        "text": (f"A text of {options.megabytes:,} MB", write_text, "text.txt", options.megabytes, text),
        "table": (f"A table of {options.rows:,} rows", write_table, "table.csv", options.rows, table),
    }
    if unknown := set(options.kinds) - kinds.keys():
        parser.error(f"the kinds are text and table, not {min(unknown)}")
    print(f"| Data | Run | Peak private memory | Time | CPU time | Cache |\n{'| --- ' * 6}|")
    for title, write, name, size, arguments in map(kinds.__getitem__, options.kinds):
        with tempfile.TemporaryDirectory(dir=options.folder) as temporary:
            folder = Path(temporary).resolve()
            write(folder / name, size)
            for run in ("first", "second"):
                figures = train(arguments, folder)
                kept = sum(path.stat().st_size for path in folder.glob("cache/encoded/*/*"))
                print(f"| {title} | {run} | {figures} | {kept / 1e6:,.0f} MB |", flush=True)


if __name__ == "__main__":
    main()

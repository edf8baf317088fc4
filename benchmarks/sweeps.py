"""Parallel sweeps: do they always finish from cold, are they faster, and do sizes compile anything?

.venv/bin/python benchmarks/sweeps.py [cold] [speed] [sizes]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def sweep(folder: Path, name: str, *words: str, cache: Path | None = None) -> tuple[float, int]:
    """The seconds that it took, and the jobs that finished and reached MLflow."""
    command = [sys.executable, "-m", "runner", "-m", "+experiment=lstm_char", f"hydra.sweep.dir={name}", *words]
    environment = os.environ | {"MLFLOW_TRACKING_URI": f"sqlite:///{folder / 'mlflow.db'}"}
    environment |= {"TREADLE_CACHE": str(cache)} if cache else {}
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        print(done.stdout, done.stderr)
    results = [json.loads(path.read_text()) for path in (folder / name).glob("*/result.json")]
    return seconds, sum(result["status"] == "finished" and bool(result["run_id"]) for result in results)


def parallel(workers: int) -> list[str]:
    return ["hydra/launcher=joblib", f"hydra.launcher.n_jobs={workers}"]


def cold(folder: Path, options: argparse.Namespace) -> bool:
    passed = 0
    for number in range(options.repeats):
        (here := folder / str(number)).mkdir()
        seconds, finished = sweep(here, "s", "seed=range(4)", "trainer.max_steps=5", *parallel(4), cache=here / "cache")
        print(f"Fresh store, empty kernel cache: {finished} of 4 jobs finished, in {seconds:.0f} s", flush=True)
        passed += finished == 4
    print(f"All four finished {passed} times out of {options.repeats}")
    return passed == options.repeats


def speed(folder: Path, options: argparse.Namespace) -> bool:
    sweep(folder, "warm", "seed=0", "trainer.max_steps=2")
    words = ["seed=range(8)", f"trainer.max_steps={options.steps}"]
    in_sequence, first = sweep(folder, "sequence", *words)
    on_two, second = sweep(folder, "parallel", *words, *parallel(2))
    print(f"8 jobs of {options.steps} steps: {in_sequence:.1f} s in sequence, {on_two:.1f} s on 2 workers")
    return first == second == 8 and on_two <= in_sequence


def sizes(folder: Path, options: argparse.Namespace) -> bool:
    cache = folder / "cache"
    sweep(folder, "warm", "seed=0", "trainer.max_steps=2", cache=cache)
    before = set(cache.rglob("*"))
    words = ["model.nodes.rnn.size=17,128,500", "batching.size=3,32", "trainer.max_steps=2"]
    _, finished = sweep(folder, "sizes", *words, cache=cache)
    new = set(cache.rglob("*")) - before
    print(f"A sweep over sizes added {len(new)} files to the kernel cache's {len(before)}")
    return finished == 6 and not new


if __name__ == "__main__":
    checks = {"cold": cold, "speed": speed, "sizes": sizes}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", default=list(checks), help=", ".join(checks))
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--steps", type=int, default=100)
    options = parser.parse_args()
    held = []
    for name in options.checks:
        with tempfile.TemporaryDirectory() as scratch:
            held.append(checks[name](Path(scratch), options))
    sys.exit(not all(held))

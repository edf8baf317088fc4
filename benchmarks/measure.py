"""Runs Treadle or a peer in a separate process, and watches its memory. Linux only."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.workloads import Workload

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Measurement:
    items_per_s: float
    peak_mib: float  # the process's peak, plus what its children hold and don't share
    seconds: float  # from the command to its end
    first_step_s: float | None = None
    metrics: dict[str, float] | None = None


class Bench:
    def __init__(
        self, data_root: Path, threads: int, repeats: int, baseline: Path | None = None, overrides: Sequence[str] = ()
    ) -> None:
        self.overrides = overrides
        self.data_root, self.threads, self.repeats = data_root.resolve(), threads, repeats
        self.checkouts = {"this": ROOT} | ({"baseline": baseline.resolve()} if baseline else {})
        self._scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self._scratch.name)

    def treadle(self, *arguments: str, env: dict[str, str] | None = None) -> Measurement:
        """An ordinary `run`, with tracking on unless the arguments say otherwise."""
        output = Path(tempfile.mkdtemp(dir=self.folder))
        output = next((self.folder / a.partition("=")[2] for a in arguments if a.startswith("hydra.run.dir=")), output)
        fixed = [f"data_root={self.data_root}", f"threads={self.threads}", f"hydra.run.dir={output}", *self.overrides]
        given = {argument.partition("=")[0] for argument in arguments}
        fixed = [argument for argument in fixed if argument.partition("=")[0] not in given]
        _, *figures = self._watch(["runner", *arguments, *fixed], env or {})
        result = json.loads((output / "result.json").read_text())
        return Measurement(result["items_per_s"], *figures, result["metrics"])

    def peer(self, name: str, workload: Workload) -> Measurement:
        command = ["benchmarks.peer", name, json.dumps(asdict(workload)), str(self.data_root)]
        text, *figures = self._watch(command, {"OMP_NUM_THREADS": str(self.threads)})
        line = next(line for line in text.splitlines() if line.startswith('{"items_per_s"'))
        return Measurement(json.loads(line)["items_per_s"], *figures)

    def _watch(self, command: list[str], env: dict[str, str]) -> tuple[str, float, float, float | None]:
        env = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUNBUFFERED": "1", "MLFLOW_TRACKING_URI": "", **env}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        log, began, peak, first_step = self.folder / "output.txt", time.perf_counter(), 0.0, None
        with open(log, "w") as file:
            process = subprocess.Popen(
                [sys.executable, "-m", *command], cwd=self.folder, env=env, stdout=file, stderr=file
            )
            while process.poll() is None:
                helpers = [
                    _kib(pid, "smaps_rollup", "Private_Clean", "Private_Dirty") for pid in _family(process.pid)[1:]
                ]
                peak = max(peak, _kib(process.pid, "status", "VmHWM") + sum(helpers))
                if first_step is None and "step 1/" in log.read_text(errors="replace"):
                    first_step = time.perf_counter() - began
                time.sleep(0.05 if first_step is None and command[0] == "runner" else 0.25)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read_text()[-2000:]}")
        return log.read_text(), peak / 1024, time.perf_counter() - began, first_step


def _family(pid: int) -> list[int]:
    family = [pid]
    for member in family:
        with contextlib.suppress(OSError):
            for task in Path(f"/proc/{member}/task").iterdir():
                family += map(int, (task / "children").read_text().split())
    return family


def _kib(pid: int, file: str, *names: str) -> int:
    try:
        text = Path(f"/proc/{pid}/{file}").read_text()
        return sum(int(text.partition(f"{name}:")[2].split()[0]) for name in names)
    except (OSError, IndexError):
        return 0

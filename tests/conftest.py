import glob
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@dataclass
class Outcome:
    status: int
    output: str  # standard output and error
    folder: Path | None  # the output folder; a sweep's own, for a sweep
    result: dict | None  # its result.json, or sweep.json


def pytest_make_parametrize_id(val, argname):
    """Archives hold the time of day, and parallel workers refuse to run unless their test ids agree."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def own_tracking_store(monkeypatch):
    """No test logs to the developer's own server."""
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(autouse=True, scope="module")
def no_plugin_outlives_a_file():
    """Else a test would depend on which files its worker ran before."""
    yield
    from ops.base.registry import Registry

    for registry in Registry.every:
        for name, entry in list(registry.items()):
            if entry.__module__.partition(".")[0] not in ("ops", "runner", "tests"):
                del registry[name]


@pytest.fixture(scope="session")
def data_root():
    if not (folder := os.environ.get("TREADLE_TEST_DATA")):
        pytest.skip("TREADLE_TEST_DATA doesn't name a folder of the public data sets")
    return Path(folder).resolve()


def observe(folder, start):
    """Calls `start() -> (status, output)` and finds the result that it wrote under `folder`."""

    def results():
        # Another process may be saving here, and rglob fails on a scratch folder that goes as it looks.
        found = glob.glob("**/result.json", root_dir=folder, recursive=True)
        found += glob.glob("**/sweep.json", root_dir=folder, recursive=True)
        return {folder / name: (folder / name).stat().st_mtime_ns for name in found}

    before = results()
    status, output = start()
    written = [path for path, time in results().items() if before.get(path) != time]
    if not written:
        return Outcome(status, output, None, None)
    path = min(written, key=lambda path: len(path.parts))
    return Outcome(status, output, path.parent, json.loads(path.read_text()))


def run_in(folder, *args, env=None, timeout=600):
    """`run ARGS` in a process of its own. Fixtures of a wider scope import this."""

    def start():
        done = subprocess.run(
            [sys.executable, "-m", "runner", *map(str, args)],
            cwd=folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=timeout,
        )
        return done.returncode, done.stdout

    return observe(folder, start)


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capfd):
    """`run ARGS` in this process, with tmp_path as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        from runner.cli import main

        def start():
            capfd.readouterr()
            status = main([str(arg) for arg in args])
            return status, "".join(capfd.readouterr())

        return observe(tmp_path, start)

    return run


@pytest.fixture
def run_process(tmp_path):
    return lambda *args, **options: run_in(tmp_path, *args, **options)

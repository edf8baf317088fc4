"""Treadle installed outside the checkout, as a wheel and from git, and the scripts that set up a clone.

By default the new environments borrow this one's dependencies. With TREADLE_TEST_CLEAN_INSTALL=1, the wheel's
installs its own.
"""

import json
import os
import shutil
import site
import subprocess
import sys
import venv
import zipfile

import pytest

from tests.conftest import ROOT
from tests.tiny import write_tiny

CLEAN = bool(os.environ.get("TREADLE_TEST_CLEAN_INSTALL"))
SHIPPED = ("treadle", "ops", "runner", "conf", "experiments")


def call(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """A repository of the working tree as it is, committed or not."""
    folder = tmp_path_factory.mktemp("clone")
    for name in SHIPPED:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    call("git", *identity, "commit", "-m", "All", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    call(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)  # by way of the sdist
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_file_and_no_other_top_level_name(clone, wheel):
    tracked = call("git", "ls-files", *SHIPPED, cwd=clone).splitlines()
    wanted = {f"runner/{name}" if name.startswith(("conf/", "experiments/")) else name for name in tracked}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_a_read_only_install_runs_shipped_and_own_experiments(source, clone, wheel, tmp_path):
    clean = CLEAN and source == "wheel"
    environment, work = tmp_path / "env", tmp_path / "work"
    venv.create(environment, symlinks=True)
    packages = next(environment.glob("lib/*/site-packages"))
    if not clean:  # a path given in a .pth file doesn't bring its own .pth files, so the checkout stays hidden
        (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    options = ["--no-compile"] if clean else ["--no-deps", "--no-build-isolation", "--ignore-installed"]
    target = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    call(sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", *options, target, cwd=tmp_path)

    def contents():
        return {path: path.stat().st_mtime_ns for path in own if path.is_file() and path.suffix != ".pyc"}

    def listing():
        return [path for name in ("ops", "runner") for path in [packages / name, *(packages / name).rglob("*")]]

    own = listing()
    before = contents()
    for path in own:
        path.chmod(path.stat().st_mode & ~0o222)
    work.mkdir()
    write_tiny(work, "mine")
    where = call(environment / "bin/python", "-c", "import treadle, runner; print(runner.__file__)", cwd=work)
    assert where.startswith(str(packages))
    (work / "pairs.csv").write_text("source,target\n" + "".join(f"cat {i} sat,sat {i} cat\n" for i in range(80)))
    # Without the tests' own packages, pip may choose newer libraries, so the runs use the tokenizer and the tables too.
    runs = {
        "lstm_char": ["data.train=tiny.txt", "batching.size=2"],
        "g2p_lstm": ["data=pairs", "data.train=pairs.csv"],
        "mine": [],
    }
    for name, words in runs.items():
        tracking = f"tracking.enabled={clean}"
        command = [f"+experiment={name}", *words, "trainer.max_steps=2", tracking, f"hydra.run.dir={name}"]
        call(environment / "bin/run", *command, cwd=work)
        result = json.loads((work / name / "result.json").read_text())
        assert (result["status"], result["steps"], bool(result["run_id"])) == ("finished", 2, clean)
    own = listing()
    assert contents() == before  # root ignores permissions, so look for writes as well
    for path in own:
        path.chmod(path.stat().st_mode | 0o200)
    shutil.rmtree(environment)


def test_setup_installs_once_for_each_pyproject_even_when_started_twice(tmp_path):
    clone = tmp_path / "my clone"
    shutil.copytree(ROOT / "tools", clone / "tools")
    (clone / "pyproject.toml").write_text("one")
    (python := clone / ".venv/bin/python").parent.mkdir(parents=True)
    python.write_text(f'#!/bin/sh\n[ "$3" = install ] && sleep 0.3 && echo "$*" >> "{tmp_path}/installs"\nexit 0\n')
    python.chmod(0o755)

    def installs(*extras):
        started = [subprocess.Popen([clone / "tools/setup", *extras]) for _ in range(2)]
        assert [process.wait() for process in started] == [0, 0]
        return [line.split()[-1] for line in (tmp_path / "installs").read_text().splitlines()]

    assert installs() == ["."]
    assert installs("dev", "optuna") == installs("dev") == installs() == [".", ".[dev,optuna]"]
    (clone / "pyproject.toml").write_text("two")
    assert installs() == [".", ".[dev,optuna]", "."]

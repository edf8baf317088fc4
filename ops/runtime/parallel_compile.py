"""Compiles many kernels at once, in several processes, since numba's passes are Python and share no core."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

KERNELS_PER_PROCESS = 5  # fewer don't pay for its start
ROOT = str(Path(__file__).parents[2])
# Such a process frees nothing that is worth the time to find it, while it works or when it ends.
START = (
    f"import gc, os, sys; gc.disable(); sys.path.insert(0, {ROOT!r}); "
    "from ops.runtime.cache import help_compile; help_compile(sys.argv[1]); os._exit(0)"
)


class CompileJob(NamedTuple):
    """A kernel, as another process can find it."""

    module: str
    name: str
    source: str | None  # if it is generated
    kinds: Sequence[str]


def compile_together(jobs: Sequence[CompileJob], processes: int, compile_job: Callable[[int], object]) -> None:
    """Call `compile_job` for the jobs that this process takes. Helper processes put theirs in the cache."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "jobs.json").write_text(json.dumps(jobs))
        command = [sys.executable, "-P", "-c", START, folder]
        quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        count = min(processes - 1, len(jobs) // KERNELS_PER_PROCESS)
        others = [subprocess.Popen(command, **quiet) for _ in range(count)]  # type: ignore[call-overload]
        try:
            for index in _claims(Path(folder), len(jobs)):
                compile_job(index)
            for other in others:
                other.wait()
        finally:
            for other in others:
                other.kill()
                other.wait()


def take_jobs(folder: str) -> Iterator[CompileJob]:
    jobs = json.loads(Path(folder, "jobs.json").read_text())
    return (CompileJob(*jobs[index]) for index in _claims(Path(folder), len(jobs)))


def _claims(folder: Path, count: int) -> Iterator[int]:
    for index in range(count):
        with suppress(FileExistsError):
            (folder / str(index)).touch(exist_ok=False)
            yield index

"""How many cores this process may really use."""

import contextlib
import math
import os
from pathlib import Path

MOST_BY_DEFAULT = 8  # a batch is split across the threads, and ordinary batches give more threads too little to do
CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    # Not every cluster confines a job to the cores that it was given.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    return max(1, min([allowed, int(granted) if granted.isdecimal() else allowed, *quotas(CGROUPS, _own_cgroup())]))


def default_threads(jobs: int = 1) -> int:
    """The share of each of `jobs` that run at once."""
    return max(1, min(usable_cores() // jobs, MOST_BY_DEFAULT))


def quotas(root: Path, group: str) -> list[int]:
    """The CPU limits of a control group and its ancestors, in whole cores. Containers set these, not the affinity."""
    found = []
    version_2 = [[root / part / "cpu.max"] for part in (Path(group), *Path(group).parents)]
    for files in [*version_2, [root / "cpu/cpu.cfs_quota_us", root / "cpu/cpu.cfs_period_us"]]:
        with contextlib.suppress(OSError, ValueError):
            quota, period = (int(word) for file in files for word in file.read_text().split())
            if quota > 0:
                found.append(max(1, math.floor(quota / period)))
    return found


def _own_cgroup() -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            if line.startswith("0::/"):
                return line.removeprefix("0::/")
    return ""

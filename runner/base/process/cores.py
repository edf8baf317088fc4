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
    return max(1, min([allowed, int(granted) if granted.isdecimal() else allowed, *quotas(CGROUPS, _own_cgroups())]))


def default_threads(jobs: int = 1) -> int:
    """Return the default thread count for each of `jobs` jobs that run at once."""
    return max(1, min(usable_cores() // jobs, MOST_BY_DEFAULT))


def quotas(root: Path, memberships: str) -> list[int]:
    """Return the CPU limits, in whole cores, of a process's control groups and their ancestors.

    Containers set these, not the affinity. `memberships` is the text of /proc/self/cgroup.
    """
    found = []
    for line in memberships.splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers:
            mount = root
            names = ["cpu.max"]
        elif "cpu" in controllers.split(","):  # version 1
            mount = root / controllers if (root / controllers).exists() else root / "cpu"
            names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with contextlib.suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (mount / folder / name).read_text().split())
                if quota > 0:
                    found.append(max(1, math.floor(quota / period)))
    return found


def _own_cgroups() -> str:
    try:
        return Path("/proc/self/cgroup").read_text()
    except OSError:
        return ""

"""Memory in the form that kernels expect."""

import contextlib
import ctypes
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.runtime.cpu import LANES

ALIGNMENT = 128
OWN_PAGES = 1 << 16  # bytes from which a buffer is mapped by itself
HUGE_PAGE = 1 << 21
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def row_stride(width: int) -> int:
    """Rows a power of two apart would fight over the same few cache sets, so those get one more line."""
    return padded(width) + (16 if padded(width) % 128 == 0 else 0)


def aligned(count: int, dtype: Any = np.float32) -> Array:
    """Zeros, which take no memory until they are written."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8) if size < OWN_PAGES else _pages(size)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + size].view(dtype)


def _pages(size: int) -> Array:
    """Straight from the system: the C allocator may clear all of a reused block, and keep it once it is freed."""
    if size < HUGE_PAGE or not hasattr(mmap, "MADV_HUGEPAGE"):
        return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
    pages = mmap.mmap(-1, size + 2 * HUGE_PAGE, mmap.MAP_PRIVATE)
    raw = np.frombuffer(pages, np.uint8)
    start, whole = -raw.ctypes.data % HUGE_PAGE, size // HUGE_PAGE * HUGE_PAGE
    with contextlib.suppress(OSError):  # the last part stays in small pages, or 2.1 MiB would take 4
        pages.madvise(mmap.MADV_HUGEPAGE, start, whole)
        pages.madvise(mmap.MADV_NOHUGEPAGE, start + whole)
    return raw[start:]


def matrix(rows: int, width: int) -> Array:
    stride = row_stride(width)
    return aligned(max(rows, 1) * stride).reshape(-1, stride)[:, :width]


def return_freed_memory() -> None:
    """Now and from now on. Left alone, glibc keeps what reading the data or saving a checkpoint has freed."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        libc.mallopt(M_MMAP_THRESHOLD, 2 * HUGE_PAGE)
        libc.mallopt(M_TRIM_THRESHOLD, 4 * HUGE_PAGE)
        libc.malloc_trim(0)


def memory_limit() -> int:
    """The machine's memory, or the least that this process's control groups allow."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 1 << 40
    return min([machine, *_group_limits(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def _group_limits(membership: Path, mount: Path) -> Iterator[int]:
    """Slurm and systemd limit a group some way down the tree, while a container sees its own at the root."""
    groups = ["/"]
    with contextlib.suppress(OSError):
        entries = (line.split(":", 2) for line in membership.read_text().splitlines())
        groups += [path for _, controllers, path in entries if not controllers or "memory" in controllers.split(",")]
    for folder in {folder for group in groups for folder in (Path(group[1:]), *Path(group[1:]).parents)}:
        for file in (mount / folder / "memory.max", mount / "memory" / folder / "memory.limit_in_bytes"):
            with contextlib.suppress(OSError, ValueError):  # it is absent, or says "max"
                yield int(file.read_text())


def require_memory(needed: int, what: str, advice: str, key: str | None = None) -> None:
    if needed > (limit := memory_limit()):
        sizes = f"about {needed / 2**30:,.1f} GiB of memory, and this process may use {limit / 2**30:,.1f} GiB"
        raise InputError(f"{what} needs {sizes}. {advice}", key)

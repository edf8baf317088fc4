"""Memory in the form that kernels expect."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ops.errors import InputError
from ops.kernels.cpu import LANES
from ops.structure import Array

ALIGNMENT = 128


def padded(width: int) -> int:
    return -(-width // LANES) * LANES


def row_stride(width: int) -> int:
    """Rows a power of two apart would fight over the same few cache sets, so those get one more line."""
    return padded(width) + (16 if padded(width) % 128 == 0 else 0)


def aligned(count: int, dtype: Any = np.float32) -> Array:
    """Zeros, which take no memory until they are written."""
    size = count * np.dtype(dtype).itemsize
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    skip = -raw.ctypes.data % ALIGNMENT
    return raw[skip : skip + size].view(dtype)


def matrix(rows: int, width: int) -> Array:
    stride = row_stride(width)
    return aligned(max(rows, 1) * stride).reshape(-1, stride)[:, :width]


def memory_limit() -> int:
    """The machine's memory, or this container's share of it."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 1 << 40]
    for name in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            limits.append(int(Path(name).read_text()))
        except (OSError, ValueError):
            continue
    return min(limits)


def require_memory(needed: int, what: str, advice: str, key: str | None = None) -> None:
    if needed > (limit := memory_limit()):
        sizes = f"about {needed / 2**30:,.1f} GiB of memory, and this machine has {limit / 2**30:,.1f} GiB"
        raise InputError(f"{what} needs {sizes}. {advice}", key)

"""Arrays that live in nameless files once they are large, so that the system can page them out.

Arrow's files can't stand in for these: they hold a column in chunks, and batches are cut from one contiguous array.
"""

import functools
import math
import mmap
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from platformdirs import user_cache_path

from ops.base.arrays import Array
from runner.base.console import warn

LARGE = 16 << 20  # bytes


def cache_root() -> Path:
    return Path(os.environ.get("TREADLE_CACHE") or user_cache_path("treadle"))


def zeros(shape: int | tuple[int, ...], dtype: Any) -> Array:
    """Do as `numpy.zeros` does."""
    count = math.prod(map(int, shape)) if isinstance(shape, tuple) else int(shape)
    if 8 * count >= LARGE and (size := count * np.dtype(dtype).itemsize) >= LARGE and not np.dtype(dtype).hasobject:
        try:
            with _nameless_file() as file:
                file.truncate(size)
                if hasattr(os, "posix_fallocate"):  # else a full disk kills the process when it first writes to a page
                    os.posix_fallocate(file.fileno(), 0, size)
                return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size))
        except OSError as error:
            _stays_in_memory(error.strerror)
    return np.zeros(shape, dtype)


def joined(parts: Sequence[Array]) -> Array:
    """Do as `numpy.concatenate` does."""
    whole = zeros((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*{part.dtype for part in parts}))
    return np.concatenate(parts, out=whole)


class Spool:
    """An array that grows by blocks of rows."""

    def __init__(self) -> None:
        self._stored: list[Array] = []
        self._recent: list[Array] = []
        self._files = 0

    def add(self, block: Array) -> None:
        self._recent.append(block)
        if sum(each.nbytes for each in self._recent) >= LARGE:
            self._stored.append(joined(self._recent))
            self._recent = []
            self._files += 1
            if self._files % 32 == 0:  # each mapping keeps a file open, and a process may open only so many
                self._stored[-32:] = [joined(self._stored[-32:])]

    def array(self) -> Array:
        parts = self._stored + self._recent
        return parts[0] if len(parts) == 1 else joined(parts)


def _nameless_file() -> IO[bytes]:
    """Open it in the cache's folder, since the folder for temporary files is often in memory."""
    try:
        cache_root().mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(buffering=0, dir=cache_root())
    except OSError:
        return tempfile.TemporaryFile(buffering=0)


@functools.cache
def _stays_in_memory(reason: str | None) -> None:
    warn(
        f"large data stays in memory, as it can't be written under {cache_root()} ({reason}). "
        "Free some space, or set TREADLE_CACHE to a folder on a larger disk."
    )

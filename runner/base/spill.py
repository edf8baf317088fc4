"""Arrays that live in nameless files once they are large, so that the system can page them out."""

import functools
import math
import mmap
import os
import tempfile
import weakref
from array import array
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


def zeros(shape: int | tuple[int, ...], dtype: Any, order: Any = "C") -> Array:
    """As `numpy.zeros`."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if size >= LARGE and not np.dtype(dtype).hasobject:
        try:
            with _nameless_file() as file:
                file.truncate(size)
                if hasattr(os, "posix_fallocate"):  # else a full disk kills the process when it first writes to a page
                    os.posix_fallocate(file.fileno(), 0, size)
                return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size), order=order)
        except OSError as error:
            _stays_in_memory(error.strerror)
    return np.zeros(shape, dtype, order)


def joined(parts: Sequence[Array]) -> Array:
    """As `numpy.concatenate`."""
    whole = zeros((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*{part.dtype for part in parts}))
    return np.concatenate(parts, out=whole)


class Shelf:
    """Bytes that are put away one after another, and read back by their place."""

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._most_held: float = LARGE
        self._file: IO[bytes] | None = None

    def add(self, data: Any) -> slice:
        start = self.size
        self._held += memoryview(data).cast("B")
        self.size += memoryview(data).nbytes
        if len(self._held) >= self._most_held:
            self._write()
        return slice(start, self.size)

    def view(self) -> memoryview:
        """Of all of it. Nothing may be added afterwards."""
        if self._file is not None:
            self._write()
        return memoryview(self._held if self._file is None else mmap.mmap(self._file.fileno(), self.size))

    def _write(self) -> None:
        written = self.size - len(self._held)
        try:
            if self._file is None:
                self._file = _nameless_file()
                weakref.finalize(self, self._file.close)
            rest = memoryview(self._held)
            while rest:
                rest = rest[self._file.write(rest) :]
            self._held, self._most_held = bytearray(), LARGE // 16
        except OSError as error:
            _stays_in_memory(error.strerror)
            earlier = mmap.mmap(self._file.fileno(), written) if self._file and written else b""
            self._held, self._most_held, self._file = bytearray(earlier) + self._held, math.inf, None


class Spool:
    """A growing list of numbers. `recent` is added to directly, as a method would cost a call for each number."""

    def __init__(self, typecode: str) -> None:
        self.recent: array[Any] = array(typecode)
        self.append, self.extend = self.recent.append, self.recent.extend
        self._shelf = Shelf()

    def __len__(self) -> int:
        return self._shelf.size // self.recent.itemsize + len(self.recent)

    def put_away(self) -> None:
        self._shelf.add(self.recent)
        del self.recent[:]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """Nothing may be added afterwards."""
        if self.recent:
            self.put_away()
        return np.array(np.frombuffer(self._shelf.view(), self.recent.typecode), dtype, copy=copy)


def _nameless_file() -> IO[bytes]:
    """In the cache's folder, since that for temporary files is often in memory. It goes when the process does."""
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

"""Arrays that live in nameless files once they are large, so that the system can page them out."""

import math
import mmap
import os
import tempfile
import weakref
from array import array
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from platformdirs import user_cache_path

from ops.base.arrays import Array
from ops.base.errors import RunError

LARGE = 16 << 20  # bytes


def cache_root() -> Path:
    return Path(os.environ.get("TREADLE_CACHE") or user_cache_path("treadle"))


def zeros(shape: int | tuple[int, ...], dtype: Any, order: Any = "C") -> Array:
    """As `numpy.zeros`."""
    shape = shape if isinstance(shape, tuple) else (shape,)
    size = math.prod(map(int, shape)) * np.dtype(dtype).itemsize
    if size < LARGE or np.dtype(dtype).hasobject:
        return np.zeros(shape, dtype, order)
    with _disk_errors(), _nameless_file() as file:
        file.truncate(size)
        if hasattr(os, "posix_fallocate"):  # else a full disk kills the process when it first writes to a page
            os.posix_fallocate(file.fileno(), 0, size)
        return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size), order=order)


def joined(parts: Sequence[Array]) -> Array:
    """As `numpy.concatenate`."""
    whole = zeros((sum(map(len, parts)), *parts[0].shape[1:]), np.result_type(*{part.dtype for part in parts}))
    return np.concatenate(parts, out=whole)


class Shelf:
    """Bytes that are put away one after another, and read back by their place."""

    def __init__(self) -> None:
        self.size = 0
        self._held = bytearray()
        self._file: IO[bytes] | None = None

    def add(self, data: Any) -> slice:
        start = self.size
        self._held += memoryview(data).cast("B")
        self.size += memoryview(data).nbytes
        if len(self._held) >= (LARGE if self._file is None else LARGE // 16):
            self._write()
        return slice(start, self.size)

    def view(self) -> memoryview:
        """Of all of it. Nothing may be added afterwards."""
        if self._file is None:
            return memoryview(self._held)
        self._write()
        with _disk_errors():
            return memoryview(mmap.mmap(self._file.fileno(), self.size))

    def _write(self) -> None:
        with _disk_errors():
            if self._file is None:
                self._file = _nameless_file()
                weakref.finalize(self, self._file.close)
            self._file.write(self._held)
            self._file.flush()
        self._held = bytearray()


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
        return tempfile.TemporaryFile(dir=cache_root())
    except OSError:
        return tempfile.TemporaryFile()


@contextmanager
def _disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RunError(
            f"large data is worked on in files under {cache_root()}, and that failed: {error.strerror or error}. "
            "Free some space, or set TREADLE_CACHE to a folder on a larger disk."
        ) from None

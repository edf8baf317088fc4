"""Encoded data sets, kept on disk under a hash of the files, the settings and the code that made them.

An entry is a folder with a lock and one file, which is written whole and never changed. So any number of processes can
map it, and it can be deleted while they do.
"""

import functools
import hashlib
import importlib.metadata
import math
import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ops.base.atomic import remove_partials, replacing
from ops.base.errors import InputError, RunError
from runner.base.console import note
from runner.base.process.lock import FOREVER, HeldError, locked
from runner.base.spill import cache_root
from runner.data.dataset import Dataset
from runner.data.packing import Packed, unpack

SMALLEST = 256 << 10  # bytes of files; fewer are read as fast as an entry is
SLOW = 50 << 20  # and those that take long enough to say so
DEFAULT_GB = 20
_DATA, _LOCK = "data", "lock"
_CODE = ("runner/base", "runner/formats", "runner/fields", "runner/data", "ops/base", "ops/plan")
_LIBRARIES = ("numpy", "pyarrow", "tokenizers", "python-calamine", "charset-normalizer")


def cache_folder() -> Path:
    return cache_root() / "encoded"


def cached(files: Sequence[Path], settings: object, encode: Callable[[], Dataset]) -> Dataset:
    """What `encode` returns, which must depend on nothing but the `files` and the `repr` of the `settings`."""
    limit, before = _limit(), _states(files)
    if not limit or before is None or (size := sum(state[0] for state in before)) < SMALLEST:
        return encode()
    try:
        key = hashlib.sha256(
            ascii((_code(), settings, [(str(path), _hash(path)) for path in files])).encode()
        ).hexdigest()
    except OSError:
        return encode()  # which says what is wrong with the file
    entry = cache_folder() / key[:32]
    if dataset := _use(entry, key):
        return dataset
    with suppress(OSError):
        cache_folder().mkdir(0o700, parents=True, exist_ok=True)  # the files may be ones that others can't read
        entry.mkdir(exist_ok=True)
    # Of the ranks or jobs that start together, one encodes and the others wait for it.
    with locked(entry / _LOCK, FOREVER):
        if dataset := _use(entry, key):
            return dataset
        if size >= SLOW:
            note(f"Encoding {size / 1e6:,.0f} MB of data. Later runs will find it in {cache_folder()}.")
        dataset = encode()
        if _states(files) != before:  # it may be of neither the old contents nor the new
            return dataset
        if (problem := _keep(dataset, entry, key, limit)) and size >= SLOW:
            note(f"The encoded data is not kept: {problem}")
    return _use(entry, key) or dataset


def _use(entry: Path, key: str) -> Dataset | None:
    if dataset := unpack(entry / _DATA, key):
        with suppress(OSError):
            os.utime(entry)
    return dataset


def _keep(dataset: Dataset, entry: Path, key: str, limit: float) -> str | None:
    """The reason, if it can't be. That only costs time."""
    try:
        packed = Packed(dataset)
    except TypeError as error:
        return f"{error}."
    if packed.size > limit:
        return f"it takes {packed.size / 1e9:,.1f} GB, and TREADLE_CACHE_GB allows {limit / 1e9:g}."
    try:
        remove_partials(entry)
        # Under one lock, or two data sets that are written at once could both count on the same room.
        with locked(cache_folder() / _LOCK, FOREVER):
            _make_room(limit - packed.size, entry)
            with replacing(entry / _DATA) as partial:
                packed.write(partial, key)
    except (RunError, OSError) as error:
        return str(error)
    return None


def _make_room(allowed: float, own: Path) -> None:
    """Deletes the entries that were used longest ago, and those that a failed or killed process left unfinished."""
    entries = []
    for entry in cache_folder().iterdir():
        with suppress(OSError):
            if entry.is_dir() and entry != own:
                size = (entry / _DATA).stat().st_size if (entry / _DATA).exists() else None
                entries.append((entry.stat().st_mtime_ns, entry, size))
    total = sum(size or 0 for _, _, size in entries)
    for _, entry, size in sorted(entries):
        if size is None:
            with suppress(HeldError), locked(entry / _LOCK):
                shutil.rmtree(entry, ignore_errors=True)
        elif total > allowed:
            shutil.rmtree(entry, ignore_errors=True)
            total -= size


def _limit() -> float:
    """In bytes."""
    text = os.environ.get("TREADLE_CACHE_GB") or str(DEFAULT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"TREADLE_CACHE_GB must be a number of gigabytes, or 0 to keep no data, not {text!r}.")


def _states(files: Sequence[Path]) -> list[tuple[int, ...]] | None:
    """None unless all are ordinary files: a pipe can be read only once."""
    with suppress(OSError):
        if all(path.is_file() for path in files):
            return [(each.st_size, each.st_ino, each.st_mtime_ns, each.st_ctime_ns) for each in map(os.stat, files)]
    return None


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@functools.cache
def _code() -> str:
    digest, root = hashlib.sha256(f"{sys.version} {sys.byteorder}".encode()), Path(__file__).parents[2]
    for path in sorted(path for folder in _CODE for path in (root / folder).rglob("*.py")):
        digest.update(path.read_bytes())
    for library in _LIBRARIES:
        with suppress(importlib.metadata.PackageNotFoundError):
            digest.update(importlib.metadata.version(library).encode())
    return digest.hexdigest()

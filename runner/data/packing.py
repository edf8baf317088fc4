"""A data set as one file, whose arrays are mapped into memory.

It holds the arrays, a JSON description, that description's length, and a SHA-256 of the entry's key and all of those.
"""

import hashlib
import json
import mmap
import os
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import Level
from runner.base.files import CHUNK
from runner.data.dataset import Dataset
from runner.fields.examples import Examples, Spelt
from runner.fields.schema import Schema
from runner.fields.values import Values, pieces

VERSION = 1
_CLASSES = {each.__name__: each for each in (Dataset, Examples, Values, Spelt, Level)}
_ALIGNMENT, _LENGTH_BYTES, _DIGEST_BYTES = 64, 8, 32


class Packed:
    """Raises `TypeError` for a data set that holds what can't be stored."""

    def __init__(self, dataset: Dataset) -> None:
        self._arrays: dict[int, tuple[int, Array]] = {}  # by identity, since splits share some: its start, and itself
        self.size = 0
        self._description = json.dumps({"version": VERSION, "dataset": self._described(dataset)}).encode()
        self.size += len(self._description) + _LENGTH_BYTES + _DIGEST_BYTES

    def write(self, path: Path, key: str) -> None:
        digest = hashlib.sha256(key.encode())
        with path.open("wb") as file:
            for data in self._bytes():
                digest.update(data)
                file.write(data)
            file.write(digest.digest())

    def _bytes(self) -> Iterator[bytes]:
        for _, values in self._arrays.values():
            yield from (values[piece].tobytes() for piece in pieces(values))
            yield bytes(-values.nbytes % _ALIGNMENT)
        yield self._description + len(self._description).to_bytes(_LENGTH_BYTES, "little")

    def _described(self, value: Any) -> Any:
        """Lists and plain values are themselves. Everything else is a mapping from its kind to its parts."""
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) <= {str} else list(map(self._described, value))
        if isinstance(value, np.ndarray) and value.ndim and not value.dtype.hasobject:
            if id(value) not in self._arrays:
                self._arrays[id(value)] = self.size, value
                self.size += value.nbytes + -value.nbytes % _ALIGNMENT
            return {"array": [value.shape, value.dtype.str, self._arrays[id(value)][0]]}
        if isinstance(value, Schema):
            return {"schema": value.to_json()}
        if type(value) in (dict, tuple):
            return {type(value).__name__: list(map(self._described, value.items() if type(value) is dict else value))}
        if _CLASSES.get(type(value).__name__) is type(value):
            parts = [getattr(value, each.name) for each in fields(value)] if is_dataclass(value) else value
            return {type(value).__name__: list(map(self._described, parts))}
        raise TypeError(f"a {type(value).__name__} can't be stored")


def unpack(path: Path, key: str) -> Dataset | None:
    """None unless the file is whole, and was written under this key. Its arrays can't be written to."""
    try:
        with path.open("rb") as file:
            end = os.fstat(file.fileno()).st_size - _DIGEST_BYTES
            digest = hashlib.sha256(key.encode())
            for start in range(0, end, CHUNK):
                digest.update(file.read(min(CHUNK, end - start)))
            if end < _LENGTH_BYTES or digest.digest() != file.read():
                return None
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError:
        return None
    end -= _LENGTH_BYTES
    stored = json.loads(mapped[end - int.from_bytes(mapped[end : end + _LENGTH_BYTES], "little") : end])
    return _restored(stored["dataset"], mapped) if stored["version"] == VERSION else None  # type: ignore[no-any-return]


def _restored(value: Any, mapped: mmap.mmap) -> Any:
    if isinstance(value, list):
        return value if set(map(type, value)) <= {str} else [_restored(each, mapped) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind == "array":
        return np.ndarray(parts[0], parts[1], mapped, parts[2])
    if kind == "schema":
        return Schema.from_json(parts)
    parts = _restored(parts, mapped)
    return dict(parts) if kind == "dict" else tuple(parts) if kind == "tuple" else _CLASSES[kind](*parts)

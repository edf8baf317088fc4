"""A data set as an Arrow file, whose arrays are mapped into memory.

It is a stream of one row, with a column for each array's bytes and a JSON description in its metadata. A SHA-256 of the
entry's key and of that stream follows.
"""

import hashlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ops.base.arrays import Array
from ops.plan.structure import Level
from runner.base.files import CHUNK
from runner.data.dataset import Dataset
from runner.fields.examples import Examples, RawTokens
from runner.fields.schema import Schema
from runner.fields.values import Values

_CLASSES = {each.__name__: each for each in (Dataset, Examples, Values, RawTokens, Level)}
_DIGEST_BYTES = 32


class Packed:
    """Raises `TypeError` for a data set that holds what can't be stored."""

    def __init__(self, dataset: Dataset) -> None:
        self._arrays: dict[int, Array] = {}  # by identity, since splits share some
        self._description = json.dumps(self._described(dataset))
        self.size = len(self._description) + sum(each.nbytes for each in self._arrays.values())

    def write(self, path: Path, key: str) -> None:
        columns = {}
        for number, array in enumerate(self._arrays.values()):
            content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
            buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int64)), pa.py_buffer(content)]
            columns[str(number)] = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
        row = pa.RecordBatch.from_arrays(list(columns.values()), list(columns), metadata={"dataset": self._description})
        with path.open("wb") as file, pa.ipc.new_stream(file, row.schema) as stream:
            stream.write_batch(row)
        digest = _digest(path, key, path.stat().st_size)
        with path.open("ab") as file:
            file.write(digest)

    def _described(self, value: Any) -> Any:
        """Lists and plain values are themselves. Everything else is a mapping from its kind to its parts."""
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return value if set(map(type, value)) <= {str} else list(map(self._described, value))
        if isinstance(value, np.ndarray) and value.ndim and not value.dtype.hasobject:
            self._arrays.setdefault(id(value), value)
            return {"array": [value.shape, value.dtype.str, list(self._arrays).index(id(value))]}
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
        with pa.memory_map(str(path)) as file:
            content = file.read_buffer()
        end = content.size - _DIGEST_BYTES
        if end < 0 or _digest(path, key, end) != content[end:].to_pybytes():
            return None
    except OSError:
        return None
    row = pa.ipc.open_stream(content[:end]).read_next_batch()
    return _restored(json.loads(row.schema.metadata[b"dataset"]), row)  # type: ignore[no-any-return]


def _digest(path: Path, key: str, size: int) -> bytes:
    """Hash a file's first bytes. They are read and not mapped, so that they don't all become resident."""
    digest = hashlib.sha256(key.encode())
    with path.open("rb") as file:
        for start in range(0, size, CHUNK):
            digest.update(file.read(min(CHUNK, size - start)))
    return digest.digest()


def _restored(value: Any, row: pa.RecordBatch) -> Any:
    if isinstance(value, list):
        return value if set(map(type, value)) <= {str} else [_restored(each, row) for each in value]
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind == "array":
        return np.ndarray(parts[0], parts[1], memoryview(row.column(parts[2]).buffers()[2] or b"").toreadonly())
    if kind == "schema":
        return Schema.from_json(parts)
    parts = _restored(parts, row)
    return dict(parts) if kind == "dict" else tuple(parts) if kind == "tuple" else _CLASSES[kind](*parts)

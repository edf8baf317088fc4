"""Stored records and arrays, which notice damage. docs/formats.md describes them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load

from ops.base.arrays import Array
from ops.base.atomic import replacing
from ops.base.errors import InputError

FORMAT = 1
RECORD_IN_ARRAY = 2  # the format of a checkpoint whose record is too large for its header
RECORD_ARRAY = "treadle/record"
LARGEST_IN_HEADER = 4 << 20  # characters of JSON, which a header's own JSON may double
HEADER_LIMIT = 100_000_000  # bytes that safetensors will read

_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class DamagedError(InputError):
    """A stored file that is not as it was written."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} is damaged: {reason}.")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    plain = _as_read(record)
    with replacing(path) as partial:
        partial.write_text(_seal(plain, _checksum(plain, {})), encoding="ascii")


def read_record(path: Path) -> dict[str, Any]:
    try:
        return _unseal(path, path.read_bytes(), {})
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error


def write_arrays(path: Path, arrays: Mapping[str, Array], record: Mapping[str, Any]) -> None:
    """Write a safetensors file with a record and a checksum.

    The library wants every array dense at once, which for a large model's optimiser state is twice the model again. So
    each array is made dense, hashed and written in turn.
    """
    text = json.dumps(record)
    version = FORMAT
    if len(text) > LARGEST_IN_HEADER:
        arrays = {**arrays, RECORD_ARRAY: np.frombuffer(text.encode(), np.uint8)}
        text = "{}"
        version = RECORD_IN_ARRAY
    plain = json.loads(text)
    table = {}
    end = 0
    for name, array in sorted(arrays.items()):
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        table[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}

    def header(checksum: str) -> bytes:
        text = json.dumps({"__metadata__": {"treadle": _seal(plain, checksum, version)}, **table}).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text

    with replacing(path) as partial, partial.open("wb") as file:
        file.seek(len(header(_checksum(plain, {}))))  # every checksum has one length
        whole = header(_checksum(plain, arrays, file))
        file.seek(0)
        file.write(whole)


def read_arrays(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    try:
        arrays, metadata = _read_safetensors(path)
        sealed = metadata.get("treadle")
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror or error}.") from error
    except (SafetensorError, *_MALFORMED) as error:
        raise DamagedError(path, f"it is cut short, or is not a checkpoint ({error})") from error
    if sealed is None:
        raise DamagedError(path, "it has no Treadle record, so another program may have written it")
    record = _unseal(path, sealed, arrays)
    if RECORD_ARRAY in arrays:
        record = json.loads(arrays.pop(RECORD_ARRAY).tobytes())
    return arrays, record


def _read_safetensors(path: Path) -> tuple[dict[str, Array], dict[str, str]]:
    with path.open("rb") as raw:
        size = int.from_bytes(raw.read(8), "little")
        # Version 0.1 wrote a large vocabulary into the header, which the library then refuses unless it is taken out.
        if HEADER_LIMIT < size < path.stat().st_size:
            table = json.loads(raw.read(size))
            metadata = table.pop("__metadata__")
            header = json.dumps(table).encode()
            return load(len(header).to_bytes(8, "little") + header + raw.read()), metadata
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
        return {name: file.get_tensor(name) for name in names}, file.metadata() or {}


def _as_read(record: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(record))


def _seal(record: Mapping[str, Any], checksum: str, version: int = FORMAT) -> str:
    return json.dumps({"format": version, "sha256": checksum, "record": record})


def _unseal(path: Path, text: str | bytes, arrays: Mapping[str, Array]) -> dict[str, Any]:
    try:
        sealed = json.loads(text)
        version = int(sealed["format"])
        expected = RECORD_IN_ARRAY if RECORD_ARRAY in arrays else FORMAT
        if version == expected and sealed["sha256"] == _checksum(sealed["record"], arrays):
            return dict(sealed["record"])
    except _MALFORMED as error:
        raise DamagedError(path, "its record can't be read") from error
    if version > expected:
        raise InputError(f"{path} has format {version}, which is later than this Treadle reads. Upgrade Treadle.")
    raise DamagedError(path, "its checksum doesn't match its content")


def _checksum(record: Mapping[str, Any], arrays: Mapping[str, Array], copy_to: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(data := np.ascontiguousarray(array).reshape(-1).data)
        if copy_to:
            copy_to.write(data)
    return digest.hexdigest()

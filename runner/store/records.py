"""Stored records and arrays, which notice damage. docs/formats.md describes them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ops.base.arrays import Array
from ops.base.atomic import replacing
from ops.base.errors import InputError

FORMAT = 1

_MALFORMED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class DamagedError(InputError):
    """A stored file that is not as it was written."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path} is damaged: {reason}.")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(_seal(plain := _as_read(record), _checksum(plain, {})), encoding="ascii")


def read_record(path: Path) -> dict[str, Any]:
    try:
        return _unseal(path, path.read_bytes(), {})
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error


def write_arrays(path: Path, arrays: Mapping[str, Array], record: Mapping[str, Any]) -> None:
    """A safetensors file. The library wants every array dense at once, which for a large model's optimiser state is
    twice the model again, so each is made dense, hashed and written in turn."""
    plain, table, end = _as_read(record), {}, 0
    for name, array in sorted(arrays.items()):
        kind = "BOOL" if array.dtype == bool else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        table[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [end, end := end + array.nbytes]}

    def header(checksum: str) -> bytes:
        text = json.dumps({"__metadata__": {"treadle": _seal(plain, checksum)}, **table}).encode()
        text += b" " * (-len(text) % 8)
        return len(text).to_bytes(8, "little") + text

    with replacing(path) as partial, partial.open("wb") as file:
        file.seek(len(header(_checksum(plain, {}))))  # every checksum has one length
        whole = header(_checksum(plain, arrays, file))
        file.seek(0)
        file.write(whole)


def read_arrays(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    try:
        with safe_open(path, framework="numpy") as file:
            sealed = (file.metadata() or {}).get("treadle")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (it is not a dict)
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror or error}.") from error
    except (SafetensorError, *_MALFORMED) as error:
        raise DamagedError(path, f"it is cut short, or is not a checkpoint ({error})") from error
    if sealed is None:
        raise DamagedError(path, "it has no Treadle record, so another program may have written it")
    return arrays, _unseal(path, sealed, arrays)


def _as_read(record: Mapping[str, Any]) -> Any:
    return json.loads(json.dumps(record))


def _seal(record: Mapping[str, Any], checksum: str) -> str:
    return json.dumps({"format": FORMAT, "sha256": checksum, "record": record})


def _unseal(path: Path, text: str | bytes, arrays: Mapping[str, Array]) -> dict[str, Any]:
    try:
        sealed = json.loads(text)
        version = int(sealed["format"])
        if version == FORMAT and sealed["sha256"] == _checksum(sealed["record"], arrays):
            return dict(sealed["record"])
    except _MALFORMED as error:
        raise DamagedError(path, "its record can't be read") from error
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, and this Treadle reads up to {FORMAT}. Upgrade Treadle.")
    raise DamagedError(path, "its checksum doesn't match its content")


def _checksum(record: Mapping[str, Any], arrays: Mapping[str, Array], copy_to: IO[bytes] | None = None) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(data := np.ascontiguousarray(array).reshape(-1).data)
        if copy_to:
            copy_to.write(data)
    return digest.hexdigest()

"""Stored records and arrays, which notice damage. docs/formats.md describes them."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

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
        partial.write_text(_seal(record, {}), encoding="ascii")


def read_record(path: Path) -> dict[str, Any]:
    try:
        return _unseal(path, path.read_bytes(), {})
    except OSError as error:
        raise InputError(f"can't read {path}: {error.strerror}.") from error


def write_arrays(path: Path, arrays: Mapping[str, Array], record: Mapping[str, Any]) -> None:
    dense = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    # One key, since safetensors orders several at random, and equal models should be equal files.
    metadata = {"treadle": _seal(record, dense)}
    with replacing(path, SafetensorError) as partial:
        save_file(dense, partial, metadata)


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


def _seal(record: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    plain = json.loads(json.dumps(record))  # as a reader will see it
    return json.dumps({"format": FORMAT, "sha256": _checksum(plain, arrays), "record": plain})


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


def _checksum(record: Mapping[str, Any], arrays: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(record).encode())
    for name, array in sorted(arrays.items()):
        digest.update(json.dumps([name, array.dtype.name, array.shape]).encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()

"""The one way in which a file is written whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ops.base.errors import RunError

PARTIAL = ".partial-"


@contextmanager
def replacing(path: Path, failure: type[Exception] = OSError) -> Iterator[Path]:
    """Yield a path to write, which replaces `path` only once it is complete and on the disk.

    `failure` is what the writer raises in place of `OSError`.
    """
    with _scratch_beside(path, failure) as scratch:
        partial = scratch / path.name
        partial.touch()
        mode = partial.stat().st_mode
        yield partial
        partial.chmod(mode)  # safetensors makes files that only their owner can read
        _flush(partial)
        partial.replace(path)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield the path of a folder to make, which then replaces `path`. Files left beside it are deleted."""
    with _scratch_beside(path, OSError) as scratch:
        yield scratch / "new"
        if path.exists():
            path.rename(scratch / "old")
        (scratch / "new").rename(path)


@contextmanager
def _scratch_beside(path: Path, failure: type[Exception]) -> Iterator[Path]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=PARTIAL, dir=path.parent) as scratch:
            yield Path(scratch)
        _flush(path.parent)
    except (OSError, failure) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise RunError(
            f"can't write {path}: {reason}. Check that the disk has space and the folder can be written. "
            "Files saved earlier are unchanged."
        ) from error


def remove_partials(folder: Path) -> None:
    """Delete the unfinished files that a killed process left in `folder`."""
    for scratch in folder.glob(f"{PARTIAL}*"):
        shutil.rmtree(scratch, ignore_errors=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

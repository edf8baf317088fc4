"""Opens users' files, gzipped or not, and turns the ways that can fail into short messages."""

import difflib
import gzip
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

from ops.base.errors import InputError

CHUNK = 1 << 20
MAX_UNPACKED = 2 << 30
ALWAYS_UNPACKED = 256 << 20
MAX_RATIO = 200


def unpacked_limit(path: Path) -> int:
    """Return how many bytes a compressed file may hold. The ratio stops a small, endless file early."""
    return min(MAX_UNPACKED, max(ALWAYS_UNPACKED, MAX_RATIO * path.stat().st_size))


def check_unpacked(path: Path, size: int, fix: str = "If it really is that large, unpack it first.") -> None:
    if size > (limit := unpacked_limit(path)):
        raise InputError(f"{path}: it unpacks to more than {limit >> 20:,} MB, the limit for a file of its size. {fix}")


def suffix(path: Path) -> str:
    """Return the lower-case suffix that gives the format, looking past `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_binary(path: Path) -> Iterator[BufferedIOBase]:
    """Open the file's unpacked bytes. Gzip is known by content, as browsers unpack files without renaming them."""
    try:
        with open(path, "rb") as file:
            if file.peek(2)[:2] == b"\x1f\x8b":
                with gzip.GzipFile(fileobj=file) as unpacked:
                    yield unpacked
            else:
                yield file
    except FileNotFoundError:
        raise InputError(f"{path}: there is no such file.{_where_to_look(Path(path))}") from None
    except IsADirectoryError:
        raise InputError(f"{path}: this is a folder. Name a file in it.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the gzip file is damaged or cut short ({error}). Get it again.") from None
    except OSError as error:
        raise InputError(f"{path}: it can't be read ({error.strerror or error}).") from None


def starts_with(path: Path, *marks: bytes) -> bool:
    with open_binary(path) as file:
        return file.read(max(map(len, marks))).startswith(marks)


def read_chunks(path: Path) -> Iterator[bytes]:
    with open_binary(path) as file:
        size = 0
        while chunk := file.read(CHUNK):
            size += len(chunk)
            if isinstance(file, gzip.GzipFile):
                check_unpacked(path, size)
            yield chunk


def _where_to_look(path: Path) -> str:
    try:
        close = difflib.get_close_matches(path.name, os.listdir(path.parent), n=1, cutoff=0.75)
    except OSError:
        close = []
    if close and close[0] != path.name:
        return f" Did you mean {path.with_name(close[0])}?"
    return "" if path.is_absolute() else f" A relative path starts from {Path.cwd()}."

"""NumPy's NPZ archives: each array is a column. Pickled objects are refused, since loading one can run code."""

import math
import zipfile
import zlib
from collections.abc import Container
from pathlib import Path
from tokenize import TokenError

from numpy.lib import format as npy

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.files import check_unpacked, open_binary, starts_with
from runner.formats.base import Content, Reader
from runner.formats.columns import fold, is_pattern

_DAMAGE = (zipfile.BadZipFile, zlib.error, ValueError, EOFError, OSError, RuntimeError, TokenError, SyntaxError)


class Npz(Reader, name="npz"):
    suffixes = (".npz",)
    stand_ins = ("csv", "jsonl", "trees")
    yields_to_suffix = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return starts_with(path, b"PK\x03\x04")

    def read(self, path: Path) -> Content:
        with open_binary(path) as file:
            try:
                with zipfile.ZipFile(file) as archive:
                    members = {m.filename[:-4]: m for m in archive.infolist() if m.filename.endswith(".npy")}
                    requested = set(map(fold, self.columns))
                    if not any(map(is_pattern, self.columns)) and requested <= set(map(fold, members)):
                        members = {name: member for name, member in members.items() if fold(name) in requested}
                    packed = sum(member.file_size for member in members.values() if member.compress_type)
                    check_unpacked(path, packed, "Save it with numpy.savez, which doesn't compress.")
                    return {name: _array(archive, member, path) for name, member in members.items()}
            except InputError:
                raise
            except _DAMAGE as error:
                raise InputError(f"{path}: this is not an NPZ file, or it is damaged ({error}).") from None


def _array(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> Array:
    with archive.open(member) as file:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        if dtype.kind not in "biufSU":
            raise InputError(
                f"{path}: {member.filename[:-4]!r} holds {'pickled objects' if dtype.hasobject else dtype}, which "
                "Treadle doesn't load. Save numbers or strings, or use JSON Lines for rows of different lengths."
            )
        # NumPy allocates what the header claims before it reads.
        stored = member.file_size if member.compress_type else min(member.file_size, path.stat().st_size)
        if math.prod(shape) * max(1, dtype.itemsize) > stored:
            raise ValueError(f"{member.filename} is shorter than its header says")
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)

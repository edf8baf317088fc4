"""IDX, the format of MNIST: the columns `image`, and `label` from the file beside it."""

import gzip
import math
from collections.abc import Container
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base import spill
from runner.base.files import CHUNK, check_unpacked, open_binary, starts_with
from runner.formats.base import Content, Reader

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


class Idx(Reader, name="idx"):
    suffixes = (".idx", ".idx3")
    stand_ins = ("csv", "jsonl")
    yields_to_suffix = True

    @classmethod
    def claims(cls, path: Path) -> bool:
        return super().claims(path) or path.name.lower().removesuffix(".gz").endswith("ubyte")

    def fits(self, path: Path, labels: Container[str]) -> bool:
        return starts_with(path, b"\0\0")

    def read(self, path: Path) -> Content:
        arrays = {"image": read_idx(path)}
        if "label" in self.columns:
            if len(files := self.files(path)) == 1:
                raise InputError(
                    f"{path}: its labels are missing. Put them in the same folder, named alike with 'labels' for "
                    "'images' and 'idx1' for 'idx3', as in train-images-idx3-ubyte and train-labels-idx1-ubyte."
                )
            arrays["label"] = read_idx(files[1])
        return arrays

    def files(self, path: Path) -> list[Path]:
        name = path.name.replace("images", "labels").replace("idx3", "idx1").removesuffix(".gz")
        beside = [each for each in (path.with_name(name), path.with_name(f"{name}.gz")) if each.is_file()]
        return [path, *beside[:1]] if "label" in self.columns and path not in beside else [path]


def read_idx(path: Path) -> Array:
    with open_binary(path) as file:
        magic = file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= 4:
            raise InputError(f"{path}: this is not an IDX file, which starts with 0, 0, a type and 1 to 4 dimensions.")
        header = file.read(4 * magic[3])
        shape = [int.from_bytes(header[start : start + 4], "big") for start in range(0, len(header), 4)]
        dtype = np.dtype(_TYPES[magic[2]])
        size = math.prod(shape) * dtype.itemsize
        damaged = InputError(f"{path}: its length doesn't match its header, {shape}. It is cut short or damaged.")
        if isinstance(file, gzip.GzipFile):
            check_unpacked(path, size)
        elif size > path.stat().st_size:
            raise damaged
        if len(header) < 4 * magic[3] or size == 0:
            raise damaged
        data = spill.zeros(size, np.uint8)
        # In pieces, because gzip would otherwise make a second copy of the whole.
        filled = sum(file.readinto(data[start : start + CHUNK].data) for start in range(0, size, CHUNK))
        if filled < size or file.read(1):
            raise damaged
    return data.view(dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)

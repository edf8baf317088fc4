"""Word vectors as GloVe, fastText and word2vec write them: in text, or in word2vec's binary form."""

import io
import re
import unicodedata
from collections.abc import Container
from functools import partial
from io import BufferedIOBase
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.files import CHUNK, open_binary
from runner.base.text import encoding_of
from runner.formats.numbers import LARGEST

_BINARY = re.compile(rb"([0-9]{1,12}) ([0-9]{1,6})\n[^ \n]+ ")
_NUMBERS = re.compile(rb"[-+0-9.eE]+|nan|-?inf")
_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_FASTTEXT_MODEL = b"\xba\x16\x4f\x2f"
_MOST_DOUBTED = 20  # lines
_LONGEST_WORD = 10_000  # bytes


def read_word_vectors(path: Path, requested: Container[str], size: int) -> dict[str, Array]:
    """Read the vectors of the wanted words. The file is streamed, as it may be gigabytes."""
    with open_binary(path) as file:
        start = file.read(CHUNK)
        file.seek(0)
        if start.startswith(_FASTTEXT_MODEL):
            raise InputError(f"{path}: this is a whole fastText model. Use its vectors, the file that ends in .vec.")
        if (header := _BINARY.match(start)) and not _is_text(start, int(header[2])):
            return _from_binary(file, path, requested, size)
        # Whole lines, and whole pairs of bytes for UTF-16.
        sample = start if len(start) < CHUNK or b"\0" in start else start.rpartition(b"\n")[0]
        return _from_text(io.TextIOWrapper(file, encoding_of(sample) or "utf-8", "replace"), path, requested, size)  # type: ignore[type-var]


def _is_text(start: bytes, size: int) -> bool:
    """Whether the first entry, which may be of several words, ends in its numbers."""
    cells = start.split(b"\n", 2)[1].split()
    return len(cells) > min(size, 2) and all(map(_NUMBERS.fullmatch, cells[1:][-size:]))


def _from_text(file: io.TextIOBase, path: Path, requested: Container[str], size: int) -> dict[str, Array]:
    vectors: dict[str, Array] = {}
    checked, doubted = False, []
    for number, line in enumerate(iter(partial(file.readline, CHUNK), ""), 1):
        first, _, rest = line.removeprefix("\ufeff").strip(" \t\n").replace("\t", " ").partition(" ")
        if not first or (checked and unicodedata.normalize("NFC", first) not in requested):
            continue
        cells = rest.split()
        if not checked and first.isdigit() and len(cells) == 1 and cells[0].isdigit() and (size > 1 or cells == ["1"]):
            _check_size(int(cells[0][:9]), size, f"{path}:{number}")  # word2vec and fastText start with count and size
            checked = True
            continue
        # A word may hold spaces, as ". . ." and "route 66" do. Some line must show the size without that.
        extra = max(0, len(cells) - size)
        if not checked and extra and _NUMBER.fullmatch(cells[extra - 1]):
            doubted.append((len(cells), size, f"{path}:{number}"))
            if len(doubted) > _MOST_DOUBTED:
                break
        else:
            checked = True
        word = unicodedata.normalize("NFC", " ".join([first, *cells[:extra]]))
        vectors.setdefault(word, _vector(cells[extra:], size, f"{path}:{number}"))
    if doubted and not checked:
        _check_size(*doubted[0])
    return vectors


def _from_binary(file: BufferedIOBase, path: Path, requested: Container[str], size: int) -> dict[str, Array]:
    count, found = map(int, file.readline().split())
    _check_size(found, size, f"{path}:1")
    vectors: dict[str, Array] = {}
    data, at = b"", 0
    for number in range(1, count + 1):
        if len(data) - at < _LONGEST_WORD + 4 * size:
            data, at = data[at:] + file.read(CHUNK + 4 * size), 0
        end = data.find(b" ", at)
        if end < 0 or end + 1 + 4 * size > len(data):
            raise InputError(f"{path}: it ends in vector {number:,} of {count:,}, so it is cut short. Get it again.")
        word = unicodedata.normalize("NFC", data[at:end].lstrip(b"\n").decode("utf-8", "replace"))
        if word in requested and word not in vectors:
            vectors[word] = _vector(np.frombuffer(data, "<f4", size, end + 1), size, f"{path}, vector {number:,}")
        at = end + 1 + 4 * size
    return vectors


def _check_size(found: int, size: int, place: str) -> None:
    if found != size:
        raise InputError(
            f"{place}: this vector has {found} numbers, but the embedding's size is {size}. "
            "Set the embedding's size to the file's, or mend the line."
        )


def _vector(cells: list[str] | Array, size: int, place: str) -> Array:
    _check_size(len(cells), size, place)
    try:
        vector = np.array(cells, np.float64)
    except ValueError:
        vector = np.array(np.nan)
    if not (np.abs(vector) < LARGEST).all():
        raise InputError(f"{place}: a line must be a word and then finite numbers, with decimal points.")
    return vector.astype(np.float32)

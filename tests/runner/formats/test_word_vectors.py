import gzip

import numpy as np
import pytest

from ops.base.errors import InputError
from runner.formats.word_vectors import read_word_vectors

VECTORS = {"route 66": [9.0, 8.0], "route": [1.0, 2.5], "café": [0.1, -3.0], ". . .": [4.0, 4.0]}


def read(path, content, size=2):
    path.write_bytes(content)
    found = read_word_vectors(path, {"route", "café"}, size)
    return [found[word].tolist() for word in ("route", "café")]


@pytest.mark.parametrize("header", ["", "4 2\n"])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_word_with_spaces_is_not_its_first_part(tmp_path, header, order):
    content = header + "".join(f"{word} {a} {b}\n" for word, (a, b) in order(VECTORS.items()))
    np.testing.assert_allclose(read(tmp_path / "v", content.encode()), [VECTORS["route"], VECTORS["café"]])


@pytest.mark.parametrize("end", [b"", b"\n"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_word2vec_binary(tmp_path, end, pack):
    rows = (word.replace(" ", "_").encode() + b" " + np.float32(row).tobytes() + end for word, row in VECTORS.items())
    content = b"4 2\n" + b"".join(rows)
    np.testing.assert_allclose(read(tmp_path / "v.bin", pack(content)), [VECTORS["route"], VECTORS["café"]])
    with pytest.raises(InputError, match="has 2 numbers, but the embedding's size is 3"):
        read(tmp_path / "v.bin", content, 3)
    with pytest.raises(InputError, match="cut short"):
        read(tmp_path / "v.bin", content[:-5])

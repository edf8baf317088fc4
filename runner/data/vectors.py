"""Pretrained word vectors in GloVe's text format."""

import io
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.files import CHUNK, open_binary
from runner.base.text import stream_encoding
from runner.data.download import cache_folder
from runner.fields.schema import Vocabulary, normalise

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}


def read_vectors(
    path: Path | str, vocabulary: Vocabulary, size: int, data_root: Path | str | None = None
) -> tuple[Array, Array]:
    """The ids that the file has a vector for, and those vectors. The file is streamed, as it may be gigabytes."""
    path = _locate(Path(path).expanduser(), data_root)
    spellings = [_spellings(entry) for entry in vocabulary.entries]
    vectors = _read(path, {word for words in spellings for word in words}, size)
    matches = {
        index: vectors[found[0]]
        for index, words in enumerate(spellings)
        if (found := [word for word in words if word in vectors])
    }
    if not matches:
        raise InputError(f"{path}: it has a vector for none of the data's words. Is it for another language?")
    return np.array(list(matches), np.int64), np.stack(list(matches.values()))


def _locate(path: Path, data_root: Path | str | None) -> Path:
    places = [path, Path(data_root or cache_folder()).expanduser() / path]
    for place in places:
        if place.exists():
            return place
    raise InputError(
        f"{path}: there is no such file, here or under data_root. "
        "GloVe vectors are in https://nlp.stanford.edu/data/glove.6B.zip; unpack it and name one of its files."
    )


def _spellings(entry: str) -> list[str]:
    """Best first: as it is, without a treebank's escapes, and then both in lower case."""
    plain = _BRACKETS.get(entry.lower(), entry.replace("\\/", "/").replace("\\*", "*"))
    return [entry, plain, entry.lower(), plain.lower()]


def _read(path: Path, wanted: set[str], size: int) -> dict[str, Array]:
    vectors: dict[str, Array] = {}
    checked = False
    with open_binary(path) as binary:
        encoding = stream_encoding(binary.read(4096))
        binary.seek(0)
        file = io.TextIOWrapper(binary, encoding, errors="surrogateescape")  # type: ignore[type-var]
        try:
            for number, line in enumerate(iter(lambda: file.readline(CHUNK), ""), 1):
                word, _, rest = line.strip(" \t\n").replace("\t", " ").partition(" ")
                word = normalise(_western(word), lower=False)
                if not word or (checked and (word not in wanted or word in vectors)):
                    continue
                cells = rest.split()
                if not checked and word.isdigit() and cells == [str(size)]:
                    continue  # word2vec and fastText start with the count and the size
                # The largest GloVe file has words with spaces in them, such as ". . ."
                if checked and len(cells) > size and not _is_number(cells[0]):
                    continue
                vectors[word] = _vector(cells, size, f"{path}:{number}", header=word.isdigit() and not checked)
                checked = True
        except UnicodeError:
            raise InputError(f"{path}: this is not valid {encoding}. Save it as UTF-8.") from None
    return vectors


def _western(word: str) -> str:
    """A word that was not UTF-8, read as Windows-1252."""
    if word.isascii() or not any("\udc80" <= character <= "\udcff" for character in word):
        return word
    return word.encode("utf-8", "surrogateescape").decode("cp1252", "replace")


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _vector(cells: list[str], size: int, place: str, header: bool) -> Array:
    if len(cells) != size:
        found = cells[0][:9] if header and len(cells) == 1 else len(cells)
        raise InputError(
            f"{place}: this vector has {found} numbers, but the embedding's size is {size}. "
            "Set the embedding's size to the file's, or mend the line."
        )
    try:
        vector = np.array(cells, np.float64)
    except ValueError:
        vector = np.array(np.nan)
    if not (np.abs(vector) < 3e38).all():
        raise InputError(f"{place}: a line must be a word and then finite numbers, with decimal points.")
    return vector.astype(np.float32)

"""Pretrained word vectors for a vocabulary."""

from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.data.named.download import cache_folder
from runner.fields.vocabulary import Vocabulary
from runner.formats.word_vectors import read_word_vectors

_BRACKETS = {"-lrb-": "(", "-rrb-": ")", "-lsb-": "[", "-rsb-": "]", "-lcb-": "{", "-rcb-": "}"}


def read_vectors(
    path: Path | str, vocabulary: Vocabulary, size: int, data_root: Path | str | None = None
) -> tuple[Array, Array]:
    """The ids that the file has a vector for, and those vectors. The file is streamed, as it may be gigabytes."""
    path = _locate(Path(path).expanduser(), data_root)
    spellings = [_spellings(entry) for entry in vocabulary.entries]
    vectors = read_word_vectors(path, {word for words in spellings for word in words}, size)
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

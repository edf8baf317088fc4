from collections import Counter

import numpy as np
import pytest

from runner.fields.base import TrainingSplit
from runner.fields.tokens import tokenise
from runner.fields.types import ngrams
from runner.fields.values import from_tokens

TEXTS = ["Good film, good fun", "a dull film", "这部电影很好", "หนังสนุกมาก", "x", "Dull , dull !"]


def plain(text):
    """Each n-gram with how often it occurs."""
    words = tokenise(text.lower())
    edged = [" ", *words, " "]
    marked = [f" {word} " for word in words]
    return Counter(
        ["<text>", *(f"w {word}" for word in words)]
        + [f"p {a} {b}" for a, b in zip(edged, edged[1:], strict=False)]
        + [f"p {a} * {b}" for a, b in zip(edged, edged[2:], strict=False)]
        + [f"l {word[at : at + n]}" for word in marked for n in range(2, 6) for at in range(len(word) - n + 1)]
    )


@pytest.mark.parametrize("block", [3, 1000])
def test_weights_are_tf_idf_in_any_script(monkeypatch, block):
    monkeypatch.setattr(ngrams, "WORDS_AT_ONCE", block)
    field = ngrams.Ngrams(of="text")
    field.fit(from_tokens(list(map(tokenise, TEXTS))), TrainingSplit({}, {}, []))
    seen = Counter(entry for text in TEXTS for entry in plain(text))
    new = ["GOOD good filmy", "Ω", "电影", "สนุก", *TEXTS]
    encoded = field.encode(from_tokens(list(map(tokenise, new))))
    for text, start, stop in zip(new, encoded.offsets[0], encoded.offsets[0][1:], strict=False):
        raw = {
            entry: (1 + np.log(count)) * (1 + np.log((1 + len(TEXTS)) / (1 + seen[entry])))
            for entry, count in plain(text).items()
            if entry in seen
        }
        norms = {kind: np.linalg.norm([raw[entry] for entry in raw if entry[0] == kind]) for kind in ngrams.NORMS}
        expected = {entry: weight * ngrams.NORMS[entry[0]] / norms[entry[0]] for entry, weight in raw.items()}
        entries = field.vocabulary.decode(encoded.array[start:stop].tolist())
        found = dict(zip(entries, encoded.parts["weights"].array[start:stop, 0].tolist(), strict=True))
        assert found == pytest.approx(expected, abs=1e-3)
        assert len(found) > 1 or text == "Ω"

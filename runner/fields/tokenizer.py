"""Cuts texts into subwords, with a tokenizer of the `tokenizers` library."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from functools import cached_property
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.vocabulary import UNKNOWN

# The library takes about 100 bytes for each character that it works on, so it gets a bounded number at a time.
PART, PARTS = 20_000, 256
DEFAULT_SIZE = 4000  # of a vocabulary that is trained here
OVERLAP = 4  # neighbouring windows share a quarter of their tokens
FIRST, SECOND = -1, -2
_WORD_END = re.compile(r"(?<=\w)\s")


class Encoding(NamedTuple):
    ids: array[int]
    is_cut: bool
    segments: array[int] | None = None


@dataclass(frozen=True)
class Tokenizer:
    definition: str = field(repr=False)  # the library's JSON
    size: int  # of the ids; a model may have rows that no token uses
    most_tokens: int | None = None  # in a text, with those that the tokenizer adds
    _: KW_ONLY
    # Checkpoints store the rest under these names. The defaults are what one that lacks them gets.
    prefix: str = ""  # goes before each text
    cuts_start: bool = False  # a text that is too long loses its start, and not its end
    segments: int = 0  # how many kinds of segment the model tells apart
    special: dict[str, str] = field(default_factory=dict)  # tokens by their role, such as "mask_token"
    stop_ids: list[int] = field(default_factory=list)  # each ends a generated text
    chat_template: str | None = field(default=None, repr=False)

    def settings(self) -> dict[str, Any]:
        """Return the keyword arguments that rebuild this tokenizer."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.kw_only}

    @cached_property
    def _library(self) -> Any:
        import tokenizers

        try:
            return tokenizers.Tokenizer.from_str(self.definition)
        except Exception as error:  # it raises nothing narrower
            raise InputError(f"the stored tokenizer can't be read: {error}.") from None

    @cached_property
    def _probe(self) -> str:
        """A text that gives a token, whatever the alphabet."""
        return f"a {max(self._library.get_vocab(), key=len)}"

    @cached_property
    def ends(self) -> tuple[list[int], list[int]]:
        """The ids that go before and after every text, such as [CLS] and [SEP]."""
        encoded = self._library.encode(self._probe)
        own = [place for place, added in enumerate(encoded.special_tokens_mask) if not added]
        return encoded.ids[: own[0]], encoded.ids[own[-1] + 1 :]

    @cached_property
    def _pair_layout(self) -> list[tuple[int, int]]:
        """The id and segment of each token of a pair, with the ids FIRST and SECOND standing for the whole texts."""
        encoded = self._library.encode(self._probe, self._probe)
        length = len(self._library.encode(self._probe, add_special_tokens=False))
        layout = []
        seen = 0
        for token, segment, added in zip(encoded.ids, encoded.type_ids, encoded.special_tokens_mask, strict=True):
            if added:
                layout.append((token, segment))
            elif seen in (0, length):
                layout.append((SECOND if seen else FIRST, segment))
            seen += not added
        return layout

    @cached_property
    def special_ids(self) -> set[int]:
        return {index for index, token in self._library.get_added_tokens_decoder().items() if token.special}

    def entries(self) -> list[str]:
        known = {index: token for token, index in self._library.get_vocab().items()}
        return [known.get(index, f"<unused {index}>") for index in range(self.size)]

    def id_of(self, role: str) -> int | None:
        """Return the id of a special token, such as "mask_token"."""
        return self._library.token_to_id(self.special[role]) if role in self.special else None

    def room(self) -> int | None:
        """Return the most tokens that a text may have of its own."""
        return self.most_tokens and self.most_tokens - sum(map(len, self.ends))

    def ids(self, texts: Iterator[str], enough: int | None = None) -> Iterator[Iterator[int]]:
        """Yield each text's own ids. A long text is worked on lazily, and only up to `enough` of them."""
        while group := list(islice(texts, PARTS)):
            short = self._library.encode_batch_fast([text * (len(text) <= PART) for text in group], False, False)
            for text, encoding in zip(group, short, strict=True):
                parts = (self._library.encode(part, add_special_tokens=False).ids for part in _parts(text))
                yield islice(encoding.ids if len(text) <= PART else chain.from_iterable(parts), enough)

    def encode(self, texts: Iterable[str]) -> Iterator[Encoding]:
        """Yield each text as the model reads it: after the prefix, cut to the limit, and between its special tokens."""
        first, last = self.ends
        room = self.room()
        enough = None if room is None or self.cuts_start else room + 1
        for own in self.ids((self.prefix + text for text in texts), enough):
            ids = array("i", own)
            kept = ids if room is None else self._cut(ids, room)
            yield Encoding(array("i", first) + kept + array("i", last), len(kept) < len(ids))

    def encode_pairs(self, firsts: Iterable[str], seconds: Iterable[str]) -> Iterator[Encoding]:
        """Yield each pair of texts as one sequence. Where it is too long, the longer text is cut first."""
        room = (self.most_tokens or 2**62) - (len(self._pair_layout) - 2)
        if room < 2:
            raise InputError(f"a pair of texts needs max_tokens of at least {len(self._pair_layout)}.")
        for first, second in zip(self.ids(self.prefix + text for text in firsts), self.ids(iter(seconds)), strict=True):
            texts = {FIRST: array("i", first), SECOND: array("i", second)}
            shorter, longer = sorted(texts, key=lambda which: len(texts[which]))
            is_cut = len(texts[FIRST]) + len(texts[SECOND]) > room
            texts[shorter] = self._cut(texts[shorter], room // 2)
            texts[longer] = self._cut(texts[longer], room - len(texts[shorter]))
            ids, segments = array("i"), array("b")
            for token, segment in self._pair_layout:
                part = texts.get(token, [token])
                ids.extend(part)
                segments.extend([segment] * len(part))
            yield Encoding(ids, is_cut, segments)

    def windows(self, ids: Array) -> tuple[Array, Array]:
        """Divide a text's own ids into overlapping windows of equal length, each between the special tokens.

        Returns the windows as rows, and each id's place in the flattened rows: in the window where it is most central.
        """
        first, last = (np.array(each, ids.dtype) for each in self.ends)
        length = min(len(ids), self.room() or len(ids))
        starts = np.append(np.arange(0, len(ids) - length, max(1, length - length // OVERLAP)), len(ids) - length)
        rows = np.stack([np.concatenate([first, ids[start : start + length], last]) for start in starts])
        handovers = (starts[:-1] + length + starts[1:]) // 2
        chosen = np.searchsorted(handovers, np.arange(len(ids)), "right")
        return rows, chosen * rows.shape[1] + len(first) + np.arange(len(ids)) - starts[chosen]

    def with_offsets(self, text: str) -> tuple[list[int], list[int]]:
        """Return the ids of a text that spells out its own special tokens, and the character at which each ends."""
        ids: list[int] = []
        ends: list[int] = []
        start = 0
        for part in _parts(text):
            encoded = self._library.encode(part, add_special_tokens=False)
            ids += encoded.ids
            ends += [start + end for _, end in encoded.offsets]
            start += len(part)
        return ids, ends

    def words(self, text: str) -> list[tuple[str, bool]]:
        """Split a text into the words that the tokenizer sees, each with whether it has no space before it."""
        words = []
        for part in _parts(text):
            encoded = self._library.encode(part, add_special_tokens=False)
            for _, pieces in groupby(zip(encoded.word_ids, encoded.offsets, strict=True), lambda piece: piece[0]):
                spans = [span for _, span in pieces]
                spelt = part[spans[0][0] : spans[-1][1]]
                start = spans[-1][1] - len(spelt.lstrip())
                if spelt.strip():
                    words.append((spelt.strip(), not part[start - 1 : start].isspace()))
        return words

    def of_words(self, words: Sequence[str]) -> list[list[int]]:
        """Return the ids of each word as it would stand in a sentence, after a space."""
        return [list(ids) for ids in self.ids(f" {word}" for word in words)]

    def _cut(self, ids: array[int], room: int) -> array[int]:
        return ids[max(len(ids) - room, 0) :] if self.cuts_start else ids[:room]

    def decode(self, ids: Sequence[int], with_ends: bool = True) -> str:
        return str(self._library.decode(ids, skip_special_tokens=not with_ends))


def train_tokenizer(texts: Iterable[str], size: int | None, lower: bool = False) -> Tokenizer:
    """Byte-pair encoding (Sennrich, Haddow and Birch 2016) of characters. Decoding gives back the spaces."""
    from tokenizers import Regex, decoders, models, normalizers, pre_tokenizers, trainers
    from tokenizers import Tokenizer as Library

    library = Library(models.BPE(unk_token=UNKNOWN))
    spaces = [normalizers.NFC(), normalizers.Replace(Regex(r"[ \t\r\n]+"), " "), normalizers.Strip()]
    library.normalizer = normalizers.Sequence(spaces + [normalizers.Lowercase()] * lower)
    library.pre_tokenizer = pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Punctuation()])
    library.decoder = decoders.Metaspace()
    settings: dict[str, Any] = {"vocab_size": size or DEFAULT_SIZE, "min_frequency": 2, "special_tokens": [UNKNOWN]}
    library.train_from_iterator(texts, trainers.BpeTrainer(**settings, show_progress=False))
    return Tokenizer(library.to_str(), library.get_vocab_size())


def _parts(text: str) -> Iterator[str]:
    """Cut where a word ends and white space starts, which no token spans."""
    start = 0
    while start < len(text):
        end = match.start() if (match := _WORD_END.search(text, start + PART)) else len(text)
        yield text[start:end]
        start = end

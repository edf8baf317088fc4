"""Cuts texts into subwords, with a tokenizer of the `tokenizers` library."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from typing import Any

from ops.base.errors import InputError
from runner.fields.vocabulary import UNKNOWN

# The library takes about 100 bytes for each character that it works on, so it gets a bounded number at a time.
PART, PARTS = 20_000, 256
DEFAULT_SIZE = 4000  # of a vocabulary that is trained here
_WORD_END = re.compile(r"(?<=\S)\s")


@dataclass(frozen=True)
class Tokenizer:
    definition: str = field(repr=False)  # the library's JSON
    size: int  # of the ids; a model may have rows that no token uses
    most_tokens: int | None = None  # in a text, with those that the tokenizer adds

    @cached_property
    def _library(self) -> Any:
        import tokenizers

        try:
            return tokenizers.Tokenizer.from_str(self.definition)
        except Exception as error:  # it raises nothing narrower
            raise InputError(f"the stored tokenizer can't be read: {error}.") from None

    @cached_property
    def ends(self) -> tuple[list[int], list[int]]:
        """The ids that go before and after every text, such as [CLS] and [SEP]."""
        longest = max(self._library.get_vocab(), key=len)  # a text that gives a token, whatever the alphabet
        probe = self._library.encode(f"a {longest}")
        own = [place for place, sequence in enumerate(probe.sequence_ids) if sequence is not None]
        return probe.ids[: own[0]], probe.ids[own[-1] + 1 :]

    def entries(self) -> list[str]:
        known = {index: token for token, index in self._library.get_vocab().items()}
        return [known.get(index, f"<unused {index}>") for index in range(self.size)]

    def room(self) -> int | None:
        """For a text's own tokens."""
        return self.most_tokens and self.most_tokens - sum(map(len, self.ends))

    def ids(self, texts: Iterator[str], enough: int | None = None) -> Iterator[Iterator[int]]:
        """Each text's own ids. A long text is worked on lazily, and only up to `enough` of them."""
        while group := list(islice(texts, PARTS)):
            short = self._library.encode_batch_fast([text * (len(text) <= PART) for text in group], False, False)
            for text, encoding in zip(group, short, strict=True):
                parts = (self._library.encode(part, add_special_tokens=False).ids for part in _parts(text))
                yield islice(encoding.ids if len(text) <= PART else chain.from_iterable(parts), enough)

    def of_words(self, words: Sequence[str]) -> list[list[int]]:
        """The ids of each word as it would stand in a sentence, after a space."""
        return [list(ids) for ids in self.ids(f" {word}" for word in words)]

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

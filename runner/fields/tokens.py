"""Splits raw text into words."""

import re
import unicodedata
from collections.abc import Container
from functools import cache

_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"  # Chinese and Japanese: one token a character
# A handle, a hashtag, or a web or mail address, with the punctuation around it.
_ADDRESS = re.compile(r"""([(\["']*+)([@#][^\W\d]\w*+|(?:\w++://|www\.)\S*[\w/]|[\w.+-]++@[\w.-]*\w)(\W.*|)""")
_COMPOUND = re.compile(r"""([(\["']*+)(\w++(?:(?:[-&]|\\?/|'(?=\w{3}))\w++)++)(\W.*|)""")
_INITIALS = re.compile(r"(?:[A-Z][A-Za-z]?\.)+")
_BRACKETS = {"(": "-LRB-", ")": "-RRB-"}


@cache
def _word_pattern(ascii_only: bool) -> re.Pattern[str]:
    letter = r"\w"
    if not ascii_only:
        # \w leaves out combining marks, which would cut Hindi or Thai words apart.
        marks = "".join(c for c in map(chr, range(0x300, 0x3000)) if unicodedata.category(c)[0] == "M")
        letter = rf"(?:[^\W{_UNSPACED}]|[{marks}])"
    return re.compile(
        rf"\d+(?:[.,:]\d+)+|{letter}+?(?=n't\b)|n't\b|(?<=\w)'(?:s|re|ve|ll|d|m)\b|{letter}+|\.{{2,}}|--+|\S",
        re.IGNORECASE,
    )


def tokenise(text: str) -> list[str]:
    """Words, numbers and punctuation, with English clitics apart as in the treebanks: `do n't`, `it 's`."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_QUOTES)
    return _word_pattern(text.isascii()).findall(text)


def tokenise_like(text: str, known: Container[str], compounds: bool = False) -> list[str]:
    """For a model trained on ready-made tokens: addresses and what it knows stay whole, such as `U.S.` or `e-mail`."""
    tokens = []
    for chunk in text.split():
        if chunk in known:
            tokens.append(chunk)
        elif len(chunk) < 2000 and (match := _ADDRESS.fullmatch(chunk) or compounds and _COMPOUND.fullmatch(chunk)):
            tokens += [*match[1], match[2], *tokenise("x" + match[3])[1:]]  # the letter lets a clitic be seen
        else:
            tokens += tokenise(chunk)
    return tokens


def tokenise_as_treebank(text: str, known: Container[str]) -> list[str]:
    """There a compound is one word, known or not, as are initials within a sentence. A bracket has a name."""
    chunks, tokens = text.split(), []
    for count, chunk in enumerate(chunks, 1):
        whole = count < len(chunks) and _INITIALS.fullmatch(chunk)
        tokens += [chunk] if whole else tokenise_like(chunk, known, compounds=True)
    return [_BRACKETS.get(token, token) for token in tokens]

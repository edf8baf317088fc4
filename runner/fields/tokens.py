"""Turns cells into labels and words."""

import json
import re
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

from ops.base.errors import InputError
from runner.fields.schema import Field, Vocabulary
from runner.formats.report import quote

_SPACES = re.compile(r"[^ \t\r\n]+")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_PLAIN_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"  # Chinese and Japanese: one token a character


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


def tokenise_like(text: str, vocabulary: Vocabulary) -> list[str]:
    """For a model trained on ready-made tokens: what it knows stays whole, such as `U.S.` or `e-mail`."""
    return [token for chunk in text.split() for token in ([chunk] if chunk in vocabulary else tokenise(chunk))]


def split_prompt(text: str, field: Field) -> tuple[list[str], str]:
    """A typed text as the tokens of a field, and the separator that joins them again."""
    if field.type in ("text", "tokens", "leaves"):
        return tokenise(text) if field.type == "text" else split(text), " "
    return list(unicodedata.normalize("NFC", text)), ""


def split(text: str) -> list[str]:
    return _SPACES.findall(text)


def as_text(cell: Any) -> str:
    """One spelling for a value, whether the format stored it as text or not."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise InputError("a value is bytes that are not UTF-8. Store it as text.") from None
    if isinstance(cell, list | tuple | dict):
        raise InputError(f"it holds {quote(cell)} where one value belongs. Check the field's type and column.")
    if cell is None or cell != cell:  # NaN is how pandas stores an empty cell
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_label(cell: Any) -> str:
    """As `as_text`, and undoes what spreadsheets do to labels: stray spaces, `1.0` for `1`, `TRUE` for `true`."""
    label = as_text(cell).strip()
    if label.isdigit():
        return label
    if whole := _WHOLE.fullmatch(label):
        return whole[1]
    return label.lower() if label.lower() in ("true", "false") else label.replace("\xa0", " ")


def as_tokens(cell: Any) -> Sequence[Any]:
    """A list, a list as JSON or Python writes it into a cell, or tokens between spaces."""
    if isinstance(cell, list | tuple):
        return cell
    text = as_text(cell).strip(" \t\r\n")
    if text.startswith("[") and text.endswith("]"):
        try:
            return list(json.loads(text))
        except (ValueError, RecursionError):
            if text[1] in "'\"" and not _QUOTED.sub("", text[1:-1]).strip(", \n"):
                return [re.sub(r"\\(['\"\\])", r"\1", single or double) for single, double in _QUOTED.findall(text)]
    return split(text)

"""JSON objects, one after another or in one array, however they are laid out."""

import json
import re
from collections.abc import Container, Iterator
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.text import pieces_of
from runner.formats.base import Reader, Row

_BETWEEN = re.compile(r"(?:[\s,]+|//.*)*+")
_OPENING = re.compile(r'(\[\s*)?\{\s*"')
_OPENS, _CLOSES = object(), object()
_BRACKETS = {"[": _OPENS, "]": _CLOSES}


class JsonLines(Reader, name="jsonl"):
    suffixes = (".jsonl", ".ndjson", ".json")
    stand_ins = ("csv", "trees")
    yields_to_suffix = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        text = self.text(path)
        return bool(_OPENING.match(text, _skip(text, 0)))

    def read(self, path: Path) -> Iterator[Row]:
        in_array = False
        for index, (line, item) in enumerate(_items(pieces_of(self.long_text(path)), path)):
            if item is _OPENS and not index:
                in_array = True
            elif item is _CLOSES and in_array:
                in_array = False
            elif item is _CLOSES:
                raise InputError(f"{path}:{line}: this is not valid JSON (Expecting value). Mend or remove it.")
            elif isinstance(item, dict):
                yield line, item
            else:
                raise InputError(f'{path}:{line}: each example must be a JSON object, such as {{"text": "..."}}.')
        if in_array:
            raise InputError(f"{path}:{line}: the JSON array never closes, so the file may be cut short. Add the ']'.")


def _items(pieces: Iterator[str], path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each value or outer bracket with its line. A value that a piece cuts short waits for the next piece."""
    decode, text, line = json.JSONDecoder().raw_decode, "", 1
    counted = end = 0
    for piece, following in pairwise(chain(pieces, [None])):
        line += text.count("\n", counted, end)
        text, counted, end = text[end:] + (piece or ""), 0, 0
        while (start := _skip(text, end)) < len(text):
            try:
                item, after = (_BRACKETS[text[start]], start + 1) if text[start] in _BRACKETS else decode(text, start)
            except (ValueError, RecursionError) as error:
                # No token spans lines, so a fault before the last line is not for want of more text.
                if following is not None and isinstance(error, json.JSONDecodeError) and "\n" not in text[error.pos :]:
                    break
                reason = getattr(error, "msg", "it nests too deep, or a number is too long")
                line += text.count("\n", counted, start)
                raise InputError(f"{path}:{line}: this is not valid JSON ({reason}). Mend or remove it.") from None
            line, counted, end = line + text.count("\n", counted, start), start, after
            yield line, item


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position

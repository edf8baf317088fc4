"""JSON objects, one after another or in one array, however they are laid out."""

import json
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import IO

from ops.base.errors import InputError
from runner.formats.base import Reader, Row, Writer, utf8
from runner.formats.results import Results, to_json

_BETWEEN = re.compile(r"(?:[\s,]+|//.*)*+")
_OPENING = re.compile(r'(\[\s*)?\{\s*"')


class JsonLines(Reader, name="jsonl"):
    suffixes = (".jsonl", ".ndjson", ".json")
    stand_ins = ("csv", "trees")
    yields_to_suffix = True

    def fits(self, path: Path, labels: Container[str]) -> bool:
        text = self.text(path)
        return bool(_OPENING.match(text, _skip(text, 0)))

    def read(self, path: Path) -> Iterator[Row]:
        text = self.text(path)
        decode = json.JSONDecoder().raw_decode
        position = _skip(text, 0)
        in_array = text.startswith("[", position)
        line, counted = 1, 0
        position += in_array
        while (position := _skip(text, position)) < len(text):
            line, counted = line + text.count("\n", counted, position), position
            if in_array and text[position] == "]":
                in_array, position = False, position + 1
                continue
            try:
                row, position = decode(text, position)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", "it nests too deep, or a number is too long")
                raise InputError(f"{path}:{line}: this is not valid JSON ({reason}). Mend or remove it.") from None
            if not isinstance(row, dict):
                raise InputError(f'{path}:{line}: each example must be a JSON object, such as {{"text": "..."}}.')
            yield line, row
        if in_array:
            raise InputError(f"{path}:{line}: the JSON array never closes, so the file may be cut short. Add the ']'.")


class JsonLinesWriter(Writer, suffixes=[".jsonl"]):
    def write(self, results: Results, file: IO[bytes]) -> None:
        file.writelines(utf8(to_json(record) + "\n") for record in results.records)


class JsonArrayWriter(Writer, suffixes=[".json"]):
    def write(self, results: Results, file: IO[bytes]) -> None:
        file.write(b"[\n")
        file.writelines(utf8(",\n" * (index > 0) + to_json(record)) for index, record in enumerate(results.records))
        file.write(b"\n]\n")


def _skip(text: str, position: int) -> int:
    match = _BETWEEN.match(text, position)
    return match.end() if match else position

"""Writes predictions in the format that the output's suffix names."""

import csv
import io
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.data.records import Output, Prediction, named_outputs, to_records, token_field
from runner.data.unlabelled import Unlabelled
from runner.formats.conll import CONLLU_COLUMNS

Record = dict[str, Any]

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?")
_UNWRITABLE = (".safetensors", ".xlsx", ".xls", ".parquet", ".npz", ".npy", ".gz", ".zip")


def check_output(path: Path, input_path: Path | None = None) -> None:
    if path.suffix.lower() in _UNWRITABLE:
        raise InputError(f"predictions can't be written as {path.suffix}. Use one of {', '.join(_WRITERS)}.", "output")
    if input_path is not None and path.is_file() and path.samefile(input_path):
        raise InputError(f"{path} is the input, and would be lost. Name another output file.", "output")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'predictions.csv'}.", "output")


def write(path: Path | str | None, unlabelled: Unlabelled, outputs: Mapping[str, Prediction]) -> None:
    """With no path, or an unknown suffix, the format is JSON Lines."""
    named = named_outputs(unlabelled, outputs)
    records = to_records(unlabelled, named)
    if path is None:
        text = _json_lines(records, named, unlabelled)
        if (sys.stdout.encoding or "utf").lower()[:3] != "utf":
            text = re.sub(r"[^\0-\x7f]", lambda match: json.dumps(match[0])[1:-1], text)
        sys.stdout.write(_encode(text).decode())
        return
    path = Path(path).expanduser()
    check_output(path, unlabelled.path)
    data = _encode(_WRITERS.get(path.suffix.lower(), _json_lines)(records, named, unlabelled))
    # Replacing would turn a pipe, a device or a link into a plain file.
    direct = path.is_symlink() or (path.exists() and not path.is_file())
    partial_path = path if direct else path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial_path.write_bytes(data)
        if not direct:
            partial_path.replace(path)
    except OSError as error:
        if not direct and os.path.exists(partial_path):
            partial_path.unlink()
        raise InputError(f"{path} can't be written ({error.strerror}). Name another output file.", "output") from None


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")  # JSON input can hold half a surrogate pair


def _json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)
    except ValueError:  # NaN is not JSON, so it becomes null
        return _json(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def _json_lines(records: list[Record], outputs: list[Output], unlabelled: Unlabelled) -> str:
    return "".join(_json(record) + "\n" for record in records)


def _json_array(records: list[Record], outputs: list[Output], unlabelled: Unlabelled) -> str:
    return "[\n" + ",\n".join(map(_json, records)) + "\n]\n"


def _token_keys(outputs: list[Output], unlabelled: Unlabelled) -> list[str]:
    """The keys that hold one item for each token, for the first output that is on tokens."""
    level = next((each.level for each in outputs if each.level != EXAMPLE and not each.on_nodes), None)
    if level is None:
        return []
    keys = [name] if (name := token_field(unlabelled, level)) else []
    for output in outputs:
        if output.level == level:
            keys += [output.key] + ([] if output.chances is None else [f"{output.key}_probability"])
    return keys


def _flat_rows(records: list[Record], outputs: list[Output], unlabelled: Unlabelled) -> Iterator[Record]:
    """A row for each token where tokens have predictions, or else for each example; a column for each class."""
    per_token = _token_keys(outputs, unlabelled)
    every = {f"{each.key}{root}_probabilities" for each in outputs for root in ("", "_root")}
    for record in records:
        row: Record = {}
        for key, value in record.items():
            if key in every:
                row |= {f"{key.removesuffix('ies')}y_{label}": chance for label, chance in (value or {}).items()}
            elif key not in per_token and not (per_token and key in unlabelled.raw.columns.get(per_token[0], ())):
                row[key] = value
        if not per_token or not record[per_token[0]]:
            yield row
        for position, items in enumerate(zip(*(record[key] for key in per_token), strict=True), 1):
            yield row | {"position": position} | dict(zip(per_token, items, strict=True))


def _as_text_cell(value: Any) -> str:
    """A spreadsheet would run a cell that starts like a formula. An apostrophe in front keeps it text."""
    text = _json(value) if isinstance(value, list | dict) else "" if value is None else str(value)
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _table(delimiter: str, records: list[Record], outputs: list[Output], unlabelled: Unlabelled) -> str:
    rows = list(_flat_rows(records, outputs, unlabelled))
    names = list(dict.fromkeys(name for row in rows for name in row))
    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=delimiter)
    writer.writerow(map(_as_text_cell, names))
    writer.writerows([_as_text_cell(row.get(name)) for name in names] for row in rows)
    text = buffer.getvalue()
    return text if text.isascii() else "\ufeff" + text  # without the mark, Excel takes UTF-8 for Windows-1252


def _one_line(value: Any) -> str:
    return "" if value is None else re.sub(r"[\t\r\n]", lambda match: repr(match[0])[1:-1], str(value))


def _plain(records: list[Record], outputs: list[Output], unlabelled: Unlabelled) -> str:
    """Tokens as CoNLL columns; otherwise a line for each example, with its label or its labelled tree."""
    lines = []
    if keys := _token_keys(outputs, unlabelled):
        for record in records:
            lines += [*zip(*(record[key] for key in keys), strict=True), ()]
    else:
        for output in outputs:
            keys += [f"{output.key}_tree"] if output.on_nodes else [output.key, f"{output.key}_probability"]
        lines = [tuple(record[key] for key in keys if key in record) for record in records]
    return "".join("\t".join(map(_one_line, line)) + "\n" for line in lines)


def _conllu(records: list[Record], outputs: list[Output], unlabelled: Unlabelled) -> str:
    """The input's own lines where it was CoNLL-U. A label goes to its training column, and probabilities to MISC."""
    keys = _token_keys(outputs, unlabelled)
    if not keys:
        raise InputError("CoNLL-U is for predictions on words. Name an output that ends in .csv or .jsonl.", "output")
    tagged = {each.key: "".join(unlabelled.specs[each.field].columns).lower() for each in outputs if each.key in keys}
    text = []
    for record, (_, cells) in zip(records, unlabelled.rows, strict=True):
        numbered = (f"{number}\t{_one_line(word)}" for number, word in enumerate(record[keys[0]], 1))
        for line in cells["lines"] if unlabelled.format == "conllu" else numbered:
            row = line.split("\t") if "\t" in line else line.split()
            if not (row[0].isascii() and row[0].isdigit()):
                text.append(line + "\n")
                continue
            word, row = int(row[0]) - 1, (row + ["_"] * 10)[:10]
            misc = [] if row[9] == "_" else [row[9]]
            for key, column in tagged.items():
                if column in CONLLU_COLUMNS[2:9]:
                    row[CONLLU_COLUMNS.index(column)] = _one_line(record[key][word])
                else:
                    misc.append(f"{key}={_one_line(record[key][word])}")
                if chances := record.get(f"{key}_probability"):
                    misc.append(f"{key}_probability={chances[word]}")
            text.append("\t".join([*row[:9], "|".join(misc) or "_"]) + "\n")
        text.append("\n")
    return "".join(text)


_WRITERS: dict[str, Callable[[list[Record], list[Output], Unlabelled], str]] = {
    ".jsonl": _json_lines,
    ".json": _json_array,
    ".csv": partial(_table, ","),
    ".tsv": partial(_table, "\t"),
    ".txt": _plain,
    ".conll": _plain,
    ".trees": _plain,
    ".conllu": _conllu,
}

"""A cell as text, as a label or as a list, whichever way its format stored it."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ops.base.errors import InputError
from runner.formats.report import quote

SPREADSHEET_ERRORS = {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}
GAPS = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "?", *SPREADSHEET_ERRORS}  # in lower case
MISSING = GAPS | {"none", "nat", "-", "\u2013", "\u2014"}  # in a column of numbers or dates
_CODE = re.compile(r"(?:\+|(-))?0*([0-9]+?)(?:\.0*|(\.[0-9]*?[1-9])0*)?")
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_SPACES = re.compile(r"[^ \t\r\n]+")
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\"""")
_NUMPY_NUMBERS = re.compile(r"\[\s*(-?[0-9][0-9.]*+\s*)++\]")


class CellError(InputError):
    """A fault in the cell at `index` of a column. The caller knows its file and line."""

    def __init__(self, message: str, index: int) -> None:
        super().__init__(message)
        self.index = index


def split(text: str) -> list[str]:
    return _SPACES.findall(text)


def as_text(cell: Any) -> str:
    """Return one spelling for a value, whether the format stored it as text or not."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bytes):
        try:
            return cell.decode()
        except UnicodeDecodeError:
            raise InputError("a value is bytes that are not UTF-8. Store it as text.") from None
    if isinstance(cell, list | tuple | dict | set | frozenset):
        raise InputError(f"it holds {quote(cell)} where one value belongs. Check the field's type and column.")
    if cell is None or cell != cell:  # NaN is how pandas stores an empty cell
        return ""
    if isinstance(cell, bool):
        return str(cell).lower()
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def as_label(cell: Any) -> str:
    """Return a cell's text without what spreadsheets do to labels: stray spaces, and `TRUE` for `true`."""
    label = as_text(cell).strip()
    if not label.isascii():
        label = unicodedata.normalize("NFC", label).replace("\xa0", " ")
    return label.lower() if label.lower() in ("true", "false") else label


def without_zero_fraction(label: str) -> str:
    """Turn `1.0` back into `1`, which spreadsheets and pandas save that way."""
    return whole[1] if "." in label and (whole := _WHOLE.fullmatch(label)) else label


def code_of(label: str) -> str:
    """Return the one spelling of a numeric code that survives spreadsheets: `02134` and `2134.0` give `2134`."""
    match = _CODE.fullmatch(label) if len(label) < 60 else None
    return "".join(match.groups("")) if match else label


def is_gap(cell: Any) -> bool:
    """Whether a cell holds no value, where a number or a date belongs."""
    return cell.strip().lower() in MISSING if isinstance(cell, str) else cell is None or cell != cell


def as_tokens(cell: Any) -> Sequence[Any]:
    """Split a cell into items. It is a list, a list as JSON, Python or NumPy prints it, or tokens between spaces."""
    if isinstance(cell, list | tuple):
        return cell
    text = as_text(cell).strip(" \t\r\n")
    if text.startswith("[") and text.endswith("]"):
        try:
            return list(json.loads(text))
        except (ValueError, RecursionError):
            if _NUMPY_NUMBERS.fullmatch(text):
                return split(text[1:-1])
            if text[1] in "'\"" and not _QUOTED.sub("", text[1:-1]).strip(", \n"):
                return [re.sub(r"\\(['\"\\])", r"\1", single or double) for single, double in _QUOTED.findall(text)]
    return split(text)


def to_json(value: Any) -> str:
    try:
        return json.dumps(value, ensure_ascii=False, default=str, allow_nan=False)
    except ValueError:  # NaN is not JSON, so it becomes null
        return to_json(json.loads(json.dumps(value, default=str), parse_constant=lambda _: None))


def to_cell(value: Any) -> str:
    return to_json(value) if isinstance(value, list | tuple | dict) else "" if value is None else str(value)

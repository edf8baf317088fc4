"""Numbers as people write them. `1,234` and `1.234` each read two ways, so a file keeps to one decimal mark."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.formats.cells import GAPS, SPREADSHEET_ERRORS, CellError
from runner.formats.report import quote

LARGEST = 3.4e38  # float32
MISSING = GAPS | {"none", "-", "\u2013", "\u2014"}
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9][0-9]{{0,2}}"
        rf"(?:(?:[{group} '][0-9]{{3}})+|(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}})|[0-9]+)"
        rf"(?:[{sign}][0-9]*)?|[{sign}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, sign, group in (("point", ".", ","), ("comma", ",", "."))
}
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł)"
_WITH_UNIT = re.compile(rf"([+-]?)(?:({_CURRENCY}) ?)?([+-]?[0-9.,][0-9.,' ]*?) ?(%|{_CURRENCY})?")
_POINT_CURRENCIES = ("$", "£", "¥", "US$")  # where these lead a price, commas separate thousands
_FIX = "Set data.decimal=point (1,234.5) or data.decimal=comma (1.234,5)"


class NotANumberError(InputError):
    """The cell is no number under either decimal mark."""


class Numerals:
    def __init__(self, mark: str | None, point_is_usual: bool = True, trained: str | None = None) -> None:
        """The mark that was `trained` with reads the numbers that could be either, unless the file shows its own."""
        self.mark, self.point_is_usual, self.trained = mark, point_is_usual, trained
        self.remarks: dict[str, Any] = {}  # what the user should know, each with the first cell that it holds for

    def observe(self, cells: Iterable[Any]) -> None:
        """Take the mark from the first cell that reads only one way."""
        for cell in cells:
            if self.mark is not None:
                return
            if isinstance(cell, str) and not cell.isdigit():
                digits = _without_unit(_tidy(cell))[0]
                marks = [mark for mark, form in _FORMS.items() if form.fullmatch(digits)]
                self.mark = marks[0] if len(marks) == 1 else None

    def number(self, cell: Any) -> float:
        """NaN for a missing value."""
        try:
            if isinstance(cell, str):
                value = float(cell) if cell.isdecimal() else self._from_text(cell)
            elif isinstance(cell, int | float | Decimal):
                value = float(cell)
            elif cell is None:
                return math.nan
            else:
                raise NotANumberError(f"it holds {quote(cell)} where a number belongs.")
        except OverflowError:
            value = math.inf
        if abs(value) > LARGEST:
            raise NotANumberError(f"{quote(cell)} is too large for a 32-bit number. Correct it, or empty the cell.")
        return value

    def read(self, cells: Sequence[Any], strict: bool = True) -> Array:
        """A whole column, with NaN for a gap. Unless `strict`, what is no number is a gap too."""
        self.observe(cells)
        if self.mark == "point":  # as programs write numbers, which is most of a large file
            with suppress(ValueError, TypeError, OverflowError):
                values = np.array([math.nan if cell == "" else float(cell) for cell in cells], np.float64)
                if not (np.abs(values) > LARGEST).any():
                    return values
        values = np.full(len(cells), np.nan)
        for index, cell in enumerate(cells):
            try:
                values[index] = self.number(cell)
            except InputError as error:
                if strict or not isinstance(error, NotANumberError):
                    raise CellError(error.message, index) from None
        return values

    def _from_text(self, cell: str) -> float:
        if self.mark == "point" and "_" not in cell:
            try:
                return float(cell)
            except ValueError:
                pass
        text = _tidy(cell)
        if text.lower() in MISSING:
            if text.lower() in SPREADSHEET_ERRORS:
                self.remarks.setdefault("a spreadsheet's errors are gaps", cell)
            return math.nan
        if text.lower() in ("true", "false"):
            return float(text.lower() == "true")
        text, unit = _without_unit(text)
        if not any(form.fullmatch(text) for form in _FORMS.values()):
            raise NotANumberError(f"{quote(cell)} is not a number. Write digits alone, or empty the cell.")
        self.observe([text])
        if self.mark is None and _EITHER.fullmatch(text):
            usual = unit in _POINT_CURRENCIES or ("." in text and self.point_is_usual)
            if not (self.trained or usual):
                raise InputError(f"in {quote(cell)}, the mark could be a decimal one or separate thousands. {_FIX}.")
            self.mark = self.trained or "point"
        if not _FORMS[self.mark or "point"].fullmatch(text):
            raise InputError(f"{quote(cell)} doesn't fit a file with a decimal {self.mark}. {_FIX}, and keep to it.")
        text = text.replace(" ", "").replace("'", "")
        value = float(text.replace(".", "").replace(",", ".") if self.mark == "comma" else text.replace(",", ""))
        if unit:
            self.remarks.setdefault(
                "percentages are read as fractions" if unit == "%" else "prices are read as numbers", cell
            )
        return value / 100 if unit == "%" else value

    def series(self, text: str) -> list[Any]:
        """The items of a cell that holds several numbers."""
        text = text.strip()
        if text.startswith("["):
            try:
                return list(json.loads(text))
            except (ValueError, RecursionError):
                text = text.removeprefix("[").removesuffix("]")
        items = [item for item in re.split(r",?\s+|;", text) if item]
        return text.split(",") if len(items) == 1 and (self.mark or self.trained) != "comma" else items

    def take_remarks(self) -> list[str]:
        remarks, self.remarks = self.remarks, {}
        return [f"{remark} ({quote(cell)})" for remark, cell in remarks.items()]


def is_numeral(cell: Any) -> bool:
    """Whether it is a number under either mark."""
    if not isinstance(cell, str):
        return isinstance(cell, int | float | Decimal) and not isinstance(cell, bool)
    digits = _without_unit(_tidy(cell))[0]
    return any(form.fullmatch(digits) for form in _FORMS.values())


def _without_unit(text: str) -> tuple[str, str | None]:
    """The digits of a price or a percentage, and its sign of that. Accountants put a negative sum in brackets."""
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1].strip()
    if len(text) < 60 and (match := _WITH_UNIT.fullmatch(text)):
        return match[1] + match[3], match[2] or match[4]
    return text, None


def _tidy(cell: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus become plain."""
    if not cell.isascii() and not any(unicodedata.category(character) == "No" for character in cell):
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    return cell.strip()

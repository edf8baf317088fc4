"""Numbers as people write them. `1,234` and `1.234` each read two ways, so a file keeps to one decimal mark."""

import json
import math
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from ops.base.errors import InputError
from runner.formats.report import quote

LARGEST = 3e38  # float32
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"}
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9][0-9]{{0,2}}(?:[{group} '][0-9]{{3}})+|[0-9]+)(?:[{sign}][0-9]*)?|[{sign}][0-9]+)"
        r"(?:[eE][+-]?[0-9]+)?"
    )
    for mark, sign, group in (("point", ".", ","), ("comma", ",", "."))
}
_FIX = "Set data.decimal=point (1,234.5) or data.decimal=comma (1.234,5)"


class Numerals:
    def __init__(self, mark: str | None, point_is_usual: bool) -> None:
        self.mark = mark
        self.point_is_usual = point_is_usual

    def observe(self, cells: Iterable[Any]) -> None:
        """Take the mark from the first cell that reads only one way."""
        for cell in cells:
            if self.mark is not None:
                return
            if isinstance(cell, str) and not cell.isdigit():
                marks = [mark for mark, form in _FORMS.items() if form.fullmatch(_tidy(cell))]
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
                raise InputError(f"it holds {quote(cell)} where a number belongs.")
        except OverflowError:
            value = math.inf
        if abs(value) > LARGEST:
            raise InputError(f"{quote(cell)} is too large for a 32-bit number. Correct it, or empty the cell.")
        return value

    def _from_text(self, cell: str) -> float:
        if self.mark == "point" and "_" not in cell:
            try:
                return float(cell)
            except ValueError:
                pass
        text = _tidy(cell)
        if text.lower() in _MISSING:
            return math.nan
        if text.lower() in ("true", "false"):
            return float(text.lower() == "true")
        self.observe([text])
        if self.mark is None and _EITHER.fullmatch(text):
            if "," in text or not self.point_is_usual:
                raise InputError(f"in {quote(cell)}, the mark could be a decimal one or separate thousands. {_FIX}.")
            self.mark = "point"
        if _FORMS[self.mark or "point"].fullmatch(text):
            text = text.replace(" ", "").replace("'", "")
            return float(text.replace(".", "").replace(",", ".") if self.mark == "comma" else text.replace(",", ""))
        if any(form.fullmatch(text) for form in _FORMS.values()):
            raise InputError(f"{quote(cell)} doesn't fit a file with a decimal {self.mark}. {_FIX}, and keep to it.")
        raise InputError(f"{quote(cell)} is not a number. Write digits alone, or empty the cell to skip the row.")

    def series(self, text: str) -> list[Any]:
        """The items of a cell that holds several numbers."""
        text = text.strip()
        if text.startswith("["):
            try:
                return list(json.loads(text))
            except (ValueError, RecursionError):
                text = text.removeprefix("[").removesuffix("]")
        items = [item for item in re.split(r",?\s+|;", text) if item]
        return text.split(",") if len(items) == 1 and self.mark != "comma" else items


def _tidy(cell: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus become plain."""
    if not cell.isascii() and not any(unicodedata.category(character) == "No" for character in cell):
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    return cell.strip()

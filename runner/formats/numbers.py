"""The spellings of one number. `1,234` and `1.234` each read two ways, so the caller gives the decimal mark."""

import math
import re
import unicodedata
from datetime import time, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from runner.formats.cells import MISSING, SPREADSHEET_ERRORS

LARGEST = 3.4e38  # float32
_FORMS = {
    mark: re.compile(
        rf"[+-]?(?:(?:[1-9][0-9]{{0,2}}"
        rf"(?:(?:[{group} '][0-9]{{3}})+|(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}})|[0-9]+)"
        rf"(?:[{sign}][0-9]*)?|[{sign}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    )
    for mark, sign, group in (("point", ".", ","), ("comma", ",", "."))
}
_CURRENCY = r"(?:[A-Z]{0,2}\$|[¢-¥\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł)"
_POWERS = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_WITH_UNIT = re.compile(
    rf"(?P<sign>[+-]?)(?:(?P<before>{_CURRENCY}) ?)?(?P<digits>[+-]?[0-9.,][0-9.,' ]*?)"
    rf"(?P<power>{'|'.join(_POWERS)})? ?(?P<after>%|{_CURRENCY})?(?P<minus>-?)"
)
_POINT_CURRENCIES = ("$", "£", "¥", "US$")  # where these lead a price, commas separate thousands
# As pandas and Python print a duration, and as spreadsheets show one or a time of day.
_DURATION = re.compile(
    r"(?:(?P<days>-?[0-9]{1,9}) days?,? ?\+?)?"
    r"(?:(?P<minus>-)?(?P<hours>[0-9]{1,6}):(?P<minutes>[0-5][0-9])(?::(?P<seconds>[0-5][0-9](?:\.[0-9]+)?))?"
    r"(?: ?(?P<half>[AaPp])[Mm])?)?"
)
_LONGEST = 400  # characters


class Numeral(NamedTuple):
    """A cell's value under each decimal mark, or None under a mark that it doesn't fit. NaN is a gap."""

    point: float | None
    comma: float | None
    remark: str | None = None  # what the user should know about reading it
    usually_point: bool = False  # whether its currency shows the mark

    @property
    def mark(self) -> str | None:
        """The decimal mark that the cell proves."""
        return None if (self.point is None) == (self.comma is None) else "comma" if self.point is None else "point"


_GAP = Numeral(math.nan, math.nan)
_IN_SECONDS = "durations and times of day are read as seconds"


def numeral_of(cell: Any) -> Numeral | None:
    """Read a cell as a number or a gap. Return None if it is neither."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        return _from_text(cell) if len(cell) < _LONGEST else None if cell.strip() else _GAP
    if cell is None:
        return _GAP
    if isinstance(cell, int | float | Decimal):
        value = math.inf if isinstance(cell, int) and abs(cell) > LARGEST else float(cell)
        return Numeral(value, value)
    if isinstance(cell, time):
        cell = timedelta(hours=cell.hour, minutes=cell.minute, seconds=cell.second, microseconds=cell.microsecond)
    return Numeral(cell.total_seconds(), cell.total_seconds(), _IN_SECONDS) if isinstance(cell, timedelta) else None


def is_numeral(cell: Any) -> bool:
    """Whether the cell is a number under either mark. A gap, `true` and `false` are not."""
    if isinstance(cell, bool) or (isinstance(cell, str) and cell.strip().lower() in ("true", "false")):
        return False
    numeral = numeral_of(cell)
    return numeral is not None and not math.isnan(numeral.point or 0)


@lru_cache(4096)
def _from_text(cell: str) -> Numeral | None:
    text = _tidy(cell)
    lower = text.lower()
    if lower in SPREADSHEET_ERRORS:
        return _GAP._replace(remark="a spreadsheet's errors are gaps")
    if lower in MISSING:
        return _GAP
    if lower in ("true", "false"):
        return Numeral(float(lower == "true"), float(lower == "true"))
    if (numeral := _from_digits(text)) is not None:
        return numeral
    if text.startswith("(") and text.endswith(")"):  # accountants' negative sums
        text = "-" + text[1:-1].strip()
    if len(text) < 60 and (match := _WITH_UNIT.fullmatch(text)):
        return _with_unit(match)
    if match := _DURATION.fullmatch(text):
        hours = int(match["hours"] or 0)
        if match["half"]:
            hours = hours % 12 + 12 * (match["half"] in "Pp")
        seconds = 3600 * hours + 60 * int(match["minutes"] or 0) + float(match["seconds"] or 0)
        seconds = 86_400 * int(match["days"] or 0) + (-seconds if match["minus"] else seconds)
        return Numeral(seconds, seconds, _IN_SECONDS)
    return None


def _from_digits(text: str, exponent: str = "") -> Numeral | None:
    bare = text.replace(" ", "").replace("'", "") + exponent
    point = float(bare.replace(",", "")) if _FORMS["point"].fullmatch(text) else None
    comma = float(bare.replace(".", "").replace(",", ".")) if _FORMS["comma"].fullmatch(text) else None
    return None if point is None and comma is None else Numeral(point, comma)


def _with_unit(match: re.Match[str]) -> Numeral | None:
    unit, power = match["before"] or match["after"], match["power"]
    exponent = _POWERS.get(power, 0) - 2 * (unit == "%")
    numeral = _from_digits(match["minus"] + match["sign"] + match["digits"], f"e{exponent}")
    if power:
        remark = "K, M and B after a number are read as thousands, millions and billions"
    else:
        remark = unit and ("percentages are read as fractions" if unit == "%" else "prices are read as numbers")
    return numeral and numeral._replace(remark=remark, usually_point=unit in _POINT_CURRENCIES)


def _tidy(cell: str) -> str:
    """Full-width digits, no-break spaces and the typographic minus become plain."""
    if not cell.isascii() and not any(unicodedata.category(character) == "No" for character in cell):
        cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").replace("\u2019", "'")
    return cell.strip()

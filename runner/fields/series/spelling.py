"""Writes times as a file spells its own, by finding what each part of its cells stands for."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

Part = Callable[[datetime], str]
_OFFSET = r"(?<=[0-9TC ])[+-][0-9]{2}:?[0-9]{2}(?=$| \()"
_PIECES = re.compile(r"[0-9]+|[^\W\d_]+|.")
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
# By meaning, in the order in which they are tried.
_NUMBERS: dict[str, Callable[[datetime], int]] = {
    "month": lambda time: time.month,
    "day": lambda time: time.day,
    "year": lambda time: time.year % 100,
    "hour": lambda time: time.hour,
    "minute": lambda time: time.minute,
    "second": lambda time: time.second,
    "quarter": lambda time: (time.month + 2) // 3,
    "week": lambda time: time.isocalendar().week,
    "weekday": lambda time: time.isoweekday(),
    "hour of 12": lambda time: (time.hour - 1) % 12 + 1,
    "hour from 1": lambda time: time.hour + 1,
}
_WORDS: dict[str, Part] = {
    "month": lambda time: _MONTHS.split()[time.month - 1],
    "weekday": lambda time: _WEEKDAYS.split()[time.weekday()],
    "half": lambda time: "AM" if time.hour < 12 else "PM",
    "ordinal": lambda time: "th" if 3 < time.day < 21 else {1: "st", 2: "nd", 3: "rd"}.get(time.day % 10, "th"),
}
_COMPACT = ("%Y", "%Y%m", "%Y%m%d", "%G%V", "%H%M", "%H%M%S", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%f")


def spelling_of(cells: Sequence[str], times: Sequence[datetime], first: Sequence[str] = ()) -> Part | None:
    """Return a function that spells each of these times as its cell does, or None if the cells follow no one pattern.

    Where a number could mean several things, the meanings in `first` are preferred.
    """
    split = [_split(cell) for cell in cells]
    if len(set(map(len, split))) != 1:
        return None
    text = cells[0].upper()
    if ":" in text and not re.search(r"[0-9][-/. ][0-9A-Z].*:", text):
        first = ["hour", "minute", "second"]
    elif "W" in text or "Q" in text:
        first = [*first, *(["week", "weekday"] if re.search("W[0-9]", text) else ["quarter"] * ("Q" in text))]
    unused = list(dict.fromkeys([*first, *_NUMBERS]))
    if re.search(r"[0-9 ][AP]M", text):
        unused = ["hour of 12" if name == "hour" else name for name in unused]
    by_place = list(zip(*split, strict=True))
    is_padded = not any(len(piece) == 1 and piece.isdigit() for pieces in by_place for piece in pieces)
    parts = []
    for at, pieces in enumerate(by_place):
        follows_colon = at > 0 and by_place[at - 1][0] == ":"
        candidates = _candidates(pieces[0], unused, is_padded or follows_colon, follows_colon, "week" in first)
        found = next(((name, part) for name, part in candidates if tuple(map(part, times)) == pieces), None)
        if found is None:
            return None
        unused = [name for name in unused if name != found[0]]
        parts.append(found[1])
    return lambda time: "".join(part(time) for part in parts)


def iso_spelling(times: Sequence[datetime]) -> Part:
    """Return a function that writes ISO dates, with as much of the time of day as any of these needs."""
    if all(time.tzinfo is None and time.time() == datetime.min.time() for time in times):
        return lambda time: time.date().isoformat()
    return lambda time: time.isoformat(" ")


def _split(cell: str) -> list[str]:
    offset = re.search(_OFFSET, cell) if ":" in cell else None
    if offset is None:
        return _PIECES.findall(cell)
    return [*_PIECES.findall(cell[: offset.start()]), offset[0], *_PIECES.findall(cell[offset.end() :])]


def _candidates(
    piece: str, unused: list[str], is_padded: bool, in_clock: bool, by_week: bool
) -> list[tuple[str, Part]]:
    """Return what a piece of a cell may be, each with its meaning. The last resort is text that never changes."""
    found: list[tuple[str, Part]] = []
    if len(piece) > 1 and piece[0] in "+-":
        found.append(("", lambda time: _offset_text(time, ":" * (":" in piece))))
    elif piece.isdigit() and len(piece) > 2:
        formats = ("%G", *_COMPACT) if by_week else _COMPACT
        found += [("year" * (form[1] in "YG"), _formatted(form)) for form in formats]
        found.append(("year", lambda time: f"{time.year}{(time.month + 2) // 3}"))
        found.append(("", lambda time: f"{time.microsecond:06}000"[: len(piece)]))
    elif piece.isdigit():
        names = [name for name in unused if not in_clock or name in ("minute", "second")]
        found += [(name, _number(name, width)) for name in names for width in ((2, 1) if is_padded else (1, 2))]
    elif piece.isalpha():
        cases = (str.title, str.upper, str.lower)
        found += [(name, _word(name, size, case)) for name in _WORDS for size in (3, 9) for case in cases]
    return [*found, ("", lambda time: piece)]


def _number(name: str, width: int) -> Part:
    return lambda time: f"{_NUMBERS[name](time):0{width}}"


def _word(name: str, size: int, case: Callable[[str], str]) -> Part:
    return lambda time: case(_WORDS[name](time)[:size])


def _formatted(form: str) -> Part:
    return lambda time: time.strftime(form)


def _offset_text(time: datetime, colon: str) -> str:
    minutes = (time.utcoffset() or timedelta()) // timedelta(minutes=1)
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{colon}{abs(minutes) % 60:02}"

"""Finds the columns that fields name, whatever their letter case and spacing."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping

from ops.base.errors import InputError
from runner.formats.report import quote

UNNAMED = "Unnamed: "  # as pandas calls a column with no name, followed by its place from 0
_ROW_INDEX = re.compile(r"Unnamed: 0(\.[0-9]+)*")  # as pandas writes it, and writes it again


def fold(name: str) -> str:
    folded = unicodedata.normalize("NFKC", name).casefold().strip()
    return re.sub(r"(?<=\w)[\s_-]+", "", folded)


def is_pattern(name: str) -> bool:
    return name.endswith("*")


def find(requested: str, present: Collection[str]) -> str | None:
    if requested in present:
        return requested
    matches = [name for name in present if fold(name) == fold(requested)]
    if len({name.strip() for name in matches}) > 1 and requested not in map(str.strip, matches):
        raise InputError(f"{requested!r} could be the column {matches[0]!r} or {matches[1]!r}. Give its exact name.")
    return next((name for name in matches if name.strip() == requested), matches[0] if matches else None)


def given_for(column: str, settings: Mapping[str, str]) -> str | None:
    """Return the setting for a column, however the user spelt the column's name."""
    return next((value for name, value in settings.items() if fold(name) == fold(column)), None)


def expand(pattern: str, present: Iterable[str], taken: Collection[str]) -> list[str]:
    """The columns that `prefix*` stands for, less those that are named outright, and a row index.

    They are sorted, `x2` before `x10`, so that the order of a file's columns doesn't change a vector.
    """
    prefix, others = fold(pattern[:-1]), {fold(name) for name in taken}
    named = (name for name in present if not _ROW_INDEX.fullmatch(name))
    names = [name for name in named if fold(name).startswith(prefix) and fold(name) not in others]
    return sorted(names, key=lambda name: natural_order(fold(name)))


def natural_order(text: str) -> tuple[str, str]:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), text), text


def listing(present: Iterable[str]) -> str:
    names = [quote(name) for name in present]
    return ", ".join(names[:12]) + (", ..." if len(names) > 12 else "")

"""How a file is read: what the user set, and what the training file settled."""

import codecs
from dataclasses import dataclass
from typing import Literal

from ops.base.errors import InputError

DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "space": " "}


@dataclass(frozen=True)
class ReadOptions:
    """The keys of the `data` section that readers and fields look at."""

    format: str = "auto"  # the reader; `auto` goes by the suffix
    unit: Literal["file", "line", "paragraph"] = "file"  # what one example of a text file is
    binarize: bool = False  # make trees binary
    collapse: bool = False  # replace each tree node that has one child by that child
    header: bool = True  # whether a table has a row of column names
    sheet: str | None = None  # a workbook's sheet
    encoding: str | None = None  # the text encoding, where it is not Unicode or Windows-1252
    delimiter: str | None = None  # the character between cells; by default it is detected
    quoting: bool | None = None  # whether quotes enclose cells; by default it is detected
    decimal: Literal["point", "comma"] | None = None  # the decimal mark; by default it is detected
    # the order of day, month and year; by default it is detected
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    labelled: bool | None = None  # whether a bracketed tree's nodes have labels; by default it is detected

    def __post_init__(self) -> None:
        if self.encoding is not None:
            try:
                "a".encode(codecs.lookup(self.encoding).name)
            except (LookupError, ValueError):
                message = f"{self.encoding!r} is not an encoding. Examples: utf-8, cp1252, cp1251, shift_jis, gbk."
                raise InputError(message, "encoding") from None
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise InputError(f"delimiter must be one character, or one of: {', '.join(DELIMITER_NAMES)}.", "delimiter")

    @property
    def separator(self) -> str | None:
        return (DELIMITER_NAMES | {"\\t": "\t"}).get(self.delimiter or "", self.delimiter)


@dataclass
class Dialect:
    """How one file was read. The schema keeps the training file's, and later files start from it.

    None stands for what the file gave no occasion to decide.
    """

    format: str | None = None
    suffix: str | None = None
    encoding: str | None = None  # as the user named it
    delimiter: str | None = None
    quoting: bool | None = None
    columns: list[str] | None = None
    decimal: str | None = None
    date_order: str | None = None
    labelled: dict[str, bool] | None = None  # by field of trees
    first_years: dict[str, int] | None = None  # by column, the first of the hundred years that two digits stand for

    def __str__(self) -> str:
        names = {mark: name for name, mark in DELIMITER_NAMES.items()}
        width = len(self.columns or ())
        parts = [
            self.format,
            self.encoding,
            width and f"{width:,} column{'s' * (width > 1)}",
            width > 1 and self.delimiter and f"{names.get(self.delimiter, self.delimiter)}-separated",
            {True: "cells may be quoted", False: "quotes are text", None: None}[self.quoting],
            self.decimal and f"decimal {self.decimal}",
            self.date_order and f"dates as {self.date_order}",
            *dict.fromkeys("labelled trees" if each else "bare trees" for each in (self.labelled or {}).values()),
        ]
        return ", ".join(str(part) for part in parts if part)

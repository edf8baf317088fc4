"""The one place that decodes users' text files."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from ops.base.errors import InputError
from runner.base.files import CHUNK, read_bytes

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark it starts with
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Save it as CSV or as text",
    b"%PDF-": "a PDF file. Save it as text",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
_UTF8_LETTER = re.compile(rb"[\xc3-\xd9][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# Rare in Western European text, and common in other code pages: bytes that Windows-1252 lacks or hardly uses,
# long runs of accented letters, and symbols in the middle of a word.
_NOT_WESTERN = re.compile(
    rb"[\x81\x83\x88\x8d\x8f\x90\x98\x9d]|[\xc0-\xff]{4}|[\x80-\x9f\xa1-\xff]{6}"
    rb"|[A-Za-z\xc0-\xff][\x87\x89\xa1-\xa6\xa8\xac\xaf\xb1\xb3\xb6\xb8\xb9\xbc-\xbf][a-z\xc0-\xff]"
)


def read_text(path: Path | str, encoding: str | None = None, notes: list[str] | None = None) -> str:
    """The file's text, unpacked, with no byte-order mark and with `\\n` line ends. A guess is added to `notes`."""
    text = _decode(read_bytes(Path(path)), Path(path), encoding, notes if notes is not None else [])
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(f"{path}:{line}: it holds a NUL byte, so it is damaged or not text. Save it as UTF-8 text.")
    # Files joined with `cat` have a mark at the start of each part.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


def lines(text: str) -> Iterator[str]:
    """Splits at `\\n` alone, which `splitlines` does not, and holds few lines at a time."""
    start = 0
    while (end := text.find("\n", start + CHUNK)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    if start < len(text):
        yield from text[start:].removesuffix("\n").split("\n")


def stream_encoding(start: bytes) -> str:
    """The encoding for a file that is too large to decode at once, given its first bytes."""
    marked = next((name for mark, name in _MARKS if start.startswith(mark)), None) or _unmarked_utf16(start)
    return "utf-8-sig" if marked in (None, "utf-8") else str(marked)


def _decode(data: bytearray, path: Path, encoding: str | None, notes: list[str]) -> str:
    for start, description in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {description}.")
    known = next((name for mark, name in _MARKS if data.startswith(mark)), encoding) or _unmarked_utf16(data)
    try:
        return data.decode(known or "utf-8")
    except UnicodeError as error:
        position = getattr(error, "start", 0)
    if known is None and _looks_western(data):
        notes.append(f"{path} is not UTF-8, so it was read as Windows-1252. If that is wrong, set data.encoding.")
        return data.decode("cp1252")
    line = data.count(b"\n", 0, position) + 1
    raise InputError(
        f"{path}:{line}: this is not valid {(known or 'utf-8').upper()}. Save the file as UTF-8, or for a data file "
        "name its encoding, such as data.encoding=cp1252 (or cp1250, cp1251, shift_jis, gbk)."
    )


def _unmarked_utf16(data: bytes | bytearray) -> str | None:
    """Spaces, digits and line ends put NUL bytes on one side of each pair."""
    even, odd = data[0:4096:2].count(0), data[1:4096:2].count(0)
    if max(even, odd) < max(2, min(len(data), 4096) // 100, 4 * min(even, odd)):
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _looks_western(data: bytearray) -> bool:
    """Not if it is mostly UTF-8 with a damaged byte, nor if it looks like another script."""
    if _NOT_WESTERN.search(data):
        return False
    high = len(data) - len(data.translate(None, bytes(range(128, 256))))
    return 10 * sum(len(match[0]) for match in _UTF8_LETTER.finditer(data)) < high

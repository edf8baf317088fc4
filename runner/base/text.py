"""The one place that decodes users' text files."""

import os
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from ops.base.errors import InputError
from runner.base.files import CHUNK, read_bytes, read_chunks

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or name a workbook .xlsx",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Name a workbook .xls, or save it as text",
    b"%PDF-": "a PDF file. Save it as text",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
_MARKS = (BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)
LONG = 32 << 20  # bytes, from which a file is decoded a chunk at a time
_PACKS_TO = 8  # about how many times smaller gzip makes a text


class LongText:
    """A text that may not fit in memory, and is read again each time that it is gone through."""

    def __init__(self, pieces: Callable[[], Iterator[str]]) -> None:
        self.pieces = pieces

    def __contains__(self, character: str) -> bool:
        return any(character in piece for piece in self.pieces())

    def __str__(self) -> str:
        return "".join(self.pieces())

    def isspace(self) -> bool:
        return all(map(str.isspace, self.pieces()))


Text = str | LongText


def pieces_of(text: Text) -> Iterator[str]:
    return iter([text]) if isinstance(text, str) else text.pieces()


def read_text(
    path: Path | str, encoding: str | None = None, notes: list[str] | None = None, code_page: str | None = None
) -> str:
    """The file's text, unpacked, with no byte-order mark and with `\\n` line ends.

    Without an `encoding`, it is Unicode, or else in `code_page`, or else in Windows-1252, which `notes` are told.
    """
    data = read_bytes(Path(path))
    _check_is_text(path, data)
    found = (None if data.startswith(_MARKS) else encoding) or encoding_of(data, code_page) or "utf-8"
    try:
        text = data.decode(found)
    except UnicodeError as error:
        raise _undecodable(path, data.count(b"\n", 0, getattr(error, "start", 0)) + 1, found) from None
    del data
    if notes is not None and not (encoding or code_page):
        notes.extend(_guessed(path, found))
    return _tidied(text, path, 1)


def open_text(path: Path, encoding: str | None, notes: list[str], code_page: str | None) -> Text:
    """As `read_text`, but a large file stays where it is."""
    if not os.path.isfile(path) or path.stat().st_size < LONG // (_PACKS_TO if path.suffix == ".gz" else 1):
        return read_text(path, encoding, notes, code_page)
    head = next(read_chunks(path), b"")
    _check_is_text(path, head)
    found = (None if head.startswith(_MARKS) else encoding) or _encoding_of_long(path, code_page) or "utf-8"
    if not (encoding or code_page):
        notes.extend(_guessed(path, found))
    for _ in _decoded(path, found):  # so that a fault in the file is not taken for one in a row or a field
        pass
    return LongText(lambda: _decoded(path, found))


def _encoding_of_long(path: Path, code_page: str | None) -> str | None:
    """The first chunk that is not ASCII decides."""
    decoder = getincrementaldecoder("utf-8")()
    for chunk in read_chunks(path):
        with suppress(UnicodeError):
            if "\0" not in (text := decoder.decode(chunk)):
                if text.isascii():
                    continue
                break
        return encoding_of(chunk, code_page) or encoding_of(chunk[:-2], code_page)  # it may end in half a UTF-16 pair
    return "utf-8"


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    decoder, held, line = getincrementaldecoder(encoding)(), "", 1
    is_first = True
    for chunk in chain(read_chunks(path), [b""]):
        try:
            text = held + decoder.decode(chunk, not chunk)
        except UnicodeError as error:
            before = getattr(error, "object", chunk).count(b"\n", 0, getattr(error, "start", 0))
            raise _undecodable(path, line + held.count("\n") + before, encoding) from None
        # How a line ends may depend on what follows.
        end = len(text.rstrip("\r\n\ufeff")) if chunk else len(text)
        if piece := _tidied(text[:end], path, line, is_first):
            yield piece
        held, line, is_first = text[end:], line + piece.count("\n"), is_first and not end


def _check_is_text(path: Path | str, data: bytes | bytearray) -> None:
    for start, description in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {description}.")


def _undecodable(path: Path | str, line: int, encoding: str) -> InputError:
    return InputError(
        f"{path}:{line}: this is not valid {encoding.upper()}. Save the file as UTF-8, or for a data file "
        "name its encoding, such as data.encoding=cp1252 (or cp1250, cp1251, shift_jis, gbk)."
    )


def _guessed(path: Path | str, encoding: str) -> list[str]:
    name = encoding.replace("cp125", "Windows-125")
    note = f"{path} is not UTF-8, so it was read as {name}. If that is wrong, set data.encoding."
    return [] if encoding.startswith("utf") else [note]


def _tidied(text: str, path: Path | str, line: int, is_first: bool = True) -> str:
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line += text.count("\n", 0, position)
        raise InputError(f"{path}:{line}: it holds a NUL byte, so it is damaged or not text. Save it as UTF-8 text.")
    # Files joined with `cat` have a mark at the start of each part.
    return (text.removeprefix("\ufeff") if is_first else text).replace("\n\ufeff", "\n")


def encoding_of(data: bytes | bytearray, code_page: str | None = None) -> str | None:
    # Valid UTF-8 is never put to a guess. That also lets `--help` read configs with no packages installed.
    if b"\0" not in data:
        with suppress(UnicodeError):
            data.decode()
            return "utf-8"
    from charset_normalizer import from_bytes

    # Any even number of bytes passes for UTF-16 with no mark, but real text in it has NULs.
    unmarked = ["utf_16_le", "utf_16_be"] if data.count(0) > 1 else []
    candidates = ["utf_8", "utf_16", "utf_32", *unmarked, code_page or "cp1252"]
    # The check for a jumble of letters rejects other code pages. It isn't needed for one that the user has named.
    threshold = 10.0 if code_page else 0.2
    match = from_bytes(bytes(data), cp_isolation=candidates, threshold=threshold, preemptive_behaviour=False).best()
    return match.encoding if match else None


def lines(text: Text) -> Iterator[str]:
    """Splits at `\\n` alone, which `splitlines` does not, and holds few lines at a time."""
    unfinished: list[str] = []
    for piece in pieces_of(text):
        for start in range(0, len(piece), CHUNK):
            *whole, rest = piece[start : start + CHUNK].split("\n")
            if whole:
                whole[0], unfinished = "".join([*unfinished, whole[0]]), []
                yield from whole
            unfinished.append(rest)
    if any(unfinished):
        yield "".join(unfinished)

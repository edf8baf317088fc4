"""The one place that decodes users' text files."""

import os
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE, getincrementaldecoder
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

from ops.base.errors import InputError
from runner.base.files import CHUNK, read_chunks

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or name a workbook .xlsx",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Name a workbook .xls, or save it as text",
    b"%PDF-": "a PDF file. Save it as text",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}
_MARKS = (BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)
LONG = 32 << 20  # bytes, from which a text is not held in memory
_OPENING = 1 << 16  # characters, which show how a file's lines end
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
    """Return the file's text, unpacked, with no byte-order mark and with `\\n` line ends.

    Without an `encoding`, it is Unicode, or else in `code_page`, or else in Windows-1252, which `notes` are told.
    """
    return "".join(_decoded(Path(path), encoding, [] if notes is None else notes, code_page))


def open_text(path: Path, encoding: str | None, notes: list[str], code_page: str | None) -> Text:
    """Return the text as `read_text` does, but leave a large file on the disk."""
    if not os.path.isfile(path) or path.stat().st_size < LONG // (_PACKS_TO if path.suffix == ".gz" else 1):
        return read_text(path, encoding, notes, code_page)
    return LongText(lambda: _decoded(path, encoding, notes, code_page))


def encoding_of(data: bytes, code_page: str | None = None) -> str | None:
    """Name the encoding of some bytes: Unicode, or else `code_page` or Windows-1252, or None if they fit none."""
    # The library takes some valid UTF-8 for Windows-1252, such as a short table with a typographic minus.
    if b"\0" not in data and data.decode(errors="replace").encode() == data:
        return "utf-8"
    from charset_normalizer import from_bytes

    # Any even number of bytes passes for UTF-16 with no mark, but real text in it has NULs.
    unmarked = ["utf_16_le", "utf_16_be"] if data.count(0) > 1 else []
    candidates = ["utf_8", "utf_16", "utf_32", *unmarked, code_page or "cp1252"]
    # The check for a jumble of letters rejects other code pages. It isn't needed for one that the user has named.
    threshold = 10.0 if code_page else 0.2
    match = from_bytes(data, cp_isolation=candidates, threshold=threshold, preemptive_behaviour=False).best()
    return match.encoding if match else None


def _decoded(path: Path, encoding: str | None, notes: list[str], code_page: str | None) -> Iterator[str]:
    """Yield the text in pieces. The first chunk that isn't plain ASCII shows the encoding."""
    decoder = None
    tidy = _LineEnds(path, notes)
    for index, chunk in enumerate(chain(read_chunks(path), [b""])):
        if index == 0:
            _check_is_text(path, chunk)
            encoding = None if chunk.startswith(_MARKS) else encoding
        if decoder is None and (encoding or not chunk.isascii() or b"\0" in chunk):
            if encoding is None:
                encoding = encoding_of(_sample(chunk), code_page) or "utf-8"
                if not (code_page or encoding.startswith("utf")):
                    name = encoding.replace("cp125", "Windows-125")
                    notes.append(f"{path} is not UTF-8, so it was read as {name}. If that is wrong, set data.encoding.")
            decoder = getincrementaldecoder(encoding)()
        try:
            text = decoder.decode(chunk, not chunk) if decoder else chunk.decode()
        except UnicodeError as error:
            before = getattr(error, "object", chunk).count(b"\n", 0, getattr(error, "start", 0))
            raise InputError(
                f"{path}:{tidy.next_line + before}: this is not valid {str(encoding).upper().replace('_', '-')}. Save "
                "the file as UTF-8, or for a data file name its encoding, such as data.encoding=cp1252 (or cp1250, "
                "cp1251, shift_jis, gbk)."
            ) from None
        if piece := tidy(text, is_last=not chunk):
            yield piece


def _sample(chunk: bytes) -> bytes:
    """Return the chunk without a last character that may be cut short."""
    if len(chunk) < CHUNK:
        return chunk
    if b"\0" in chunk or chunk.startswith(_MARKS[1:]):  # UTF-16 or UTF-32
        return chunk[:-2] if any(0xD8 <= byte <= 0xDB for byte in chunk[-2:]) else chunk
    return re.sub(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z", b"", chunk)


def _check_is_text(path: Path, data: bytes) -> None:
    for start, description in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {description}.")


class _LineEnds:
    """Gives the pieces of one text `\\n` line ends, and takes out byte-order marks.

    A carriage return alone ends a line only in a file whose first lines mostly end so. Elsewhere it is a stray,
    at which `wc -l` and the tools that made the file saw no line end, so it becomes a space.
    """

    def __init__(self, path: Path, notes: list[str]) -> None:
        self._path = path
        self._notes = notes
        self._line = 1
        self._held = ""  # the end of the last piece, whose meaning depends on what follows
        self._return_ends_line: bool | None = None
        self._has_stray = False

    @property
    def next_line(self) -> int:
        return self._line + self._held.count("\n")

    def __call__(self, text: str, is_last: bool) -> str:
        text = self._held + text
        is_first = self._return_ends_line is None
        end = len(text) if is_last else 0 if is_first and len(text) < _OPENING else len(text.rstrip("\r\n\ufeff"))
        text, self._held = text[:end], text[end:]
        if not text:
            return ""
        if "\r" in text:
            text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
        if is_first:
            self._return_ends_line = text.count("\r", 0, _OPENING) > text.count("\n", 0, _OPENING)
            text = text.removeprefix("\ufeff")
        if "\r" in text:
            text = text.replace("\r", "\n") if self._return_ends_line else self._without_strays(text)
        if "\0" in text:
            line = self._line + text.count("\n", 0, text.index("\0"))
            raise InputError(
                f"{self._path}:{line}: it holds a NUL byte, so it is damaged or not text. Save it as UTF-8 text."
            )
        self._line += text.count("\n")
        return text.replace("\n\ufeff", "\n")  # files joined with `cat` have a mark at the start of each part

    def _without_strays(self, text: str) -> str:
        if not self._has_stray:
            line = self._line + text.count("\n", 0, text.index("\r"))
            self._notes.append(f"{self._path}:{line}: a carriage return within a line is read as a space.")
            self._has_stray = True
        return text.replace("\r", " ")


def lines(text: Text) -> Iterator[str]:
    """Split at `\\n` alone, which `splitlines` does not, and hold few lines at a time."""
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


def blocks(text: Text, size: int) -> Iterator[str]:
    """Yield runs of whole lines, each of about `size` characters and with a line end last."""
    parts: list[str] = []
    held = 0
    for piece in pieces_of(text):
        for start in range(0, len(piece), size):
            part = piece[start : start + size]
            held += len(part)
            end = part.rfind("\n") + 1 if held >= size else 0
            if end:
                yield "".join([*parts, part[:end]])
                parts.clear()
                held = len(part) - end
            parts.append(part[end:])
    if rest := "".join(parts):
        yield rest if rest.endswith("\n") else rest + "\n"

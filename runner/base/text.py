"""The one place that decodes users' text files."""

from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ops.base.errors import InputError
from runner.base.files import CHUNK, read_bytes

_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or name a workbook .xlsx",
    b"\xd0\xcf\x11\xe0": "an Excel or Word file. Name a workbook .xls, or save it as text",
    b"%PDF-": "a PDF file. Save it as text",
    b"\xfd7zXZ": "compressed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2. Unpack it, or use gzip",
}


def read_text(
    path: Path | str, encoding: str | None = None, notes: list[str] | None = None, code_page: str | None = None
) -> str:
    """The file's text, unpacked, with no byte-order mark and with `\\n` line ends.

    Without an `encoding`, it is Unicode, or else in `code_page`, or else in Windows-1252, which `notes` are told.
    """
    data = read_bytes(Path(path))
    for start, description in _NOT_TEXT.items():
        if data.startswith(start):
            raise InputError(f"{path}: this is {description}.")
    named = None if data.startswith((BOM_UTF8, BOM_UTF16_LE, BOM_UTF16_BE)) else encoding
    found = named or encoding_of(data, code_page) or "utf-8"
    try:
        text = data.decode(found)
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"{path}:{line}: this is not valid {found.upper()}. Save the file as UTF-8, or for a data file "
            "name its encoding, such as data.encoding=cp1252 (or cp1250, cp1251, shift_jis, gbk)."
        ) from None
    del data
    if notes is not None and not (encoding or code_page) and not found.startswith("utf"):
        name = found.replace("cp125", "Windows-125")
        notes.append(f"{path} is not UTF-8, so it was read as {name}. If that is wrong, set data.encoding.")
    if "\r" in text:
        text = text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
    if (position := text.find("\0")) >= 0:
        line = text.count("\n", 0, position) + 1
        raise InputError(f"{path}:{line}: it holds a NUL byte, so it is damaged or not text. Save it as UTF-8 text.")
    # Files joined with `cat` have a mark at the start of each part.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n")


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


def lines(text: str) -> Iterator[str]:
    """Splits at `\\n` alone, which `splitlines` does not, and holds few lines at a time."""
    start = 0
    while (end := text.find("\n", start + CHUNK)) >= 0:
        yield from text[start:end].split("\n")
        start = end + 1
    if start < len(text):
        yield from text[start:].removesuffix("\n").split("\n")

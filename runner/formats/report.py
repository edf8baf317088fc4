"""What the user should know about how a file was read."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ops.base.errors import InputError

FILE_STEP = 1 << 40  # where a split has many files, a line's number has this added for each file before its own


@dataclass
class ReadingNotes:
    source: str
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, list[int]] = field(default_factory=dict)  # by reason, the lines
    remarks: dict[str, list[int]] = field(default_factory=dict)  # the same, for rows that are kept
    files: list[str] = field(default_factory=list)  # if the source is a pattern, those that it names

    def place(self, line: int) -> str:
        return place(self.source, line, self.files)

    def skip(self, line: int, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(line)

    def remark(self, line: int, remark: str) -> None:
        self.remarks.setdefault(remark, []).append(line)

    def take_in(self, other: "ReadingNotes", lines_before: int) -> None:
        """Add the notes on one file of a pattern."""
        self.notes.extend(other.notes)
        for own, others in ((self.skipped, other.skipped), (self.remarks, other.remarks)):
            for text, lines in others.items():
                own.setdefault(text, []).extend(line + lines_before for line in lines)

    def no_examples(self) -> InputError:
        return InputError(" ".join([f"{self.source}: it holds no examples.", *self.summary()]))

    def summary(self) -> list[str]:
        skips = [
            f"{self.source}: skipped {rows_at(lines, self.files)}: {reason}." for reason, lines in self.skipped.items()
        ]
        remarks = [
            f"{self.source}: in {rows_at(lines, self.files)}, {remark}" for remark, lines in self.remarks.items()
        ]
        return list(dict.fromkeys(self.notes)) + skips + remarks


def place(source: str | None, line: int, files: Sequence[str]) -> str:
    return line_name(line, files) if files else f"{source}:{line}"


def line_name(line: int, files: Sequence[str]) -> str:
    return f"{files[line // FILE_STEP]}:{line % FILE_STEP}" if files else str(line)


def rows_at(lines: Sequence[int], files: Sequence[str] = ()) -> str:
    plural = "s" if len(lines) > 1 else ""
    where = ", ".join(line_name(line, files) for line in lines[:5]) + (", ..." if len(lines) > 5 else "")
    return f"{len(lines):,} row{plural} (line{plural} {where})"


def quote(value: object) -> str:
    """Quote a user's value, cut short enough for a message."""
    if isinstance(value, list | tuple | dict | set | frozenset):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = str(value)
    return repr(text if len(text) <= 50 else text[:47] + "...")

"""What the user should know about how a file was read."""

from dataclasses import dataclass, field


@dataclass
class Report:
    source: str
    notes: list[str] = field(default_factory=list)
    skipped: dict[str, list[int]] = field(default_factory=dict)  # by reason, the lines

    def skip(self, line: int, reason: str) -> None:
        self.skipped.setdefault(reason, []).append(line)

    def summary(self) -> list[str]:
        skips = []
        for reason, lines in self.skipped.items():
            plural = "s" if len(lines) > 1 else ""
            where = ", ".join(map(str, lines[:5])) + (", ..." if len(lines) > 5 else "")
            skips.append(f"{self.source}: skipped {len(lines):,} row{plural} (line{plural} {where}): {reason}.")
        return self.notes + skips


def quote(value: object) -> str:
    """A user's value, short enough for a message."""
    if isinstance(value, list | tuple | dict):
        return "a mapping" if isinstance(value, dict) else "a list"
    text = str(value)
    return repr(text if len(text) <= 50 else text[:47] + "...")

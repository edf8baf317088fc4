"""Messages for the user. They hold users' text, so they are never read as markup or as terminal commands."""

import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Goes to standard error, so that samples and predictions can be piped."""
    print(printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"Warning: {text}")

"""The errors that users see as a short message rather than a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad config or data: exit status 2.

    `key` is the dotted config key at fault, which the command line turns into a file and line. An op gives it
    relative to its node, and the graph builder completes it. Errors in data files name their own file and line.
    """

    def __init__(self, message: str, key: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.key = key


class RunError(RuntimeError):
    """A run or check that failed on valid input: exit status 1."""


def suggest(word: object, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the nearest choice or else lists the choices."""
    names = sorted(choices)
    if close := difflib.get_close_matches(str(word), names, n=1, cutoff=0.6):
        return f" Did you mean {close[0]!r}?"
    if not names:
        return ""
    return f" Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."

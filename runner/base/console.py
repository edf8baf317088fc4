"""Messages for the user. They hold users' text, so they are never read as markup or as terminal commands."""

import re
import sys
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text.replace("\r\n", "\n"))


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def note(text: str) -> None:
    """Print to standard error, so that samples and predictions can be piped."""
    print(printable(text), file=sys.stderr, flush=True)


def warn(text: str) -> None:
    note(f"Warning: {text}")


def print_table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """Print a table whose first two columns are names and whose others are figures."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for index, name in enumerate(columns):
        table.add_column(name, justify="left" if index < 2 else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell), "bold red" if cell.startswith("FAIL") else "") for cell in row))
    Console(width=1000).print(table)  # a narrow terminal wraps the lines, but never cuts a node's name short


def show_compiling() -> None:
    from ops.runtime.cache import set_compile_listener

    set_compile_listener(lambda name: note(f"Compiling {name} (once; it is cached for later runs)"))

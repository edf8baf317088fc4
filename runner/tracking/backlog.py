"""Finds the journals that a store has not fully received."""

import os
from collections.abc import Iterator
from pathlib import Path

from runner.tracking import journal

SKIPPED = {"node_modules", "mlartifacts", "mlruns", "site-packages"}


def find_runs(root: Path) -> list[tuple[Path, str]]:
    """The run folders at or under `root`, oldest first, each with the URI that it logged to."""
    starts = [(folder, found[0]) for folder in _folders(root) if (found := journal.starts(folder))]
    return [(folder, start["uri"]) for folder, start in sorted(starts, key=lambda pair: pair[1]["time"])]


def _folders(root: Path) -> Iterator[Path]:
    for folder, children, _ in os.walk(root):
        if journal.FOLDER in children:
            yield Path(folder)
        children[:] = [name for name in children if not name.startswith(".") and name not in SKIPPED]

"""Finds the files that a pattern names."""

import glob
import os
from pathlib import Path

from runner.formats.columns import natural_order


def is_file_pattern(path: Path | str) -> bool:
    """A file's own name wins, whatever characters it has."""
    return glob.has_magic(str(path)) and not os.path.exists(path)


def matches(path: Path | str) -> list[Path]:
    """The files that exist under a name or a pattern, with `part2` before `part10`."""
    if not is_file_pattern(path):
        return [Path(path)] if os.path.exists(path) else []
    names = filter(os.path.isfile, glob.glob(str(path), recursive=True))
    return list(map(Path, sorted(set(names), key=natural_order)))

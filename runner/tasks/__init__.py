"""A task is one file here, with a `TASK`. Its docstring is its help: a summary, then a line for each key.

Nothing here imports a package, so that `run --help` works before any is installed.
"""

import ast
import importlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from runner.config.task import Task

_FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("[!_.]*.py"))}


class _Tasks(Mapping[str, Task]):
    """Imports a task only when it is asked for, so that no task's libraries slow another's start."""

    def __getitem__(self, name: str) -> Task:
        return importlib.import_module(f"{__name__}.{_FILES[name].stem}").TASK

    def __contains__(self, name: object) -> bool:
        return name in _FILES

    def __iter__(self) -> Iterator[str]:
        return iter(_FILES)

    def __len__(self) -> int:
        return len(_FILES)


TASKS = _Tasks()


def help_of(name: str) -> str:
    return ast.get_docstring(ast.parse(_FILES[name].read_bytes())) or ""

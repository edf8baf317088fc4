"""Where config files are found: in the user's project first, then among those shipped."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

_RUNNER = Path(__file__).resolve().parent.parent
# A wheel holds conf/ and experiments/ inside the package; a clone has them beside it.
SHIPPED = _RUNNER if (_RUNNER / "conf").is_dir() else _RUNNER.parent
SUFFIXES = (".yaml", ".yml")


@dataclass(frozen=True)
class Project:
    folder: Path  # where the command was typed, also after hydra.job.chdir has left it
    config_dir: Path | None = None  # from --config-dir


_project: ContextVar[Project | None] = ContextVar("project", default=None)


def project() -> Project:
    return _project.get() or Project(Path.cwd())


@contextmanager
def within(chosen: Project) -> Iterator[None]:
    token = _project.set(chosen)
    try:
        yield
    finally:
        _project.reset(token)


def group_folders(group: str) -> list[Path]:
    """Return the folders that may hold a group's files, by priority. The group "" holds the primary configs."""
    own = project()
    head, _, rest = group.partition("/")
    folders = [own.config_dir / group] if own.config_dir else []
    for root in (own.folder, SHIPPED):
        folders += [root / "experiments" / rest] if head == "experiment" else []
        folders.append(root / "conf" / group)
    return folders


def list_configs(group: str) -> dict[str, Path]:
    found = {
        path.stem: path
        for folder in reversed(group_folders(group))
        for suffix in reversed(SUFFIXES)
        for path in folder.glob(f"[!.]*{suffix}")
        if path.is_file()
    }
    return dict(sorted(found.items()))


def find_config(group: str, name: str) -> Path | None:
    # Looking in the listing, rather than joining paths, keeps any name inside the group's folders.
    return list_configs(group).get(name)


def shown(path: Path) -> str:
    """Return the path as messages give it: relative, when it lies in the project."""
    folder = project().folder
    return str(path.relative_to(folder) if path.is_relative_to(folder) else path)


def command_line(*words: str) -> str:
    """Return a command that the user can paste here. In a clone, `run` is not on the PATH."""
    return shlex.join(["./run" if (project().folder / "run").is_file() else "run", *words])

"""Where config files are found: under the working directory first, then among those shipped."""

import shlex
from pathlib import Path

_RUNNER = Path(__file__).resolve().parent.parent
# A wheel holds conf/ and experiments/ inside the package; a clone has them beside it.
SHIPPED = _RUNNER if (_RUNNER / "conf").is_dir() else _RUNNER.parent
SUFFIXES = (".yaml", ".yml")


def group_folders(group: str) -> list[Path]:
    relative = Path("experiments") if group == "experiment" else Path("conf", group)
    return [Path.cwd() / relative, SHIPPED / relative]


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
    """The path as messages give it: relative, when it lies under the working directory."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def command_line(*words: str) -> str:
    """A command that the user can paste here: in a clone, `run` is not on the PATH."""
    return shlex.join(["./run" if Path("run").is_file() else "run", *words])

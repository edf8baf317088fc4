"""The cells and blocks that live in files under conf/."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ops.base.errors import InputError
from runner.base.paths import list_configs, shown
from runner.base.yaml_files import line_of, load_yaml
from runner.graph.specs import MAX_MODEL_SIZE, Scope, Written, check_size


class Definitions:
    def __init__(self) -> None:
        self._opened: dict[str, Path] = {}  # by the key that stands for the whole file

    def names(self, group: str) -> list[str]:
        return list(list_configs(group))

    def open(self, group: str, name: str) -> Written | None:
        if (path := list_configs(group).get(name)) is None:
            return None
        self._opened[key := f"conf/{group}/{name}"] = path
        check_size(content := load_yaml(path), MAX_MODEL_SIZE, key)
        return Written(content, key, Scope())

    @contextmanager
    def citing(self) -> Iterator[None]:
        """The config knows no line in these files, so an error that lies in one gets its place here."""
        try:
            yield
        except InputError as error:
            for key, path in self._opened.items():
                if f"{error.key}.".startswith(f"{key}."):
                    line = line_of(path, inside) if (inside := str(error.key)[len(key) + 1 :]) else None
                    raise InputError(f"{shown(path)}:{line or 1}: {error.message}") from None
            raise

"""The cells, ops and blocks that live in files under conf/."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ops.base.errors import InputError
from ops.cells.definition import OpDefinition
from ops.layers import OPS
from ops.layers.base import Op
from ops.layers.defined import op_class
from runner.base.paths import SHIPPED, list_configs, shown
from runner.base.yaml_files import line_of, load_yaml
from runner.graph.specs import MAX_MODEL_SIZE, Scope, Written, check_size


class Definitions:
    """The files under conf/. With `shipped_ops` none of the user's replaces a shipped op, as a stored model needs."""

    def __init__(self, shipped_ops: bool = False) -> None:
        self._shipped_ops = shipped_ops
        self._listings: dict[str, dict[str, Path]] = {}
        self._opened: dict[str, Path] = {}  # by the key that stands for the whole file

    def names(self, group: str) -> list[str]:
        return list(self._files(group))

    def _files(self, group: str) -> dict[str, Path]:
        if group not in self._listings:
            files = list_configs(group)
            if group == "op" and self._shipped_ops:
                files = {name: path for name, path in files.items() if name not in OPS} | _shipped_op_files()
            self._listings[group] = files
        return self._listings[group]

    def op(self, name: str) -> type[Op] | None:
        """Return the op of this name that a file defines, or else the one in Python."""
        written = self.open("op", name)
        return OPS.get(name) if written is None else read_op(name, written)

    def open(self, group: str, name: str) -> Written | None:
        if (path := self._files(group).get(name)) is None:
            return None
        self._opened[key := f"conf/{group}/{name}"] = path
        check_size(content := load_yaml(path), MAX_MODEL_SIZE, key)
        return Written(content, key, Scope())

    @contextmanager
    def citing(self) -> Iterator[None]:
        """Give an error that lies in one of these files its line, which the config doesn't know."""
        try:
            yield
        except InputError as error:
            for key, path in self._opened.items():
                if f"{error.key}.".startswith(f"{key}."):
                    line = line_of(path, inside) if (inside := str(error.key)[len(key) + 1 :]) else None
                    raise InputError(f"{shown(path)}:{line or 1}: {error.message}") from None
            raise


def read_op(name: str, written: Written) -> type[Op]:
    written.entries(f"op {name!r}")
    try:
        return op_class(OpDefinition.from_mapping(name, written.value))
    except InputError as error:
        raise InputError(error.message, f"{written.key}.{error.key}" if error.key else written.key) from None


def _shipped_op_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((SHIPPED / "conf" / "op").glob("*.yaml"))}


def all_ops(shipped_only: bool = False) -> dict[str, type[Op]]:
    """Return every op by name: those in Python, and those in files."""
    library = Definitions(shipped_only)
    names = _shipped_op_files() if shipped_only else library.names("op")
    with library.citing():
        return {name: op for name in sorted({*OPS, *names}) if (op := library.op(name))}


def _op_named(op: object) -> object:
    library = Definitions()
    with library.citing():
        return library.op(op) if isinstance(op, str) else op


def option_names(op: object) -> list[str]:
    """Return the options of an op, or of the one with this name if Python or a file defines it."""
    op = _op_named(op)
    return [option.name for option in dataclasses.fields(op) if option.init] if dataclasses.is_dataclass(op) else []


def stale_options(old: object, new: object) -> set[str]:
    """Return the keys that a node loses when its op changes."""
    if old == new:
        return set()
    kept = set(option_names(new))
    definition = getattr(_op_named(new), "defined", None)
    if (definition and not definition.cell.matrices) or "formula" in kept:  # its input then sets its size
        kept.discard("size")
    return {*option_names(old), "init", "source"} - kept

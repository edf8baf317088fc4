"""Plug-ins: a user's ops and readers, from Python files that the user names."""

import hashlib
import inspect
import sys
import traceback
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ops.errors import InputError, suggest

MODULE_PREFIX = "treadle_plugin_"


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Run each file, which registers its ops and readers by subclassing. A file runs again only if it has changed."""
    for path in paths:
        _load(Path(path).expanduser())


def plugin_of(cls: type) -> str | None:
    """The name of the file that defines a class, unless the class is Treadle's own."""
    if cls.__module__.partition(".")[0] in ("ops", "runner"):
        return None
    return Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "your_plugin.py").name


def _load(path: Path) -> None:
    from ops.layers import OPS
    from runner.data.readers import READERS

    try:
        source = path.read_bytes()
    except OSError as error:
        hint = suggest(path.name, [file.name for file in path.parent.glob("*.py")])
        raise InputError(f"can't read the plug-in {str(path)!r}: {error.strerror}.{hint}", "plugins") from None
    name = MODULE_PREFIX + hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    registries: list[dict[str, Any]] = [OPS, READERS]
    old = sys.modules.get(name)
    if old and old.__dict__["__source__"] == source and _defines(name, registries) == old.__dict__["__defines__"]:
        return

    before = [dict(registry) for registry in registries]
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path.resolve())
    try:
        _run(source, module, path)
        for registry, earlier in zip(registries, before, strict=True):
            for key, cls in earlier.items():
                if registry.get(key) is not cls and plugin_of(cls) is None:
                    raise InputError(f"{path}: {key!r} is built in. Give the plug-in's class another name.", "plugins")
        for op in (op for op in OPS.values() if op.__module__ == name):
            if "__dataclass_fields__" not in vars(op) and set(inspect.get_annotations(op)) - set(dir(op.__base__)):
                fix = "Put @dataclass(frozen=True, kw_only=True) above it."
                raise InputError(f"{path}: the class {op.__name__} has options, but is not a dataclass. {fix}")
    except InputError:
        del sys.modules[name]
        for registry, earlier in zip(registries, before, strict=True):
            registry.clear()
            registry.update(earlier)
        raise
    module.__dict__.update(__source__=source, __defines__=_defines(name, registries))


def _defines(module: str, registries: list[dict[str, Any]]) -> list[str]:
    return [key for registry in registries for key, cls in registry.items() if cls.__module__ == module]


def _run(source: bytes, module: types.ModuleType, path: Path) -> None:
    # Compiled here rather than imported: a .pyc goes by the second of the last edit, and can be stale.
    try:
        exec(compile(source, str(module.__file__), "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module.__file__]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        raise InputError(f"{path}:{line or 1}: the plug-in failed to load. {type(error).__name__}: {error}") from None

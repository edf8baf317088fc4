"""Plug-ins: a user's ops and readers, from Python files that the user names."""

import dataclasses
import hashlib
import inspect
import sys
import traceback
import types
from collections.abc import Iterable
from pathlib import Path

from ops.base.errors import InputError, suggest
from ops.base.registry import Registry

MODULE_PREFIX = "treadle_plugin_"
# Not spelt out, since an export holds them inside a package of its own.
_OWN_PACKAGES = {module.partition(".")[0] for module in (__name__, InputError.__module__)}


def load_plugins(paths: Iterable[str | Path]) -> None:
    """Run each file, which registers its ops and readers by subclassing. A file runs again only if it has changed."""
    for path in paths:
        _load(Path(path).expanduser())


def plugin_of(cls: type) -> str | None:
    """Return the name of the plug-in file that defines a class, or None if the class is Treadle's own."""
    if cls.__module__.partition(".")[0] in _OWN_PACKAGES:
        return None
    return Path(getattr(sys.modules.get(cls.__module__), "__file__", None) or "your_plugin.py").name


def _load(path: Path) -> None:
    try:
        source = path.read_bytes()
    except OSError as error:
        hint = suggest(path.name, [file.name for file in path.parent.glob("*.py")])
        raise InputError(f"can't read the plug-in {str(path)!r}: {error.strerror}.{hint}", "plugins") from None
    name = MODULE_PREFIX + hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]
    old = sys.modules.get(name)
    if old and old.__dict__["__source__"] == source and _defined_by(name) == old.__dict__["__defines__"]:
        return
    for registry in Registry.every:
        registry.replaced.clear()
    module = sys.modules[name] = types.ModuleType(name)
    module.__file__ = str(path.resolve())
    try:
        _run(source, module, path)
        _check(name, path)
    except InputError:
        del sys.modules[name]
        _undo(name)
        raise
    module.__dict__.update(__source__=source, __defines__=_defined_by(name))


def _defined_by(module: str) -> list[type]:
    return [cls for registry in Registry.every for cls in registry.values() if cls.__module__ == module]


def _check(module: str, path: Path) -> None:
    for registry in Registry.every:
        for key, earlier in registry.replaced:
            if earlier and plugin_of(earlier) is None:
                raise InputError(f"{path}: {key!r} is built in. Give the plug-in's class another name.", "plugins")
    for cls in filter(dataclasses.is_dataclass, _defined_by(module)):
        if "__dataclass_fields__" not in vars(cls) and set(inspect.get_annotations(cls)) - set(dir(cls.__base__)):
            fix = "Put @dataclass(frozen=True, kw_only=True) above it."
            raise InputError(f"{path}: the class {cls.__name__} has options, but is not a dataclass. {fix}")


def _undo(module: str) -> None:
    for registry in Registry.every:
        for key, earlier in reversed(registry.replaced):
            if key in registry and registry[key].__module__ == module:
                del registry[key]
                registry.update({key: earlier} if earlier else {})


def _run(source: bytes, module: types.ModuleType, path: Path) -> None:
    # Compiled here rather than imported: a .pyc goes by the second of the last edit, and can be stale.
    try:
        exec(compile(source, str(module.__file__), "exec", dont_inherit=True), module.__dict__)
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == module.__file__]
        line = frames[-1].lineno if frames else getattr(error, "lineno", None)
        raise InputError(f"{path}:{line or 1}: the plug-in failed to load. {type(error).__name__}: {error}") from None

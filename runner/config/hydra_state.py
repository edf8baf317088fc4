"""Hydra's and OmegaConf's process-wide state, and their errors."""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException
from hydra.version import VersionBase
from omegaconf.basecontainer import BaseContainer
from omegaconf.errors import OmegaConfBaseException

from ops.base.errors import InputError
from runner.base.paths import project
from runner.base.plugins import load_plugins

_RESOLVERS_OF: dict[Path, dict[str, Any]] = {}  # by the path of the plug-in that registered them


@contextmanager
def borrowing_hydra() -> Iterator[None]:
    """Restore Hydra, the resolvers, logging and the import path afterwards, for a program that has its own."""
    singletons = {kind: Singleton._instances.pop(kind, None) for kind in (VersionBase, JobRuntime, HydraConfig)}
    root = logging.getLogger()
    path = list(sys.path)
    handlers = list(root.handlers)
    level = root.level
    if (project().folder / "hydra_plugins").is_dir():
        import_from_project()
    try:
        with plugged_in([]):
            yield
    finally:
        for kind, instance in singletons.items():
            Singleton._instances.pop(kind, None)
            Singleton._instances.update({kind: instance} if instance else {})
        for handler in set(root.handlers) - set(handlers):
            handler.close()
        root.handlers = handlers
        root.level = level
        if (own := str(project().folder)) in sys.path and own not in path:
            sys.path.remove(own)


def import_from_project() -> None:
    """Let a `_target_` name a module in the project's folder, as it could beside a Hydra application's script."""
    if (folder := str(project().folder)) not in sys.path:
        sys.path.append(folder)


@contextmanager
def plugged_in(plugins: Iterable[str]) -> Iterator[None]:
    """Load the plug-ins. Their resolvers last only for the block, since launchers pickle all that are registered."""
    before = dict(BaseContainer._resolvers)
    try:
        for plugin in plugins:
            path = project().folder / Path(plugin).expanduser()
            known = dict(BaseContainer._resolvers)
            load_plugins([plugin if Path.cwd() == project().folder else path])  # which runs a file only once
            if new := {name: call for name, call in BaseContainer._resolvers.items() if known.get(name) is not call}:
                _RESOLVERS_OF[path] = new
            BaseContainer._resolvers.update(_RESOLVERS_OF.get(path, {}))
        yield
    finally:
        BaseContainer._resolvers = before


@contextmanager
def hydra_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except RecursionError:
        raise InputError(f"{origin}: its defaults or its ${{...}} lead back to itself. Break the loop.") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        text = str(error) or str(error.__cause__)
        lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith("    ")]
        raise InputError(f"{origin}: {' '.join(lines[:12])}") from None

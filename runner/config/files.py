"""Config files, and how Hydra sees them.

Hydra works out which files apply and in what order, and composes its own `hydra` section. It is shown no other
values, because it would lose their lines, their encodings and the text of anything that looks like its syntax.
"""

import copy
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.object_type import ObjectType
from hydra.core.utils import JobRuntime, setup_globals
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from ops.base.errors import InputError, suggest
from runner.base.paths import SHIPPED, find_config, group_folders, list_configs, shown
from runner.base.yaml_files import load_document
from runner.config.arguments import GROUPS, quote

PRIMARY = "config"
HYDRA_GROUPS = ("hydra/launcher", "hydra/sweeper", "hydra/sweeper/sampler", "hydra/job_logging", "hydra/hydra_logging")
EXTRAS = {"optuna": "optuna", "submitit_local": "submitit", "submitit_slurm": "submitit"}
# The key by which a mapping in an experiment picks its group's file.
_NAMED_BY = {"data": "name", "batching": "strategy", "optimizer": "name", "schedule": "name"}


@dataclass
class ConfigFile:
    group: str
    name: str
    path: Path
    values: dict[str, Any]  # top-level keys may be dotted
    lines: dict[str, int]
    parents: list[Any] = field(default_factory=list)  # its defaults list, less the choices
    choices: dict[str, str | None] = field(default_factory=dict)  # by group
    hydra: dict[str, Any] = field(default_factory=dict)
    sweep: dict[str, Any] = field(default_factory=dict)  # hydra.sweeper.params

    def origin(self, key: str) -> str:
        return f"{shown(self.path)}:{self.lines.get(key, 1)}"


def nest(key: str, value: Any) -> dict[str, Any]:
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def check_choice(group: str, name: str | None, origin: str) -> None:
    if group.startswith("hydra/") and group not in HYDRA_GROUPS:
        raise InputError(f"{origin}: there is no config group {group!r}.{suggest(group, HYDRA_GROUPS)}")
    if name is None or group in HYDRA_GROUPS or find_config(group, name):
        return
    folder = shown(group_folders(group)[0])
    hint = suggest(Path(name).stem, list_configs(group))
    if "," in name:
        hint = " Add -m to sweep over several."
    elif group == "data" and Path(name).is_file():
        hint = f" For a file of your own, use data.train={name}."
    raise InputError(f"{origin}: there is no {group} {name!r}, shipped or in {folder}/.{hint}")


class Library:
    """The files of one command. Each is read once, so that an edit can't change a sweep half-way."""

    def __init__(self) -> None:
        self._files: dict[str, ConfigFile] = {}
        self._chosen: dict[tuple[str, ...], list[ConfigFile]] = {}
        version.setbase("1.3")
        setup_globals()
        JobRuntime().set("name", "treadle")
        search_path = create_config_search_path("treadle://")
        SourcesRegistry.instance().register(_Source)
        self._loader = ConfigLoaderImpl(search_path)
        for source in self._loader.get_sources():
            if isinstance(source, _Source):
                source.file = self.file  # type: ignore[method-assign]

    def chosen(self, choices: dict[str, str | None]) -> list[ConfigFile]:
        """The files that these choices bring in, later ones on top."""
        overrides = tuple(_overrides(choices))
        if overrides not in self._chosen:
            with hydra_errors(self._experiment_origin(choices)):
                found = self._loader.compute_defaults_list(PRIMARY, list(overrides), RunMode.RUN).defaults
            paths = [str(default.config_path) for default in found]
            self._chosen[overrides] = [self.file(path) for path in paths if not path.startswith("hydra/")]
        return self._chosen[overrides]

    def hydra_section(self, choices: dict[str, str | None]) -> DictConfig:
        with hydra_errors(self._experiment_origin(choices)):
            return self._loader.load_configuration(PRIMARY, _overrides(choices), RunMode.RUN).hydra

    def file(self, config_path: str) -> ConfigFile:
        if config_path not in self._files:
            self._files[config_path] = _read(config_path)
        return self._files[config_path]

    def _experiment_origin(self, choices: dict[str, str | None]) -> str:
        name = choices.get("experiment")
        places = [shown(self.file(f"experiment/{name}").path)] if name else []
        return ", with ".join(places + [f"override {g}={n}" for g, n in choices.items() if g != "experiment"])


@contextmanager
def hydra_errors(origin: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"{origin}: its defaults or its ${{...}} lead back to itself. Break the loop.") from None
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        if isinstance(error, InputError):
            raise
        text = str(error) or str(error.__cause__)
        if missing := re.search(r"Could not find '([\w/]+)/([^']*)'", text):
            group, name = missing.groups()
            hint = suggest(name, getattr(error, "options", None) or [])
            if name in EXTRAS:
                hint = f' Install the extra, in the clone: pip install ".[{EXTRAS[name]}]" (./run uses .venv/bin/pip).'
            raise InputError(f"{origin}: there is no {group} {name!r}.{hint}") from None
        lines = [line.strip() for line in text.split("\n") if line.strip() and not line.startswith("    ")]
        raise InputError(f"{origin}: {' '.join(lines[:2])}") from None


def _overrides(choices: dict[str, str | None]) -> list[str]:
    plus = {"experiment": "+"}
    return [f"{plus.get(group, '')}{group}={quote(name)}" for group, name in choices.items() if name is not None]


def _locate(config_path: str) -> Path | None:
    if config_path == PRIMARY:
        return SHIPPED / "conf" / "config.yaml"
    group, _, name = config_path.rpartition("/")
    return find_config(group, name) if group else None


def _read(config_path: str) -> ConfigFile:
    path = _locate(config_path)
    assert path is not None
    group, _, name = config_path.rpartition("/")
    document = load_document(path)
    if not isinstance(document.data, dict | None):
        raise InputError(f"{shown(path)}:1: a config is a mapping, with lines such as `seed: 1`. Note the space.")
    file = ConfigFile(group, name, path, document.data or {}, document.lines)
    defaults = file.values.pop("defaults", None) or []
    for number, entry in enumerate(defaults if isinstance(defaults, list) else [defaults]):
        _read_default(file, entry, file.origin(f"defaults.{number}" if isinstance(defaults, list) else "defaults"))
    if group == "experiment":
        _read_experiment(file)
    return file


def _read_default(file: ConfigFile, entry: Any, origin: str) -> None:
    if file.group == "" or file.group.startswith("hydra"):
        file.parents.append(entry)
    elif isinstance(entry, str):
        if entry != "_self_":  # a file's own keys always win
            parent = entry.removeprefix(f"/{file.group}/")
            check_choice(file.group, parent, origin)
            file.parents.append(parent)
    elif isinstance(entry, dict) and file.group == "experiment":
        for key, name in entry.items():
            group = key.removeprefix("override ").strip(" /")
            if group not in GROUPS and not group.startswith("hydra/"):
                raise InputError(f"{origin}: there is no config group {group!r}.{suggest(group, GROUPS)}")
            file.choices[group] = None if name is None else str(name)
            check_choice(group, file.choices[group], origin)
    else:
        raise InputError(f"{origin}: `defaults` lists the files that this one extends, as in `defaults: [NAME]`.")


def _read_experiment(file: ConfigFile) -> None:
    for key, value in list(file.values.items()):
        if isinstance(value, str) and (key in GROUPS or key.startswith("hydra/")):
            check_choice(key, value, file.origin(key))
            file.choices[key] = file.values.pop(key)
        elif key.partition(".")[0] == "hydra":
            with hydra_errors(file.origin(key)):
                merged = OmegaConf.merge(file.hydra, nest(key, file.values.pop(key))["hydra"])
            file.hydra = OmegaConf.to_container(merged)  # type: ignore[assignment]
        elif isinstance(value, dict) and key in _NAMED_BY and find_config(key, str(value.get(_NAMED_BY[key]))):
            file.choices.setdefault(key, str(value[_NAMED_BY[key]]))
    if isinstance(sweeper := file.hydra.get("sweeper"), dict):
        file.sweep = sweeper.pop("params", None) or {}
        if not isinstance(file.sweep, dict):
            raise InputError(
                f"{file.origin('hydra.sweeper.params')}: params maps keys to values, as in `seed: [1, 2]`."
            )
    file.hydra.pop("mode", None)  # having params is what makes a file a sweep


class _Source(ConfigSource):
    """Serves ./conf, ./experiments and the shipped files to Hydra."""

    def file(self, config_path: str) -> ConfigFile:
        return _read(config_path)

    def __deepcopy__(self, memo: Any) -> "_Source":
        return self  # Hydra copies its sources for each composition

    @staticmethod
    def scheme() -> str:
        return "treadle"

    def load_config(self, config_path: str) -> ConfigResult:
        file = self.file(config_path)
        defaults = list(file.parents) + ([] if "_self_" in file.parents else ["_self_"])
        defaults += [{f"override /{group}": name} for group, name in file.choices.items()]
        if file.group.startswith("hydra"):
            values, package = copy.deepcopy(file.values), None
        else:
            values, package = {"hydra": file.hydra}, "_global_"
        node = OmegaConf.create({"defaults": defaults, **values})
        return ConfigResult(self.provider, self.full_path(), node, {"package": package})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return config_path in ("", "experiment", *GROUPS)

    def is_config(self, config_path: str) -> bool:
        return _locate(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        return [*list_configs(config_path)]

"""One config file: its values with their lines, and its defaults list as Hydra is to see it.

A file in experiments/ is in the short form, a command line kept in a file. Those under conf/ follow Hydra's rules.
"""

import copy
import posixpath
import re
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.options import field_types, join
from runner.base.paths import find_config, shown
from runner.base.yaml_files import load_document
from runner.config.schema import GROUPS, Config

GLOBAL = "_global_"
# The key by which a mapping in the short form picks its group's file.
_NAMED_BY = {"data": "name", "batching": "strategy", "optimizer": "name", "schedule": "name"}
_SECTIONS = {*GROUPS, *(name for name, kind in field_types(Config).items() if is_dataclass(kind))} - {"options"}


@dataclass
class ConfigFile:
    group: str
    name: str
    path: Path
    values: dict[str, Any]  # top-level keys may be dotted
    lines: dict[str, int] = field(default_factory=dict)
    spellings: dict[str, str] = field(default_factory=dict)
    package: str | None = None  # from its `# @package` line
    defaults: list[Any] = field(default_factory=list)
    choices: dict[str, Any] = field(default_factory=dict)  # what it chooses, by group
    mentions: dict[str, str] = field(default_factory=dict)  # the origin of each group and each file that it names

    @property
    def is_short(self) -> bool:
        depth = self.group.count("/")
        return self.group.partition("/")[0] == "experiment" and self.path.parents[depth].name == "experiments"

    @property
    def is_experiment(self) -> bool:
        return self.group.partition("/")[0] == "experiment"

    def origin(self, key: str) -> str:
        return f"{shown(self.path)}:{self.lines.get(key, 1)}"


@dataclass(frozen=True)
class Layer:
    """A file at the place in the config that the defaults list gives it."""

    file: ConfigFile
    package: str  # "" at the top

    @property
    def job_values(self) -> dict[str, Any]:
        return {key: value for key, value in self.file.values.items() if not self._is_hydra(key)}

    @property
    def hydra_values(self) -> dict[str, Any]:
        """Return what this layer sets in the `hydra` section, as nested mappings."""
        tree: dict[str, Any] = {}
        for key in filter(self._is_hydra, self.file.values):
            merge(tree, nest(join(self.package, key), copy.deepcopy(self.file.values[key])))
        if not isinstance(section := tree.get("hydra") or {}, dict):
            raise InputError(f"{self.file.origin('hydra')}: hydra is a mapping, as in `hydra: {{run: {{dir: DIR}}}}`.")
        return section

    def _is_hydra(self, key: str) -> bool:
        return join(self.package, key).partition(".")[0] == "hydra"


def nest(key: str, value: Any) -> dict[str, Any]:
    for name in reversed(key.split(".")):
        value = {name: value}
    return value


def merge(base: dict[str, Any], update: dict[str, Any]) -> None:
    for name, value in update.items():
        if isinstance(base.get(name), dict) and isinstance(value, dict):
            merge(base[name], value)
        else:
            base[name] = value


def select(values: Any, key: str) -> Any:
    for name in key.split(".") if key else ():
        values = values.get(name) if isinstance(values, dict) else None
    return values


def stem(name: str) -> str:
    """Return a config file's name without its suffix. Hydra takes either form."""
    return re.sub(r"\.ya?ml$", "", name)


def locate(config_path: str) -> Path | None:
    group, _, name = posixpath.normpath(stem(config_path)).rpartition("/")
    return None if group.startswith(("..", "/")) else find_config(group, name)


def read_file(config_path: str, path: Path) -> ConfigFile:
    group, _, name = posixpath.normpath(stem(config_path)).rpartition("/")
    document = load_document(path)
    if not isinstance(document.data, dict | None):
        raise InputError(f"{shown(path)}:1: a config is a mapping, with lines such as `seed: 1`. Note the space.")
    file = ConfigFile(group, name, path, document.data or {}, document.lines, document.spellings)
    headers = [match[1] for comment in document.comments if (match := re.match(r"@package\s+(\S+)", comment))]
    file.package = next((name for name in headers if name != "_group_"), GLOBAL if file.is_experiment else None)

    entries = file.values.pop("defaults", None) or []
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries]):
        _read_default(file, entry, file.origin(f"defaults.{number}" if isinstance(entries, list) else "defaults"))
    if file.package == GLOBAL or not group:
        _read_choices(file)
    if "_self_" not in file.defaults:
        file.defaults.append("_self_")
    file.defaults.sort(key=lambda entry: isinstance(entry, dict) and next(iter(entry)).startswith("override "))
    return file


def _read_default(file: ConfigFile, entry: Any, origin: str) -> None:
    if isinstance(entry, str):
        # By its whole path, Hydra would put a file of the same group one level too deep.
        entry = entry.removeprefix(f"/{file.group}/") if "@" not in entry else entry
        file.defaults.append(entry)
        file.mentions[posixpath.join(file.group, stem(entry.partition("@")[0])).lstrip("/")] = origin
    elif isinstance(entry, dict):
        for key, name in entry.items():
            *keywords, group = key.split() or [""]
            if file.is_short and (group.lstrip("/") in GROUPS or group.lstrip("/").startswith("hydra/")):
                _choose(file, [*{*keywords} - {"override"}, "override"][::-1], f"/{group.lstrip('/')}", name, origin)
            else:
                _choose(file, keywords, group, name, origin)
    else:
        raise InputError(f"{origin}: `defaults` lists the files that this one extends, as in `defaults: [NAME]`.")


def _read_choices(file: ConfigFile) -> None:
    """`model: NAME` is short for `- override /model: NAME` among the defaults."""
    for key, value in list(file.values.items()):
        if isinstance(value, str) and (key in _SECTIONS or key.startswith("hydra/")) and "${" not in value:
            _choose(file, ["override"], f"/{key}", file.values.pop(key), file.origin(key))
        elif file.is_short and key in _NAMED_BY.keys() - file.choices.keys():
            name = str(select(value, _NAMED_BY[key]))
            if find_config(key, name):
                _choose(file, ["override"], f"/{key}", name, file.origin(key))


def _choose(file: ConfigFile, keywords: list[str], group: str, name: Any, origin: str) -> None:
    name = [str(item) for item in name] if isinstance(name, list) else name if name is None else stem(str(name))
    key = " ".join([*keywords, group])
    file.defaults = [entry for entry in file.defaults if not (isinstance(entry, dict) and key in entry)]
    file.defaults.append({key: name})
    group = posixpath.join(file.group, group).lstrip("/")
    file.choices[group] = name
    folder = group.partition("@")[0]
    named = [f"{folder}/{item}" for item in (name if isinstance(name, list) else [name])]
    file.mentions |= dict.fromkeys([group, *named], origin)

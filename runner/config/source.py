"""Serves the config files to Hydra.

Hydra works out which files apply, where and in what order, and composes its own `hydra` section. It is shown no
other values: OmegaConf would lose their lines and spellings, and can't merge as a model's nodes need.
"""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigResult, ConfigSource
from omegaconf import OmegaConf

from runner.base.paths import group_folders, list_configs
from runner.config.files import GLOBAL, ConfigFile, Layer, select

SCHEME = "treadle"
# Hydra makes and copies its sources itself, so they can't be given this as an argument.
FILES: ContextVar[Callable[[str], ConfigFile | None]] = ContextVar("files")


class FileSource(ConfigSource):
    @staticmethod
    def scheme() -> str:
        return SCHEME

    def load_config(self, config_path: str) -> ConfigResult:
        file = FILES.get()(config_path)
        assert file is not None
        node = OmegaConf.create({"defaults": file.defaults, **_hydra_part(file)})
        return ConfigResult(self.provider, self.full_path(), node, {"package": file.package})

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return ".." not in config_path and any(folder.is_dir() for folder in group_folders(config_path))

    def is_config(self, config_path: str) -> bool:
        return FILES.get()(config_path) is not None

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        groups = {path.name for folder in group_folders(config_path) for path in folder.glob("[!._]*/")}
        names = {ObjectType.GROUP: groups if config_path else groups | {"experiment"}}
        names[ObjectType.CONFIG] = set(list_configs(config_path))
        return sorted(name for kind, found in names.items() if results_filter in (None, kind) for name in found)


def _hydra_part(file: ConfigFile) -> dict[str, Any]:
    package = (file.package or file.group.replace("/", ".")).removeprefix(GLOBAL).lstrip(".")
    section = Layer(file, package).hydra_values
    if isinstance(section.get("sweeper"), dict):
        section["sweeper"].pop("params", None)  # Hydra's schema would refuse a list of values
    return select({"hydra": section}, package) or {} if section else {}

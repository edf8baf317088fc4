"""Treadle's composing, behind the interface through which Hydra's plug-ins and flags ask for configs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.object_type import ObjectType
from hydra.plugins.config_source import ConfigSource
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override

from runner.base.options import defaults
from runner.base.secrets import scrub
from runner.config.command import CommandLine
from runner.config.compose import compose
from runner.config.composed import ComposedConfig
from runner.config.files import merge
from runner.config.interpolation import escaped
from runner.config.raw import Template, map_texts
from runner.config.schema import shared_defaults


def whole_config(values: dict[str, Any], section: DictConfig) -> DictConfig:
    """Return the config for Hydra's launchers, sweepers and callbacks. They may store it, so it has no secrets."""
    hidden = map_texts(values, lambda text: Template(scrub(text)) if isinstance(text, Template) else scrub(text))
    config = OmegaConf.create(escaped(hidden))
    with flag_override(config, "no_deepcopy_set_nodes", True):  # a copy takes 20 ms, in each job of a sweep
        config.hydra = section
    return config


def job_config(composed: ComposedConfig, folder: Path, **job: Any) -> DictConfig:
    """Return the config for Hydra's `run_job`."""
    section = composed.hydra.for_job(folder, **job)
    raw = composed.resolved(folder, section)
    values = raw.values | composed.config(raw).to_mapping()
    if composed.hydra.is_set("job.env_set"):
        section.job.env_set = escaped(composed.hydra.resolve("job.env_set", composed.raw, section))
    section.output_subdir = None  # Hydra would write there before it is known that the job isn't refused
    return whole_config(values, section)


def with_defaults(composed: ComposedConfig) -> dict[str, Any]:
    values = shared_defaults()
    for task in composed.hydra.command.tasks.values():
        values |= defaults(task.options)
    merge(values, composed.raw.values)
    return values


@dataclass
class Loader(ConfigLoader):
    command: CommandLine

    def load_configuration(
        self,
        config_name: str | None,
        overrides: list[str],
        run_mode: RunMode,
        from_shell: bool = True,
        validate_sweep_overrides: bool = True,
    ) -> DictConfig:
        composed = compose(self.command.with_words(overrides).without_axes())
        return whole_config(with_defaults(composed), composed.hydra.section)

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        composed = compose(self.command.with_words(sweep_overrides))
        return whole_config(composed.raw.values, composed.hydra.section)

    def compute_defaults_list(self, config_name: str | None, overrides: list[str], run_mode: RunMode) -> Any:
        return self.command.with_words(overrides).without_axes().selection.defaults

    def get_search_path(self) -> ConfigSearchPath:
        return self.command.library.loader.get_search_path()

    def get_sources(self) -> list[ConfigSource]:
        return self.command.library.loader.get_sources()

    def list_groups(self, parent_name: str) -> list[str]:
        return self.command.library.options(parent_name, ObjectType.GROUP)

    def get_group_options(
        self,
        group_name: str,
        results_filter: ObjectType | None = ObjectType.CONFIG,
        config_name: str | None = None,
        overrides: list[str] | None = None,
    ) -> list[str]:
        return self.command.library.options(group_name, results_filter)

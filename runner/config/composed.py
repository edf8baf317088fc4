"""A composed config, which becomes a job's `Config` once the job's folder is known."""

import copy
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override
from omegaconf import DictConfig

from ops.base.errors import InputError
from runner.base.options import field_types
from runner.config.arguments import VERBATIM, Argument
from runner.config.hydra_settings import HydraSettings
from runner.config.hydra_state import plugged_in
from runner.config.interpolation import references, resolving
from runner.config.raw import RawConfig, leaves, overlap
from runner.config.schema import COMMON, SHARED, Config, parse_config
from runner.config.task import Task
from runner.fields.schema import FIELD_TYPES

MISSING = "???"


@dataclass
class ComposedConfig:
    """The files and the overrides merged, before any ${...} is filled in or any type is checked."""

    hydra: HydraSettings
    raw: RawConfig
    words: list[str]  # the command line, without secrets
    checkpoint_folder: Path | None
    typed: list[Argument]  # those that change something
    referenced: set[str]  # the keys that a ${...} reads, in any of the files or on the command line

    def resolved(self, folder: Path, section: DictConfig | None = None, **job: Any) -> RawConfig:
        """Return the config with each ${...} filled in.

        `section` is the `hydra` section of a running job, and `job` has keys of hydra.job.
        """
        values = copy.deepcopy(self.raw.values)
        if self.raw.templates() and not self.hydra.is_needed(self.raw):
            with resolving(self.raw, None, self.hydra.command.started) as resolver:
                values = resolver.values()
        elif self.raw.templates():
            section = self.hydra.for_job(folder, **job) if section is None else section
            with (
                self.hydra.resolving(self.raw, section) as resolver,
                env_override(resolver.value("hydra.job.env_set")),
            ):
                values = resolver.values()
        if isinstance(values.get("plugins"), str):
            values["plugins"] = [values["plugins"]]
        if values.get("threads", 0) is None:
            del values["threads"]
        if isinstance(root := values.get("data_root"), str):  # a checkpoint is used from anywhere
            values["data_root"] = os.path.abspath(self.hydra.command.project.folder / os.path.expanduser(root))
        return RawConfig(values, self.raw.origins)

    def config(self, resolved: RawConfig) -> Config:
        tasks = self.hydra.command.tasks
        read = {key.partition(".")[0] for key in self.referenced}
        try:
            for key, value in leaves(resolved.values):
                if value == MISSING and key not in VERBATIM and resolved.get(key) == MISSING:
                    raise InputError(f"{key} must be given a value, as in {key}=VALUE.", key)
            self._load_field_plugins(resolved)
            return parse_config(resolved.values, tasks, read)
        except InputError as error:
            raise resolved.explain(error) from None

    def _load_field_plugins(self, resolved: RawConfig) -> None:
        """Plug-ins usually load with the job, but a field type must be known before its options can be checked."""
        fields, plugins = resolved.get("data.fields"), resolved.get("plugins")
        declared = fields.values() if isinstance(fields, dict) else ()
        if isinstance(plugins, list) and any(
            isinstance(each, dict) and str(each.get("type")) not in FIELD_TYPES for each in declared
        ):
            with plugged_in(map(str, plugins)):
                pass

    def refuse_unread(self, config: Config) -> None:
        """Refuse an override that would have no effect. Keys in files pass, since a file may serve several tasks."""
        tasks = self.hydra.command.tasks
        interpolated = references([*self.raw.templates().items(), *self.hydra.templates])
        for argument in (argument for argument in self.typed if argument.key != "experiment"):
            is_known = argument.key.partition(".")[0] in SHARED or not argument.is_choice
            if argument.is_choice and not is_known and argument.key not in self.raw.values:
                continue  # a group of the user's own, whose files set other keys
            value = self.raw.get(argument.key)
            for key in dict(leaves(value, argument.key)) if (argument.text or "")[:1] == "{" else [argument.key]:
                if any(overlap(key, other) for other in interpolated):
                    continue
                if not _reads(tasks[config.task], key):
                    readers = [f"task={name}" for name, task in tasks.items() if _reads(task, key)]
                    hint = f"It is for {', '.join(readers)}." if readers else f"No ${{{key}}} in this config reads it."
                    raise InputError(f"{argument.origin}: task={config.task} doesn't read {key}. {hint}")
                if argument.text is not None and self.raw.get(key) is not None and (problem := _idle(config, key)):
                    raise InputError(f"{argument.origin}: {problem} Drop it.")


def _reads(task: Task, key: str) -> bool:
    return any(overlap(key, read) for read in (*COMMON, *task.reads, *field_types(task.options)))


def _idle(config: Config, key: str) -> str | None:
    """A section may have a method `unread`, which lists the options that its other settings make idle."""
    name, option = (*key.split("."), "")[:2]
    section = getattr(config, name, None) or getattr(config.options, name, None)
    if option not in getattr(section, "unread", list)():
        return None
    chosen = getattr(section, "strategy", None) or getattr(section, "name", None)
    return f"{f'{name}={chosen}' if chosen else f'with these settings, {name}'} has no use for {key}."

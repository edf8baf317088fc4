"""The `hydra` section: output folders, the launcher and the sweeper."""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf, flag_override

from ops.base.errors import InputError, suggest
from runner.config.arguments import FOLDER_KEYS, Argument
from runner.config.compose import choices_of
from runner.config.draft import Draft
from runner.config.files import ConfigFile, Library, hydra_errors

_SUPPORTED = ("run", "sweep", "launcher", "sweeper", "output_subdir", "mode", "job.name", "job.config")
PARAMS = "hydra.sweeper.params."


class HydraSettings:
    def __init__(self, library: Library, arguments: list[Argument]) -> None:
        self._library = library
        self._choices = choices_of([a for a in arguments if a.key == "experiment" or a.key.startswith("hydra/")])
        self._overrides = [a for a in arguments if a.is_hydra and not a.is_choice and not a.key.startswith(PARAMS)]
        files = library.chosen({"experiment": self._choices.get("experiment")})
        self.experiments: list[ConfigFile] = [file for file in files if file.group == "experiment"]
        self._section: DictConfig | None = None
        # Composing the section takes a tenth of a second, which most runs have no use for.
        if self._overrides or self._choices.keys() - {"experiment"} or any(file.hydra for file in self.experiments):
            self.section()

    def section(self) -> DictConfig:
        if self._section is None:
            self._section = self._library.hydra_section(self._choices)
            for argument in self._overrides:
                self._apply(self._section, argument)
        return self._section

    def is_set(self, key: str) -> bool:
        """Whether the user gave this key under `hydra`."""
        in_files = any(Draft(file.hydra).get(key) is not None for file in self.experiments)
        return in_files or any(argument.key == f"hydra.{key}" for argument in self._overrides)

    def resolve(self, key: str, draft: Draft | None = None, **job: Any) -> Any:
        """A value under `hydra`, whose ${...} may name keys of the job's config, and `hydra.job.NAME`."""
        with hydra_errors(f"hydra.{key}"):
            root = OmegaConf.create(draft.escaped() if draft else {})
            root.hydra = self.section()
            root.hydra.job.merge_with(job)
            value = OmegaConf.select(root, f"hydra.{key}", throw_on_missing=True)
            return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value

    def folder(self, key: str, draft: Draft | None = None) -> Path | None:
        return Path(str(self.resolve(key, draft))) if self.is_set(key) else None

    @property
    def output_subdir(self) -> str | None:
        return self.resolve("output_subdir") if self.is_set("output_subdir") else ".hydra"

    @staticmethod
    def _apply(section: DictConfig, argument: Argument) -> None:
        key = argument.key.removeprefix("hydra.")
        if key == "mode" or (key == "job.chdir" and not argument.value()):
            return
        if not any(f"{key}.".startswith(f"{name}.") for name in _SUPPORTED):
            raise InputError(f"{argument.origin}: Treadle doesn't use this setting.{suggest(key, _SUPPORTED)}")
        if argument.key in FOLDER_KEYS and not argument.value():
            raise InputError(f"{argument.origin}: name a folder, or leave this out for a new one.")
        parent, _, name = key.rpartition(".")
        with hydra_errors(argument.origin):
            holder = OmegaConf.select(section, parent) if parent else section
            known = [str(child) for child in holder] if isinstance(holder, DictConfig) else []
            if known and name not in known and not argument.word.startswith("+"):
                hint = " Choose a launcher first, as in hydra/launcher=joblib." if known == ["_target_"] else ""
                raise InputError(f"{argument.origin}: unknown key {name!r}.{hint or suggest(name, known)}")
            with flag_override(section, "struct", False):
                OmegaConf.update(section, key, argument.value(), force_add=argument.word.startswith("+"))

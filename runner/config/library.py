"""The config files of one command, and what Hydra makes of them."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hydra import version

# The public way to a config loader, `hydra.initialize`, takes no custom source, and takes over the process's one
# GlobalHydra, which a program that calls Treadle may be using.
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.defaults_list import Overrides, _create_defaults_list
from hydra._internal.utils import create_config_search_path
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.core.utils import JobRuntime
from hydra.errors import ConfigCompositionException, MissingConfigException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from ops.base.errors import InputError, suggest
from runner.base.paths import SHIPPED, group_folders, list_configs, shown
from runner.config.arguments import Argument, quote
from runner.config.files import ConfigFile, Layer, locate, read_file, stem
from runner.config.hydra_state import hydra_errors
from runner.config.schema import GROUPS
from runner.config.source import FILES, SCHEME, FileSource

PRIMARY = "config"
SHIPPED_PRIMARY = SHIPPED / "conf" / f"{PRIMARY}.yaml"
EXTRAS = {"submitit_local": "submitit", "submitit_slurm": "submitit"}


@dataclass
class Selection:
    """The files that some choices bring in."""

    layers: list[Layer]  # later ones on top
    choices: dict[str, Any]  # the final one of each group
    unchosen: set[str]  # the groups that only have Treadle's default
    overrides: list[str]  # the choices in Hydra's grammar
    added: dict[str, str | None]  # the groups that the primary config's defaults list had to be given
    defaults: Any  # Hydra's own account


class Library:
    """The config files of one command. Each is read once, so that an edit can't change a sweep half-way."""

    def __init__(self, primary: str = PRIMARY, searchpath: str | None = None) -> None:
        self.primary = stem(primary)
        self.files: dict[str, ConfigFile | None] = {}
        self._searchpath = [f"hydra.searchpath={searchpath}"] if searchpath else []
        self._selections: dict[tuple[str, ...], Selection] = {}
        self._sections: dict[tuple[str, ...], DictConfig] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("loader", "_repository")}

    @cached_property
    def loader(self) -> ConfigLoaderImpl:
        version.setbase("1.3")
        JobRuntime().set("name", "treadle")
        Plugins.instance().register(FileSource)
        return ConfigLoaderImpl(create_config_search_path(f"{SCHEME}://{':'.join(map(str, group_folders('')))}"))

    def file(self, config_path: str) -> ConfigFile | None:
        if (name := stem(config_path)) not in self.files:
            self.files[name] = read_file(name, path) if (path := locate(name)) else None
        return self.files[name]

    def is_group(self, group: str) -> bool:
        with self._serving():
            return group in (*GROUPS, "experiment") or self._repository.group_exists(group)

    def options(self, group: str, kind: ObjectType | None = ObjectType.CONFIG) -> list[str]:
        with self._serving():
            return self._repository.get_group_options(group, kind)

    def select(self, choices: list[Argument]) -> Selection:
        """Return the files that these choices bring in. A required group may stay open, for a sweep to choose."""
        key = tuple(choice.word for choice in choices)
        if key not in self._selections:
            with hydra_errors(self._origin(choices)):
                self._selections[key] = self._select(choices)
        return self._selections[key]

    def hydra_section(self, selection: Selection) -> DictConfig:
        """Return a config of nothing but `hydra`, as the files set it."""
        if (key := tuple(selection.overrides)) not in self._sections:
            places = [shown(layer.file.path) for layer in selection.layers if layer.hydra_values]
            with hydra_errors(", with ".join(places) or "hydra"), self._serving(selection.added):
                config = self.loader.load_configuration(self.primary, selection.overrides, RunMode.MULTIRUN)
            self._sections[key] = OmegaConf.masked_copy(config, "hydra")
        return copy.deepcopy(self._sections[key])

    @cached_property
    def _repository(self) -> Any:
        primary = self.file(self.primary)
        if not self._searchpath and not (primary and "searchpath" in Layer(primary, "").hydra_values):
            return self.loader.repository
        # The loader has no public way to ask the sources that hydra.searchpath adds.
        with hydra_errors(self._origin([])):
            return self.loader._parse_overrides_and_create_caching_repo(self.primary, self._searchpath)[1]

    @contextmanager
    def _serving(self, added: dict[str, str | None] | None = None) -> Iterator[None]:
        def serve(config_path: str) -> ConfigFile | None:
            file = self.file(config_path)
            if file and added and stem(config_path) == self.primary:
                return replace(file, defaults=[*({f"/{group}": name} for group, name in added.items()), *file.defaults])
            return file

        token = FILES.set(serve)
        try:
            yield
        finally:
            FILES.reset(token)

    def _select(self, choices: list[Argument]) -> Selection:
        """Hydra only lets a group be chosen if the defaults list has it. Here it is added, so `+` is never needed."""
        primary = self.file(self.primary)
        typed = [choice.key for choice in choices]
        listed = {*GROUPS, *(primary.choices if primary else ())}
        appended = [c.key for c in choices if c.word.startswith("+") and c.key not in listed and not c.is_hydra]
        added: dict[str, str | None] = {}
        while True:
            overrides = [*self._searchpath, *(_override(choice) for choice in choices)]
            overrides += ["+" + _override(choices[typed.index(key)]) for key in appended]
            try:
                with self._serving(added):
                    found = self.loader.compute_defaults_list(self.primary, overrides, RunMode.MULTIRUN)
                self._check_all_are_groups(found, choices)
            except MissingConfigException as error:
                raise self._missing_file(error, choices) from None
            except ConfigCompositionException:
                key = self._unlisted_choice(overrides, added)
                if key is None or key in (*added, *appended):
                    raise
                if not self.is_group(key.partition("@")[0]):
                    raise self._missing_group(key, choices) from None
                if key in typed and key not in GROUPS:
                    appended.append(key)
                else:
                    added[key] = None
                continue
            final = found.overrides.known_choices
            if primary and primary.path == SHIPPED_PRIMARY:
                own = set(GROUPS)
            elif absent := {g: name for g, name in _fallbacks().items() if g not in final and g not in added}:
                added |= absent
                continue
            else:
                own = set(added)
            unchosen = own - found.overrides.override_choices.keys()
            return Selection(self._layers(found), final, unchosen, overrides, added, found)

    def _unlisted_choice(self, overrides: list[str], added: dict[str, str | None]) -> str | None:
        """Return the first group that is overridden though no defaults list has it. Hydra's error doesn't carry it."""
        with self._serving(added):
            parsed, repository = self.loader._parse_overrides_and_create_caching_repo(self.primary, overrides)
            state = Overrides(repository, parsed)
            _create_defaults_list(repository, self.primary, state, prepend_hydra=True, skip_missing=True)
        unused = (key for key, metadata in state.override_metadata.items() if not metadata.used)
        return next((key for key in unused if key.partition("@")[0] not in state.known_choices_per_group), None)

    def _layers(self, found: Any) -> list[Layer]:
        layers = []
        for default in found.defaults:
            if file := self.file(path := default.config_path):
                layers.append(Layer(file, default.package))
            elif not path.startswith("hydra/"):  # from a ConfigStore, a package or hydra.searchpath
                with self._serving():
                    loaded = self._repository.load_config(path)
                values: Any = OmegaConf.to_container(loaded.config, enum_to_str=True)
                values.pop("defaults", None)
                group, _, name = path.rpartition("/")
                layers.append(Layer(ConfigFile(group, name, Path(loaded.path, path), values), default.package))
        return layers

    def _check_all_are_groups(self, found: Any, choices: list[Argument]) -> None:
        for override in found.config_overrides:
            if override.key_or_group != "hydra.searchpath":
                raise self._missing_group(override.key_or_group, choices)

    def _missing_group(self, group: str, choices: list[Argument]) -> InputError:
        parent = group.rpartition("/")[0]
        known = [f"{parent}/{name}".lstrip("/") for name in self.options(parent, ObjectType.GROUP)]
        return InputError(f"{self._origin(choices, group)}: there is no config group {group!r}.{suggest(group, known)}")

    def _missing_file(self, error: MissingConfigException, choices: list[Argument]) -> InputError:
        group, _, name = (path := str(error.missing_cfg_file)).rpartition("/")
        if group and not self.is_group(group):
            return self._missing_group(group, choices)
        hint = suggest(Path(name).stem, error.options or list_configs(group))
        if group.startswith("hydra/") and name in EXTRAS:
            hint = f' Install the extra, in the clone: pip install ".[{EXTRAS[name]}]" (./run uses .venv/bin/pip).'
        elif "," in name:
            hint = " A sweep can't change Hydra's settings." if "hydra" in group else " Add -m to sweep over several."
        origin = f"--config-name {path}" if path == self.primary else self._origin(choices, path)
        where = shown(group_folders(group)[0])
        return InputError(f"{origin}: there is no {group or 'config'} {name!r}, shipped or in {where}/.{hint}")

    def _origin(self, choices: list[Argument], path: str | None = None) -> str:
        """Where a group or a file was named, or else all that was chosen."""
        for choice in choices:
            if path in (choice.key, f"{choice.key.partition('@')[0]}/{stem(str(choice.value()))}"):
                return choice.origin
        for file in reversed(self.files.values()):
            if file and path in file.mentions:
                return file.mentions[path]
        files = [self.file(self.primary), *(self.file(f"{c.key}/{c.text}") for c in choices)]
        own = [shown(file.path) for file in files if file and not file.path.is_relative_to(SHIPPED / "conf")]
        return ", with ".join(own + [choice.origin for choice in choices if choice.key != "experiment"]) or "config"


def _override(choice: Argument) -> str:
    if (name := choice.value()) is None:
        return f"~{choice.key}"
    if isinstance(name, list):
        return f"{choice.key}=[{','.join(quote(stem(str(item))) for item in name)}]"
    if choice.key == "data" and not locate(f"data/{name}") and Path(name).is_file():
        raise InputError(f"{choice.origin}: there is no data {name!r}. For a file of your own, use data.train={name}.")
    return f"{choice.key}={quote(stem(name))}"


def _fallbacks() -> dict[str, str | None]:
    """What a user's own primary config has for the groups that it leaves out."""
    return {group: name for group, name in read_file(PRIMARY, SHIPPED_PRIMARY).choices.items() if name}

"""The `hydra` section of a command: output folders, callbacks, the launcher and the sweeper."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

# Hydra's launchers and `run_job` take this class, and it has no public name.
from hydra._internal.callbacks import Callbacks
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override

from ops.base.errors import InputError, suggest
from runner.base.secrets import scrub
from runner.config.arguments import FOLDER_KEYS, Argument
from runner.config.command import CommandLine
from runner.config.files import merge, select
from runner.config.hydra_state import hydra_errors, import_from_project
from runner.config.interpolation import Resolver, escaped, mention, resolving
from runner.config.raw import RawConfig, leaves, overlap
from runner.store.results import CONFIG_FOLDER

PARAMS = "hydra.sweeper.params"
_OPEN = ("callbacks", "launcher", "sweeper", "job_logging", "hydra_logging")  # where `+` may add a key
SILENT = {"version": 1, "root": None}


class HydraSettings:
    def __init__(self, command: CommandLine) -> None:
        self.command = command
        self._layers = command.selection.layers
        self._typed = [argument for argument in command.arguments if argument.is_hydra and not argument.is_choice]
        self.given: dict[str, Any] = {}  # what the user's files set
        self._origins: dict[str, str] = {}
        for layer in self._layers:
            merge(self.given, values := layer.hydra_values)
            for key, _ in leaves(values, "hydra") if values else ():
                self._origins[key] = layer.file.origin(key.removeprefix(f"{layer.package}."))
        self._origins |= {argument.key: argument.origin for argument in self._typed}

    @property
    def templates(self) -> list[tuple[str, Any]]:
        """Return the values that the user gave, some of which may read keys of the job's config."""
        return [*leaves(self.given, "hydra"), *((argument.key, argument.text) for argument in self._typed)]

    def is_set(self, key: str) -> bool:
        """Return whether the user gave this key under `hydra`, or one inside it."""
        return any(overlap(f"hydra.{key}", given) for given in self._origins)

    def is_needed(self, raw: RawConfig) -> bool:
        """Return whether the job must run through Hydra, which takes a fifth of a second that most runs can save."""
        chosen = [*(c.key for c in self.command.choices), *(g for layer in self._layers for g in layer.file.choices)]
        is_plain = not self._origins or (self._origins.keys() == {"hydra.run.dir"} and self._plain_folder("run.dir"))
        uses_it = raw.get("plugins") or mention(raw, "hydra")
        return bool(uses_it or not is_plain or any(group.startswith("hydra") for group in chosen))

    @cached_property
    def section(self) -> DictConfig:
        section = self.command.library.hydra_section(self.command.selection).hydra
        for argument in self._typed:
            _apply(section, argument)
        with hydra_errors(self._origins.get("hydra.job.env_copy.0", "hydra.job.env_copy")):
            for name in section.job.env_copy:
                if name not in os.environ:
                    raise ValueError(f"the environment variable {name} isn't set.")
                section.job.env_set[name] = escaped(os.environ[name])
        for kind in ("job_logging", "hydra_logging"):
            # Treadle prints for itself. Hydra's default would add its own lines, and those of every library.
            if section.runtime.choices.get(f"hydra/{kind}") == "default" and not (self.is_set(kind) or section.verbose):
                section[kind] = SILENT
        self._describe(section)
        return section

    def for_job(self, folder: Path, **job: Any) -> DictConfig:
        section = copy.deepcopy(self.section)
        section.runtime.output_dir = escaped(str(folder.absolute()))
        section.job.merge_with(job)
        return section

    @contextmanager
    def resolving(self, raw: RawConfig, section: DictConfig | None = None) -> Iterator[Resolver]:
        placed = RawConfig(raw.values, raw.origins | self._origins)
        section, own = self.section if section is None else section, [value for _, value in self.templates]
        with resolving(placed, section, self.command.started, own) as resolver:
            yield resolver

    def resolve(self, key: str, raw: RawConfig, section: DictConfig | None = None) -> Any:
        """Return a value under `hydra`, with its ${...} filled in. Those may name keys of the job's config."""
        with self.resolving(raw, section) as resolver:
            return resolver.value(f"hydra.{key}")

    def folder(self, key: str, raw: RawConfig) -> Path | None:
        """Return the folder that the user named under this key, if any."""
        if not self.is_set(key):
            return None
        return Path(self._plain_folder(key) or str(self.resolve(key, raw))).expanduser()

    def output_subdir(self, raw: RawConfig) -> str | None:
        return self.resolve("output_subdir", raw) if self.is_set("output_subdir") else CONFIG_FOLDER

    @property
    def mode(self) -> RunMode | None:
        return self.section.mode if self.is_set("mode") else None

    @property
    def params(self) -> dict[str, Any]:
        """Return hydra.sweeper.params, which are kept from Hydra itself."""
        params = select(self.given, "sweeper.params") or {}
        if not isinstance(params, dict):
            origin = next(place for key, place in self._origins.items() if key.startswith(PARAMS))
            raise InputError(f"{origin}: params maps keys to values, as in `seed: [1, 2]`.")
        for argument in (argument for argument in self._typed if argument.key.startswith(PARAMS)):
            if not (key := argument.key.removeprefix(PARAMS).lstrip(".")):
                params = params | value if isinstance(value := argument.value(), dict) else {}
            elif argument.text is None:
                params = {name: value for name, value in params.items() if name != key}
            else:
                is_quoted = argument.text.startswith(("'", '"')) and argument.text.count(argument.text[0]) == 2
                params = params | {key: argument.text[1:-1] if is_quoted else argument.text}
        return params

    @property
    def implies_sweep(self) -> bool:
        """Return whether the config asks for a sweep without -m, as `params` do in an experiment or an override."""
        in_short = any(layer.file.is_short and select(layer.hydra_values, "sweeper.params") for layer in self._layers)
        is_typed = any(argument.key.startswith(PARAMS) for argument in self._typed)
        return self.mode == RunMode.MULTIRUN or (self.mode is None and (in_short or is_typed) and bool(self.params))

    def callbacks(self, raw: RawConfig, section: DictConfig) -> Callbacks:
        if not section.callbacks:
            return Callbacks()
        import_from_project()
        specs = escaped(self.resolve("callbacks", raw, section))
        origin = next((place for key, place in self._origins.items() if key.endswith("_target_")), "hydra.callbacks")
        with hydra_errors(origin):
            return Callbacks(OmegaConf.create({"hydra": {"callbacks": {k: v for k, v in specs.items() if v}}}))

    def _plain_folder(self, key: str) -> str | None:
        text = argument.value() if (argument := self.command.typed(f"hydra.{key}")) else None
        return text if text and "${" not in text else None

    def _describe(self, section: DictConfig) -> None:
        """Hydra was given only the choices, so its own account of the overrides lacks the rest."""
        own = [argument for argument in self.command.arguments if not argument.is_hydra]
        section.overrides.task = escaped(scrub([argument.word for argument in own]))
        section.overrides.hydra = escaped(scrub([a.word for a in self.command.arguments if a.is_hydra]))
        style = section.job.config.override_dirname
        words = sorted(scrub([argument.word for argument in own if argument.key not in style.exclude_keys]))
        dirname = style.item_sep.join(word.replace("/", "_") for word in words).replace("=", style.kv_sep)
        section.job.override_dirname = escaped(dirname)


def _apply(section: DictConfig, argument: Argument) -> None:
    key = argument.key.removeprefix("hydra.")
    if argument.key.startswith(PARAMS):
        return
    if argument.key in FOLDER_KEYS and not argument.value():
        raise InputError(f"{argument.origin}: name a folder, or leave this out for a new one.")
    parent, _, name = key.rpartition(".")
    with hydra_errors(argument.origin), flag_override(section, "struct", False):
        holder = OmegaConf.select(section, parent) if parent else section
        known = [str(child) for child in holder] if isinstance(holder, DictConfig) else []
        is_open = parent == "job.env_set" or (argument.word.startswith("+") and key.partition(".")[0] in _OPEN)
        if name not in known and not is_open:
            hint = " Choose a launcher first, as in hydra/launcher=joblib." if known == ["_target_"] else ""
            raise InputError(
                f"{argument.origin}: unknown key {name!r}.{hint or suggest(name, known or map(str, section))}"
            )
        if argument.text is None:
            del holder[name]
        elif key in ("launcher", "sweeper") and not argument.text.startswith("{"):
            raise InputError(f"{argument.origin}: write hydra/{key}={argument.text}, with a slash.")
        else:
            value = argument.text.upper() if key == "mode" else argument.value()
            OmegaConf.update(section, key, value, force_add=is_open)

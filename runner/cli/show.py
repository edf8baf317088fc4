"""--cfg, --info and shell completion, which look at a config and run nothing."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

# --info and completion are methods of this class, which Hydra otherwise reaches only from its own argument parser.
from hydra._internal.hydra import Hydra
from omegaconf import OmegaConf

from ops.base.errors import InputError, suggest
from runner.base.secrets import scrub
from runner.base.yaml_files import to_yaml
from runner.config.command import CommandLine
from runner.config.compose import compose
from runner.config.composed import ComposedConfig
from runner.config.files import select
from runner.config.hydra_state import hydra_errors
from runner.config.loader import Loader
from runner.config.raw import Template, leaves, map_texts
from runner.config.schema import every_option
from runner.jobs.launch import OUTPUTS


def show_config(command: CommandLine, part: str, package: str | None, resolve: bool) -> None:
    composed = compose(command)
    folder = composed.hydra.folder("run.dir", composed.raw) or Path(OUTPUTS)
    values = _job_values(composed, folder, resolve) if part != "hydra" else {}
    if part != "job":
        values = {"hydra": _hydra_values(composed, folder, resolve)} | values
    shown = values
    if package not in (None, "_global_"):
        keys = {key[:end] for key, _ in leaves(values) for end, mark in enumerate(f"{key}.") if mark == "."}
        if package not in keys:
            raise InputError(f"--package {package}: the config has no such key.{suggest(package, keys)}")
        if not isinstance(shown := select(values, package), dict | list):
            return print(scrub(shown))
        print(f"# @package {package}")
    print(to_yaml(scrub(map_texts(shown, str.__str__))), end="")


def show_info(command: CommandLine, part: str) -> None:
    compose(command)  # for its errors
    Hydra("treadle", Loader(command)).show_info(part, command.library.primary, [])


def complete(command: CommandLine, words: list[str]) -> None:
    """Serve shell completion. `words` is install=SHELL, uninstall=SHELL or query=SHELL."""
    is_query = any(word.startswith("query=") for word in words)
    script, sys.argv[0] = sys.argv[0], "run"  # Hydra takes the command's name from here
    try:
        with suppress(*([InputError] if is_query else [])), hydra_errors("--shell-completion"):
            Hydra("treadle", Loader(command)).shell_completion(command.library.primary, words)
    finally:
        sys.argv[0] = script


def _job_values(composed: ComposedConfig, folder: Path, resolve: bool) -> dict[str, Any]:
    """With every default, the keys of the other tasks, and the user's own."""
    raw = composed.resolved(folder, num=0, id="0")
    values = composed.config(raw).to_mapping()
    for others in (every_option(raw.values, composed.hydra.command.tasks), raw.values):
        values |= {key: value for key, value in others.items() if key not in values}
    return values if resolve else _unresolved(values, composed.raw.values)


def _unresolved(value: Any, written: Any) -> Any:
    if isinstance(value, dict) and isinstance(written, dict):
        return {name: _unresolved(item, written.get(name)) for name, item in value.items()}
    if isinstance(value, list) and isinstance(written, list):
        return [_unresolved(item, twin) for item, twin in zip(value, written)]
    return written if isinstance(written, Template) else value


def _hydra_values(composed: ComposedConfig, folder: Path, resolve: bool) -> dict[str, Any]:
    section = composed.hydra.for_job(folder, num=0, id="0") if resolve else composed.hydra.section
    values: Any = OmegaConf.to_container(section, enum_to_str=True)
    del values["help"], values["hydra_help"]
    if resolve:
        with composed.hydra.resolving(composed.raw, section) as resolver:
            values = {key: resolver.value(f"hydra.{key}") for key in values}
    if composed.hydra.params:
        values["sweeper"]["params"] = composed.hydra.params
    return values

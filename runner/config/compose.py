"""Puts one job's config together. From the bottom: the files or a checkpoint, then the command line."""

import copy
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ops.base.errors import InputError, suggest
from runner.base.options import parse
from runner.base.secrets import keep_as_written, scrub
from runner.config.arguments import FOLDER_KEYS, Argument
from runner.config.command import CommandLine
from runner.config.composed import MISSING, ComposedConfig
from runner.config.hydra_settings import HydraSettings
from runner.config.interpolation import references
from runner.config.layers import add_layer, add_layers, add_settings, cite_choice, inline_groups, replace_group
from runner.config.library import Selection
from runner.config.locate import find_run
from runner.config.raw import NODES, RawConfig, Template, is_within, leaves, overlap
from runner.config.schema import GROUPS, SHARED
from runner.config.stored import STORED, rerun_config, stored_config
from runner.store.results import read_overrides
from runner.tracking.config import TrackingConfig

RUN_KEYS = ("resume", "checkpoint", "rerun")
LABELS = {"name", "tracking"}  # a run works whatever these hold, so a secret's text is always hidden in them


def compose(command: CommandLine) -> ComposedConfig:
    hydra = HydraSettings(command)
    settings = [argument for argument in command.arguments if not argument.is_choice and not argument.is_hydra]
    choices = [argument for argument in command.arguments if argument.is_choice and not argument.is_hydra]
    selection = base = command.selection
    for group in (group for group, name in selection.choices.items() if name == MISSING):
        raise InputError(f"choose a file for {group}, as in {group}=NAME.{suggest('', command.library.options(group))}")
    # The short form is built on the groups that it chose. The command line's then replace them.
    is_short = any(layer.file.is_short for layer in selection.layers)
    if is_short and any(choice.key in GROUPS for choice in choices):
        base = command.library.select([choice for choice in command.choices if choice.key not in GROUPS])
    raw = fresh = RawConfig()
    add_layers(raw, base.layers, base)
    runs = _find_runs(hydra, fresh, settings)
    folder = runs.get("rerun") or runs.get("resume") or runs.get("checkpoint")  # whose config is the base
    if folder:
        if "rerun" in runs:
            sections = {argument.key.partition(".")[0] for argument in (*settings, *choices)}
            raw = rerun_config(folder, changes_model=bool(sections & {"model", "data"}))
        else:
            raw = stored_config(folder, resuming="resume" in runs)
        _add_files_to_stored(raw, fresh, base, _is_same_experiment(hydra, raw, fresh, folder))
        _refill(raw, fresh, [argument.key for argument in (*settings, *choices) if _is_own(argument.key)])
    stored = copy.deepcopy(raw) if folder else None

    for choice in choices:
        layers = [layer for layer in selection.layers if layer.file.group == choice.key.partition("@")[0]]
        if choice.key in GROUPS and (is_short or folder or choice.value() is None):
            layers = [layer for layer in layers if is_within(layer.package or choice.key, choice.key)]
            replace_group(raw, choice.key, layers if choice.value() else [])
        elif choice.key != "experiment" and (is_short or folder):
            for layer in layers:
                add_layer(raw, layer, layer.job_values)
        cite_choice(raw, choice)
    add_settings(raw, settings)
    if "rerun" in runs:
        raw.values["rerun"] = str(runs["rerun"])
        runs |= _find_runs(hydra, raw, [])  # with the checkpoint that the run began from
    keep_as_written(_texts_that_a_run_needs(command, raw))

    words = [pinned(argument.word, runs) for argument in command.arguments if not argument.is_hydra]
    typed = [argument for argument in (*choices, *settings) if not (stored and _repeats(argument, raw, stored))]
    written = [pair for layer in (*selection.layers, *base.layers) for pair in leaves(layer.file.values, layer.package)]
    read = references((argument.key, argument.text) for argument in command.arguments if argument.interpolates)
    weights = runs.get("resume") or runs.get("checkpoint")
    return ComposedConfig(hydra, raw, scrub(command.flags + words), weights, typed, read | references(written))


def pinned(word: str, runs: Mapping[str, Path | None]) -> str:
    """Replace `last` by its folder, so that the command still reproduces this run after later ones."""
    key, _, text = word.partition("=")
    folder = runs.get(key.lstrip("+"))
    return f"{key}={folder}" if folder and text == "last" else word


def _texts_that_a_run_needs(command: CommandLine, raw: RawConfig) -> Iterator[str]:
    """Yield the config's texts as they are written, so that what `${oc.env:...}` brings in is not among them."""
    yield from command.flags
    yield from (argument.word for argument in command.arguments if argument.is_choice or argument.key in FOLDER_KEYS)
    texts = {key: value for key, value in leaves(raw.values) if isinstance(value, str)}
    due = [key for key in texts if key.partition(".")[0] in SHARED - LABELS]
    while due:
        key = due.pop()
        if key in texts:
            text = texts.pop(key)
            yield from (key, text)
            due += references([(key, text)])


def _find_runs(hydra: HydraSettings, fresh: RawConfig, settings: list[Argument]) -> dict[str, Path]:
    """Find the runs that `resume=`, `checkpoint=` and `rerun=` name."""
    probe = copy.deepcopy(fresh)
    add_settings(
        probe, [argument for argument in settings if argument.text is not None and not is_within(argument.key, "model")]
    )
    runs = {}
    for key in RUN_KEYS:
        if (reference := _value(hydra, probe, key)) is not None:
            if reference in ("", MISSING):
                raise InputError(f"{key}= is empty. Give a run's output folder, its MLflow run id, or `last`.")
            tracking = parse(
                TrackingConfig, {"uri": _value(hydra, probe, "tracking.uri"), "enabled": False}, "tracking"
            )
            try:
                runs[key] = find_run(str(reference), tracking)
            except InputError as error:
                if not str(probe.origin(key)).startswith(STORED):
                    raise
                raise InputError(f"the run began from a checkpoint, which checkpoint= can name. {error}") from None
    return runs


def _value(hydra: HydraSettings, raw: RawConfig, key: str) -> Any:
    if not isinstance(raw.get(key), Template):
        return raw.get(key)
    with hydra.resolving(raw, hydra.for_job(Path())) as resolver:
        return resolver.value(key)


def _is_same_experiment(hydra: HydraSettings, stored: RawConfig, fresh: RawConfig, folder: Path) -> bool:
    """Naming a checkpoint's own experiment again must not undo the overrides that it was trained with."""
    layers = hydra.command.selection.layers
    if not (experiments := [layer.file for layer in layers if layer.file.is_experiment]):
        return True
    if fresh.get("name") == experiments[-1].name or any(file.is_short for file in experiments):
        return _value(hydra, fresh, "name") == stored.get("name")
    # Experiments under conf/ may share a name, so only the command line tells them apart.
    typed = hydra.command.typed("experiment")
    return typed is None or typed.word.lstrip("+") in [word.lstrip("+") for word in read_overrides(folder)]


def _add_files_to_stored(raw: RawConfig, fresh: RawConfig, selection: Selection, is_same_experiment: bool) -> None:
    for key in fresh.values.keys() - raw.values.keys() - set(GROUPS):
        raw.set(key, fresh.values[key], fresh.origin(key) or key, interpolate=False)
    if not is_same_experiment:
        chosen = {group for layer in selection.layers if layer.file.is_experiment for group in layer.file.choices}
        for group in chosen.intersection(GROUPS) | inline_groups(selection):
            raw.remove(group)
        layers = [layer for layer in selection.layers if layer.file.is_experiment or layer.file.group in chosen]
        add_layers(raw, layers, selection)


def _refill(raw: RawConfig, fresh: RawConfig, keys: list[str]) -> None:
    """A stored config has no ${...} left. Where the files read a typed key of the user's own, it gets them back."""
    templates = fresh.templates()
    while due := [key for key, text in templates.items() if _any_overlap(references([(key, text)]), keys)]:
        for key in due:
            text = templates.pop(key)
            keys.append(key)
            if (
                not _is_own(key)
                and fresh.get(key) == text
                and (key.startswith(NODES) or raw.get(key.rpartition(".")[0]))
            ):
                raw.set(key, text, fresh.origin(key) or key)


def _repeats(argument: Argument, raw: RawConfig, stored: RawConfig) -> bool:
    """Whether it only says again what the checkpoint has, as when a training command is edited into another task."""
    if argument.key.partition(".")[0] not in SHARED or argument.key in RUN_KEYS:
        return False
    before = dict(leaves(stored.get(argument.key), argument.key))
    return all(before.get(key) == value for key, value in leaves(raw.get(argument.key), argument.key))


def _is_own(key: str) -> bool:
    return key.partition(".")[0] not in (*SHARED, "experiment")


def _any_overlap(keys: set[str], others: list[str]) -> bool:
    return any(overlap(key, other) for key in keys for other in others)

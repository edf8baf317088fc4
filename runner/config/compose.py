"""Puts one job's config together. From the bottom: group files or a checkpoint, the experiment, the command line."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ops.base.errors import InputError
from runner.base.options import parse
from runner.base.secrets import scrub
from runner.config.arguments import GROUPS, Argument
from runner.config.draft import Draft, defines_node
from runner.config.files import ConfigFile, Library, check_choice
from runner.config.locate import find_run
from runner.config.schema import Config, parse_config
from runner.config.stored import stored_draft
from runner.config.task import Tasks
from runner.tracking.config import TrackingConfig

VOCABULARY_OPTIONS = ("lower", "min_count", "word_dropout")
# An inherited value of the second would silently overrule a typed value of the first.
OVERRULED_BY = {"trainer.epochs": "trainer.max_steps", "batching.size": "batching.tokens"}
CHOSEN_KEYS = {"batching": "batching.strategy", "optimizer": "optimizer.name", "schedule": "schedule.name"}


@dataclass
class Request:
    """All that a job needs, as plain data that can travel to another process."""

    draft: Draft
    words: list[str]  # the command line, without secrets
    checkpoint_folder: Path | None = None

    def config(self, tasks: Tasks) -> Config:
        try:
            return parse_config(self.draft.values, tasks)
        except InputError as error:
            raise InputError(self.draft.explain(error)) from None


def choices_of(arguments: list[Argument]) -> dict[str, str | None]:
    choices = {}
    for argument in arguments:
        if argument.is_choice:
            choices[argument.key] = argument.value()
            check_choice(argument.key, choices[argument.key], argument.origin)
    return choices


def compose(library: Library, arguments: list[Argument]) -> Request:
    choices = choices_of(arguments)
    settings = [argument for argument in arguments if not argument.is_choice and not argument.is_hydra]
    # The experiment is built on the groups that it chose; the command line's then replace them.
    files = library.chosen({"experiment": choices.get("experiment")})
    experiments = [file for file in files if file.group == "experiment"]
    words = [argument.word for argument in arguments if not argument.is_hydra]

    draft = Draft()
    _add_experiment(draft, files, [group for group in GROUPS if not _is_inline(group, experiments)])
    folder = _find_checkpoint(draft, settings)
    if folder is not None:
        fresh, draft = draft, stored_draft(folder, resuming=_last_word(draft, settings, "resume") is not None)
        if experiments and fresh.get("name") != draft.get("name"):
            chosen = [group for group in GROUPS if any(group in file.choices for file in experiments)]
            for group in GROUPS:
                if group in chosen or _is_inline(group, experiments):
                    draft.remove(group)
            _add_experiment(draft, files, chosen)
        else:
            # The checkpoint came from this experiment, and knows the overrides that it was trained with.
            for key in fresh.values.keys() - draft.values.keys() - set(GROUPS):
                draft.set(key, fresh.values[key], fresh.origin(key) or key)
        words = [pinned(word, folder) for word in words]

    for group in GROUPS:
        if group in choices:
            _replace_group(draft, group, library.chosen({group: choices[group]}) if choices[group] else [])
    _cite_choices(draft, arguments)
    _add_settings(draft, settings)
    draft.interpolate()
    _tidy(draft)
    return Request(draft, scrub(words), folder)


def _is_inline(group: str, experiments: list[ConfigFile]) -> bool:
    """Whether the experiment spells a section out, rather than adjusting the default one."""
    if any(group in file.choices for file in experiments):
        return False
    sections = [section for file in experiments if isinstance(section := file.values.get(group), dict)]
    if group == "model":
        nodes = [node for part in sections if isinstance(part.get("nodes"), dict) for node in part["nodes"].values()]
        return any(defines_node(node) and bool({"input", "inputs"} & node.keys()) for node in nodes)
    keys = {"data": {"format", "fields"}, "optimizer": {"name"}}.get(group, set())
    return any(keys & section.keys() for section in sections)


def _add_experiment(draft: Draft, files: list[ConfigFile], groups: list[str]) -> None:
    experiments = [file for file in files if file.group == "experiment"]
    for file in files:
        if file.group in groups:
            draft.add_file(file, file.values, file.group)
    # When one experiment extends another and chooses a group afresh, the earlier one's keys for it no longer apply.
    chooser = {group: number for number, file in enumerate(experiments) for group in file.choices}
    for number, file in enumerate(experiments):
        values = {k: v for k, v in file.values.items() if chooser.get(k.partition(".")[0], 0) <= number}
        size = file.values.get("batching.size") or _mapping(file.values.get("batching")).get("size")
        if "data.train" in values or "train" in _mapping(values.get("data")):
            _forget_splits(draft)
        draft.set("name", file.name, file.origin("name"), interpolate=False)
        if size:
            draft.set("batching.size", size, file.origin("batching.size"))
        try:
            draft.add_file(file, values, "")
        except InputError as error:
            raise InputError(draft.explain(error)) from None


def _replace_group(draft: Draft, group: str, files: list[ConfigFile]) -> None:
    old, origins = _mapping(draft.get(group)), draft.origins
    draft.remove(group)
    for file in files:
        if file.group == group:
            draft.add_file(file, file.values, group)
    new, kept = _mapping(draft.get(group)), {}
    if group == "batching":
        names = old if old.get("strategy") == new.get("strategy") else ["size"]
        kept = {f"batching.{name}": old[name] for name in names if old.get(name) is not None}
    elif group == "data":
        # How an experiment or a checkpoint builds its vocabularies belongs with its model, and not with the set.
        for name, spec in _mapping(old.get("fields")).items():
            same_kind = _mapping(draft.get(f"data.fields.{name}")).get("type") == _mapping(spec).get("type")
            for option in VOCABULARY_OPTIONS if same_kind else ():
                key = f"data.fields.{name}.{option}"
                if option in spec and os.path.join("conf", "data", "") not in origins.get(key, ""):
                    kept[key] = spec[option]
    for key, value in kept.items():
        draft.set(key, value, origins.get(key, key))


def _cite_choices(draft: Draft, arguments: list[Argument]) -> None:
    """When `batching=rows` doesn't fit, the fault is in that word, and not in the file that it selects."""
    for argument in arguments:
        if argument.is_choice and (key := CHOSEN_KEYS.get(argument.key)) and draft.get(key) == argument.value():
            draft.origins[key] = argument.origin


def _add_settings(draft: Draft, settings: list[Argument]) -> None:
    keys = {argument.key for argument in settings}
    if "data.train" in keys:
        _forget_splits(draft)
    for key, stronger in OVERRULED_BY.items():
        if key in keys and stronger not in keys:
            draft.remove(stronger)
    for argument in settings:
        if argument.text is None:
            if not draft.remove(argument.key):
                raise InputError(f"{argument.origin}: {argument.key} isn't set, so there is nothing to remove.")
            continue
        value = argument.value()
        try:
            draft.set(argument.key, value, argument.origin, interpolate=not argument.is_text)
        except InputError as error:
            raise InputError(f"{argument.origin}: {error.message}") from None


def _forget_splits(draft: Draft) -> None:
    """Nobody should score on another data set's files unawares."""
    draft.remove("data.valid")
    draft.remove("data.test")


def _last_word(draft: Draft, settings: list[Argument], key: str) -> Any:
    return next((argument.value() for argument in settings if argument.key == key), draft.get(key))


def _find_checkpoint(draft: Draft, settings: list[Argument]) -> Path | None:
    for key in ("resume", "checkpoint"):
        if (reference := _last_word(draft, settings, key)) is not None:
            uri = _last_word(draft, settings, "tracking.uri")
            tracking = parse(TrackingConfig, {"uri": uri, "enabled": False}, "tracking")
            if not reference:
                raise InputError(f"{key}= is empty. Give a run's output folder, its MLflow run id, or `last`.")
            return find_run(str(reference), tracking)
    return None


def pinned(word: str, folder: Path) -> str:
    """`last` will soon mean another run, so the command that reproduces this one names the folder."""
    key, _, text = word.partition("=")
    return f"{key}={folder}" if key.lstrip("+") in ("checkpoint", "resume") and text == "last" else word


def _tidy(draft: Draft) -> None:
    if isinstance(plugins := draft.get("plugins"), str):
        draft.values["plugins"] = [plugins]
    if draft.get("threads") is None:
        draft.remove("threads")
    if isinstance(root := draft.get("data_root"), str):
        draft.values["data_root"] = os.path.abspath(os.path.expanduser(root))  # a checkpoint is used from anywhere


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}

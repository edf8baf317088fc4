"""What a run stores of its config: the base that later overrides apply to, and the definitions of its model."""

import os
from pathlib import Path
from typing import Any

from ops.base.atomic import replacing
from ops.cells.upgrade import upgraded_model
from runner.base.paths import list_configs, shown
from runner.base.secrets import scrub
from runner.base.yaml_files import load_yaml, to_yaml
from runner.config.raw import RawConfig, leaves
from runner.inference.search.config import SEARCH_KEYS
from runner.store.checkpoint import read_config, read_run
from runner.tracking.database import sqlite_file

STORED = "the config stored in"
# What describes the model and its training. The rest belonged to one command; above all, `plugins` would run code.
INHERITED = ("name", "seed", "model", "data", "data_root", "batching", "optimizer", "schedule", "trainer", "tracking")
WRITTEN_MODEL = "model.yaml"
SECTIONS = {"cell": "cells", "op": "ops", "block": "blocks"}  # by group, where a model holds such definitions itself


def stored_config(folder: Path, resuming: bool) -> RawConfig:
    stored = read_config(folder)
    if isinstance(stored.get("model"), dict):
        stored = stored | {"model": upgraded_model(stored["model"])}
    keys = (*INHERITED, "threads", "precision") if resuming else INHERITED  # these must match for the same bits
    raw = RawConfig({key: stored[key] for key in (*keys, "stages", *SEARCH_KEYS) if key in stored})
    raw.origins = dict.fromkeys(raw.values, f"{STORED} {shown(folder)}")
    if (plugins := stored.get("plugins")) and isinstance(plugins, list):
        # A reader's name doesn't say which file defines it.
        raw.origins["data.format"] = f"{raw.origins.get('data')}, whose run had plugins=[{','.join(map(str, plugins))}]"
    if (uri := raw.get("tracking.uri")) and not _still_applies(str(uri), resuming):
        raw.remove("tracking.uri")
    if not resuming:  # someone's checkpoint must not decide where the data of whoever uses it goes
        raw.remove("tracking.send_data")
    return raw


def rerun_config(folder: Path, changes_model: bool) -> RawConfig:
    """Return the config of a new run that repeats the one in `folder`.

    With `changes_model`, it has the model as it was written, whose sizes follow the overrides and the data.
    """
    raw = stored_config(folder, resuming=False)
    stored = read_config(folder)
    values: dict[str, Any] = {key: stored[key] for key in ("threads", "precision") if key in stored}
    if start := (read_run(folder) or {}).get("start"):
        values["checkpoint"] = start
    if changes_model and (folder / WRITTEN_MODEL).is_file():
        values["model"] = load_yaml(folder / WRITTEN_MODEL)
    if (root := raw.get("data_root")) and not os.path.isdir(root):
        raw.remove("data_root")
    raw.values |= values
    raw.origins |= dict.fromkeys(values, f"{STORED} {shown(folder)}")
    return raw


def _still_applies(uri: str, resuming: bool) -> bool:
    if scrub(os.environ.get("MLFLOW_TRACKING_URI")) == uri:
        return False  # the same store, and the environment has its password
    if file := sqlite_file(uri):
        return file.is_file()
    return resuming  # merely using someone's checkpoint must send nothing to their server


def named_definitions(model: Any) -> dict[tuple[str, str], Any]:
    """Return the content of each file that the model may use, by its group and name.

    Any text may name one, as a block's arguments do, so this errs towards too many.
    """
    files = {(group, name): path for group in (*SECTIONS, "family") for name, path in list_configs(group).items()}
    found: dict[tuple[str, str], Any] = {}
    due = [model]
    while due:
        texts = {value for _, value in leaves(due.pop()) if isinstance(value, str)}
        for key in (key for key in files if key[1] in texts and key not in found):
            found[key] = load_yaml(files[key])
            due.append(found[key])
    return found


def write_model(folder: Path, model: dict[str, Any]) -> None:
    """Store the model as it was written, with its definitions. A checkpoint's has fixed sizes, and no blocks."""
    whole = dict(model)
    for (group, name), content in named_definitions(model).items():
        if section := SECTIONS.get(group):
            whole[section] = {name: content} | (whole.get(section) or {})
    with replacing(folder / WRITTEN_MODEL) as partial:
        partial.write_text(to_yaml(scrub(whole)), encoding="utf-8")

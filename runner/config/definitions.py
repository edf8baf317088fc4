"""The files under conf/ that a model draws on, and the copy of them that a run keeps."""

from pathlib import Path
from typing import Any

from ops.base.atomic import replacing
from runner.base.paths import list_configs
from runner.base.secrets import scrub
from runner.base.yaml_files import load_yaml, to_yaml
from runner.config.raw import leaves

WRITTEN_MODEL = "model.yaml"
SECTIONS = {"cell": "cells", "op": "ops", "block": "blocks"}  # by group, where a model holds such definitions itself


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

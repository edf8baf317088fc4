"""Generates docs/settings.md from the options' dataclasses and the comment beside each option."""

import dataclasses
import inspect
import json
import re
import typing
from collections.abc import Iterator
from typing import Any, Literal

from runner.base.options import field_types, members, options_of, to_plain
from runner.config.schema import Config
from runner.config.task import Tasks

INTRODUCTION = """\
# Settings

Every key of a config, with the value that it has where no file sets it. `run --cfg job` shows a command's own values.
[Graphs](graphs.md) and [Ops](ops.md) have the keys of `model`, and [Data](data.md#fields) those of `data.fields`.

This page is generated from the code. When a test finds it out of date, write it again with
`python -m tests.test_docs > docs/settings.md`.
"""
_HEADER = ["| Key | Default | Meaning |", "| --- | --- | --- |"]


def settings_page(tasks: Tasks) -> str:
    sections = {"Top level": list(_rows(Config, "", nested=False))}
    for name, kind in field_types(Config).items():
        if dataclasses.is_dataclass(kind):
            sections[f"`{name}`"] = list(_rows(kind, f"{name}."))
    sections |= {f"`task={name}`": list(_rows(task.options, "")) for name, task in tasks.items()}
    tables = ("\n".join([f"## {title}", "", *_HEADER, *rows, ""]) for title, rows in sections.items() if rows)
    return "\n".join([INTRODUCTION, *tables])


def _rows(section: Any, prefix: str, nested: bool = True) -> Iterator[str]:
    kinds = field_types(section)
    for key, option in options_of(section).items():
        inner = [kind for kind in members(kinds[key]) if dataclasses.is_dataclass(kind)]
        if inner and nested:
            yield from _rows(inner[0], f"{prefix}{key}.")
        elif not inner and key != "options":
            meaning = _comment(section, option.name) + _choices(kinds[key])
            yield f"| `{prefix}{key}` | {_default(option)} | {meaning.strip()} |"


def _comment(section: type, name: str) -> str:
    """Return the comment at the end of an option's line, or else the one above it, as a sentence."""
    owner = next(each for each in section.__mro__ if name in vars(each).get("__annotations__", {}))
    found = re.search(rf"(?m)((?:^    # .*\n)*)^    {name}: .*?(?:  # (.*))?$", inspect.getsource(owner))
    assert found is not None
    text = " ".join((found[2] or found[1].replace("    # ", "")).split()).rstrip(".").replace("|", "\\|")
    return f"{text[0].upper()}{text[1:]}." if text else ""


def _choices(kind: Any) -> str:
    literals = (typing.get_args(each) for each in members(kind) if typing.get_origin(each) is Literal)
    names = [f"`{choice}`" for choices in literals for choice in choices]
    return f" One of {', '.join(names)}." if len(names) > 1 else ""


def _default(option: dataclasses.Field[Any]) -> str:
    if option.default in (None, dataclasses.MISSING):
        return ""
    return f"`{option.default if isinstance(option.default, str) else json.dumps(to_plain(option.default))}`"

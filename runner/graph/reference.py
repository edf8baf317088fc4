"""docs/ops.md, from the ops' own dataclasses: `python -m runner.graph.reference > docs/ops.md`."""

import dataclasses
import inspect
import json
import typing
from typing import Any, Literal

from ops.cells.cell import Cell
from ops.layers.base import Loss, Op
from runner.base.options import field_types, members
from runner.base.plugins import plugin_of
from runner.graph.graph import definition_of
from runner.graph.library import all_ops

INTRODUCTION = """\
# Ops

Every op and its options. [Graphs](graphs.md) describes the keys that all nodes have, and [equations](equations.md)
how to write an op, a loss or a cell. An option of type `int` also accepts `FIELD.classes`, and
`class_weights` also accepts a [mapping from label to weight](graphs.md#keys).

This page is generated from the code, and a test fails when it is out of date. To write it again:
`python -m runner.graph.reference > docs/ops.md`.
"""


def reference() -> str:
    ops = [op for op in all_ops(shipped_only=True).values() if plugin_of(op) is None]
    groups: dict[str, list[type[Op]]] = {
        "Layers": [op for op in ops if not issubclass(op, Loss)],
        "Losses": [op for op in ops if issubclass(op, Loss)],
    }
    parts = [INTRODUCTION]
    parts += [f"{title}: {', '.join(f'[{op.name}](#{op.name})' for op in group)}.\n" for title, group in groups.items()]
    for title, group in groups.items():
        common = [f"Every loss has these options.\n\n{_table(Loss, field_types(Loss))}"] if title == "Losses" else []
        parts += [f"## {title}\n", *common, *map(_section, group)]
    return "\n".join(parts)


def _section(op: Any) -> str:
    lines = [f"### {op.name}", "", f"{inspect.cleandoc(op.__doc__ or '')}", "", _inputs(op), ""]
    types = dict(field_types(op))
    if (definition := definition_of(op)) and not definition.cell.matrices:
        types = {name: kind for name, kind in types.items() if name not in ("size", "axes", "output")}
    types = {name: kind for name, kind in types.items() if not issubclass(op, Loss) or name not in field_types(Loss)}
    return "\n".join([*lines, _table(op, types)] if types else lines)


def _table(op: Any, types: dict[str, Any]) -> str:
    lines = ["| Option | Type | Default | Meaning |", "| --- | --- | --- | --- |"]
    for option in (option for option in dataclasses.fields(op) if option.name in types):
        meaning = " ".join(option.metadata.get("doc", "").split()).replace("|", "\\|")
        lines.append(f"| `{option.name}` | {_type(types[option.name])} | {_default(option)} | {meaning} |")
    return "\n".join([*lines, ""])


def _inputs(op: type[Op]) -> str:
    if (definition := definition_of(op)) and not definition.folds:
        inputs = ", ".join(f"`{name}`" for name in definition.cell.inputs)
        return f"Defined in `conf/op/{op.name}.yaml`, with the inputs {inputs}."
    if issubclass(op, Loss) and op.arity == Loss.arity:
        return "Takes one `input` and a `target`."
    fewest, most = op.arity
    if most == 1:
        return "Takes one input."
    return f"Takes {fewest}{' or more' if most is None else '' if most == fewest else f' to {most}'} inputs."


def _type(hint: Any) -> str:
    names = []
    for member in members(hint):
        if typing.get_origin(member) is Literal:
            names += [f"`{choice}`" for choice in typing.get_args(member)]
        elif typing.get_origin(member) is dict:
            names.append("a mapping")
        elif typing.get_args(member):
            names.append(f"list of {_type(typing.get_args(member)[0])}")
        else:
            names.append({Cell: "a cell's name", type(None): "`null`", str: "text"}.get(member, member.__name__))
    return ", ".join(names)


def _default(option: dataclasses.Field[Any]) -> str:
    value = option.default if option.default_factory is dataclasses.MISSING else option.default_factory()
    if value is dataclasses.MISSING:
        return "required"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    print(reference(), end="")

"""A JSON Schema for experiment files, made from the declared options, for editors to complete and check with."""

import dataclasses
import re
import typing
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from ops.cells.cell import Cell
from ops.network.optimizer_config import OptimizerConfig
from runner.base.options import defaults, field_types, members
from runner.base.paths import list_configs
from runner.base.yaml_files import load_yaml
from runner.config.schema import GROUPS, SHARED, Config
from runner.config.task import Tasks
from runner.graph.assemble import MODEL_KEYS
from runner.graph.library import all_ops
from runner.graph.specs import BLOCK_USE_KEYS, CUT_KEYS, NODE_KEYS

Schema = dict[str, Any]

FILE = "treadle.schema.json"
# An interpolation, a block's argument, or Hydra's mark for a value that must be given.
LATER = {"type": "string", "pattern": r"\$|^\?\?\?$"}
# In place of a number: any text but a single word that is no variable.
EXPRESSION = {"type": ["string", "number"], "pattern": r"[^A-Za-z]|^(steps?|epoch|progress|examples|auto)$"}
NODE = {"$ref": "#/definitions/node"}
INTERPOLATES = {"$ref": "#/definitions/interpolates"}
ONE_NODE = r"^model\.nodes\.[^.]+$"
DEFINES_OPS = {
    "anyOf": [
        {"required": ["model"], "properties": {"model": {"type": "object", "required": ["ops"]}}},
        {"not": {"propertyNames": {"not": {"pattern": r"^model\.ops(\.|$)"}}}},
    ]
}
_SCALARS: dict[Any, Schema] = {
    bool: {"enum": [True, False, "yes", "no", "on", "off"]},
    int: {"type": "integer"},
    float: {"type": ["number", "string"], "pattern": r"^[-+]?[0-9.]+[eE][-+]?[0-9]+$"},  # to YAML 1.1, 1e-3 is text
    str: {"type": ["string", "number", "boolean"]},
    Path: {"type": "string"},
    type(None): {"type": "null"},
}


def json_schema(tasks: Tasks) -> Schema:
    kinds = {name: kind for name, kind in field_types(Config).items() if name in SHARED}
    known = defaults(Config)
    for task in tasks.values():
        kinds, known = field_types(task.options) | kinds, defaults(task.options) | known
    properties = {name: _with_default(_value(kind), known.get(name)) for name, kind in kinds.items()}
    properties |= {"task": {"anyOf": [{"enum": list(tasks)}, LATER]}, "model": _model()}
    properties["plugins"] = {"type": ["array", "string"], "items": {"type": "string"}}
    properties["threads"] = _value(int | None)
    for name, kind in kinds.items():
        if name in GROUPS or _is_section(kind):  # text names one of the group's files
            properties[name] = {"anyOf": [properties[name], {"type": "string", "examples": list(list_configs(name))}]}
    patterns: Schema = {
        ONE_NODE: NODE,
        rf"^model\.({'|'.join(MODEL_KEYS)})(\.|$)": {},
        r"^hydra[./]": {},
    }
    for key, kind in (pair for name in kinds.keys() - {"model"} for pair in _dotted(name, kinds[name])):
        if "*" in key:
            patterns[f"^{re.escape(key)}$".replace(r"\*\*", ".+").replace(r"\*", "[^.]+")] = _value(kind)
        else:
            properties[key] = _setting(kind)
    properties |= {"defaults": {"type": ["array", "string"]}, "hydra": {"type": "object"}, "model.nodes": _nodes()}
    is_known = {"anyOf": [{"enum": sorted(properties)}, *({"pattern": pattern} for pattern in sorted(patterns))]}
    is_own = {"not": {"pattern": rf"^({'|'.join(sorted(kinds))})\."}}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Treadle experiment",
        "type": "object",
        "properties": dict(sorted(properties.items())),
        "patternProperties": dict(sorted(patterns.items())),
        # A key of the user's own is there to be interpolated, so in a file with no ${...} it is a typo.
        "if": INTERPOLATES,
        "then": {"propertyNames": {"anyOf": [is_known, is_own]}},
        "else": {"propertyNames": is_known},
        "allOf": [{"if": DEFINES_OPS, "else": _known_ops_only()}],
        "definitions": {"node": _node(), "interpolates": _interpolates()},
    }


def _is_section(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind)


def _value(kind: Any) -> Schema:
    return {"anyOf": [*map(_member, members(kind)), LATER]}


def _setting(kind: Any) -> Schema:
    """Return the schema of one option. Text after a number, as in `float | str`, is an expression."""
    kinds = [each for each in members(kind) if each is not type(None)]
    if kinds not in ([int, str], [float, str]):
        return _value(kind)
    return {"anyOf": [*(EXPRESSION if each is str else _member(each) for each in members(kind)), LATER]}


def _member(kind: Any) -> Schema:
    origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
    if origin is Literal:
        return {"enum": list(arguments)}
    if _is_section(kind):  # nothing is required, since another file may give it
        known = defaults(kind)
        options = {name: _with_default(_setting(each), known.get(name)) for name, each in field_types(kind).items()}
        if issubclass(kind, OptimizerConfig):  # its options may stand beside `lr`
            options["name"] = {"anyOf": [{"enum": list(list_configs("optimizer"))}, LATER]}
            named = {"properties": options, "additionalProperties": _value(bool | float)}
            own = {"required": ["equations"], "properties": options | {"name": _value(str)}}
            return {"type": ["object", "null"], "anyOf": [named, own]}
        return {"type": ["object", "null"], "properties": options, "additionalProperties": False}
    if origin in (list, tuple, Sequence):
        return {"type": "array", "items": _value(arguments[0]) if arguments and origin is not tuple else {}}
    if origin in (dict, Mapping):
        return {"type": "object", "additionalProperties": _value(arguments[1]) if arguments else {}}
    return _SCALARS.get(kind, {})


def _with_default(schema: Schema, default: Any) -> Schema:
    return schema if default is None or isinstance(default, dict) else schema | {"default": default}


def _dotted(key: str, kind: Any) -> Iterator[tuple[str, Any]]:
    """The keys inside `key`, as the short form may write them. * stands for a name, and ** for any path."""
    for member in members(kind):
        inner = field_types(member) if _is_section(member) else {}
        if _is_section(member) and issubclass(member, OptimizerConfig):
            files = (load_yaml(path) or {} for path in list_configs("optimizer").values())
            inner = {option: bool | float for file in files for option in file.get("options") or ()} | inner
        if typing.get_origin(member) in (dict, Mapping):
            values = typing.get_args(member)[1]
            inner = {"**" if values is Any else "*": values}
        for name, each in inner.items():
            yield f"{key}.{name}", each
            yield from _dotted(f"{key}.{name}", each)


def _nodes() -> Schema:
    return {"type": "object", "additionalProperties": NODE}


def _model() -> Schema:
    blocks = {"type": "object", "additionalProperties": {"properties": {"nodes": _nodes()}}}
    parts = {name: {} for name in MODEL_KEYS} | {"nodes": _nodes(), "blocks": blocks}  # type: ignore[var-annotated]
    return {"type": "object", "properties": parts, "additionalProperties": False}


def _node() -> Schema:
    cases = []
    ops = all_ops()
    for name, op in ops.items():
        options: Schema = {key: {} for key in NODE_KEYS}
        for option in (option for option in dataclasses.fields(op) if option.init):
            options[option.name] = _option(field_types(op)[option.name], option)  # type: ignore[arg-type]
        is_op = {"type": "object", "properties": {"op": {"const": name}}, "required": ["op"]}
        cases.append({"if": is_op, "then": {"properties": options, "additionalProperties": False}})
    keys: Schema = {key: {} for key in (*NODE_KEYS, *BLOCK_USE_KEYS, *CUT_KEYS)}
    keys["op"] = {"anyOf": [{"enum": [*ops, "auto"]}, {"type": "string"}]}  # the list is for completion
    return {"type": ["object", "null", "string"], "properties": keys, "allOf": cases}


def _known_ops_only() -> Schema:
    """Return the rule for a file that defines no ops of its own, in which any other op's name is a typo."""
    node = {"properties": {"op": {"anyOf": [{"enum": [*all_ops(), "auto"]}, LATER]}}}
    nodes = {"additionalProperties": node}
    model = {"properties": {"nodes": nodes, "blocks": {"additionalProperties": {"properties": {"nodes": nodes}}}}}
    return {"properties": {"model": model, "model.nodes": nodes}, "patternProperties": {ONE_NODE: node}}


def _option(kind: Any, option: dataclasses.Field[Any]) -> Schema:
    forms = [*_setting(kind)["anyOf"], {"type": "null"}]
    if int in members(kind):  # a size taken from elsewhere, such as label.classes
        forms.append({"type": "string", "pattern": r"\.[a-z]+$"})
    if option.metadata.get("by_class") or any(map(_is_section, members(kind))) or Cell in members(kind):
        forms = [{"type": "string", "examples": list(list_configs(option.name))}, {"type": ["object", "array", "null"]}]
    return {"description": option.metadata.get("doc", ""), "anyOf": forms}


def _interpolates() -> Schema:
    in_mapping = {"type": "object", "not": {"additionalProperties": {"not": INTERPOLATES}}}
    return {"anyOf": [{"type": "string", "pattern": r"\$\{"}, {"type": "array", "contains": INTERPOLATES}, in_mapping]}

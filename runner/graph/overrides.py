"""`model.nodes.PATH.OPTION=VALUE`. This only edits the config; building the graph checks the result."""

from typing import Any

from ops.errors import InputError, suggest
from runner.graph.inits import long_form
from runner.graph.specs import MAX_VALUE_DEPTH, stale_options

SYNONYMS = {"input": "inputs", "inputs": "input"}


def apply(model: dict[str, Any], dotted_rest: str, value: Any) -> None:
    """Set what follows `model.nodes.`. A change to a node in a block is kept on that use of the block alone."""
    key = f"model.nodes.{dotted_rest}"
    parts = dotted_rest.split(".")
    if not all(parts) or len(parts) > MAX_VALUE_DEPTH:
        raise InputError(f"{key} is not of the form model.nodes.PATH.OPTION.", key)
    nodes = model.setdefault("nodes", {})
    if not isinstance(nodes, dict):
        raise InputError("the model's nodes must be a mapping.", "model.nodes")
    expanded = model.get("expanded")
    if isinstance(expanded, dict):
        # A checkpoint's nodes are flat, keyed by their whole paths.
        while len(parts) > 1 and parts[0] in expanded:
            block, path = parts[0], f"{parts[0]}.{parts[1]}"
            if path not in nodes and path not in expanded:
                return _refuse_unless_unchanged(block, parts[1], value, expanded[block], nodes, key)
            parts = [path, *parts[2:]]

    spec = nodes
    for part in parts[:-1]:
        name = _existing(spec, part)
        if name == "init" and spec is not nodes and spec.get(name) is not None:
            spec[name] = long_form(spec[name])
        # A copy, since YAML aliases may make two nodes one object.
        spec[name] = dict(spec[name]) if isinstance(spec.get(name), dict) else {}
        spec = spec[name]
    name = _existing(spec, parts[-1])
    if spec is not nodes:
        _set(spec, name, value)
    elif isinstance(value, dict) and isinstance(nodes.get(name), dict):
        nodes[name] = dict(nodes[name])
        for option in sorted(value, key=lambda option: option != "op"):
            _set(nodes[name], option, value[option])
    else:
        nodes[name] = value


def _existing(spec: dict[Any, Any], name: str) -> Any:
    """YAML reads the number of a repeat's copy as an integer."""
    return next((key for key in spec if str(key) == name), name)


def _set(spec: dict[str, Any], name: str, value: Any) -> None:
    if name == "op":
        for stale in stale_options(spec.get("op", value), value):
            spec.pop(stale, None)
    spec.pop(SYNONYMS.get(name, ""), None)
    spec[name] = value


def _refuse_unless_unchanged(block: str, name: str, value: Any, stored: Any, nodes: dict[str, Any], key: str) -> None:
    args = stored.get("args") if isinstance(stored, dict) else None
    inner = [path for path in map(str, nodes) if path.startswith(block + ".")]
    if isinstance(args, dict) and name in args:
        if args[name] == value:
            return
        problem = f"a checkpoint's blocks are already expanded, so the argument {name!r} can't change."
        raise InputError(f"{problem} Set the option on a node: {', '.join(inner[:10])}.", key)
    raise InputError(f"block {block!r} has no node {name!r}.{suggest(f'{block}.{name}', inner)}", key)

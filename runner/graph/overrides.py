"""`model.nodes.PATH.OPTION=VALUE`. This only edits the config; building the graph checks the result."""

from typing import Any

from ops.base.errors import InputError, suggest
from runner.graph.inits import long_form
from runner.graph.library import stale_options
from runner.graph.specs import DEPTH_KEYS, MAX_VALUE_DEPTH, is_count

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
            block = parts[0]
            path = f"{parts[0]}.{parts[1]}"
            if path not in nodes and path not in expanded:
                try:
                    for rest in _spread(block, parts[1:], value, model, key):
                        apply(model, rest, value)
                except InputError as error:
                    raise InputError(error.message, key) from None
                return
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
        for option in sorted(value, key=lambda option: option not in ("op", "block")):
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
    if name == "block" and value is not None and "op" in spec:
        for stale in {"op", *stale_options(spec["op"], None)}:
            spec.pop(stale, None)
    spec.pop(SYNONYMS.get(name, ""), None)
    spec[name] = value


def _spread(block: str, parts: list[str], value: Any, model: dict[str, Any], key: str) -> list[str]:
    """Return the overrides of a checkpoint's nodes that stand for one override of a whole block or repeat."""
    nodes = model["nodes"]
    expanded = model["expanded"]
    name = parts[0]
    inner = [path for path in map(str, nodes) if path.startswith(block + ".")]
    args = expanded[block].get("args") if isinstance(expanded[block], dict) else None
    if isinstance(args, dict) and name in args and args[name] == value and (args[name] is True) == (value is True):
        return []  # as when a run is resumed with its first command line
    if parts == ["frozen"] and not is_count(value):
        return [f"{path}.frozen" for path in inner if isinstance(nodes[path], dict) and "share" not in nodes[path]]
    if (isinstance(args, dict) and name in args) or parts in (["frozen"], *([key] for key in DEPTH_KEYS)):
        problem = f"a checkpoint's blocks are already expanded, so {name!r} can't change."
        raise InputError(f"{problem} Set the option on a node: {', '.join(inner[:10])}.", key)
    if isinstance(args, dict) and "repeat" in args and not name.isdigit():
        copies = [path for path in map(str, expanded) if path.rpartition(".")[0] == block]
        return [".".join([copy, *parts]) for copy in copies]
    raise InputError(f"block {block!r} has no node {name!r}.{suggest(f'{block}.{name}', inner)}", key)

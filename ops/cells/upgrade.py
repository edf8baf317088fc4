"""Rewrites the equations of a model that an earlier release stored, so that they give the values that they gave.

In language 1, `max(v, AXIS)` compared with the axis's width, and a `formula` was always as wide as its input.
"""

import ast
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from ops.base.errors import InputError
from ops.cells.axes import SIZE
from ops.cells.expression import parse_syntax

LANGUAGE = 2


def upgraded_model(model: Mapping[str, Any]) -> dict[str, Any]:
    """Return a stored model in today's language. What is damaged is left for the graph's builder to report."""
    nodes = model.get("nodes")
    if "language" in model or not isinstance(nodes, dict):
        return dict(model)
    # A run that ended before its model was built holds the config as it was typed, with no defaults spelt out.
    if not all(isinstance(node, dict) and node.keys() & {"frozen", "share"} for node in nodes.values()):
        return dict(model)
    upgraded = {**model, "language": LANGUAGE}
    upgraded["nodes"] = {path: upgraded_node(node) for path, node in model["nodes"].items()}
    if isinstance(model.get("cells"), dict):
        upgraded["cells"] = {name: upgraded_cell(cell) for name, cell in model["cells"].items()}
    return upgraded


def upgraded_node(node: Any) -> Any:
    if not isinstance(node, dict) or node.get("op") != "formula" or not isinstance(node.get("formula"), str):
        return node
    text = _with_widths(node["formula"], [SIZE])
    if "sum" in text or "mean" in text:  # the compiler drops the term, but the result keeps its axis
        text = f"({text}) + 0 * index({SIZE})"
    return node | {"formula": text}


def upgraded_cell(cell: Any) -> Any:
    if not isinstance(cell, dict) or not isinstance(cell.get("equations"), dict):
        return cell
    listed = [cell[key] for key in ("axes", "attends") if isinstance(cell.get(key), dict | list)]
    axes = [SIZE, *(name for names in listed for name in names)]
    return cell | {"equations": {name: _with_widths(str(text), axes) for name, text in cell["equations"].items()}}


def _with_widths(text: str, axes: Collection[str]) -> str:
    """Write `+AXIS` as the second argument of `max` and `min`, which is a value and not the axis."""
    with suppress(InputError):
        tree = parse_syntax(text)
        calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and len(node.args) == 2]
        calls = [
            call for call in calls if ast.unparse(call.func) in ("max", "min") and ast.unparse(call.args[1]) in axes
        ]
        for call in calls:
            call.args[1] = ast.UnaryOp(ast.UAdd(), call.args[1])
        return ast.unparse(tree) if calls else text
    return text

"""A case becomes an isolation config, with its arrays in a file beside it."""

import hashlib
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from safetensors.numpy import save

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE
from runner.base.plugins import plugin_of
from runner.graph.graph import describe
from runner.isolation import rows
from runner.isolation.case import Case
from runner.isolation.levels import describe_level
from runner.isolation.reading import VERSION


class _Dumper(yaml.SafeDumper):
    """Quotes each text that isn't a plain word: PyYAML and our reader disagree on which ones look like numbers."""

    def represent_text(self, text: str) -> yaml.Node:
        plain = re.fullmatch(r"[^\W\d][\w./]*", text) and text.lower() not in ("null", "true", "false")
        return self.represent_scalar("tag:yaml.org,2002:str", text, style=None if plain else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def write_case(case: Case, folder: Path, comment: str = "") -> Path:
    node = case.node
    stem = _file_stem(case.node.path)
    arrays: dict[str, Array] = {}

    def stored(name: str, array: Array | None) -> str | None:
        if array is None:
            return None
        arrays[name] = np.ascontiguousarray(array)
        return name

    cells: dict[str, Any] = {}
    ops: dict[str, Any] = {}
    settings = describe(node, cells, ops)
    inputs = {
        name: {"level": shape.level.name}
        | ({"dims": list(shape.dims)} if shape.classes is None else {"classes": shape.classes})
        | {"values": stored(f"inputs/{name}", case.batch.values[name])}
        for name, shape in case.shapes.items()
    }
    levels = rows.levels_of(node.input_shapes)
    config = {
        "version": VERSION,
        "node": node.path,
        "op": node.op.name,
        "requires": plugin_of(type(node.op)),
        "options": {key: value for key, value in settings.items() if key not in ("op", "input", "target", "frozen")},
        "cells": cells,
        "ops": ops,
        "levels": {n: describe_level(level, case.batch.layouts[n]) for n, level in levels.items() if level != EXAMPLE},
        "inputs": inputs,
        "weights": {name: stored(f"weights/{name}", array) for name, array in case.weights.items()},
        "expected": stored("expected", case.expected),
        "output_gradient": stored("output_gradient", case.output_gradient),
        "tolerance": {"value": case.tolerance.value, "gradient": case.tolerance.gradient},
        "arrays": f"{stem}.safetensors",
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{stem}.safetensors").write_bytes(save(arrays))
    filled = {key: value for key, value in config.items() if value}
    text = yaml.dump(filled, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    header = [comment] * bool(comment) + [f"Replay with: run task=isolate isolation_file={stem}.yaml"]
    path = folder / f"{stem}.yaml"
    path.write_text("".join(f"# {line}\n" for line in header) + text, encoding="utf-8")
    return path


def _file_stem(path: str) -> str:
    """Return the node's path, unless some file system would refuse it or take it for another's."""
    if re.fullmatch(r"[a-z0-9_][a-z0-9_.-]{0,100}", path):
        return path
    digest = hashlib.sha256(path.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_]', '_', path)[:60]}-{digest}"

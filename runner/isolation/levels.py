"""The `levels` of an isolation config: how its rows form sequences and trees."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.errors import InputError, suggest
from ops.plan.structure import EXAMPLE, Layout, Level
from runner.formats.trees import children_of, is_tree
from runner.isolation import rows

MOST_ROWS = 1_000_000
MOST_LEVELS = 8


@dataclass(frozen=True)
class LevelSpec:
    parent: str = EXAMPLE.name
    lengths: list[int] | None = None
    tree: bool = False
    leaves: str | None = None
    parents: list[list[int]] | None = None  # for each tree, each node's parent within it


def read_levels(specs: Mapping[str, LevelSpec]) -> dict[str, Level]:
    levels = {EXAMPLE.name: EXAMPLE}
    if len(specs) > MOST_LEVELS:
        raise InputError(f"a config may have at most {MOST_LEVELS} levels.", "levels")
    for name, spec in specs.items():
        key = f"levels.{name}"
        if name == EXAMPLE.name:
            raise InputError("the level 'example' always exists. Leave it out.", key)
        for other in (spec.parent, spec.leaves):
            if other is not None and other not in levels:
                raise InputError(f"the level {other!r} must come before {name!r}.{suggest(other, levels)}", key)
        tree = spec.tree or spec.parents is not None or spec.leaves is not None
        leaves = None if spec.leaves is None else levels[spec.leaves]
        if leaves and (leaves.tree or leaves.parent != levels[spec.parent]):
            raise InputError("`leaves` names a level of sequences with the same parent as the trees.", key)
        if tree and spec.lengths is not None:
            raise InputError("trees are given by `parents`, not by `lengths`.", key)
        levels[name] = Level(name, levels[spec.parent], tree, leaves)
    return levels


def read_layouts(
    specs: Mapping[str, LevelSpec], levels: Mapping[str, Level], row_counts: Mapping[str, int], binary: bool, seed: int
) -> dict[str, Layout]:
    """`row_counts` are those of the inputs that have values, by level."""
    inner = {name: specs[name] for name in levels if name != EXAMPLE.name}
    if set(row_counts) <= {EXAMPLE.name} and all(s.lengths is None and s.parents is None for s in inner.values()):
        examples = row_counts.get(EXAMPLE.name, rows.EXAMPLES)
        return rows.generate_layouts(levels, np.random.default_rng(seed), binary, examples)
    layouts: dict[str, Layout] = {}
    for name, spec in inner.items():
        key = f"levels.{name}"
        layout = _trees(spec, key, binary) if levels[name].tree else _sequences(spec, key)
        owners = layouts.setdefault(spec.parent, Layout.flat(len(layout.lengths))).rows
        if len(layout.lengths) != owners:
            message = f"{name!r} has {len(layout.lengths)} runs, but needs one for each of {owners} {spec.parent} rows."
            raise InputError(message, key)
        if spec.leaves is not None:
            counts = [len(tree) - len(set(tree) - {-1}) for tree in spec.parents or []]
            if counts != layouts[spec.leaves].lengths.tolist():
                raise InputError(f"these trees have {counts} leaves. Give {spec.leaves!r} those lengths.", key)
        layouts[name] = layout
    return layouts


def _sequences(spec: LevelSpec, key: str) -> Layout:
    if not spec.lengths or min(spec.lengths) < 0 or not 0 < sum(spec.lengths) <= MOST_ROWS:
        raise InputError(f"{key} needs `lengths`: the rows of each run, 1 to {MOST_ROWS:,} in all.", key)
    return Layout.packed(spec.lengths)


def _trees(spec: LevelSpec, key: str, binary: bool) -> Layout:
    if not spec.parents:
        raise InputError(f"{key} needs `parents`: for each tree, each node's parent, or -1 for the root.", key)
    for number, tree in enumerate(spec.parents, 1):
        if not is_tree(tree):
            raise InputError(f"tree {number} needs one root, with the parent -1, that every node leads to.", key)
        if binary and max(map(len, children_of(tree))) > 2:
            raise InputError(f"tree {number} has a node with over two children, but the cell is binary.", key)
    return rows.forest(spec.parents)


def describe_level(level: Level, layout: Layout) -> dict[str, Any]:
    """Return a level as a config writes it, for a layout without padding."""
    spec: dict[str, Any] = {"parent": level.parent.name} if level.parent and level.parent != EXAMPLE else {}
    if not level.tree or layout.parents is None:
        return spec | {"lengths": layout.lengths.tolist()}
    trees = [np.maximum(layout.parents[run] - run.start, -1).tolist() for run in layout.runs()]
    return spec | {"parents": trees} | ({"leaves": level.leaves.name} if level.leaves else {})

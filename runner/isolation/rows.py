"""Small batches: generated, cut from a real one, and laid out again with or without padding."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, Batch, Layout, Level, Shape, ranges

# Uneven, with a run of one, as that is where mistakes hide.
RUN_LENGTHS = (4, 1, 6, 3, 2)
EXAMPLES = 3


def levels_of(shapes: Iterable[Shape]) -> dict[str, Level]:
    """Return the levels that these shapes stand on, each after its parent and its leaves."""
    found = {EXAMPLE.name: EXAMPLE}

    def add(level: Level | None) -> None:
        if level is not None:
            add(level.parent)
            add(level.leaves)
            found[level.name] = level

    for shape in shapes:
        add(shape.level)
    return found


def select(
    batch: Batch,
    shapes: Mapping[str, Shape],
    examples: Sequence[int],
    padded: bool = False,
    longest: int | None = None,
    output: Shape | None = None,
) -> tuple[Batch, dict[str, Array]]:
    """Return a batch of these examples and, by level, the row of `batch` that each of its real rows came from.

    Padding holds NaN, or the last id. `longest` cuts sequences short, but never a tree. Carried state is dropped.
    The level of `output` is selected too.
    """
    levels = levels_of([*shapes.values(), *filter(None, [output])])
    leaves = {level.leaves.name for level in levels.values() if level.leaves}
    layouts = {EXAMPLE.name: Layout.flat(len(examples))}
    origins = {EXAMPLE.name: np.asarray(examples, np.int64)}
    for name, level in levels.items():
        if level.parent is None:
            continue
        source = batch.layouts[name]
        owners = origins[level.parent.name]
        above = layouts[level.parent.name]
        kept = source.lengths[owners]
        if longest and not level.tree and name not in leaves:
            kept = np.minimum(kept, longest)
        origins[name] = ranges(source.starts[owners], kept)
        lengths = np.zeros(above.rows, np.int64)
        lengths[above.real] = kept
        layout = _padded(lengths) if padded else Layout.packed(lengths)
        if source.parents is not None:
            moved = np.full(source.rows + 1, -1)  # the extra entry keeps -1 as -1
            moved[origins[name]] = layout.real
            parents = np.full(layout.rows, -1)
            parents[layout.real] = moved[source.parents[origins[name]]]
            layout = Layout(layout.rows, layout.starts, lengths, parents)
        layouts[name] = layout
    values = {}
    for name, shape in shapes.items():
        real = batch.values[name][origins[shape.level.name]]
        values[name] = spread(real, layouts[shape.level.name], np.nan if shape.classes is None else shape.classes - 1)
    return Batch(values, layouts), origins


def spread(real: Array, layout: Layout, padding: float) -> Array:
    """Return the real rows in their places, among padding rows."""
    rows = np.full((layout.rows, *real.shape[1:]), padding, np.float32 if real.dtype.kind == "f" else np.int64)
    rows[layout.real] = real
    return rows


def _padded(lengths: Array) -> Layout:
    width = int(lengths.max(initial=0)) + 1  # so that even the longest run has padding after it
    return Layout(width * len(lengths), np.arange(len(lengths)) * width, lengths)


def small_examples(batch: Batch, shapes: Mapping[str, Shape], count: int) -> list[int]:
    """Return the smallest examples that still have a few rows."""
    sizes = np.zeros(batch.layouts[EXAMPLE.name].rows, np.int64)
    for name, level in levels_of(shapes.values()).items():
        if level.parent == EXAMPLE:
            sizes = np.maximum(sizes, batch.layouts[name].lengths)
    return sorted(np.lexsort((sizes, sizes < 4))[:count].tolist())


def generate_layouts(
    levels: Mapping[str, Level], rng: np.random.Generator, binary: bool, examples: int = EXAMPLES
) -> dict[str, Layout]:
    layouts = {EXAMPLE.name: Layout.flat(examples)}
    for name, level in levels.items():
        if level.parent is None:
            continue
        lengths = np.resize(RUN_LENGTHS, layouts[level.parent.name].rows)
        if level.tree:  # the lengths count its leaves, as they do on its level of leaves
            layouts[name] = forest([_random_tree(leaves, rng, binary) for leaves in lengths])
        else:
            layouts[name] = Layout.packed(lengths)
    return layouts


def forest(trees: Sequence[Sequence[int]]) -> Layout:
    """`trees` give each node's parent, counted within its own tree, or -1."""
    layout = Layout.packed([len(tree) for tree in trees])
    parents = np.array([parent for tree in trees for parent in tree], np.int64)
    return Layout.packed(layout.lengths, np.where(parents < 0, -1, parents + np.repeat(layout.starts, layout.lengths)))


def _random_tree(leaves: int, rng: np.random.Generator, binary: bool) -> list[int]:
    """Random SHIFT and REDUCE transitions, so the nodes come children first."""
    parents: list[int] = []
    stack: list[int] = []
    while leaves or len(stack) > 1:
        if leaves and (len(stack) < 2 or rng.random() < 0.6):
            leaves -= 1
        else:
            for _ in range(2 if binary else rng.integers(1, len(stack) + 1)):
                parents[stack.pop()] = len(parents)
        stack.append(len(parents))
        parents.append(-1)
    return parents


def generate_values(shape: Shape, rows: int, rng: np.random.Generator, fractions: bool = False) -> Array:
    if shape.classes is not None:
        return rng.integers(0, shape.classes, rows)
    size = (rows, *shape.dims)
    return (rng.uniform(0.1, 0.9, size) if fractions else rng.standard_normal(size)).astype(np.float32)

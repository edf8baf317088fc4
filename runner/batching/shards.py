"""One rank's shard of a batch: some of its examples, which lie side by side on every level."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.ranks import Ranks
from ops.plan.structure import EXAMPLE, Batch, Layout, Level


def balanced(batch: Batch, tops: Sequence[Level], ranks: Ranks) -> range:
    """Return this rank's examples, so that all ranks have about as many rows. With few examples, some get none."""
    work = sum((batch.layouts[top.name].lengths for top in tops), np.ones(batch.layouts[EXAMPLE.name].rows, int))
    middles = 2 * np.cumsum(work) - work
    return of_owners(middles * ranks.count // max(2 * work.sum(), 1), ranks)


def of_owners(owners: Array, ranks: Ranks) -> range:
    """Return this rank's examples, given each example's rank in rising order."""
    return range(*np.searchsorted(owners, [ranks.rank, ranks.rank + 1]).tolist())


def cut(batch: Batch, levels: Sequence[Level], examples: range) -> Batch:
    """Return some examples of a batch that has no values yet. Rows keep their padding and their place in the whole."""
    own = {EXAMPLE.name: replace(Layout.flat(len(examples)), first=examples.start)}
    origins = {EXAMPLE.name: batch.origins[EXAMPLE.name][examples.start : examples.stop]}
    for level in levels:
        assert level.parent is not None
        whole = batch.layouts[level.name]
        runs = own[level.parent.name].place
        first, stop = np.append(whole.starts, whole.rows)[[runs.start, runs.stop]].tolist()
        rows = slice(first, stop)
        before = int(whole.lengths[: runs.start].sum())
        parents = _part(whole.parents, rows)
        own[level.name] = layout = replace(
            whole,
            rows=stop - first,
            starts=whole.starts[runs] - first,
            lengths=whole.lengths[runs],
            parents=None if parents is None else np.where(parents >= 0, parents - first, -1),
            steps=_part(whole.steps, rows),
            carry_in=_part(whole.carry_in, runs),
            carry_out=_part(whole.carry_out, runs),
            first=first,
            earlier=whole.lengths[: runs.start],
        )
        origins[level.name] = batch.origins[level.name][before : before + layout.count]
    return replace(batch, layouts=own, origins=origins)


def _part(values: Array | None, part: slice) -> Array | None:
    return None if values is None else values[part]

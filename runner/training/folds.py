"""Gives each member of an ensemble a fold of its own to validate on."""

from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE
from runner.data.copies import columns_of, find_originals
from runner.data.dataset import Dataset
from runner.fields.examples import Examples
from runner.inference.model import Model


def with_folds(dataset: Dataset, model: Model, members: int) -> tuple[Dataset, Array] | None:
    """Pool the training and validation rows. Return the data with that pool as both splits, and each example's fold.

    Return None where the validation rows were not drawn at random, or can't be shared out among the members.
    """
    if "valid" not in dataset.drawn or "valid" not in dataset.splits or dataset.holds_out_the_end:
        return None
    pool = dataset.splits["train"].joined([dataset.splits["valid"]])
    targets = [head.target for head in model.heads if head.target in pool.values]
    units = find_originals(columns_of(pool, model.fields_read))
    if dataset.groups:
        groups = np.concatenate([dataset.groups["train"], dataset.groups["valid"]])
        units = groups if units is None else _joined_by_copies(groups, units)
        if _largest(units) > max(pool.count / 2, _largest(groups)):
            return None
    folds = _deal(np.arange(pool.count) if units is None else units, _strata(pool, targets), members)
    if folds.max() + 1 < members:
        return None
    splits = dataset.splits | {"train": pool, "valid": pool}
    spellings = {split: raw_tokens for split, raw_tokens in dataset.spellings.items() if split == "test"}
    return replace(dataset, splits=splits, spellings=spellings, unpooled=dataset), folds


def _joined_by_copies(groups: Array, originals: Array) -> Array:
    """Return each example's group, where groups that share an example count as one."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    known, ids = np.unique(groups, return_inverse=True)
    links = coo_array((np.ones(len(ids)), (ids, ids[originals])), shape=(len(known), len(known)))
    return np.asarray(connected_components(links, directed=False)[1][ids])


def _largest(units: Array) -> int:
    return int(np.unique(units, return_counts=True)[1].max())


def _strata(pool: Examples, targets: list[str]) -> Array:
    """Return the class of each example, if it has one."""
    for name in targets:
        if pool.field_levels[name] == EXAMPLE.name and pool.values[name].ndim == 1:
            return pool.values[name]
    return np.zeros(pool.count, np.int8)


def _deal(units: Array, strata: Array, folds: int) -> Array:
    """Deal whole units to the folds in turn, by class and the largest first, so that the folds are alike."""
    _, firsts, unit_of, sizes = np.unique(units, return_index=True, return_inverse=True, return_counts=True)
    # No seed has a say, so that a run which goes on from this one's checkpoint has the same folds.
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    order = np.lexsort((shuffled, -sizes, strata[firsts]))
    fold_of = np.empty(len(sizes), np.int8)
    fold_of[order] = np.arange(len(sizes)) % folds
    return fold_of[unit_of]

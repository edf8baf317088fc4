"""Notices held-out examples that a model has trained on, by hashes of a sample that its checkpoint stores."""

import base64
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.base.console import warn
from runner.data.copies import columns_of, hashes_of
from runner.fields.examples import Examples
from runner.fields.schema import Schema

_MOST_STORED = 4096  # examples of one training set
_MOST_SAMPLES = 8  # training sets, along a chain of checkpoints
_MOST_HASHED = 2_000_000  # numbers
_FEWEST = 10  # examples. Fewer can't show how often examples repeat by chance


def with_trained_rows(schema: Schema, trained: Iterable[Examples]) -> Schema:
    """Return the schema with a sample of each of these training sets, after those that it has."""
    samples = (_sampled_hashes(examples, _MOST_STORED) for examples in trained)
    packed = [base64.b64encode(sample.tobytes()).decode() for sample in samples if len(sample)]
    return replace(schema, trained_rows=tuple(dict.fromkeys([*schema.trained_rows, *packed]))[-_MOST_SAMPLES:])


def check_held_out(schema: Schema, split: str, examples: Examples, advice: str | None = None) -> None:
    """Warn if the model has trained on a split's examples. With `advice`, refuse them."""
    if not schema.trained_rows or not (found := _count_trained(schema, examples)):
        return
    problem = f"the model trains or has trained on at least {found:,} of the {examples.count:,} {split} examples"
    if advice:
        raise InputError(f"{problem}, so they can't be held out. {advice}")
    warn(f"{problem}, so the {split} scores are better than new data will give.")


def _count_trained(schema: Schema, examples: Examples) -> int:
    """Count the examples that a stored sample has, or return 0 if new data would repeat about as many."""
    hashes = _sampled_hashes(examples, examples.count)
    most = 0
    for packed in schema.trained_rows:
        sample = np.frombuffer(base64.b64decode(packed), hashes.dtype)
        sizes = np.unique(sample, return_counts=True)[1]
        # A new example is in the sample about as often as one of the sample is in the rest of it (Good-Turing).
        by_chance = len(hashes) * (sizes[sizes > 1].sum() + 3) / len(sample)
        found = int(np.isin(hashes, sample).sum())
        if found > 2 + 1.5 * by_chance:
            most = max(most, found)
    return most


def _sampled_hashes(examples: Examples, most: int) -> Array:
    """Return 32 bits for each of some examples, which cover the inputs and the labels."""
    arrays = examples.values.values()
    # A forecast's windows are cut as they are needed, and are no rows of a file.
    if examples.count < _FEWEST or not all(isinstance(each, np.ndarray) for each in arrays):
        return np.zeros(0, "<u4")
    size = min(most, examples.count, _MOST_HASHED * examples.count // max(1, sum(each.size for each in arrays)))
    columns = columns_of(examples, sorted(examples.values))
    if size < _FEWEST or not columns:
        return np.zeros(0, "<u4")
    rows = np.sort(np.random.default_rng(0).choice(examples.count, size, replace=False))
    return hashes_of([column.take(np.column_stack([rows, rows + 1])) for column in columns]).astype("<u4")

"""The log-probability that a language model gives each of its sequences."""

import numpy as np

from ops.base.arrays import Array
from ops.layers.base import log_softmax
from ops.plan.structure import EXAMPLE, Batch


def sequence_log_probabilities(scores: Array, batch: Batch, previous: str, level: str) -> Array:
    """For each example, of its tokens and its end. A row's target is the next row's token, or after the last row, the
    boundary that the next sequence starts with.
    """
    layout = batch.layouts[level]
    targets = np.roll(batch.values[previous][layout.real], -1)
    probabilities = log_softmax(scores[layout.real])[np.arange(len(targets)), targets]
    owners = np.arange(len(layout.lengths)).repeat(layout.lengths)
    return np.bincount(owners, probabilities, batch.layouts[EXAMPLE.name].rows)

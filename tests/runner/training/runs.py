"""Reads and compares what runs have left."""

import numpy as np

from runner.store.checkpoint import load_checkpoint


def kept(outcome):
    return load_checkpoint(outcome.folder).weights


def last(outcome):
    return load_checkpoint(outcome.folder, "last").weights


def assert_same_run(one, other):
    assert one.folder != other.folder
    for which in ("best", "last"):
        mine, theirs = (load_checkpoint(outcome.folder, which) for outcome in (one, other))
        assert mine.step == theirs.step
        np.testing.assert_equal(mine.weights, theirs.weights)
    np.testing.assert_equal(mine.training.optimizer, theirs.training.optimizer)
    assert one.result["metrics"] == other.result["metrics"]

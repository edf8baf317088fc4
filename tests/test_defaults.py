"""A loose floor under the untuned experiments, on small real tasks."""

import os
from pathlib import Path

import pytest

from benchmarks.defaults import tasks_in, treadle

# The most log loss for a table, or the most error rate. A model that doesn't suit its kind of data is well above it.
CEILINGS = {"credit-g": 0.54, "segment": 0.09, "GunPoint": 0.06, "JapaneseVowels": 0.04, "emotion": 0.31}


@pytest.mark.slow
@pytest.mark.parametrize("name", CEILINGS)
def test_the_defaults_come_near_the_usual_tools(name):
    folder = os.environ.get("TREADLE_TEST_TASKS")
    if not folder:
        pytest.skip("TREADLE_TEST_TASKS doesn't name a folder of tasks, as benchmarks/defaults.py reads them")
    [task] = tasks_in(Path(folder), [name])
    error, _ = treadle(task)
    assert error < CEILINGS[name]

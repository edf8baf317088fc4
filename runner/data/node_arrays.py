"""Nodes' values as NumPy files, with a row for each row of the input."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ops.base.atomic import replacing
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE
from runner.data.predicted import Prediction
from runner.data.unlabelled import Unlabelled

SUFFIXES = (".npy", ".npz")


def write(path: Path, unlabelled: Unlabelled, outputs: Mapping[str, Prediction]) -> None:
    """A row that gave no example is NaN. Sequences lie end to end, with their lengths as `NODE_lengths`."""
    examples, positions = unlabelled.examples, np.asarray(unlabelled.raw.positions)
    arrays: dict[str, Any] = {}
    for name, output in outputs.items():
        if (level := examples.levels[output.level or EXAMPLE.name]) == EXAMPLE:
            arrays[name] = np.full((len(unlabelled.rows), *output.values.shape[1:]), np.nan, np.float32)
            arrays[name][positions] = output.values
        else:
            spans = (examples.rows_of(level, at, at + 1) for at in range(examples.count))
            arrays |= {name: output.values, f"{name}_lengths": np.zeros(len(unlabelled.rows), np.int64)}
            arrays[f"{name}_lengths"][positions] = [rows.stop - rows.start for rows in spans]
    if (alone := path.suffix.lower() == ".npy") and len(arrays) > 1:
        raise InputError(f"a .npy file holds one array, and there are {', '.join(arrays)}. Use .npz.", "output")
    with replacing(path) as partial, partial.open("wb") as file:
        if alone:
            np.save(file, *arrays.values())
        else:
            np.savez(file, **arrays)

"""Where each series' splits end. They go by time, so that no series is trained on another's future."""

from collections.abc import Collection

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from runner.fields.series.options import SeriesOptions
from runner.fields.series.panel import Panel

HELD_OUT = 0.1  # the default share of each of validation and test
HORIZONS_FOR = {"valid": 3, "test": 10}  # a file shorter than so many horizons has no such split by default


def split_ends(panel: Panel, options: SeriesOptions, files: list[str], filed: Collection[str]) -> dict[str, Array]:
    """Return, by split, the row of each series that it stops before.

    `files` names the split of each of the panel's files, and `filed` every split that has a file.
    """
    readings, horizon, starts = panel.readings, options.horizon or 1, panel.offsets[:-1]
    seen = ~np.isnan(readings.targets).all(1)

    def ends_of(chosen: Array) -> Array:
        ends = starts.copy()
        np.maximum.at(ends, readings.series[chosen], panel.rows[chosen] + 1)
        return ends

    own = seen & (readings.files == 0)
    # One time line for all. Series with no times of their own are taken to end together.
    moments = panel.steps
    if readings.counted:
        moments = panel.rows - ends_of(own)[readings.series]
    first, stop = int(moments[own].min()), int(moments[own].max()) + 1
    lengths: dict[str, int] = {}
    for split in ("test", "valid"):
        if split not in filed:
            taken = sum(lengths.values())
            if split == "test" and "valid" in filed:  # it would lie before the validation file
                if getattr(options, f"{split}_fraction") or options.split_steps.test:
                    raise InputError(
                        "a test split comes after validation: give data.test with data.valid.", "data.valid"
                    )
                continue
            lengths[split] = _length(split, options, moments[own], stop, taken, horizon)
    train_stop = (
        stop - sum(lengths.values()) if options.split_steps.train is None else first + options.split_steps.train
    )
    if stop - first == 1 and len(readings.columns.targets) > 1:
        problem = f"{readings.source} has only one row for each series."
        raise InputError(f"{problem} If the columns are its times, set data.layout=series_per_row.", "data.layout")
    if train_stop - first < 2 or train_stop + sum(lengths.values()) > stop:
        raise InputError(
            f"{readings.source} spans {stop - first:,} steps, too few for training and {sum(lengths.values()):,} "
            "held-out steps. Give more rows, or lower data.horizon, the fractions or data.split_steps."
        )
    ends = {"train": ends_of(own & (moments < train_stop))}
    for split in ("valid", "test"):
        if split in files:
            ends[split] = ends_of(seen & (readings.files <= files.index(split)))
        elif lengths.get(split):
            train_stop += lengths[split]
            ends[split] = ends_of(own & (moments < train_stop))
    return ends


def _length(split: str, options: SeriesOptions, moments: Array, stop: int, taken: int, horizon: int) -> int:
    """In steps. `taken` are those after it."""
    steps, fraction = getattr(options.split_steps, split), getattr(options, f"{split}_fraction")
    if steps is not None:
        if fraction is not None:
            raise InputError(f"give data.split_steps.{split} or data.{split}_fraction, not both.")
        return int(steps)
    too_short = stop - moments.min() < HORIZONS_FOR[split] * horizon
    if fraction == 0 or (fraction is None and too_short):
        return 0
    later = np.mean(moments >= stop - taken) + (fraction or HELD_OUT)
    return max(horizon, stop - taken - int(np.quantile(moments, max(0, 1 - later), method="higher")))

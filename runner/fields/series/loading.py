"""Makes a forecast's splits of its tables: joins those that continue each other, cuts by time and lays out windows."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import ranges
from runner.fields.series.history import History
from runner.fields.series.options import SeriesOptions
from runner.fields.series.panel import Panel
from runner.fields.series.readings import ROLES, Readings, Trained, readings_of
from runner.fields.series.spec import WindowSpec
from runner.fields.series.splits import split_ends
from runner.fields.series.windows import SeriesWindows
from runner.fields.table import Table


def load_windows(
    tables: Mapping[str, Table], options: SeriesOptions, spec: WindowSpec | None, notes: list[str]
) -> tuple[WindowSpec, dict[str, SeriesWindows]]:
    """Return the windows of each split, and how they are cut. `spec` is a checkpoint's."""
    joined: Readings | None = None
    joined_splits: list[str] = []
    apart: dict[str, Readings] = {}
    for split, table in tables.items():
        trained = spec.trained if spec else Trained(joined.columns, joined.class_inputs) if joined else None
        readings = readings_of(table, options, trained)
        whole = readings if split == "train" else joined and joined.followed_by(readings)
        if whole:
            joined = whole
            joined_splits.append(split)
        else:
            apart[split] = readings
    windows: dict[str, SeriesWindows] = {}
    if joined:
        panel = Panel(joined, spec.calendar if spec else None, options, notes)
        ends = split_ends(panel, options, joined_splits, tables)
        if not (np.minimum(ends["train"][panel.series], panel.end) - panel.first >= 2).any():
            raise InputError(f"no series of {joined.source} has two values in the training split.")
        spec = spec or WindowSpec.fit(panel, ends["train"], options)
        windows = _split(History(panel, spec, ends["train"], options.floor), ends, options.stride)
        notes += _description(panel, spec, ends)
    assert spec is not None
    for split, readings in apart.items():
        windows[split] = _on_its_own(Panel(readings, spec.calendar, options, notes), spec, options)
        notes.append(
            f"{readings.source} doesn't take up the training series where they end, so it is scored on its own, "
            "with its first rows as context. Any of its rows that were trained on will flatter the scores."
        )
    return spec, windows


def fingerprint(windows: SeriesWindows) -> str:
    """Return a hash of the rows up to the split's end, counted from each series' start."""
    history, panel = windows.history, windows.panel
    lengths = np.maximum(windows.ends - panel.first, 0)
    rows = ranges(panel.first, lengths)
    values = np.nan_to_num(panel.values[panel.column.repeat(lengths), rows], nan=np.inf)
    origins = windows.origins - panel.first[windows.channels]
    digest = hashlib.sha256()
    for array in (values, origins, history.past[rows], history.known[rows], history.static):
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()[:16]


def _split(history: History, ends: Mapping[str, Array], stride: int | None) -> dict[str, SeriesWindows]:
    panel = history.panel
    stops = np.minimum(ends["train"][panel.series], panel.end)
    windows = {"train": SeriesWindows.for_training(history, stops)}
    for split in list(ends)[1:]:
        starts = np.maximum(stops, panel.first + 1)
        stops = np.maximum(stops, np.minimum(ends[split][panel.series], panel.end))
        windows[split] = SeriesWindows.for_scoring(history, starts, stops, stride)
    return windows


def _on_its_own(panel: Panel, spec: WindowSpec, options: SeriesOptions) -> SeriesWindows:
    starts = panel.first + np.clip(panel.end - panel.first - spec.horizon, 1, spec.context)
    ends = np.zeros(len(panel.offsets) - 1, np.int64)
    np.maximum.at(ends, panel.series, starts)
    return SeriesWindows.for_scoring(History(panel, spec, ends, options.floor), starts, panel.end, options.stride)


def _description(panel: Panel, spec: WindowSpec, ends: Mapping[str, Array]) -> list[str]:
    lengths = np.diff([panel.offsets[:-1], *ends.values()], axis=0).max(1)
    order = " in the file's order" if panel.readings.counted else ""
    order = f" by {' and '.join(map(repr, spec.columns.time))}" if spec.columns.time else order
    zone = f" in {panel.readings.zone}" if panel.readings.zone else ""
    steps = ", ".join(f"{length:,} {split}" for split, length in zip(ends, lengths.tolist(), strict=True))
    span = spec.adjustment.span if spec.adjustment else spec.context
    longer = f" ({span} for smoothing)" * (span > spec.context)
    lines = [
        f"{panel.readings.source}: {len(panel.series):,} series{order}, in steps of {spec.calendar}{zone}, with a "
        f"season of {spec.season}. Forecasting {spec.horizon} steps from the {spec.context} before{longer}. "
        f"Steps: {steps}."
    ]
    inputs = {role: ", ".join(map(str, getattr(spec, role))) for role in ROLES} | {"calendar": str(spec.dates)}
    if described := [f"{role}: {columns}" for role, columns in inputs.items() if columns]:
        lines.append(f"Inputs beside the target are {'; '.join(described)}.")
    return lines

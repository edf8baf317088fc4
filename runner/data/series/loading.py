"""Loads a forecast's data: reads its files, splits them by time, and lays out the windows."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import ranges
from runner.data.config import DataConfig
from runner.data.dataset import Dataset
from runner.data.series.framing import Framing
from runner.data.series.panel import Panel
from runner.data.series.periods import split_ends
from runner.data.series.readings import Readings, readings_of
from runner.data.series.windows import ScaledPanel, SeriesWindows
from runner.data.sources import open_source
from runner.data.table import read_table
from runner.fields.schema import Schema
from runner.fields.types.window import Window
from runner.formats.base import Content
from runner.formats.many import matches
from runner.formats.options import Dialect
from runner.formats.report import ReadingNotes

MOST_SCORED = 300_000  # values in a held-out split, unless data.stride is set


def load_series(
    config: DataConfig,
    data_root: Path | str | None,
    schema: Schema | None,
    splits: Collection[str] | None,
    given: Mapping[str, Content],
) -> Dataset:
    for key in ("fields", "folds", "group", "types"):
        if getattr(config, key):
            raise InputError(
                f"a forecast makes its own fields and splits by time, so it takes no {key}.", f"data.{key}"
            )
    notes: list[str] = []
    framing, dialect = (framing_of(schema, config), schema.dialect) if schema else (None, None)
    origins = _origins(config, data_root, given, notes)
    if framing and splits == ["test"] and "test" in origins and _is_gone(origins["train"]):
        del origins["train"]  # a labelled file can be scored without it
    joined, files, apart = None, list[str](), {}
    for split, origin in origins.items():
        readings, found = read_readings(origin, split, config, framing or joined, dialect, notes)
        dialect = dialect or found
        if whole := readings if split == "train" else joined and joined.followed_by(readings):
            joined, files = whole, [*files, split]
        else:
            apart[split] = readings
    windows: dict[str, SeriesWindows] = {}
    if joined:
        panel = Panel(joined, framing.clock if framing else None, notes)
        ends = split_ends(panel, config, files, origins)
        framing = framing or Framing.fit(panel, ends["train"], config)
        windows = _split(ScaledPanel(panel, framing, ends["train"]), ends, config.stride)
        notes.append(_describe(windows["train"], ends))
    assert framing is not None
    for split, readings in apart.items():
        windows[split] = _on_its_own(Panel(readings, framing.clock, notes), framing, config.stride)
        notes.append(
            f"{readings.sources[0]} doesn't take up the training series where they end, so it is scored on its own, "
            "with its first rows as context. Any of its rows that were trained on will flatter the scores."
        )
    stored = {"future": asdict(framing)}
    fields = {
        name: Window().fitted(name=name, shape=shape, framing=stored.get(name))
        for name, shape in framing.shapes.items()
    }
    wanted = (split for split in ("train", "valid", "test") if splits is None or split in splits)
    chosen = {split: windows[split] for split in wanted if split in windows and windows[split].count}
    fingerprints = {split: _fingerprint(each) for split, each in chosen.items()}
    return Dataset(schema or Schema(dict(fields), dialect), dict(chosen), fingerprints, notes)


def framing_of(schema: Schema, config: DataConfig) -> Framing:
    future = schema.fields.get("future")
    if not isinstance(future, Window) or future.framing is None:
        raise InputError("the checkpoint is not of a forecast, so it can't read this data.", "data.horizon")
    framing = Framing.from_mapping(future.framing)
    framing.check(config)
    return framing


def read_readings(
    origin: Path | Content,
    title: str,
    config: DataConfig,
    earlier: Framing | Readings | None,
    dialect: Dialect | None,
    notes: list[str],
) -> tuple[Readings, Dialect]:
    """`earlier` has settled which columns there are, and which of them hold classes."""
    report = ReadingNotes(str(origin) if isinstance(origin, Path) else title)
    targets = [config.target] if isinstance(config.target, str) else config.target or []
    named = [str(name) for name in (config.series, config.time, *targets, *config.past, *config.known) if name]
    table = read_table(origin, config, [*named, *config.static, "*"], report, dialect)
    readings = readings_of(
        table, report.source, config, *((earlier.columns, earlier.texts) if earlier else (None, None))
    )
    notes.extend(report.summary())
    return readings, table.dialect


def _origins(
    config: DataConfig, data_root: Path | str | None, given: Mapping[str, Content], notes: list[str]
) -> dict[str, Path | Content]:
    source, origins = None if "train" in given else open_source(config, data_root, 0), dict[str, Path | Content]()
    for split in ("train", "valid", "test"):
        if split in given or getattr(config, split):
            origins[split] = given[split] if split in given else Path(getattr(config, split)).expanduser()
        elif source and split in source.splits:
            origins[split] = source.open(split, notes)
    return origins


def _is_gone(origin: Path | Content) -> bool:
    return isinstance(origin, Path) and not matches(origin)


def _split(history: ScaledPanel, ends: Mapping[str, Array], stride: int | None) -> dict[str, SeriesWindows]:
    panel, windows = history.panel, {}
    stops = np.minimum(ends["train"][panel.series], panel.end)
    # A short series gives up half its rows as context, at most. The last windows have only part of their future.
    starts = panel.first + np.clip((stops - panel.first) // 2, 1, history.framing.context)
    counts = np.maximum(stops - starts, 0)
    if not counts.any():
        raise InputError(f"no series of {panel.readings.sources[0]} has two values in the training split.")
    windows["train"] = SeriesWindows(history, np.arange(len(counts)).repeat(counts), ranges(starts, counts), stops)
    for split in list(ends)[1:]:
        starts = np.maximum(stops, panel.first + 1)
        stops = np.maximum(stops, np.minimum(ends[split][panel.series], panel.end))
        windows[split] = _held_out(history, starts, stops, stride)
    return windows


def _on_its_own(panel: Panel, framing: Framing, stride: int | None) -> SeriesWindows:
    starts = panel.first + np.clip(panel.end - panel.first - framing.horizon, 1, framing.context)
    ends = np.zeros(len(panel.offsets) - 1, np.int64)
    np.maximum.at(ends, panel.series, starts)
    return _held_out(ScaledPanel(panel, framing, ends), starts, panel.end, stride)


def _held_out(history: ScaledPanel, starts: Array, stops: Array, stride: int | None) -> SeriesWindows:
    """Origins whose whole horizon fits, or else the first alone."""
    horizon = history.framing.horizon
    fitting = np.where(stops > starts, np.maximum(stops - starts - horizon + 1, 1), 0)
    if stride is None:
        stride = max(1, -(-int(fitting.sum()) * horizon // MOST_SCORED))
        while np.gcd(stride, history.framing.season) > 1:  # else every origin would be at one time of day
            stride += 1
    counts = -(-fitting // stride)
    origins = (starts + (fitting - 1) % stride).repeat(counts) + stride * ranges(0 * counts, counts)
    return SeriesWindows(history, np.arange(len(counts)).repeat(counts), origins, stops)


def _describe(train: SeriesWindows, ends: Mapping[str, Array]) -> str:
    panel, framing = train.panel, train.framing
    lengths = np.diff([panel.offsets[:-1], *ends.values()], axis=0).max(1)
    time = f"by {framing.columns.time!r}" if framing.columns.time else "in the file's order"
    return (
        f"{panel.readings.sources[0]}: {len(panel.series):,} series {time}, in steps of {framing.clock}, with a season "
        f"of {framing.season}. Forecasting {framing.horizon} steps from the {framing.context} before. Steps: "
        + ", ".join(f"{length:,} {split}" for split, length in zip(ends, lengths.tolist(), strict=True))
        + "."
    )


def _fingerprint(windows: SeriesWindows) -> str:
    """Of the rows up to the split's end, counted from each series' start."""
    history, panel, digest = windows.history, windows.panel, hashlib.sha256()
    rows = ranges(panel.first, lengths := np.maximum(windows.ends - panel.first, 0))
    values = panel.values[panel.column.repeat(lengths), rows]
    inputs = (history.past[rows], history.known[rows], history.static)
    for array in (np.nan_to_num(values, nan=np.inf), windows.origins - panel.first[windows.channels], *inputs):
        digest.update(np.ascontiguousarray(array).tobytes())
    return digest.hexdigest()[:16]

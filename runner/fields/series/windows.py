"""A forecast's examples. Each is an origin in a channel, and its fields are cut from the series when a batch asks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.plan.structure import EXAMPLE, ranges
from runner.fields.examples import Examples
from runner.fields.series.cutting import AdjustedWindows, PlainWindows, Windows
from runner.fields.series.history import History

MOST_SCORED = 300_000  # values in a held-out split, unless data.stride is set
ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class View:
    """Stands in for a field's array, and makes only the rows that are asked for."""

    cut: Callable[[Array], Array]  # from windows to `[windows, rows of each, width]`
    shape: tuple[int, int]
    rows_each: int
    ndim = 2

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self.take(np.arange(len(self)))

    def take(self, rows: Array, axis: int = 0) -> Array:
        if not len(rows):
            return np.zeros((0, self.shape[1]), np.float32)
        starts = rows[:: self.rows_each]
        if np.array_equal(
            rows, (starts[:, None] // self.rows_each * self.rows_each + np.arange(self.rows_each)).ravel()
        ):
            return self._whole(starts // self.rows_each)
        windows, steps = np.divmod(rows, self.rows_each)
        opens = np.diff(windows, prepend=-1) != 0
        return self._whole(windows[opens]).take((np.cumsum(opens) - 1) * self.rows_each + steps, axis=0)

    def _whole(self, windows: Array) -> Array:
        return self.cut(windows).astype(np.float32, copy=False).reshape(-1, self.shape[1])


class SeriesWindows(Examples):
    refits_on = ("valid", "test")  # the latest rows matter most
    has_one_scale = False
    review = "forecasts"

    def __init__(self, history: History, channels: Array, origins: Array, ends: Array) -> None:
        """An origin is the first row to forecast. `ends` gives the row of each channel where targets stop."""
        self.history, self.panel, self.spec = history, history.panel, history.spec
        self.channels, self.origins, self.ends = channels, origins, ends
        self._latest: dict[type[Windows], tuple[Array, Windows]] = {}
        count, shapes, lengths = len(origins), self.spec.shapes, self.spec.lengths
        views: dict[str, Any] = {
            name: View(partial(self._field, name), (count * lengths[shape.level], shape.width), lengths[shape.level])
            for name, shape in shapes.items()
        }
        super().__init__(
            count,
            {level.name: level for level in lengths},
            {name: shape.level.name for name, shape in shapes.items()},
            views,
            {level.name: np.arange(count + 1) * length for level, length in lengths.items() if level != EXAMPLE},
            source=self.panel.readings.tables[-1].source,
        )

    @staticmethod
    def for_training(history: History, stops: Array) -> SeriesWindows:
        """Return a window at nearly every row before `stops`. The last have only part of their future."""
        panel, spec = history.panel, history.spec
        lengths = stops - panel.first
        # A short series gives up half its rows as context, at most.
        context = np.maximum(lengths // 4, np.minimum(lengths // 2, max(2 * spec.season, 6)))
        starts = panel.first + np.clip(context, 1, spec.context)
        counts = np.maximum(stops - starts, 0)
        return SeriesWindows(history, np.arange(len(counts)).repeat(counts), ranges(starts, counts), stops)

    @staticmethod
    def for_scoring(history: History, starts: Array, stops: Array, stride: int | None) -> SeriesWindows:
        """Return the windows whose whole horizon fits between `starts` and `stops`, or else the first alone."""
        horizon = history.spec.horizon
        fitting = np.where(stops > starts, np.maximum(stops - starts - horizon + 1, 1), 0)
        if stride is None:
            stride = max(1, -(-int(fitting.sum()) * horizon // MOST_SCORED))
            while np.gcd(stride, history.spec.season) > 1:  # else every origin would be at one time of day
                stride += 1
        counts = -(-fitting // stride)
        origins = (starts + (fitting - 1) % stride).repeat(counts) + stride * ranges(0 * counts, counts)
        return SeriesWindows(history, np.arange(len(counts)).repeat(counts), origins, stops)

    def joined(self, others: Sequence[Examples]) -> SeriesWindows:
        """Return the training windows up to the end of the last of the held-out splits that continue these series."""
        ends = [
            each.ends for each in (self, *others) if isinstance(each, SeriesWindows) and each.history is self.history
        ]
        return self.for_training(self.history, np.max(ends, axis=0))

    def reaching_into(self, held_out: Sequence[Examples]) -> Array:
        """Return which windows reach the time from which a series of the same name is held out."""
        panel = self.panel
        channels = {panel.name_of(channel): channel for channel in range(len(panel.series))}
        stops = panel.end.copy()  # by channel, its first row that is held out
        for split in (each for each in held_out if isinstance(each, SeriesWindows)):
            other = split.panel
            for theirs, window in zip(*np.unique(split.channels, return_index=True), strict=True):
                if (channel := channels.get(other.name_of(theirs))) is None:
                    continue
                start = other.readings.times[np.searchsorted(other.rows, split.origins[window])]
                first, last = panel.bounds[panel.series[channel] :][:2]
                reading = first + np.searchsorted(panel.readings.times[first:last], start)
                if reading < last:
                    stops[channel] = min(stops[channel], panel.rows[reading])
        return np.minimum(self.origins + self.spec.horizon, panel.end[self.channels]) > stops[self.channels]

    def channels_at(self, places: Array) -> Array:
        """Return the channels of these rows of `future`."""
        return self.channels[places // self.spec.horizon]

    def restore(self, places: Array, values: Array) -> Array:
        """Turn what a model sees at these rows of `future` into the file's units."""
        channels = self.channels_at(places)[:, None]
        return values * self.history.scale[channels] + self.history.shift[channels]

    def bounded(self, places: Array, values: Array) -> Array:
        """Raise forecasts, in the model's units, to their series' floor."""
        history, channels = self.history, self.channels_at(places)[:, None]
        return np.maximum(values, (history.floor[channels] - history.shift[channels]) / history.scale[channels])

    def in_file_units(self, field: Any, places: Array, values: Array) -> Array:
        return self.restore(places, values)

    def baselines(self) -> Iterator[tuple[str, Array, Array]]:
        horizon = self.spec.horizon
        for windows in np.array_split(np.arange(self.count), min(self.count, 1 + self.count * horizon // ROWS_AT_ONCE)):
            places = np.arange(windows[0] * horizon, (windows[-1] + 1) * horizon)
            for name, values in self.naive_forecasts(windows).items():
                yield name, places, values

    def naive_forecasts(self, windows: Array) -> dict[str, Array]:
        """Return the forecasts that need no model, as rows of `future`."""
        both = self._field("naive_forecasts", windows).reshape(-1, 2).astype(np.float32)
        return {"naive": both[:, :1], "seasonal_naive": both[:, 1:]}

    def _field(self, name: str, windows: Array) -> Array:
        kind = next(kind for kind in (Windows, PlainWindows, AdjustedWindows) if hasattr(kind, name))
        latest = self._latest.get(kind)
        if latest is None or not np.array_equal(latest[0], windows):  # a batch asks for several fields in turn
            channels = self.channels[windows]
            latest = windows, kind(self.history, channels, self.origins[windows], self.ends[channels])
            self._latest[kind] = latest
        return getattr(latest[1], name)

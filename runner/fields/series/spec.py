"""What training settles about a forecast's windows. The schema stores it."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import InputError
from ops.plan.structure import EXAMPLE, Level, Shape
from runner.fields.series.adjustment import Adjustment, best_decay
from runner.fields.series.calendar import Calendar, frequency_of
from runner.fields.series.covariates import Covariate
from runner.fields.series.date_inputs import DateInputs
from runner.fields.series.options import SeriesOptions, listed
from runner.fields.series.panel import Panel
from runner.fields.series.readings import ROLES, Columns, Trained

T = TypeVar("T")
PATCHES = Level("patches", EXAMPLE)
AHEAD = Level("ahead", EXAMPLE)
BEHIND = Level("behind", EXAMPLE)
ANCHORS = 5  # what `ahead` tells each step of the past
LONGEST_SEASON = 400  # that is looked for
MOST_SMOOTHED = 128  # steps
MOST_SEASONS = 16  # that a seasonal pattern is estimated from
SAMPLED_WINDOWS = 500


@dataclass(frozen=True)
class WindowSpec:
    columns: Columns
    calendar: Calendar
    context: int
    horizon: int
    season: int
    patch: int
    past: list[Covariate]
    known: list[Covariate]
    static: list[Covariate]
    # The defaults from here on are what a checkpoint of release 0.1 gets.
    dates: DateInputs = field(default_factory=DateInputs)
    adjustment: Adjustment | None = None
    signed: list[str] | None = None  # the channels that went below zero in training; None lets all do so
    mostly_signed: bool = True  # so a series that training never saw may go below zero too
    covariate_share: float = 0.25  # in `past`, where their many columns would drown the target's

    @staticmethod
    def fit(panel: Panel, train_ends: Array, options: SeriesOptions) -> WindowSpec:
        readings, horizon = panel.readings, options.horizon or 1
        ends = np.minimum(panel.end, train_ends[panel.series])
        channels = np.flatnonzero(ends > panel.first).tolist()
        trained = [panel.values[panel.column[at], panel.first[at] : ends[at]] for at in channels]
        season = options.season or panel.calendar.season or _find_season(sorted(trained, key=len)[::-1][:50])
        length = int(np.quantile(panel.end - panel.first, 0.9))
        ideal = min(max(4 * horizon, 8 * season, 32), max(512, 2 * season))
        context = options.context or max(2, min(ideal, -(-length // season) * season))
        training = panel.rows < train_ends[readings.series]
        covariates: dict[str, Any] = {
            role: [Covariate.fit(name, readings.inputs[name][training], role) for name in getattr(options, role)]
            for role in ROLES
        }
        signed = [panel.name_of(at) for at, values in zip(channels, trained, strict=True) if (values < 0).any()]
        reach = options.context or min(length, max(map(len, trained), default=0))
        return WindowSpec(
            readings.columns,
            panel.calendar,
            context,
            horizon,
            season,
            patch=options.patch or (season if 4 <= context / season <= 32 else -(-context // 16)),
            **covariates,
            dates=DateInputs.fit(panel, training, options),
            adjustment=_fit_adjustment(trained, panel.calendar, reach, options.context, horizon, season),
            signed=signed,
            mostly_signed=2 * len(signed) > len(trained),
        )

    def to_mapping(self) -> dict[str, Any]:
        return dict(_stored(self))

    @staticmethod
    def from_mapping(stored: dict[str, Any]) -> WindowSpec:
        parts = dict(stored)
        parts |= {role: [_restored(Covariate, each) for each in stored[role]] for role in ROLES}
        parts["columns"] = _restored(Columns, {role: listed(names) for role, names in stored["columns"].items()})
        parts["calendar"] = (
            _from_clock(**stored["clock"]) if "clock" in stored else _restored(Calendar, parts["calendar"])
        )
        parts["dates"] = _restored(DateInputs, stored.get("dates", {}))
        parts["adjustment"] = stored.get("adjustment") and _restored(Adjustment, stored["adjustment"])
        return _restored(WindowSpec, parts)

    def check(self, options: SeriesOptions) -> None:
        """Refuse settings that a trained model can't take."""
        settled = {name: getattr(self, name) for name in ("context", "horizon", "season", "patch")}
        settled |= {role: [each.name for each in getattr(self, role)] for role in ROLES}
        settled |= {"holidays": self.dates.country, "calendar": self.dates.parts, "frequency": self.calendar.frequency}
        if self.calendar.frequency is None:
            settled["frequency"] = str(self.calendar.step)
        for name, value in settled.items():
            if getattr(options, name) not in (None, value):
                problem = f"the checkpoint was trained with {name}={value}, which can't change."
                raise InputError(f"{problem} Drop the override, or train a new model.", f"data.{name}")

    @property
    def trained(self) -> Trained:
        class_inputs = [each.name for role in ROLES for each in getattr(self, role) if each.classes is not None]
        return Trained(self.columns, class_inputs, self.calendar)

    @property
    def lengths(self) -> dict[Level, int]:
        """The rows of one window on each level."""
        lengths = {EXAMPLE: 1, PATCHES: -(-self.context // self.patch), AHEAD: self.horizon}
        return lengths | ({BEHIND: self.adjustment.smoothed} if self.adjustment else {})

    @property
    def shapes(self) -> dict[str, Shape]:
        """By field. docs/forecasting.md says what each holds."""
        past, known, static = (sum(each.width for each in getattr(self, role)) for role in ROLES)
        widths = {
            "past": (EXAMPLE, self.context * (1 + past + known) + static),
            "patches": (PATCHES, self.patch * (1 + past + known) + static),
            "ahead": (AHEAD, ANCHORS + ANCHORS * known + known + self.dates.width + static),
            "units": (AHEAD, 2),
            "future": (AHEAD, 1),
        }
        if self.adjustment:
            long_cycle = 2 * bool(self.adjustment.long_cycle)
            holidays = self.dates.holiday_width
            numbers = sum(each.classes is None for each in self.known)
            widths |= {
                "adjusted_steps": (BEHIND, 2),
                "adjusted_past": (EXAMPLE, self.adjustment.recent * (1 + past) + 4 + static),
                "adjusted_ahead": (AHEAD, 2 + long_cycle + self.dates.width - holidays + numbers + static),
                "adjusted_events": (AHEAD, 1 + 2 * (4 * known + holidays)),
                "adjusted_units": (AHEAD, 2),
                "steps_ahead": (AHEAD, 1),
                "is_intermittent": (AHEAD, 1),
                "naive_forecasts": (AHEAD, 2),
            }
        return {name: Shape(level, (width,)) for name, (level, width) in widths.items()}


# The keys under which a checkpoint holds each class's attributes, in their order.
_STORED_KEYS: dict[type, str] = {
    WindowSpec: "columns calendar context horizon season patch past known static dates adjustment signed mostly_signed "
    "covariate_share",
    Columns: "series time targets",
    Calendar: "frequency step open_slots month_days closed_holidays zone",
    Covariate: "name mean deviation classes blank_is_zero",
    DateInputs: "parts country holidays",
    Adjustment: "span smoothed recent decay drift long_cycle zero_share",
}


def _attributes(kind: Any) -> dict[str, str]:
    return {key: each.name for key, each in zip(_STORED_KEYS[kind].split(), fields(kind), strict=True)}


def _stored(value: Any) -> Any:
    if type(value) in _STORED_KEYS:
        return {key: _stored(getattr(value, name)) for key, name in _attributes(type(value)).items()}
    return list(map(_stored, value)) if isinstance(value, list) else value


def _restored(kind: type[T], stored: dict[str, Any]) -> T:
    return kind(**{name: stored[key] for key, name in _attributes(kind).items() if key in stored})


def _from_clock(unit: str, step: int) -> Calendar:
    """Return the calendar that release 0.1 stored as a unit and a step."""
    if unit == "number":
        return Calendar(step=step)
    if unit == "weekday":
        return Calendar("D", open_slots=[[0, 5]])
    return Calendar(f"{step}MS" if unit == "month" else frequency_of(step))


def _fit_adjustment(
    trained: list[Array], calendar: Calendar, reach: int, context: int | None, horizon: int, season: int
) -> Adjustment:
    """`reach` is how far back a window may look, and `context` the user's own limit on that."""
    longest = context or min(reach + 2 * horizon, max(min(MOST_SEASONS * season, 512), 2 * season, MOST_SMOOTHED))
    span = max(1, min(MOST_SEASONS if season > 8 else 128, longest // season if context else -(-longest // season)))
    span = max(span * season, 2)
    values = np.full((SAMPLED_WINDOWS, span), np.nan)
    rng = np.random.default_rng(0)
    for window in values if trained else ():
        series = trained[rng.integers(len(trained))]
        part = series[: rng.integers(len(series) // 2, len(series)) + 1][-span:]
        window[-len(part) :] = np.where(np.isnan(part), np.nanmean(series), part)
    cycles = [cycle for cycle in calendar.cycles if cycle > season and cycle % season == 0 and cycle >= horizon]
    has_cycle = cycles and cycles[0] + 2 * season <= reach and not calendar.closed_holidays
    return Adjustment(
        span,
        smoothed=min(span, MOST_SMOOTHED),
        recent=min(span, max(2 * horizon, 2 * season, 12)),
        decay=best_decay(np.nan_to_num(values), ~np.isnan(values), season),
        long_cycle=cycles[0] if has_cycle else None,
    )


def _find_season(samples: list[Array]) -> int:
    """Return the lag at which the series, less their trends, come back most clearly. It is for times with no dates."""
    lags = min(LONGEST_SEASON, min(map(len, samples[: len(samples) // 2 + 1])) // 3) + 2
    curves = []
    for values in (values[-10_000:] for values in samples):
        seen = np.flatnonzero(~np.isnan(values))
        if len(values) >= lags and len(seen) > 3 and np.ptp(values[seen]):
            rest = np.nan_to_num(values - np.polyval(np.polyfit(seen, values[seen], 1), np.arange(len(values))))
            curves.append(np.fft.irfft(np.abs(np.fft.rfft(rest, 2 * len(rest))) ** 2)[:lags] / (rest @ rest or 1))
    if not curves:
        return 1
    curve = np.mean(curves, 0)
    rise = curve - np.minimum.accumulate(curve)
    peaks = [lag for lag in range(2, lags - 1) if curve[lag] == curve[lag - 1 : lag + 2].max() and rise[lag] > 0.3]
    best = max((curve[lag] for lag in peaks), default=0)
    return next((lag for lag in peaks if curve[lag] >= max(0.3, 0.9 * best)), 1)

"""The keys of the `data` section that make a table into forecasting windows. docs/forecasting.md describes them."""

from dataclasses import dataclass, field
from typing import Literal

from ops.base.errors import InputError
from runner.fields.table import ColumnOptions

LONGEST_WINDOW = 100_000


@dataclass(frozen=True)
class SplitSteps:
    """The length of each split, in steps of time."""

    train: int | None = None  # steps to train on, from the start; rows after the last split are then unused
    valid: int | None = None  # steps to validate on
    test: int | None = None  # steps to test on

    def __post_init__(self) -> None:
        for name, least in (("train", 2), ("valid", 0), ("test", 0)):
            if (steps := getattr(self, name)) is not None and not least <= steps < 2**40:
                raise InputError(f"{name} must be at least {least} steps, and below 2^40, not {steps}.", name)


@dataclass(frozen=True)
class SeriesOptions(ColumnOptions):
    horizon: int | None = None  # steps to forecast; setting it makes the data a forecast's
    target: str | list[str] | None = None  # the columns to forecast, or a pattern
    layout: Literal["time_per_row", "series_per_row"] = "time_per_row"  # what a row of the file holds
    frequency: str | None = None  # a pandas frequency; by default, the usual distance between times
    timezone: str | None = None  # the zone of local times, such as Europe/Paris
    time_format: str | None = None  # a `strptime` format for the times
    aggregate: Literal["sum", "mean"] | None = None  # joins the rows that share a step
    holidays: str | None = None  # the country whose holidays are an input, as `US` or `DE-BY`
    calendar: list[Literal["hour", "weekday", "day", "month"]] | None = None  # the parts of the time that are inputs
    floor: float | Literal["auto"] | None = "auto"  # the least forecast; `auto` is 0 for a series never below it
    context: int | None = None  # steps that a forecast sees
    season: int | None = None  # steps in a cycle; by default, from the calendar
    patch: int | None = None  # steps in each row of the field `patches`
    stride: int | None = None  # steps between the origins that are scored
    past: list[str] = field(default_factory=list)  # input columns that are known only up to the present
    known: list[str] = field(default_factory=list)  # input columns that are known ahead too
    static: list[str] = field(default_factory=list)  # input columns that are fixed for a series
    split_steps: SplitSteps = field(default_factory=SplitSteps)

    def check_series(self) -> None:
        for name in ("horizon", "context", "season", "patch", "stride"):
            if (steps := getattr(self, name)) is not None and not 1 <= steps <= LONGEST_WINDOW:
                raise InputError(f"{name} must be from 1 to {LONGEST_WINDOW:,} steps, not {steps}.", name)
        defaults = SeriesOptions()
        for name in SeriesOptions.__annotations__:
            if self.horizon is None and getattr(self, name) != getattr(defaults, name):
                raise InputError(f"{name} is for forecasts: use +experiment=forecast, with data.horizon.", name)
        if self.layout == "series_per_row" and (self.past or self.known):
            raise InputError("with a series in each row, other inputs can only be static.", "layout")

    @property
    def targets(self) -> list[str]:
        return listed(self.target)


def listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(names or [])

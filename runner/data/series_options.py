"""The keys of the `data` section that make a table into forecasting windows. docs/forecasting.md describes them."""

from dataclasses import dataclass, field
from typing import Literal

from ops.base.errors import InputError

LONGEST_WINDOW = 100_000


@dataclass(frozen=True)
class SplitSteps:
    """The length of each split, in steps of time."""

    train: int | None = None
    valid: int | None = None
    test: int | None = None

    def __post_init__(self) -> None:
        for name, least in (("train", 2), ("valid", 0), ("test", 0)):
            if (steps := getattr(self, name)) is not None and not least <= steps < 2**40:
                raise InputError(f"{name} must be at least {least} steps, and below 2^40, not {steps}.", name)


@dataclass(frozen=True)
class SeriesOptions:
    horizon: int | None = None  # set, it makes the data a forecast's
    target: str | list[str] | None = None
    layout: Literal["time_per_row", "series_per_row"] = "time_per_row"
    context: int | None = None
    season: int | None = None
    patch: int | None = None
    stride: int | None = None  # between the origins that are scored
    past: list[str] = field(default_factory=list)
    known: list[str] = field(default_factory=list)
    static: list[str] = field(default_factory=list)
    split_steps: SplitSteps = field(default_factory=SplitSteps)

    def check_series(self) -> None:
        for name in ("horizon", "context", "season", "patch", "stride"):
            if (steps := getattr(self, name)) is not None and not 1 <= steps <= LONGEST_WINDOW:
                raise InputError(f"{name} must be from 1 to {LONGEST_WINDOW:,} steps, not {steps}.", name)
        for name, default in vars(SeriesOptions()).items():
            if self.horizon is None and getattr(self, name) != default:
                raise InputError(f"{name} is for forecasts: use +experiment=forecast, with data.horizon.", name)
        if self.layout == "series_per_row" and (self.past or self.known):
            raise InputError("with a series in each row, other inputs can only be static.", "layout")

"""The `batching` group."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from ops.base.errors import InputError
from runner.batching.strategies import STRATEGIES, Strategy

StrategyName = Literal["auto", "rows", "stateful", "windows", "padded", "bucketed", "shift_reduce", "levels"]
AUTO = "auto"
LARGEST = 2**31


@dataclass(frozen=True)
class BatchingConfig:
    strategy: StrategyName = "auto"  # `auto` takes the fastest that fits
    size: int = 32  # examples, windows, or streams for stateful
    steps: int = 64  # stateful and windows: the length of a window
    tokens: int | None = None  # bucketed: fill each batch up to this many tokens, in place of `size`
    noise: float = 0.2  # bucketed: lengths are sorted after each is changed by up to this share
    grows_from: int | None = None  # with more training examples than this, `size` grows by the root of the ratio
    show: bool = False  # print the first batch's table

    def __post_init__(self) -> None:
        for name in ("size", "grows_from", "steps", "tokens"):
            if (value := getattr(self, name)) is not None and not 1 <= value < LARGEST:
                raise InputError(f"{name} must be from 1 to {LARGEST - 1:,}, not {value}.", name)
        if not 0 <= self.noise <= 1:
            raise InputError(f"noise must be from 0 to 1, not {self.noise}.", "noise")
        if self.tokens is not None and "tokens" in self.unread():
            raise InputError("a budget of tokens needs batching=bucketed.", "tokens")

    @property
    def chosen(self) -> Strategy:
        """The strategy that it names. For `auto`, which needs the model and the data to choose, the plain defaults."""
        return self.configure(STRATEGIES.get(self.strategy, Strategy))

    def grown_for(self, examples: int) -> "BatchingConfig":
        """Return the config with the `size` for so many training examples."""
        if self.grows_from is None:
            return self
        return replace(self, size=round(self.size * math.sqrt(max(1, examples / self.grows_from))), grows_from=None)

    def configure(self, kind: type[Strategy]) -> Strategy:
        return kind(self.size, self.steps, self.tokens, self.noise)

    def unread(self) -> list[str]:
        """Return the options that this strategy has no use for."""
        options = ("steps", "noise", "tokens")
        return [] if self.strategy == AUTO else [option for option in options if option not in self.chosen.reads]

"""The `batching` group."""

from dataclasses import dataclass
from typing import Literal

from ops.base.errors import InputError

Strategy = Literal["auto", "rows", "stateful", "windows", "padded", "bucketed", "shift_reduce", "levels"]
LARGEST = 2**31
READERS = {"steps": ("stateful", "windows"), "noise": ("bucketed",), "tokens": ("bucketed",)}


@dataclass(frozen=True)
class BatchingConfig:
    strategy: Strategy = "auto"
    size: int = 32  # examples, windows, or lanes for stateful
    steps: int = 64  # stateful and windows: the length of a window
    tokens: int | None = None  # bucketed: fill each batch up to this many tokens, in place of `size`
    noise: float = 0.2  # bucketed: lengths are sorted after each is changed by up to this share
    show: bool = False  # print the first batch's table

    def __post_init__(self) -> None:
        for name in ("size", "steps", "tokens"):
            if (value := getattr(self, name)) is not None and not 1 <= value < LARGEST:
                raise InputError(f"{name} must be from 1 to {LARGEST - 1:,}, not {value}.", name)
        if not 0 <= self.noise <= 1:
            raise InputError(f"noise must be from 0 to 1, not {self.noise}.", "noise")
        if self.tokens is not None and self.strategy not in ("auto", "bucketed"):
            raise InputError("a budget of tokens needs batching=bucketed.", "tokens")

    def unread(self) -> list[str]:
        """The options that this strategy has no use for."""
        return [option for option, readers in READERS.items() if self.strategy not in ("auto", *readers)]

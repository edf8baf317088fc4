"""The options of `task=isolate` and `task=profile`."""

from dataclasses import dataclass
from typing import Literal

from ops.base.errors import InputError


@dataclass(frozen=True)
class IsolateConfig:
    inputs: Literal["generated", "captured"] = "generated"  # random, or what the node reads in a real batch


@dataclass(frozen=True)
class ProfileConfig:
    repeats: int = 10  # how many times to time each node
    source: bool = False  # also print the generated kernels

    def __post_init__(self) -> None:
        if self.repeats < 1:
            raise InputError(f"repeats must be at least 1, not {self.repeats}.", "repeats")

"""The top-level keys that say how an output sequence or a parse is found."""

import math
from dataclasses import dataclass
from typing import Literal

from ops.base.errors import InputError

WIDEST = 10_000
LONGEST = 1_000_000
SEARCH_KEYS = ("beam", "length_penalty", "n_best", "max_length", "parses")
Parses = Literal["auto", "own", "gold"]


@dataclass(frozen=True)
class SearchConfig:
    beam: int = 1  # the hypotheses that are kept for each example; 1 is greedy
    length_penalty: float = 0.0  # a score is the log-probability over the length to this power
    n_best: int = 1  # how many outputs to give for each example, at most `beam`
    # the most tokens; by default 10 more than the longest training target, or than twice the input if that is longer
    max_length: int | None = None
    parses: Parses = "auto"  # the trees to evaluate and predict on; by default its own, where the model learns to parse

    def __post_init__(self) -> None:
        for name, most in {"beam": WIDEST, "n_best": WIDEST, "max_length": LONGEST}.items():
            if (value := getattr(self, name)) is not None and not 1 <= value <= most:
                raise InputError(f"{name} must be from 1 to {most:,}, not {value}.", name)
        if self.n_best > self.beam:
            raise InputError(f"the {self.n_best} best need a beam as wide. Add beam={self.n_best}.", "n_best")
        if not (math.isfinite(self.length_penalty) and 0 <= self.length_penalty <= 10):
            raise InputError(f"length_penalty must be from 0 to 10, not {self.length_penalty}.", "length_penalty")

"""Kernel calls, priced so that the pool knows how many threads each is worth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.runtime.cache import Kernel
from ops.runtime.cpu import LANES
from ops.runtime.program import Call

CYCLES_PER_VECTOR = 3  # to read or write one, as a rough measure of a call's work


@dataclass(frozen=True)
class CollectiveCall:
    """An entry in which the ranks talk. Each must run it, even one whose share of the batch is empty."""

    run: Callable[[], None]

    def __call__(self) -> None:
        self.run()


def make_call(kernel: Kernel, rows: Array, *arguments: Any, cost: int | None = None) -> Call:
    """Return a call. Without a `cost`, a row is taken to touch one row of each matrix."""
    if cost is None:
        widths = [a.shape[1] for a in arguments if isinstance(a, np.ndarray) and a.ndim == 2]
        cost = sum(CYCLES_PER_VECTOR * -(-width // LANES) for width in widths)
    return Call(kernel, rows, arguments, cost)

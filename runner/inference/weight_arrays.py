"""A model's weights as NumPy arrays, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ops.base.arrays import Array
from ops.base.errors import suggest
from ops.network.weights import Weights
from ops.plan.weights import Weight
from runner.inference.turns import in_turn


class WeightArrays(Mapping[str, Array]):
    """Reading gives a read-only copy, so that a change in place is an error rather than lost. Assign to change."""

    def __init__(self, weights: Mapping[str, Weight]) -> None:
        self._weights = weights

    @in_turn
    def __getitem__(self, name: str) -> Array:
        array = self._find(name).get()
        array.flags.writeable = False
        return array

    @in_turn
    def __setitem__(self, name: str, array: Any) -> None:
        Weights({name: self._find(name)}).assign({name: np.asarray(array, np.float32)})

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        return repr({name: weight.shape for name, weight in self._weights.items()})

    def _find(self, name: str) -> Weight:
        if name not in self._weights:
            raise KeyError(f"there is no weight {name!r}.{suggest(name, self._weights)}")
        return self._weights[name]

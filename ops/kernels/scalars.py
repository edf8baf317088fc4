"""Single elements of a matrix. Unsigned indexes spare the test for negative ones."""

import numpy as np

from ops.base.arrays import Array
from ops.runtime.lanes import inline


@inline
def element(matrix: Array, row: int, column: int) -> float:
    return matrix[np.uint64(row), np.uint64(column)]  # type: ignore[no-any-return]


@inline
def set_element(matrix: Array, row: int, column: int, value: float) -> None:
    matrix[np.uint64(row), np.uint64(column)] = value

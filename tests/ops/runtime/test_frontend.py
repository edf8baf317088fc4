"""What kernels have of Python in Treadle's own words must mean what it does in Python."""

import itertools
import math

import numpy as np

from ops.runtime.program import run_once


def extremes(work, out, a, b, c):
    out[0], out[1], out[2], out[3] = min(a, b), max(a, b), min(a, b, c), max(a, b, c)
    rows = range(work.stop, 2, -3)
    out[4], out[5], out[6] = rows.start, rows.stop, rows.step


def test_extremes_and_ranges_are_as_in_python():
    for a, b, c in itertools.product([-1.5, 2.0, math.nan, math.inf], [-3, 7, math.nan], [0]):
        compiled, plain = np.zeros(7), [min(a, b), max(a, b), min(a, b, c), max(a, b, c), 9, 2, -3]
        run_once(extremes, 9, compiled, a, b, c)
        np.testing.assert_array_equal(compiled, plain)

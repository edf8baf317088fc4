import numpy as np
import pytest

from ops.runtime.dispatch import GRAIN
from ops.runtime.lanes import share
from ops.runtime.program import Call, Program, span


def sign_rows(work, visits, slots):
    for row in share(work):
        visits[row] += 1
        slots[row] = work.slot


@pytest.mark.parametrize("threads", [1, 2, 3, 16])
def test_a_wave_does_each_row_once_and_spreads_small_calls_over_all_threads(threads):
    sizes = [0, 1, 7, 40, *[8] * 9]  # four rows pay for a thread
    tables = [np.zeros((2, 40), np.int64) for _ in sizes]
    calls = [Call(sign_rows, span(rows), tuple(table), GRAIN // 4, wave="a") for rows, table in zip(sizes, tables)]
    Program(calls, threads).run()
    assert [visits.tolist() for visits, _ in tables] == [[1] * rows + [0] * (40 - rows) for rows in sizes]
    assert {slot for _, slots in tables[4:] for slot in slots[:8]} == set(range(threads))
